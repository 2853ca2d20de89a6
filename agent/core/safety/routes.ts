// Which pods each proxy pod uses, and whether it would be left with none.
import { isOwnExclusion, type SetMemory } from '../model/memory.js';
import { knowsLeader, leads, memberIn, slots } from '../model/observation.js';
import type { LiveObservation, Observation, ProxyView } from '../model/observation.js';
import { othersInBatch } from '../model/run.js';
import type { LiveTurn } from '../model/turn.js';

/** The pods of the policy's proxies that choose among pods, and could be read. */
export const readableRouters = (obs: Observation): ProxyView[] =>
  obs.proxies.filter(({ canRoute, error }) => canRoute && error === undefined);

export const isInUse = ({ backends }: ProxyView, pod: string): boolean =>
  backends[pod]?.up === true && !backends[pod].excluded;

export const isExcludedByUs = ({ orders }: SetMemory, proxy: ProxyView, pod: string): boolean =>
  orders.exclusions.some((exclusion) => exclusion.pod === pod && isOwnExclusion(exclusion, proxy));

/** Whether the proxy's checks are meant to let the pod through, in the role that it has now. */
export function isMeantFor(obs: Observation, { routes }: ProxyView, pod: string): boolean {
  if (memberIn(obs, pod)?.role === 'arbiter') return false;
  return routes === 'all' || (knowsLeader(obs) && (routes === 'leader') === leads(obs, pod));
}

/** Completes "it is …", for a pod that is not in use. */
export function whyUnused({ backends }: ProxyView, pod: string): string {
  const backend = backends[pod];
  if (!backend) return 'not listed';
  return backend.why ?? (backend.excluded ? 'excluded' : 'failing its checks');
}

const listWhyUnused = (proxy: ProxyView, pods: string[]): string =>
  pods.map((pod) => `${pod} is ${whyUnused(proxy, pod)}`).join(', ');

/** It is in use, or would be but for the exclusion that its step has ordered. */
function carriesRequests({ memory }: LiveTurn, proxy: ProxyView, pod: string): boolean {
  const exclusion = memory.orders.exclusions.find((entry) => entry.pod === pod);
  if (!exclusion || exclusion.failed || !isOwnExclusion(exclusion, proxy)) return isInUse(proxy, pod);
  // Some proxies have one state for a backend, and so never call an excluded one up.
  return proxy.backends[pod]?.up === true || exclusion.wasUsedAt?.includes(proxy.key) === true;
}

/** The other pods that the proxy would be meant to use once `pod` has handed over to `successor` and gone. */
function standIns(obs: LiveObservation, proxy: ProxyView, pod: string, successor?: string): string[] {
  const others = slots(obs.set).filter((name) => name !== pod && memberIn(obs, name)?.role !== 'arbiter');
  return proxy.routes === 'all' ? others : others.filter((name) => name !== successor && !leads(obs, name));
}

function strandsLeaderRoute(t: LiveTurn, proxy: ProxyView, successor: string | undefined): string | undefined {
  if (successor === undefined || !slots(t.obs.set).includes(successor)) return undefined;
  // It fails the checks as any follower does, so only other faults say that it would not be used.
  const backend = proxy.backends[successor];
  const barred = !backend || backend.unreachable || (backend.excluded && !isExcludedByUs(t.memory, proxy, successor));
  return barred ? `${proxy.label} would not use the next leader: ${listWhyUnused(proxy, [successor])}` : undefined;
}

function strands(t: LiveTurn, proxy: ProxyView, pod: string, successor?: string): string | undefined {
  if (proxy.routes === 'leader') return strandsLeaderRoute(t, proxy, successor);
  const carries = carriesRequests(t, proxy, pod);
  // A follower that takes over leaves a route to the followers, unless that lets the leader through too.
  const promoted = proxy.routes === 'followers' && !carries && successor && isInUse(proxy, successor);
  const lost = promoted ? successor : carries ? pod : undefined;
  // A proxy that has reloaded may be using failed pods, or others of the batch, which are about to be excluded again.
  const failed = t.memory.orders.exclusions.flatMap((exclusion) => (exclusion.failed ? exclusion.pod : []));
  const gone = [pod, lost, ...failed, ...othersInBatch(t.run, pod)];
  const isLeft = Object.keys(proxy.backends).some((name) => !gone.includes(name) && isInUse(proxy, name));
  if (lost === undefined || isLeft) return undefined;
  // With no pod that could stand in, waiting would not help. The plan warns of that.
  const others = standIns(t.obs, proxy, pod, successor);
  if (others.length === 0) return undefined;
  const which = promoted ? `${lost}, which would take over,` : lost;
  return `${which} is the last pod that ${proxy.label} uses: ${listWhyUnused(proxy, others)}`;
}

/** One sentence for each proxy pod that would have no route once `pod` has handed over to `successor`, if any, and gone. */
export const strandedProxies = (t: LiveTurn, pod: string, successor?: string): string[] =>
  readableRouters(t.obs).flatMap((proxy) => strands(t, proxy, pod, successor) ?? []);
