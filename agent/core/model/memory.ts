// What outlives a run, and so belongs to the set. These shapes are stored in the journal.
import * as z from 'zod';
import { enginePolicy } from '../../../shared/policy/engine.js';
import { proxyPolicy, type ProxyPolicy } from '../../../shared/policy/proxy.js';
import { runResult, time } from '../../../shared/run/record.js';
import { selectorOf } from '../../../shared/statefulset.js';
import type { ProxyView } from './observation.js';
import { operation, rollout, templateRef } from './operation.js';
import { policyDocument } from './run.js';

const proxyId = z.string();

const exclusion = z.object({
  pod: z.string(),
  ip: z.string().optional(),
  otherIps: z.array(z.string()).optional(),
  /** The keys of the proxy pods that were using it when it was excluded. */
  wasUsedAt: z.array(z.string()).optional(),
  /**
   * The proxies that the order is given to. For each, the proxy pods at which someone else had excluded the pod
   * already. It stays excluded at those.
   */
  at: z.record(proxyId, z.array(z.string())),
  /** It failed its step, so being Ready for a moment does not bring it back. */
  failed: z.boolean().optional(),
  /** The UID of the pod, if it failed a check. Such a pod may be Ready all along, so only a step brings it back. */
  breached: z.string().optional(),
});
export type Exclusion = z.infer<typeof exclusion>;

/** Each is written before it is given, and kept until it is seen undone, whatever policy the next run has. */
const orders = z.object({
  /** How to reach each proxy that an order below names. */
  proxies: z.record(proxyId, z.object({ policy: proxyPolicy, unreadableSince: time.optional() })),
  exclusions: z.array(exclusion),
  /** A hand-over: the proxies may be holding requests, and the engine may have changed settings. */
  hold: z.object({ since: time, at: z.array(proxyId), engine: enginePolicy }).optional(),
  /** Pods whose restart the database has been prepared for. */
  maintenance: z.array(z.object({ pod: z.string(), since: time, engine: enginePolicy })).optional(),
  /** Orders that were undone while a copy, sent at `since` or before, may still have been on its way. */
  late: z.object({ since: time, exclusions: z.array(exclusion), holdAt: z.array(proxyId) }).optional(),
});
export type Orders = z.infer<typeof orders>;

/**
 * `failed`: a pod or a test gave evidence against the template. `interrupted`: its rollout was aborted or halted with
 * no such evidence. Only a person rolls either again, and a complete rollout clears both.
 */
const revisionVerdict = z.object({
  template: templateRef,
  revision: z.string().optional(),
  verdict: z.enum(['failed', 'interrupted']),
});
export type RevisionVerdict = z.infer<typeof revisionVerdict>;

const podVerdict = z.discriminatedUnion('verdict', [
  /** It holds for one attempt, while the pod has no further restart. `replaced`: this attempt gave it its revision. */
  z.object({ verdict: z.literal('passed'), uid: z.string(), restarts: z.int(), replaced: z.boolean() }),
  z.object({ verdict: z.literal('failed'), uid: z.string() }),
  /** Its step was cut short before the new pod, which may not have existed yet, could pass. */
  z.object({ verdict: z.literal('interrupted'), revision: z.string() }),
]);

/** What `retry`, `undo` and the status need to know of the latest rollout. */
const lastRollout = rollout.pick({ kind: true, goal: true, target: true, previous: true, backedUp: true }).extend({
  override: policyDocument.optional(),
  result: runResult,
  summary: z.string(),
});
export type LastRollout = z.infer<typeof lastRollout>;

/** What `retry` needs of a halted run that is no rollout. */
const haltedRun = z.object({ operation, override: policyDocument.optional(), changes: z.array(z.string()) });
export type HaltedRun = z.infer<typeof haltedRun>;

export const setMemory = z.object({
  orders,
  /** Oldest first. */
  revisions: z.array(revisionVerdict),
  /** By the pod's name. */
  pods: z.record(z.string(), podVerdict),
  lastRollout: lastRollout.optional(),
  /** Only while the runs since have all been evictions. */
  haltedBeforeEvictions: haltedRun.optional(),
  /** The database's version that each image was seen to run, oldest sighting first. */
  imageVersions: z.record(z.string(), z.string()).optional(),
  /** By UID, and until when: pods that could not be prepared, so that only the budget decides on their eviction. */
  leftToBudget: z.record(z.string(), time).optional(),
});
export type SetMemory = z.infer<typeof setMemory>;

const MAX_REVISION_VERDICTS = 50;
const LEFT_TO_BUDGET_MS = 600_000;

export const emptyMemory = (): SetMemory => ({ orders: { proxies: {}, exclusions: [] }, revisions: [], pods: {} });

export const hasOrders = ({ orders: { exclusions, hold, maintenance, late } }: SetMemory): boolean =>
  exclusions.length > 0 || hold !== undefined || maintenance !== undefined || late !== undefined;

/** The order was given to this proxy pod, and nobody else had excluded the pod there. */
export const isOwnExclusion = ({ at }: Exclusion, { proxyId, podName }: ProxyView): boolean =>
  at[proxyId]?.includes(podName) === false;

export const verdictOn = ({ revisions }: SetMemory, template: string): RevisionVerdict['verdict'] | undefined =>
  revisions.find((entry) => entry.template === template)?.verdict;

export function clearVerdict(memory: SetMemory, template: string): void {
  memory.revisions = memory.revisions.filter((entry) => entry.template !== template);
}

export function recordVerdict(memory: SetMemory, entry: RevisionVerdict): void {
  clearVerdict(memory, entry.template);
  memory.revisions = [...memory.revisions, entry].slice(-MAX_REVISION_VERDICTS);
}

export const isLeftToBudget = ({ leftToBudget }: SetMemory, uid: string, now: number): boolean =>
  now < (leftToBudget?.[uid] ?? -Infinity);

export function leaveToBudget(memory: SetMemory, uid: string, now: number): void {
  const others = Object.entries(memory.leftToBudget ?? {}).filter(([, until]) => now < until);
  memory.leftToBudget = { ...Object.fromEntries(others), [uid]: now + LEFT_TO_BUDGET_MS };
}

/** Completes "The template …". */
export const describeVerdict = (verdict: RevisionVerdict['verdict']): string =>
  verdict === 'failed' ? 'has failed before' : 'was not rolled out to the end';

/** Each attempt judges every pod again. */
export const withoutPasses = (pods: SetMemory['pods']): SetMemory['pods'] =>
  Object.fromEntries(Object.entries(pods).filter(([, { verdict }]) => verdict !== 'passed'));

/** A policy's proxies by id. An id stays the same when a later policy lists them in another order, or changes a port or a login. */
export function proxiesById(policies: ProxyPolicy[]): Record<string, ProxyPolicy> {
  const found: Record<string, ProxyPolicy> = {};
  for (const [index, policy] of policies.entries()) {
    const id = `${policy.type}/${'backend' in policy ? policy.backend : ''}/${selectorOf(policy.selector)}`;
    found[id in found ? `${id}/${index}` : id] = policy;
  }
  return found;
}
