// The tasks that judge a pod, from its creation to the end of its soak.
import { formatDuration } from '../../../shared/duration.js';
import type { Phase } from '../../../shared/run/record.js';
import {
  describeUnready,
  isUnobserved,
  lowestUnready,
  memberIn,
  memberProblem,
  podNamed,
  slots,
  type Cause,
} from '../model/observation.js';
import { targetRevision } from '../model/run.js';
import { mustProveTemplate, taskOf, type Step } from '../model/step.js';
import { abandonStep, deadline, enterPhase, timeIn } from '../model/transitions.js';
import { fail, halt, timeoutOf, tell, waitFor, warn, type Outcome, type WorkingTurn } from '../model/turn.js';
import { soakTime } from '../safety/availability.js';
import { awaitsPeers, classify, quorumNeedsRepairs } from '../safety/pod-state.js';
import { conflictOf } from '../safety/gates.js';
import { failOnRestart, failOnStartupRestart, restartsDue } from '../safety/restarts.js';
import type { TaskRules } from './task.js';

/** In an outage, how long a repaired pod must run without a crash before the next one is repaired. */
const OUTAGE_SOAK_MS = 10_000;

/** In an install every pod is the run's own, so one that never comes is the run's failure. */
const isInstall = ({ run }: WorkingTurn): boolean => run.operation.kind === 'install';

/** Under OrderedReady, the controller creates no pod above one that is not Ready. */
const lowerUnreadyPod = (t: WorkingTurn, { index }: Step): string | undefined =>
  t.obs.set.parallel || isInstall(t) ? undefined : lowestUnready(t.obs, index);

/** A viewer prints a wait again when its key changes, so a cause that comes with details is a part of the key. */
function keyOf(cause: Cause | undefined): string {
  const kind = /^[^:]+(?=:)|^\w+ gate/.exec(cause?.reason ?? '');
  return kind ? `/${kind[0]}` : '';
}

/** How many lower pods have not been Available all through the step. The controller may bring them back one after another. */
const podsAhead = ({ obs }: WorkingTurn, { index, startedAt }: Step): number =>
  slots(obs.set)
    .slice(0, index)
    .map((name) => podNamed(obs, name))
    .filter((pod) => !pod?.ready || pod.readySince + obs.set.minReadyMs > startedAt).length;

/** Under OrderedReady the controller creates a pod only once those below it have been Ready for `minReadySeconds`. */
function timeInQueue(t: WorkingTurn, step: Step, phase: Phase): number {
  const { parallel, replicas, minReadyMs } = t.obs.set;
  if (parallel) return 0;
  const own = step.index === 0 ? 0 : minReadyMs;
  if (step.kind !== 'check' && !t.work.beganInOutage) return Math.max(own, podsAhead(t, step) * minReadyMs);
  // After an install or an outage, a member may need every pod above it to be created before it has a quorum.
  const peers = (replicas - 1) * minReadyMs;
  return phase === 'start' ? own + Math.min(peers, timeIn(t, step, 'catch-up')) : peers;
}

/** Waits in `phase` for a pod that is not available, and fails it at `readyTimeout`, or once no wait can help. */
export function awaitPod(t: WorkingTurn, step: Step, phase: 'start' | 'catch-up' | 'promote', why: string): Outcome {
  enterPhase(t, step, phase);
  // One whole soak is not held against it, so a long `minReady` leaves room to start again.
  const soaked = Math.min(timeIn(t, step, 'soak'), soakTime(t));
  const allowed = timeoutOf(t, 'readyTimeout') + soaked + timeInQueue(t, step, phase);
  const until = deadline(t, step, allowed, 'start', 'catch-up', 'promote', 'soak');
  const pod = podNamed(t.obs, step.pod);
  const cause = phase !== 'start' || pod?.terminating ? undefined : pod ? pod.notReady : t.obs.obstacles?.[step.pod];
  if (t.now < until && !cause?.final) return waitFor(`${phase}/${step.pod}${keyOf(cause)}`, why, until);

  const over = cause?.final ? 'waiting would not help' : `readyTimeout (${t.run.policy.rollout.readyTimeout}) is over`;
  const message = `${why}, and ${over}`;
  const unasked = isUnobserved(t.obs) || memberIn(t.obs, step.pod)?.health === 'unknown';
  // A read that fails is no evidence against the pod.
  if (phase === 'catch-up' && unasked) return halt({ reason: 'MemberUnknown', message });
  // Nor is a member that lagged before its restart, and still does.
  if (phase === 'catch-up' && step.wasLagging) {
    const advice = (resume: string): string =>
      `It lagged before its restart too. Repair that member, then run ${resume}.`;
    return halt({ reason: 'NotCaughtUp', message, pod: step.pod }, advice);
  }
  // Nor is a pod that someone else has taken away, as with a lost node, or one that waits for another.
  const takenAway = step.kind === 'check' && !isInstall(t) && (!pod || pod.terminating);
  if (takenAway || (!pod && lowerUnreadyPod(t, step))) return halt({ reason: 'PodMissing', message });
  const container = pod?.notReady?.container;
  const logsOf = container ? { pod: step.pod, container, previous: false } : undefined;
  return fail({ reason: phase === 'start' ? 'NotReady' : 'NotCaughtUp', message, pod: step.pod, container }, logsOf);
}

