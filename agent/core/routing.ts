import type { Exclusion, Step } from '../../shared/run/state.js';
import { halt } from './failure.js';
import { lookOutFor } from './late.js';
import {
  knowsLeader,
  leads,
  memberIn,
  memberTrouble,
  podNamed,
  slots,
  type Observation,
  type ProxyView,
} from './observation.js';
import {
  deadline,
  enterPhase,
  limit,
  tell,
  waitFor,
  warn,
  type AnyTurn,
  type Next,
  type ProxyOrder,
  type Turn,
} from './turn.js';

const routers = (obs: Observation): ProxyView[] => obs.proxies.filter(({ canRoute }) => canRoute);
const heeded = (t: AnyTurn, step: Step): ProxyView[] => routers(t.obs).filter(({ key }) => !step.gaveUp.includes(key));
const exclusionOf = (t: AnyTurn, pod: string): Exclusion | undefined =>
  t.run.excluded.find((entry) => entry.pod === pod);

/** A proxy that routes to the leader alone would have nowhere to send anything. There the hand-over comes first. */
const needsExcluding = (obs: Observation, proxy: ProxyView, pod: string): boolean =>
  proxy.backends[pod]?.excluded === false && (proxy.routes !== 'leader' || (knowsLeader(obs) && !leads(obs, pod)));

const needsIncluding = (proxy: ProxyView, { pod, foreign }: Exclusion): boolean =>
  (proxy.backends[pod]?.excluded === true || proxy.owed?.includes(pod) === true) && !foreign.includes(proxy.key);

/** Whether an excluded pod should get requests again. */
function mayReturn(t: AnyTurn, { pod: name, failed }: Exclusion): boolean {
  const { obs, run } = t;
  if (run.step?.pod === name) return run.step.phase === 'include';
  const pod = podNamed(obs, name);
  // A slot that is gone is cleared too, or it would be found excluded when it is next used.
  if (!pod) return !obs.set || !slots(obs.set).includes(name);
  if (!pod.ready || memberTrouble(obs, name) || (failed && obs.database?.conflict)) return false;
  const since = Math.max(pod.readySince, run.stageSince);
  return !failed || (run.stage === 'done' && t.now - since >= limit(t, 'minReady'));
}

/** What each proxy pod must be told to agree with the journal. Asked at every turn, so a reload changes nothing. */
export function proxyOrders(t: AnyTurn): ProxyOrder[] {
  return t.run.excluded.flatMap((exclusion) => {
    const { pod, ip } = exclusion;
    const back = mayReturn(t, exclusion);
    return routers(t.obs).flatMap((proxy): ProxyOrder[] => {
      // A pod can be elected while it is excluded. One of two that claim to lead stays out.
      const wanted = back || (proxy.routes === 'leader' && leads(t.obs, pod) && !t.obs.database?.conflict);
      // After the run, a person who includes the pod by hand has the last word.
      const needed = wanted
        ? needsIncluding(proxy, exclusion)
        : t.run.stage !== 'done' && needsExcluding(t.obs, proxy, pod);
      return needed ? [{ verb: wanted ? 'include' : 'exclude', proxy: proxy.key, pod, formerIp: ip }] : [];
    });
  });
}

/** Forgets exclusions that no step owns once they are seen undone. Returns the pods still on their way back. */
export function sweepExclusions(t: AnyTurn): string[] {
  const returning = t.run.excluded.filter((entry) => entry.pod !== t.run.step?.pod && mayReturn(t, entry));
  const back = returning.filter((entry) =>
    routers(t.obs).every((proxy) => proxy.gone || (!proxy.error && !needsIncluding(proxy, entry))),
  );
  lookOutFor(t, { excluded: back });
  t.run.excluded = t.run.excluded.filter((entry) => !back.includes(entry));
  return returning.filter((entry) => !back.includes(entry)).map(({ pod }) => pod);
}

interface Straggler {
  proxy: ProxyView;
  why: string;
}

/** Waits for proxies until `until`, then does as `onProxyTimeout` says. */
function awaitProxies(t: Turn, step: Step, verb: string, stragglers: Straggler[], until: number): Next {
  const reasons = stragglers
    .map(({ proxy, why }) => `${proxy.label}: ${proxy.error ?? proxy.refusal ?? why}`)
    .join('; ');
  if (t.now < until) return waitFor(`${verb}/${step.pod}`, `cannot yet ${verb} ${step.pod} at ${reasons}`, until);
  const message = `could not ${verb} ${step.pod} at ${reasons}`;
  if (t.run.policy.rollout.onProxyTimeout === 'halt') return halt(t, { reason: 'ProxyTimeout', message });
  warn(t, 'ProxyTimeout', `Going on, though dbops ${message}`, { pod: step.pod });
  step.gaveUp.push(...stragglers.map(({ proxy }) => proxy.key));
  return 'again';
}

/** Time that went on a proxy pod which was then given up is not held against the others. */
const excludeBy = (t: Turn, step: Step): number =>
  deadline(t, step, limit(t, 'proxyTimeout') * (1 + step.gaveUp.length), 'exclude');

