import type { Clock } from '../shared/clock.js';
import type { Kube } from '../shared/kube/api.js';
import type { Access } from './cluster/access.js';
import type { Cache } from './cluster/cache.js';
import type { Recognise } from './engines/engine.js';
import type { ProxyKit } from './proxies/proxy.js';
import type { Holds } from './rollout/holds.js';
import type { Siblings } from './rollout/siblings.js';

export type Log = Record<'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** All that the work on a set takes from outside, so that a simulation can supply every part. */
export interface Context {
  /** Its writes pass `fence` first. */
  kube: Kube;
  cache: Cache;
  access: Access;
  clock: Clock;
  log: Log;
  recognise: Recognise;
  proxyKit: ProxyKit;
  siblings: Siblings;
  holds: Holds;
  /** This agent, as Leases name it. */
  identity: string;
  journalKey: Buffer;
  newId: () => string;
  /** Counts a write whose replicas the guard has overridden. */
  overridden?: (set: string) => void;
  /** Throws unless this agent still leads. Proxies and databases take no preconditions, so it comes before each order. */
  fence: () => void;
}
