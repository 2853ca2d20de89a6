// One pass of the loop: what a decision works on, and what its parts can answer.
import { ms } from '../../../shared/duration.js';
import type { EnginePolicy } from '../../../shared/policy/engine.js';
import type { Wait } from '../../../shared/protocol/views.js';
import type { Failure, RunEvent } from '../../../shared/run/record.js';
import type { SetMemory } from './memory.js';
import type { LiveObservation, Observation } from './observation.js';
import type { Run, StateOf } from './run.js';

/** A call that is made until it has succeeded once. Its `key` appears in `succeededCalls` once it has been made. */
export type EngineCall = { key: string; engine: EnginePolicy } & (
  | { kind: 'begin-maintenance' | 'end-maintenance'; pod: string }
  | { kind: 'rebalance'; leaders: string[] }
  | { kind: 'introduce' }
);

export type Action =
  | { kind: 'pin'; to: number | 'OnDelete' }
  | { kind: 'unpin' }
  | { kind: 'forget-strategy' }
  | { kind: 'unmark' }
  /** Holds requests at the proxy pods `holdAt`. Unless `mustHold`, one that refuses does not stop it. */
  | {
      kind: 'handover';
      from: string;
      groups: string[];
      candidates: string[];
      /** Pods to which an earlier try has stalled clients and failed. */
      failed: string[];
      holdAt: string[];
      mustHold: boolean;
    }
  /** Without `partition`, by deleting the pod. */
  | { kind: 'replace'; pod: string; uid: string; partition?: number }
  /** Lets the pod's eviction through to the budget. */
  | { kind: 'admit'; pod: string; uid: string }
  /** With a `key`, the next turns are told that it has succeeded. */
  | { kind: 'join' | 'leave' | 'disconnect'; pod: string; key?: string }
  | EngineCall
  | { kind: 'set-replicas'; replicas: number }
  | { kind: 'write-template'; template: string }
  | { kind: 'create-set'; template: string }
  | { kind: 'delete-set' }
  | { kind: 'grow-claim'; claim: string; size: string }
  | { kind: 'set-retention'; whenDeleted: 'Retain' | 'Delete' }
  /** Deletes the set without its pods, creates the journal's copy of it, and gives that copy's fields their managers back. */
  | { kind: 'orphan-set' }
  | { kind: 'recreate-set' }
  | { kind: 'restore-managers'; key: string }
  | { kind: 'create-job'; name: string; spec: Record<string, unknown> }
  | { kind: 'delete-job'; name: string };

export interface ProxyOrder {
  verb: 'exclude' | 'include';
  /** The key of a proxy pod. */
  proxy: string;
  pod: string;
  /** The addresses that the pod had when it was excluded. */
  formerIps: string[];
}

/** An event before it has its number. `lines` are filled from `logsOf` as it is journalled. */
export type Note = Pick<RunEvent, 'level' | 'reason' | 'message' | 'pod' | 'lines' | 'result'> & {
  logsOf?: { pod: string; container: string; previous: boolean };
};

/** The run cannot go on. That says nothing against the revision, so nothing is remediated. */
export interface Halt {
  halt: Failure;
  /** Given the command that takes the run up again. */
  advice?: (resume: string) => string;
}

/** A pod or a test has failed. The operation says what follows. */
export interface Fail {
  fail: Failure;
  logsOf?: Note['logsOf'];
}

/** `again`: the run has moved on, and the same observation can be judged once more. */
export type Outcome = { action: Action } | { wait: Wait } | Halt | Fail | 'again';

/** `run` and `memory` are the decision's own copies, so writing to them is no side effect. */
export interface Turn {
  readonly obs: Observation;
  readonly run: Run;
  readonly memory: SetMemory;
  readonly now: number;
  readonly notes: Note[];
}

/** A turn in which the run's own StatefulSet exists. */
export interface LiveTurn extends Turn {
  readonly obs: LiveObservation;
}

export interface WorkingTurn extends LiveTurn {
  readonly work: StateOf<'working'>;
}

const FAIR_TRY_MS = 60_000;

export const hasOwnSet = (t: Turn): t is LiveTurn => t.obs.set?.uid === t.run.setUid;

export const hasSucceeded = ({ obs }: Turn, { key }: { key: string }): boolean =>
  obs.succeededCalls?.includes(key) ?? false;

export const isWait = (outcome: Outcome): boolean => outcome !== 'again' && 'wait' in outcome;

export const act = (action: Action): Outcome => ({ action });
export const waitFor = (key: string, message: string, until?: number): Outcome => ({ wait: { key, message, until } });
export const halt = (failure: Failure, advice?: Halt['advice']): Outcome => ({ halt: failure, advice });
export const fail = (failure: Failure, logsOf?: Note['logsOf']): Outcome => ({ fail: failure, logsOf });

export function tell(t: Turn, reason: string, message: string, more?: Partial<Note>): void {
  t.notes.push({ level: 'info', reason, message, ...more });
}

export function warn(t: Turn, reason: string, message: string, more?: Partial<Note>): void {
  tell(t, reason, message, { level: 'warning', ...more });
}

/** A command for a message. */
export const command = (verb: string, set: string): string => `\`kubectl dbops ${verb} ${set}\``;

export const timeoutOf = ({ run }: Pick<Turn, 'run'>, key: 'drainTimeout' | 'readyTimeout' | 'proxyTimeout'): number =>
  ms(run.policy.rollout[key]);

/** When a time-out expires. It may have run out while no agent could act, so an agent first gets up to a minute. */
export const expiresAt = (t: Turn, since: number, allowed: number): number =>
  Math.max(since + allowed, (t.obs.watchingSince ?? -Infinity) + Math.min(allowed, FAIR_TRY_MS));

export const withError = ({ obs }: Turn, message: string): string =>
  obs.failedAction ? `${message}: ${obs.failedAction.message}` : message;
