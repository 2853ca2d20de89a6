// What state a pod is in, as the kubelet and the engine report it. The gates and the order of pods both read it here.
import type { SetMemory } from '../model/memory.js';
import {
  isOwnPod,
  isUnobserved,
  memberIn,
  outdated,
  podNamed,
  slots,
  type LiveObservation,
  type PodView,
} from '../model/observation.js';
import { targetRevision } from '../model/run.js';
import { hasSeat } from '../model/topology.js';
import { timeoutOf, type LiveTurn, type Turn, type WorkingTurn } from '../model/turn.js';
import { hasLostQuorum } from './quorum.js';

/**
 * - `serving`: Ready, and its member is healthy.
 * - `starting`: new, not yet Ready, and with no sign of a fault.
 * - `lagging`: Ready, but its member is behind, down or not listed.
 * - `broken`: not Ready, and past starting.
 * - `unknown`: Ready, and its member could not be asked.
 */
type PodState = 'serving' | 'starting' | 'lagging' | 'broken' | 'unknown';

/** How long a pod counts as starting while no other pod shows that its revision can turn Ready. */
const UNPROVEN_START_MS = 60_000;

function isStarting(t: LiveTurn, pod: PodView): boolean {
  const proven = t.obs.pods.some(({ ready, revision }) => ready && revision === pod.revision);
  const allowed = Math.min(timeoutOf(t, 'readyTimeout'), proven ? Infinity : UNPROVEN_START_MS);
  const { crashes = Infinity } = pod.starting ?? {};
  return crashes <= t.run.policy.rollout.startupRestarts && t.now < pod.createdAt + allowed;
}

export function classify(t: LiveTurn, pod: PodView): PodState {
  if (!pod.ready) return isStarting(t, pod) ? 'starting' : 'broken';
  if (!t.obs.database) return 'serving';
  const health = memberIn(t.obs, pod.name)?.health;
  if (health === 'unknown' || isUnobserved(t.obs)) return 'unknown';
  return health === 'healthy' ? 'serving' : 'lagging';
}

export function hasPassed(memory: SetMemory, pod: PodView | undefined): boolean {
  const known = pod?.ready ? memory.pods[pod.name] : undefined;
  return known?.verdict === 'passed' && known.uid === pod?.uid && known.restarts === pod.restarts;
}

export function hasFailed(memory: SetMemory, pod: PodView | undefined): boolean {
  const known = pod && memory.pods[pod.name];
  return known?.verdict === 'failed' && known.uid === pod?.uid;
}

/** It failed its step, or its step was cut short and it is not well. Such a pod is given no time to recover. */
export function isSuspect({ obs, memory }: Pick<Turn, 'obs' | 'memory'>, pod: PodView): boolean {
  const known = memory.pods[pod.name];
  const interrupted = known?.verdict === 'interrupted' && known.revision === pod.revision;
  return hasFailed(memory, pod) || (interrupted && (!pod.ready || memberIn(obs, pod.name)?.health === 'lagging'));
}

/** Nothing serves. Members that need each other to turn Ready can then only be repaired together. */
export const isOutage = (obs: LiveObservation): boolean => obs.set.replicas > 1 && !obs.pods.some((pod) => pod.ready);

/** In an outage, an updated pod that runs without a crash may lack only its peers, and must not hold up their repair. */
export const awaitsPeers = ({ obs, run, work, memory }: WorkingTurn, pod: PodView): boolean =>
  work.beganInOutage === true &&
  isOutage(obs) &&
  obs.set.parallel &&
  pod.running &&
  !pod.crash?.looping &&
  !hasFailed(memory, pod) &&
  outdated(obs, targetRevision(run)).length > 0;

/** No member can catch up until broken pods are repaired. A run that has caused such an outage must stop instead. */
export const quorumNeedsRepairs = ({ obs, run, work }: WorkingTurn): boolean =>
  work.beganInOutage === true &&
  hasLostQuorum(obs.database) &&
  outdated(obs, targetRevision(run)).some((pod) => !pod.ready);

/** The pod gives clients and the database nothing now, so it can go whatever state the others are in. */
export function contributesNothing(obs: LiveObservation, name: string): boolean {
  const { set, database } = obs;
  const pod = podNamed(obs, name);
  if (pod?.ready) return false;
  if (!database) return true;
  // Under OrderedReady, the pods that could make a quorum are not even created until this one is repaired.
  const above = pod ? slots(set).slice(pod.index + 1) : [];
  const blocksCreation = !set.parallel && above.some((other) => !podNamed(obs, other));
  const member = memberIn(obs, name);
  if (blocksCreation && hasLostQuorum(database) && member?.health !== 'healthy') return true;
  if (member && member.health !== 'unknown') return member.health === 'down';
  // A pod that is not Ready may still vote. If it does not answer, only the member list or an outage rules that out.
  if (!member && database.members.length > 0) return true;
  // An outage of this set says nothing of a database that has members in another.
  const inOneSet = database.members.every((other) => other.pod === undefined || isOwnPod(obs, other.pod));
  return inOneSet && (isOutage(obs) || set.replicas === 1);
}

/** A member that is still joining has no seat yet, so nothing depends on it. */
export const hasNoSeatYet = (obs: LiveObservation, pod: string): boolean =>
  memberIn(obs, pod)?.joining === true && !obs.database?.groups.some((group) => hasSeat(group, pod));
