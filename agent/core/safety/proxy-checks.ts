// What `doctor`, the plan and the status say about the proxies.
import type { Policy } from '../../../shared/policy/schema.js';
import type { Finding } from '../../../shared/protocol/views.js';
import { warning } from '../../../shared/warning.js';
import type { SetMemory } from '../model/memory.js';
import { knowsLeader, livePods, memberIn, memberProblem, podNamed, slots } from '../model/observation.js';
import type { LiveObservation, ProxyView } from '../model/observation.js';
import { blocker } from './checks.js';
import { checkEarlierLogins } from './login-checks.js';
import { isExcludedByUs, isInUse, isMeantFor, readableRouters, whyUnused } from './routes.js';

const REACH_REMEDY =
  'Check its selector, port and backend in the policy, and any NetworkPolicy or mesh between it and the agent.';

/** The time that a proxy gets to notice a pod that has turned Ready, before the status names it. */
const NOTICE_MS = 15_000;

const holdsData = (obs: LiveObservation, pod: string): boolean => memberIn(obs, pod)?.role !== 'arbiter';

const readyPods = (obs: LiveObservation): string[] =>
  livePods(obs).flatMap(({ name, ready }) => (ready && holdsData(obs, name) ? [name] : []));

/** Healthy pods that the proxy pod does not use, or would not use in another role. */
const unusedAt = (obs: LiveObservation, proxy: ProxyView): string[] =>
  readyPods(obs).filter((pod) => {
    const backend = proxy.backends[pod];
    if (memberProblem(obs, pod) || isInUse(proxy, pod)) return false;
    return !backend || backend.excluded || backend.unreachable || isMeantFor(obs, proxy, pod);
  });

function listingRemedy({ servicesError }: ProxyView): string {
  const names =
    "Check the policy's backend, and that the proxy has each pod under its name, its IP or a Service of its own.";
  return servicesError ? `If it reaches them through Services: ${servicesError}. Otherwise: ${names}` : names;
}

function describeUnused(proxy: ProxyView, pods: string[]): { message: string; remedy: string } {
  const remedies = pods.map((pod) => {
    const backend = proxy.backends[pod];
    if (!backend) return listingRemedy(proxy);
    if (!backend.excluded) return "Check the proxy's health check, and its way to the pod.";
    return `To use ${pod} again, ${backend.undo ?? 'include it at the proxy'}.`;
  });
  const which = pods.map((pod) => `${pod} (${whyUnused(proxy, pod)})`).join(', ');
  const message = `${proxy.label} does not use ${which}, though ${pods.length > 1 ? 'they are' : 'it is'} healthy.`;
  return { message, remedy: [...new Set(remedies)].join(' ') };
}

/** One of a proxy's pods may only be starting, so it takes all that answer. */
const listsNone = (obs: LiveObservation, { proxyId }: ProxyView): boolean =>
  readyPods(obs).length > 0 &&
  readableRouters(obs).every((other) => other.proxyId !== proxyId || Object.keys(other.backends).length === 0);

function checkRouter(obs: LiveObservation, proxy: ProxyView): Finding[] {
  const { label, routes } = proxy;
  if (listsNone(obs, proxy)) {
    const message = `${label} lists none of the pods of ${obs.set.name}, so none could be drained there.`;
    return [blocker('proxy', message, listingRemedy(proxy))];
  }
  const findings: Finding[] = [];
  const unused = unusedAt(obs, proxy);
  if (unused.length > 0) {
    const { message, remedy } = describeUnused(proxy, unused);
    findings.push(warning('proxy', message, remedy));
  }
  if (routes === 'followers' && knowsLeader(obs) && slots(obs.set).filter((pod) => holdsData(obs, pod)).length === 2) {
    const message = `${label} routes to the followers, and ${obs.set.name} has only one: its clients see an outage in each step.`;
    findings.push(warning('proxy', message, 'Run at least three members.'));
  }
  return findings;
}

export function checkProxies(obs: LiveObservation, policy: Policy): Finding[] {
  const blockerOrWarning = policy.rollout.onProxyTimeout === 'halt' ? blocker : warning;
  const findings = obs.proxies.flatMap((proxy) => {
    const { label, error, canRoute, cannotHold, routes } = proxy;
    if (error) return [blockerOrWarning('proxy', `${label} cannot be asked: ${error}.`, REACH_REMEDY)];
    if (cannotHold) {
      const message = `${label} will not hold requests, so its clients may see errors in a hand-over: ${cannotHold.why}.`;
      return [blockerOrWarning('proxy', message, cannotHold.remedy)];
    }
    if (!canRoute) return [];
    if (routes !== 'leader' || knowsLeader(obs) || listsNone(obs, proxy)) return checkRouter(obs, proxy);
    const message = `${label} routes to the leader, and the engine does not tell who that is, so no pod is drained there.`;
    return [...checkRouter(obs, proxy), warning('proxy', message, 'Name an engine that does.')];
  });
  const earlierLogins = obs.proxies.flatMap((proxy) => proxy.earlierLogins ?? []);
  return [...findings, ...checkEarlierLogins(earlierLogins, 'proxy')];
}

/** For the status: a sentence for each proxy pod that leaves healthy pods unused between runs. */
export function unusedMembers(obs: LiveObservation, memory: SetMemory, now: number): string[] {
  return readableRouters(obs).flatMap((proxy) => {
    const isNew = (pod: string): boolean =>
      (!proxy.backends[pod]?.excluded || isExcludedByUs(memory, proxy, pod)) &&
      now - (podNamed(obs, pod)?.readySince ?? now) < NOTICE_MS;
    const unused = unusedAt(obs, proxy).filter((pod) => !isNew(pod));
    if (unused.length === 0) return [];
    const { message, remedy } = describeUnused(proxy, unused);
    return [`${message} ${remedy}`];
  });
}
