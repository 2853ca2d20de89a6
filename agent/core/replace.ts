import { formatDuration } from '../../shared/duration.js';
import type { Step } from '../../shared/run/state.js';
import { halt } from './failure.js';
import { judge } from './judge.js';
import { livePods, podNamed, type PodView } from './observation.js';
import { prepare } from './prepare.js';
import {
  abandonStep,
  act,
  deadline,
  enterPhase,
  limit,
  tell,
  waitFor,
  withError,
  type Next,
  type Turn,
} from './turn.js';

/** Raising the partition again just as the controller acts would bring the pod back on the old revision. */
const CONTROLLER_GRACE_MS = 5000;

const notTaken = (pod: string): string => `the StatefulSet controller has yet to take ${pod}`;

const isTaken = (step: Step): boolean => ['shutdown', 'start', 'catch-up', 'soak', 'include'].includes(step.phase);

/** The step has asked for its pod's replacement, or is past that. */
export const hasLetGo = (step: Step): boolean => step.kind === 'replace' && (step.phase === 'replace' || isTaken(step));

const isReleased = ({ obs: { set } }: Turn, step: Step): boolean =>
  step.phase === 'replace' && set.partition !== undefined && set.partition <= step.index;

/** The pod may go at any moment, so this is no point at which to stop. */
export function isInFlight(t: Turn): boolean {
  const { step } = t.run;
  return step !== undefined && isReleased(t, step) && t.now - (step.releasedAt ?? 0) < CONTROLLER_GRACE_MS;
}

/** A partition reaches only the highest outdated pod, and the controller acts on it only while all pods are Ready. */
function partitionReaches(t: Turn, step: Step): boolean {
  const pods = livePods(t.obs);
  return (
    pods.length === t.obs.set.replicas &&
    pods.every((pod) => pod.ready && (pod.index <= step.index || pod.revision === t.run.revision))
  );
}

function letGo(t: Turn, step: Step, pod: PodView): Next {
  const { set } = t.obs;
  enterPhase(t, step, 'replace');
  const until = deadline(t, step, limit(t, 'readyTimeout'), 'replace');
  if (t.now >= until) {
    return halt(t, {
      reason: 'NotReplaced',
      message: withError(t, `${pod.name} was not replaced within readyTimeout`),
    });
  }
  const controller = waitFor(`replace/${pod.name}`, notTaken(pod.name), until);
  const replace = { kind: 'replace', pod: pod.name, uid: pod.uid } as const;
  // A controller that has not seen the spec would bring the pod back as it was.
  if (set.partition === undefined) return set.observed ? act(replace) : controller;
  if (!partitionReaches(t, step)) return act({ kind: 'pin', to: 'OnDelete' });
  if (set.partition <= step.index) return controller;
  step.releasedAt = t.now;
  return act({ ...replace, partition: step.index });
}

/** Undefined once the old pod is gone. It is never forced. */
export function awaitShutdown(t: Turn, step: Step): Next | undefined {
  const pod = podNamed(t.obs, step.pod);
  if (!pod || pod.uid !== step.uid) return undefined;
  enterPhase(t, step, 'shutdown');
  if (!pod.terminating) {
    const message = notTaken(pod.name);
    const until = deadline(t, step, limit(t, 'readyTimeout'), 'shutdown');
    return t.now < until
      ? waitFor(`replace/${pod.name}`, message, until)
      : halt(t, { reason: 'ControllerSilent', message });
  }
  const { graceSeconds, preStop } = pod.terminating;
  const hooks = preStop.length > 0 ? `, preStop hook in ${preStop.join(', ')}` : '';
  const message = `${pod.name} is shutting down (grace period ${formatDuration(graceSeconds * 1000)}${hooks})`;
  const until = deadline(t, step, graceSeconds * 1000 + limit(t, 'readyTimeout'), 'shutdown');
  if (t.now < until) return waitFor(`shutdown/${pod.name}`, message, until);
  return halt(t, {
    reason: 'StuckTerminating',
    message: `${message} and has outlasted it; look at its node and finalizers`,
  });
}

export function replaceStep(t: Turn, step: Step): Next {
  if (isTaken(step)) return awaitShutdown(t, step) ?? judge(t, step);
  const pod = podNamed(t.obs, step.pod);
  if (!pod || pod.uid !== step.uid || pod.terminating) {
    if (step.phase !== 'replace') return abandonStep(t, 'someone else has removed it');
    tell(t, 'PodReleased', `${step.pod} is being replaced`, { pod: step.pod });
    enterPhase(t, step, 'shutdown');
    return 'again';
  }
  if (isInFlight(t)) return waitFor(`replace/${pod.name}`, notTaken(pod.name));
  return prepare(t, step) ?? letGo(t, step, pod);
}
