// The tasks that take a pod out of the proxies and put it back. They record and wait; ../orders/ gives the orders.
import { leads, podNamed, type ProxyView } from '../model/observation.js';
import { stepOn } from '../model/run.js';
import { taskOf, type Step } from '../model/step.js';
import { deadline, enterPhase, timeIn } from '../model/transitions.js';
import {
  act,
  halt,
  hasSucceeded,
  timeoutOf,
  tell,
  waitFor,
  warn,
  type Outcome,
  type ProxyOrder,
  type Turn,
} from '../model/turn.js';
import { ensureExclusion, exclusionOf, needsExcluding, needsIncluding, routers } from '../orders/exclusions.js';
import { isMeantFor } from '../safety/routes.js';
import type { TaskRules } from './task.js';

/** A proxy that keeps reloading must not keep a step draining for ever. */
const MAX_DRAIN_RESTARTS = 2;

/** A proxy pod that the step is waiting for. */
interface Awaited {
  proxy: ProxyView;
  why: string;
}

const routersOf = (t: Turn, step: Step): ProxyView[] =>
  routers(t.obs).filter(({ key }) => !step.abandonedProxies.includes(key));

/** Several proxies of a policy may share a pod, which is named once. */
const describe = (awaited: Awaited[]): string =>
  [...new Set(awaited.map(({ proxy, why }) => `${proxy.label}: ${proxy.error ?? proxy.refusal ?? why}`))].join('; ');

/** Waits for proxy pods until `until`, then does as `onProxyTimeout` says. */
function awaitProxies(t: Turn, step: Step, verb: string, awaited: Awaited[], until: number): Outcome {
  const reasons = describe(awaited);
  if (t.now < until) {
    // Every step waits a moment for its proxies, which is no trouble unless one of them fails.
    return awaited.some(({ proxy }) => proxy.error ?? proxy.refusal)
      ? waitFor(`${verb}/${step.pod}`, `cannot yet ${verb} ${step.pod} at ${reasons}`, until)
      : waitFor(`${verb}/${step.pod}/asked`, `asked to ${verb} ${step.pod} at ${reasons}`, until);
  }
  const message = `could not ${verb} ${step.pod} at ${reasons}`;
  if (t.run.policy.rollout.onProxyTimeout === 'halt') return halt({ reason: 'ProxyTimeout', message });
  warn(t, 'ProxyTimeout', `Going on, though dbops ${message}`, { pod: step.pod });
  step.abandonedProxies.push(...awaited.map(({ proxy }) => proxy.key));
  return 'again';
}

/** Waits for proxy pods while the pod is still there. Undefined if there is none to wait for. */
export function awaitBeforeStop(
  t: Turn,
  step: Step,
  verb: string,
  proxies: ProxyView[],
  why: string,
): Outcome | undefined {
  if (proxies.length === 0) return undefined;
  enterPhase(t, step, 'exclude');
  // Time that went on a proxy pod which was then given up is not held against the others.
  const until = deadline(t, step, timeoutOf(t, 'proxyTimeout') * (1 + step.abandonedProxies.length), 'exclude');
  return awaitProxies(
    t,
    step,
    verb,
    proxies.map((proxy) => ({ proxy, why })),
    until,
  );
}

/** Requests that a proxy pod has sent since the drain began need their own `drainTimeout`. */
function restartDrain(t: Turn, step: Step): void {
  const task = taskOf(step, 'drain');
  if (!task) return;
  delete task.done;
  const { count = 0, afterMs = 0 } = task.restarted ?? {};
  const spent = timeIn(t, step, 'drain');
  if (spent > afterMs && count < MAX_DRAIN_RESTARTS) task.restarted = { count: count + 1, afterMs: spent };
}

/**
 * Restarts the drain of a pod that is being excluded again, as after a proxy's reload. The `exclude` task does that
 * too, but is not reached while an earlier task waits.
 */