/**
 * The pod is outdated and broken, and not likely to recover. When the step's own pod was chosen, this one may have been
 * away, Ready between two crashes, or the last member still running.
 */
function needsRepair(t: WorkingTurn, name: string): boolean {
  const pod = podNamed(t.obs, name);
  if (!pod || pod.terminating || pod.revision === targetRevision(t.run) || classify(t, pod) !== 'broken') return false;
  const isKnownBad = t.memory.revisions.some(({ revision }) => revision === pod.revision);
  return !!t.work.beganInOutage || isKnownBad || !!pod.crash?.looping;
}

const problemWith = (t: WorkingTurn, { pod }: Step): string | undefined => conflictOf(t) ?? memberProblem(t.obs, pod);

/** The pod exists, on the revision that the run wants, and has restarted no more than its start allows. */
export const start: TaskRules<'start'> = {
  run(t, step, task) {
    const pod = podNamed(t.obs, step.pod);
    if (!pod || pod.terminating) {
      const lower = pod ? undefined : lowerUnreadyPod(t, step);
      if (lower && (step.kind === 'replace' || step.kind === 'check') && needsRepair(t, lower))
        return abandonStep(t, step, `${lower} must be repaired first`);
      const order = lower ? `, and is created only once ${lower} is Ready` : '';
      return awaitPod(t, step, 'start', describeUnready(t.obs, step.pod) + order);
    }
    if (!mustProveTemplate(t.obs, step)) {
      delete task.judged;
      return undefined;
    }
    if (step.kind !== 'evict' && pod.revision !== (targetRevision(t.run) ?? pod.revision))
      return abandonStep(t, step, 'it is on another revision');

    if (task.judged?.uid !== pod.uid) {
      // Restarts from before the step are not held against a pod that was there already.
      task.judged = { uid: pod.uid, restarts: step.kind === 'check' || step.uid === pod.uid ? pod.restarts : 0 };
      delete taskOf(step, 'soak')?.started;
    }
    const { judged } = task;
    if (judged.wasReady) return restartsDue(pod) > judged.restarts ? failOnRestart(pod) : undefined;
    if (restartsDue(pod) > Math.max(judged.restarts, t.run.policy.rollout.startupRestarts))
      return failOnStartupRestart(t, pod, taskOf(step, 'replace')?.startupRestarts);
    if (pod.ready) task.judged = { uid: pod.uid, restarts: pod.restarts, wasReady: true };
    return undefined;
  },
};

/** The pod is Ready. */
export const ready: TaskRules<'ready'> = {
  run(t, step, task) {
    const pod = podNamed(t.obs, step.pod);
    const soaking = taskOf(step, 'soak');
    if (soaking?.started && (!pod?.ready || pod.readySince !== soaking.started.readySince)) {
      warn(t, 'SoakRestarted', `${step.pod} lost Ready, so its soak starts again`, { pod: step.pod });
      soaking.started = undefined;
    }
    if (pod?.ready) return undefined;
    task.runningSince = pod && awaitsPeers(t, pod) ? (task.runningSince ?? t.now) : undefined;
    if (t.now - (task.runningSince ?? t.now) >= OUTAGE_SOAK_MS) {
      return abandonStep(t, step, 'no pod is Ready, and it may need the others repaired first');
    }
    return awaitPod(t, step, 'start', describeUnready(t.obs, step.pod));
  },
};

/** The pod's member is healthy. Once the soak has begun, a moment's lag does not interrupt it. */
export const catchUp: TaskRules<'catch-up'> = {
  run(t, step) {
    const problem = taskOf(step, 'soak')?.started ? undefined : problemWith(t, step);
    const outcome = problem ? awaitPod(t, step, 'catch-up', problem) : undefined;
    const isOver = timeIn(t, step, 'catch-up') >= OUTAGE_SOAK_MS || (typeof outcome === 'object' && 'fail' in outcome);
    return quorumNeedsRepairs(t) && isOver
      ? abandonStep(t, step, 'it cannot catch up until others are repaired')
      : outcome;
  },
};

/** The pod has been Ready for `minReady` and the set's `minReadySeconds`, and its member is healthy at the end of that. */
export const soak: TaskRules<'soak'> = {
  run(t, step, task) {
    if (!mustProveTemplate(t.obs, step)) return undefined;
    const { pod } = step;
    const minReady = soakTime(t);
    if (!task.started) {
      const readySince = podNamed(t.obs, pod)?.readySince ?? t.now;
      // A pod that was not replaced has been proving itself all along. Its time of turning Ready is in whole seconds.
      task.started = { at: step.kind === 'check' ? Math.min(t.now, readySince + 1000) : t.now, readySince };
      const state = t.obs.database ? 'Ready and caught up' : 'Ready';
      const soaking = minReady > 0 ? `; soaking for ${formatDuration(minReady)}` : '';
      if (step.kind !== 'check') tell(t, 'PodReady', `${pod} is ${state}${soaking}`, { pod });
    }
    const until = task.started.at + minReady;
    if (t.now < until) {
      enterPhase(t, step, 'soak');
      return waitFor(`soak/${pod}`, `${pod} is soaking`, until);
    }
    // A moment's lag does not interrupt the checks either.
    const problem = step.phase === 'checks' ? undefined : problemWith(t, step);
    return problem ? awaitPod(t, step, 'catch-up', problem) : undefined;
  },
};
