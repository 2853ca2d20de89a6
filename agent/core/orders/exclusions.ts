// What the proxies must be told is worked out from the recorded exclusions at every turn. So a proxy that reloads, a new
// proxy pod and a new agent need no code of their own.
import { isOwnExclusion, type Exclusion } from '../model/memory.js';
import { allProxies, knowsLeader, leads, memberIn, memberProblem, podNamed, slots } from '../model/observation.js';
import type { Observation, PodView, ProxyView } from '../model/observation.js';
import { isActive, rolloutOf, stepOn } from '../model/run.js';
import { taskOf, type Step } from '../model/step.js';
import type { ProxyOrder, Turn } from '../model/turn.js';
import { soakTime } from '../safety/availability.js';
import { hasPassed } from '../safety/pod-state.js';
import { isInUse } from '../safety/routes.js';
import { watchForLateCopy } from './late.js';

/** The pods of the policy's proxies that can exclude a backend. */
export const routers = (obs: Observation): ProxyView[] => obs.proxies.filter(({ canRoute }) => canRoute);

export const exclusionOf = ({ memory }: Turn, pod: string): Exclusion | undefined =>
  memory.orders.exclusions.find((entry) => entry.pod === pod);

/** A proxy that routes to the leader alone would have nowhere to send anything. There the hand-over comes first. */
export const needsExcluding = (obs: Observation, proxy: ProxyView, pod: string): boolean =>
  proxy.backends[pod]?.excluded === false &&
  (proxy.routes !== 'leader' || (knowsLeader(obs) && !leads(obs, pod) && memberIn(obs, pod)?.health !== 'unknown'));

export const needsIncluding = (proxy: ProxyView, exclusion: Exclusion): boolean =>
  isOwnExclusion(exclusion, proxy) &&
  (proxy.backends[exclusion.pod]?.excluded === true || proxy.toldToExclude?.includes(exclusion.pod) === true);

/** With no other pod to route to, an exclusion would only make the outage longer. */
const isOnlyPod = ({ obs: { set }, run }: Turn, pod: string): boolean =>
  set?.replicas === 1 && slots(set).includes(pod) && stepOn(run, pod)?.kind !== 'add';

/** The phase alone may be out of date: a turn that must first pin the set does not ask the step's tasks. */
function hasSoaked(obs: Observation, step: Step): boolean {
  const pod = podNamed(obs, step.pod);
  if (!pod?.ready || pod.uid !== (taskOf(step, 'start')?.judged?.uid ?? pod.uid)) return false;
  return step.phase === 'checks' || (step.phase === 'include' && !memberProblem(obs, step.pod));
}

/** A rollout judges a failed pod itself. But a sick member goes before an outdated pod, which must serve meanwhile. */
function isLeftToRollout({ obs, run }: Turn, pod: PodView): boolean {
  const rollout = isActive(run) ? rolloutOf(run) : undefined;
  if (!rollout) return false;
  const isOutdated = ({ revision }: PodView): boolean => revision !== (rollout.revision ?? revision);
  const isSick = (other: PodView): boolean => other.ready && memberIn(obs, other.name)?.health === 'lagging';
  return !isOutdated(pod) || !obs.pods.some((other) => isOutdated(other) && isSick(other));
}

/** Whether an excluded pod should get requests again. */
function mayReturn(t: Turn, { pod: name, failed, breached }: Exclusion): boolean {
  const { obs, run } = t;
  const step = stepOn(run, name);
  const pod = podNamed(obs, name);
  // Its eviction is granted, and has yet to show.
  if (pod && obs.leaving.includes(name)) return false;
  if (step) return hasSoaked(obs, step);
  // A place that the set no longer has is cleared too, or it would be found excluded when it is next used.
  if (!pod) return !obs.set || !slots(obs.set).includes(name);
  if (pod.uid === breached) return false;
  if (!pod.ready || memberProblem(obs, name) || (failed && obs.database?.conflict)) return false;
  const since = Math.max(pod.readySince, run.state.since);
  return !failed || (!isLeftToRollout(t, pod) && t.now - since >= soakTime(t));
}

/** Addresses the order to each proxy of the policy that answers. One that has never answered has nothing to undo. */
function addressExclusion({ obs }: Turn, exclusion: Exclusion): void {
  for (const { proxyId, podName, backends, error } of routers(obs)) {
    if (error !== undefined) continue;
    const byOthers = (exclusion.at[proxyId] ??= routers(obs)
      .filter((other) => other.proxyId === proxyId && other.backends[exclusion.pod]?.excluded)
      .map((other) => other.podName));
    // Once someone else's exclusion has ended, the one that takes its place is dbops's own to undo.
    if (backends[exclusion.pod]?.excluded === false)
      exclusion.at[proxyId] = byOthers.filter((name) => name !== podName);
  }
}