export function drainAgainAfter(t: Turn, orders: ProxyOrder[]): void {
  for (const { verb, pod } of orders) {
    const step = verb === 'exclude' ? stepOn(t.run, pod) : undefined;
    if (step && taskOf(step, 'drain')?.done && podNamed(t.obs, pod)?.uid === step.uid) restartDrain(t, step);
  }
}

/** The pod gets no new request from any proxy pod. */
export const exclude: TaskRules<'exclude'> = {
  run(t, step) {
    const { obs } = t;
    if (!ensureExclusion(t, step.pod)) return undefined;
    const pending = routersOf(t, step).filter(
      (proxy) => proxy.error !== undefined || needsExcluding(obs, proxy, step.pod),
    );
    if (pending.length > 0) restartDrain(t, step);
    return awaitBeforeStop(t, step, 'exclude', pending, 'not yet confirmed');
  },
};

/** No request is in flight, or the time for that is over. */
export const drain: TaskRules<'drain'> = {
  run(t, step, task) {
    const { pod } = step;
    if (task.done || !exclusionOf(t, pod)) return undefined;
    const proxies = routersOf(t, step);
    const excluded = proxies.flatMap(({ backends: { [pod]: backend } }) => (backend?.excluded ? [backend] : []));
    const inFlight = excluded.reduce((sum, backend) => sum + backend.inFlight, 0);
    const until = deadline(t, step, timeoutOf(t, 'drainTimeout') + (task.restarted?.afterMs ?? 0), 'drain');
    const busy = inFlight > 0 && t.now < until;
    // At a proxy that routes to the leader alone, the drain is still to come, after the hand-over.
    if (!busy && leads(t.obs, pod) && proxies.some(({ routes }) => routes === 'leader')) return undefined;
    enterPhase(t, step, 'drain');
    if (busy) return waitFor(`drain/${pod}`, `draining ${pod}: ${inFlight} in flight`, until);
    task.done = true;
    if (inFlight > 0) warn(t, 'DrainTimeout', `${pod} still has ${inFlight} in flight after drainTimeout`, { pod });
    else if (excluded.length > 0) tell(t, 'Drained', `${pod} is excluded and idle`, { pod });
    return undefined;
  },
};

/** A connection that outlasted the drain would otherwise stay with a pod that no longer leads. */
export const disconnect: TaskRules<'disconnect'> = {
  hasTakenEffect: (_t, _step, task) => !!task.done,

  run(t, { pod, startedAt }, task) {
    const action = { kind: 'disconnect', pod, key: `disconnect/${pod}/${startedAt}` } as const;
    if (!task.done && !hasSucceeded(t, action)) return act(action);
    task.done = true;
    return undefined;
  },
};

/** Every proxy pod that should route to the pod does. */
export const include: TaskRules<'include'> = {
  run(t, step) {
    const { obs } = t;
    const exclusion = exclusionOf(t, step.pod);
    if (!exclusion) return undefined;
    if (step.phase !== 'checks') enterPhase(t, step, 'include');
    const awaited = routersOf(t, step).flatMap((proxy): Awaited[] => {
      const backend = proxy.backends[step.pod];
      const excludedByOthers = exclusion.at[proxy.proxyId]?.includes(proxy.podName) ?? backend?.excluded;
      if (excludedByOthers) return [];
      if (proxy.error !== undefined || needsIncluding(proxy, exclusion)) return [{ proxy, why: 'not yet confirmed' }];
      return isMeantFor(obs, proxy, step.pod) && !backend?.up
        ? [{ proxy, why: backend ? 'not yet up there' : 'not listed there' }]
        : [];
    });
    if (awaited.length === 0) return undefined;
    enterPhase(t, step, 'include');
    const until = deadline(t, step, timeoutOf(t, 'proxyTimeout') + timeoutOf(t, 'readyTimeout'), 'include');
    return awaitProxies(t, step, 'include', awaited, until);
  },
};