/** One that the step has stopped waiting for still holds requests, if it answers. */
export const holders = (t: AnyTurn, step: Step): ProxyView[] =>
  t.obs.proxies.filter(({ canHold, key, error }) => canHold && (error === undefined || !step.gaveUp.includes(key)));

/** Undefined once every proxy pod that is to hold requests answers. */
export function reachHolders(t: Turn, step: Step): Next | undefined {
  const silent = holders(t, step).flatMap((proxy) => (proxy.error ? [{ proxy, why: proxy.error }] : []));
  if (silent.length === 0) return undefined;
  enterPhase(t, step, 'exclude');
  return awaitProxies(t, step, 'hold requests for', silent, excludeBy(t, step));
}

const isOnlyRoute = ({ routes, backends }: ProxyView, pod: string): boolean => {
  const serving = Object.entries(backends).filter(([, { up, excluded }]) => up && !excluded);
  return routes === 'all' && serving.length === 1 && serving[0]?.[0] === pod;
};

/** Undefined once the pod is excluded at every proxy pod that counts. */
export function exclude(t: Turn, step: Step): Next | undefined {
  const { obs, run } = t;
  // With no other pod to route to, an exclusion would only make the outage longer.
  if (routers(obs).length === 0 || (step.kind !== 'add' && obs.set.replicas === 1 && step.index === 0))
    return undefined;
  const waitOn = (proxies: ProxyView[], why: string): Next => {
    enterPhase(t, step, 'exclude');
    const until = excludeBy(t, step);
    return awaitProxies(
      t,
      step,
      'exclude',
      proxies.map((proxy) => ({ proxy, why })),
      until,
    );
  };

  if (!exclusionOf(t, step.pod)) {
    // A broken pod may pass a proxy's checks, and the others may be waiting for its repair.
    const ready = podNamed(obs, step.pod)?.ready;
    const dependent = heeded(t, step).filter((proxy) => ready && isOnlyRoute(proxy, step.pod));
    if (dependent.length > 0) return waitOn(dependent, 'it routes to no other pod');
    const foreign = routers(obs).filter(({ backends }) => backends[step.pod]?.excluded);
    run.excluded.push({ pod: step.pod, ip: podNamed(obs, step.pod)?.ip, foreign: foreign.map(({ key }) => key) });
  }
  const pending = heeded(t, step).filter((proxy) => proxy.error !== undefined || needsExcluding(obs, proxy, step.pod));
  if (pending.length === 0) return undefined;
  step.drained = false;
  return waitOn(pending, 'not yet confirmed');
}

/** Undefined once no request is in flight, or the time for that is over. */
export function drain(t: Turn, step: Step): Next | undefined {
  if (step.drained || !exclusionOf(t, step.pod)) return undefined;
  const excluded = heeded(t, step).flatMap(({ backends: { [step.pod]: backend } }) =>
    backend?.excluded ? [backend] : [],
  );
  const inFlight = excluded.reduce((sum, backend) => sum + backend.inFlight, 0);
  const until = deadline(t, step, limit(t, 'drainTimeout'), 'drain');
  const busy = inFlight > 0 && t.now < until;
  // At a proxy that routes to the leader alone, the drain is still to come, after the hand-over.
  if (!busy && leads(t.obs, step.pod) && heeded(t, step).some(({ routes }) => routes === 'leader')) return undefined;
  enterPhase(t, step, 'drain');
  if (busy) {
    return waitFor(`drain/${step.pod}`, `draining ${step.pod}: ${inFlight} in flight`, until);
  }
  step.drained = true;
  const { pod } = step;
  if (inFlight > 0) warn(t, 'DrainTimeout', `${pod} still has ${inFlight} in flight after drainTimeout`, { pod });
  else if (excluded.length > 0) tell(t, 'Drained', `${pod} is excluded and idle`, { pod });
  return undefined;
}

/** Undefined once every proxy pod that should route to the pod does. */
export function include(t: Turn, step: Step): Next | undefined {
  const exclusion = exclusionOf(t, step.pod);
  if (!exclusion) return undefined;
  enterPhase(t, step, 'include');
  const stragglers = heeded(t, step).flatMap((proxy): Straggler[] => {
    if (exclusion.foreign.includes(proxy.key)) return [];
    if (proxy.error !== undefined || needsIncluding(proxy, exclusion)) return [{ proxy, why: 'not yet confirmed' }];
    const routed =
      proxy.routes === 'all' || (knowsLeader(t.obs) && (proxy.routes === 'leader') === leads(t.obs, step.pod));
    const backend = proxy.backends[step.pod];
    return routed && !backend?.up && memberIn(t.obs, step.pod)?.role !== 'arbiter'
      ? [{ proxy, why: backend ? 'not yet up there' : 'not listed there' }]
      : [];
  });
  if (stragglers.length === 0) return undefined;
  const until = deadline(t, step, limit(t, 'proxyTimeout') + limit(t, 'readyTimeout'), 'include');
  return awaitProxies(t, step, 'include', stragglers, until);
}
