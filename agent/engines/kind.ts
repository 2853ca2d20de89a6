import type { StatefulSet } from '../../shared/kube/api.js';
import type { EnginePolicy } from '../../shared/policy/engine.js';
import type { Access } from '../cluster/access.js';
import type { Recognition } from './recognition.js';
import type { ContainerSpec } from '../cluster/container-spec.js';
import type { Signs } from './signs.js';

export type EngineType = Exclude<EnginePolicy['type'], 'auto' | 'none'>;
export type PolicyOf<T extends EngineType> = Extract<EnginePolicy, { type: T }>;

export interface Candidate<T extends EngineType> {
  set: StatefulSet;
  /** The database's container: the one that the policy names, or that shows the most signs. */
  spec: ContainerSpec;
  /** Under `engine: auto`, the type with its defaults. */
  policy: PolicyOf<T>;
  access: Access;
  /** The policy names no engine. Only then may a kind find that it has nothing to protect, and answer `noDatabase`. */
  auto: boolean;
}

/** `ports` are those that the engine calls in the database's container. One with several containers gives `listeners`. */
export type Found = Omit<Recognition, 'type'> & { type?: 'none'; ports?: number[] };

/** The set rolls on readiness alone. `found` says why. */
export const noDatabase = (found: string): Found & { type: 'none' } => ({
  type: 'none',
  found,
  needs: { secrets: [], exec: false },
});

export const NOT_RECOGNISED = noDatabase('no database is recognised');

/** An entry of the table of engines. It is always loaded, so `open` imports the engine and its driver on demand. */
export interface EngineKind<T extends EngineType> extends Pick<
  Recognition,
  'clients' | 'optional' | 'cannotScale' | 'cannotShrink'
> {
  /** Absent if `engine: auto` never picks it. */
  signs?: Signs;
  /** Where two engines share their signs: the other one, if it is what this container runs. */
  relative?(spec: ContainerSpec): Promise<EngineType | undefined>;
  recognise(candidate: Candidate<T>): Found | Promise<Found>;
}