/** Records that the pod is to be excluded. Undefined if that would be of no use. */
export function ensureExclusion(t: Turn, name: string): Exclusion | undefined {
  const { obs, memory } = t;
  if (isOnlyPod(t, name) || routers(obs).length === 0) return undefined;
  const known = exclusionOf(t, name);
  if (known) return known;
  const pod = podNamed(obs, name);
  const wasUsedAt = routers(obs).flatMap((proxy) => (isInUse(proxy, name) ? [proxy.key] : []));
  const exclusion = { pod: name, ip: pod?.ip, otherIps: pod?.otherIps, at: {}, wasUsedAt };
  addressExclusion(t, exclusion);
  memory.orders.exclusions.push(exclusion);
  return exclusion;
}

/**
 * The proxy has come to use a Ready pod that is not about to go, and no other. Excluding it again would be an outage, even
 * if its member lags or cannot be asked.
 */
function isLastResort({ obs, run }: Turn, proxy: ProxyView, pod: string): boolean {
  const isStaying = ['catch-up', 'soak'].includes(stepOn(run, pod)?.phase ?? 'soak');
  const canServe = podNamed(obs, pod)?.ready === true && !obs.database?.conflict;
  return isStaying && canServe && Object.keys(proxy.backends).every((name) => isInUse(proxy, name) === (name === pod));
}

/** What each proxy pod must be told now. */
export function proxyOrders(t: Turn): ProxyOrder[] {
  const { obs, run } = t;
  return t.memory.orders.exclusions.flatMap((exclusion) => {
    const { pod, ip, otherIps = [] } = exclusion;
    const formerIps = ip ? [ip, ...otherIps] : [];
    const returns = mayReturn(t, exclusion);
    // It has soaked. A run that starts before it is seen included must not make it soak again.
    if (returns && !stepOn(run, pod) && podNamed(obs, pod)) delete exclusion.failed;
    // After the run, a person who includes the pod by hand has the last word.
    const isNeeded = stepOn(run, pod) !== undefined || !hasPassed(t.memory, podNamed(obs, pod));
    const enforced = !returns && isActive(run) && isNeeded && !isOnlyPod(t, pod);
    if (enforced) addressExclusion(t, exclusion);
    return allProxies(obs).flatMap((proxy): ProxyOrder[] => {
      // A pod can be elected while it is excluded. One of two that claim to lead stays out.
      const onlyRoute = proxy.routes === 'leader' && leads(obs, pod) && !obs.database?.conflict;
      if (returns || onlyRoute) {
        const isDue =
          needsIncluding(proxy, exclusion) || (isOwnExclusion(exclusion, proxy) && proxy.backends[pod]?.rising);
        return isDue ? [{ verb: 'include', proxy: proxy.key, pod, formerIps }] : [];
      }
      const needed = enforced && routers(obs).includes(proxy) && needsExcluding(obs, proxy, pod);
      return needed && !isLastResort(t, proxy, pod) ? [{ verb: 'exclude', proxy: proxy.key, pod, formerIps }] : [];
    });
  });
}

/** Forgets, proxy by proxy, exclusions that no step owns and that are seen undone. Returns the pods still on their way back. */
export function forgetUndoneExclusions(t: Turn): string[] {
  const { orders } = t.memory;
  const returning = orders.exclusions.filter((entry) => !stepOn(t.run, entry.pod) && mayReturn(t, entry));
  for (const entry of returning) {
    for (const [id, others] of Object.entries(entry.at)) {
      const pods = allProxies(t.obs).filter(({ proxyId }) => proxyId === id);
      if (!pods.every((proxy) => proxy.gone || (!proxy.error && !needsIncluding(proxy, entry)))) continue;
      watchForLateCopy(t, {
        exclusion: { pod: entry.pod, ip: entry.ip, otherIps: entry.otherIps, at: { [id]: others } },
      });
      delete entry.at[id];
    }
  }
  const undone = returning.filter(({ at }) => Object.keys(at).length === 0);
  orders.exclusions = orders.exclusions.filter((entry) => !undone.includes(entry));
  return returning.filter((entry) => !undone.includes(entry)).map(({ pod }) => pod);
}
