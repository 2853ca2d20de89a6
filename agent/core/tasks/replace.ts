// The tasks that take a pod away. It is never forced.
import { formatDuration } from '../../../shared/duration.js';
import { podNamed, type PodView } from '../model/observation.js';
import { targetRevision } from '../model/run.js';
import { taskOf, type Step, type TaskOf } from '../model/step.js';
import { abandonStep, deadline, enterPhase } from '../model/transitions.js';
import { act, halt, tell, waitFor, withError, type LiveTurn } from '../model/turn.js';
import { controllerPatience } from '../safety/availability.js';
import { restartsAtStart } from '../safety/restarts.js';
import { byDeletion } from '../strategies/deletion.js';
import { workingStrategy } from '../strategies/index.js';
import type { TaskRules } from './task.js';

/** Raising the partition again just as the controller acts would bring the pod back on the old revision. */
const CONTROLLER_GRACE_MS = 5000;

const withObstacle = ({ obs }: LiveTurn, pod: string, message: string): string =>
  obs.obstacles?.[pod] ? `${message} (${obs.obstacles[pod].reason})` : message;

const notTaken = (t: LiveTurn, pod: string): string =>
  withObstacle(t, pod, `the StatefulSet controller has yet to take ${pod}`);

/** The pod that the step began with, until it starts to go. */
function originalPod({ obs }: LiveTurn, step: Step): PodView | undefined {
  const pod = podNamed(obs, step.pod);
  return pod && pod.uid === step.uid && !pod.terminating ? pod : undefined;
}

/** The controller may take the pod at any moment. */
const isInControllersHands = (t: LiveTurn, step: Step, task: TaskOf<'replace'>): boolean =>
  step.phase === 'replace' &&
  workingStrategy(t).isReleased(t.obs.set, step.index) &&
  t.now - (task.releasedAt ?? 0) < CONTROLLER_GRACE_MS;

/** The step is asking for its pod's replacement, or has had it. */
export function hasRequestedReplacement(t: LiveTurn, step: Step): boolean {
  const task = taskOf(step, 'replace');
  return !!task?.requested && (step.phase === 'replace' || !!task.done || !originalPod(t, step));
}

const hasTakenEffect = (t: LiveTurn, step: Step, task: TaskOf<'replace'>): boolean =>
  !!task.done || !originalPod(t, step) || isInControllersHands(t, step, task);

/** The step has not asked for its pod's replacement, or has asked in vain. */
export function canBeCalledOff(t: LiveTurn, step: Step): boolean {
  const task = taskOf(step, 'replace');
  return !task?.requested || !hasTakenEffect(t, step, task);
}

/** The pod is on its way out. */
export const replace: TaskRules<'replace'> = {
  hasTakenEffect,
  // Once the set has its own strategy back, as after a release, there is nothing left to protect.
  delaysAbort: (t, step, task) => t.obs.set.pinned && isInControllersHands(t, step, task),

  run(t, step, task) {
    if (task.done) return undefined;
    const pod = originalPod(t, step);
    if (!pod) {
      if (!task.requested) return abandonStep(t, step, 'someone else has removed it');
      tell(t, 'PodReleased', `${step.pod} is being replaced`, { pod: step.pod });
      enterPhase(t, step, 'shutdown');
      task.done = true;
      return 'again';
    }
    if (isInControllersHands(t, step, task)) return waitFor(`replace/${pod.name}`, notTaken(t, pod.name));

    enterPhase(t, step, 'replace');
    task.requested = true;
    task.startupRestarts = restartsAtStart(pod) || undefined;
    const until = deadline(t, step, controllerPatience(t), 'replace');
    if (t.now >= until) {
      const message = withObstacle(
        t,
        pod.name,
        `${pod.name} was not replaced within ${formatDuration(controllerPatience(t))}`,
      );
      return halt({ reason: 'NotReplaced', message: withError(t, message) });
    }
    const target = targetRevision(t.run);
    // No partition takes a pod that is to keep its revision.
    const action = (target ? workingStrategy(t) : byDeletion).replace(t.obs, pod, target ?? pod.revision);
    if (action?.kind === 'replace' && action.partition !== undefined) task.releasedAt = t.now;
    return action ? act(action) : waitFor(`replace/${pod.name}`, notTaken(t, pod.name), until);
  },
};

/**
 * Under OrderedReady the controller removes the highest pod first, and one that is not Ready only if no lower one is unwell.
 * So it takes neither of two such pods beyond the count.
 */
const blocksHigherPod = ({ obs: { set, pods } }: LiveTurn, pod: PodView): boolean =>
  !set.parallel &&
  pod.index >= set.replicas &&
  !pod.ready &&
  pods.some(({ index, ready, terminating }) => index > pod.index && !ready && !terminating);

/** The old pod is gone. */
export const shutdown: TaskRules<'shutdown'> = {
  run(t, step) {
    const pod = podNamed(t.obs, step.pod);
    // A removal must see the last of any pod in that place. After a replacement, the one there may be the new pod.
    if (!pod || (step.kind !== 'remove' && pod.uid !== step.uid)) return undefined;
    enterPhase(t, step, 'shutdown');
    if (!pod.terminating) {
      const message = notTaken(t, pod.name);
      const until = deadline(t, step, controllerPatience(t), 'shutdown');
      if (t.now >= until) return halt({ reason: 'ControllerSilent', message: withError(t, message) });
      const deletion = blocksHigherPod(t, pod) && byDeletion.replace(t.obs, pod, pod.revision);
      return deletion ? act(deletion) : waitFor(`replace/${pod.name}`, message, until);
    }
    const { graceSeconds, preStop, cause } = pod.terminating;
    const hooks = preStop.length > 0 ? `, preStop hook in ${preStop.join(', ')}` : '';
    const message = `${pod.name} is shutting down (grace period ${formatDuration(graceSeconds * 1000)}${hooks}${cause ? `; ${cause}` : ''})`;
    const until = deadline(t, step, graceSeconds * 1000 + controllerPatience(t), 'shutdown');
    if (t.now < until) return waitFor(`shutdown/${pod.name}`, message, until);
    return halt({
      reason: 'StuckTerminating',
      message: `${message} and has outlasted it; look at its node and finalizers`,
    });
  },
};
