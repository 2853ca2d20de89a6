import { formatDuration } from '../../shared/duration.js';
import type { Step } from '../../shared/run/state.js';
import { fail, halt } from './failure.js';
import { describeUnready, memberIn, memberTrouble, outdated, podNamed, slots, type PodView } from './observation.js';
import { awaitsPeers, isStarved } from './order.js';
import { include } from './routing.js';
import {
  abandonStep,
  act,
  conflictOf,
  deadline,
  endStep,
  enterPhase,
  limit,
  spent,
  tell,
  waitFor,
  warn,
  withError,
  type Next,
  type Turn,
} from './turn.js';

/** In an outage, how long a repaired pod must run without a crash before the next one is repaired. */
const OUTAGE_SOAK_MS = 10_000;

export function failOnRestart(t: Turn, pod: PodView): Next {
  const { container = '', reason = 'unknown reason' } = pod.crash ?? {};
  const message = `container ${container} of ${pod.name} has restarted (${reason})`;
  const logsOf = { pod: pod.name, container, previous: true };
  return fail(t, { reason: 'ContainerRestarted', message, pod: pod.name, container }, logsOf);
}

/** Under OrderedReady, the controller creates no pod above one that is not Ready. An install judges that one itself. */
const heldUpBy = ({ obs, run }: Turn, { index }: Step): string | undefined =>
  obs.set.parallel || run.action === 'install'
    ? undefined
    : slots(obs.set)
        .slice(0, index)
        .find((name) => !podNamed(obs, name)?.ready);

/** Waits in `phase` for a pod that is not available, and fails it at `readyTimeout`. */
function awaitPod(t: Turn, step: Step, phase: 'start' | 'catch-up' | 'promote', why: string): Next {
  enterPhase(t, step, phase);
  // One whole soak is not held against it, so a long `minReady` leaves room to start again.
  const allowed = limit(t, 'readyTimeout') + Math.min(spent(t, step, 'soak'), limit(t, 'minReady'));
  const until = deadline(t, step, allowed, 'start', 'catch-up', 'promote', 'soak');
  if (t.now < until) return waitFor(`${phase}/${step.pod}`, why, until);

  const message = `${why}, and readyTimeout (${t.run.policy.rollout.readyTimeout}) is over`;
  const unasked = t.obs.database?.members.length === 0 || memberIn(t.obs, step.pod)?.health === 'unknown';
  // A read that fails is no evidence against the pod.
  if (phase === 'catch-up' && unasked) return halt(t, { reason: 'MemberUnknown', message });
  const pod = podNamed(t.obs, step.pod);
  // Nor is a pod that someone else has taken away, as with a lost node, or that waits for another, evidence against the revision.
  const away = step.kind === 'check' && t.run.action !== 'install' && (!pod || pod.terminating);
  if (away || (!pod && heldUpBy(t, step))) return halt(t, { reason: 'PodMissing', message });
  const container = pod?.trouble?.container;
  const logsOf = container ? { pod: step.pod, container, previous: false } : undefined;
  return fail(t, { reason: phase === 'start' ? 'NotReady' : 'NotCaughtUp', message, pod: step.pod, container }, logsOf);
}

/** A learner may not turn Ready before it votes, so it is promoted first. */
function promote(t: Turn, step: Step): Next | undefined {
  if (step.kind !== 'add' || memberIn(t.obs, step.pod)?.role !== 'learner') return undefined;
  const trouble = memberTrouble(t.obs, step.pod);
  if (trouble) return awaitPod(t, step, 'catch-up', trouble);
  const next = awaitPod(t, step, 'promote', withError(t, `${step.pod} is still a learner`));
  return next === 'again' ? next : act({ kind: 'promote-member', pod: step.pod });
}

function awaitAvailable(t: Turn, step: Step, pod: PodView): Next | undefined {
  if (step.soak && (!pod.ready || pod.readySince !== step.soak.mark)) {
    warn(t, 'SoakRestarted', `${pod.name} lost Ready, so its soak starts again`, { pod: pod.name });
    step.soak = undefined;
  }
  if (!pod.ready) {
    step.runningSince =
      step.kind !== 'add' && awaitsPeers(t.obs, t.run, pod) ? (step.runningSince ?? t.now) : undefined;
    if (t.now - (step.runningSince ?? t.now) >= OUTAGE_SOAK_MS) {
      return abandonStep(t, 'no pod is Ready, and it may need the others repaired first');
    }
    return awaitPod(t, step, 'start', describeUnready(pod.name, pod));
  }
  const trouble = conflictOf(t) ?? memberTrouble(t.obs, pod.name);
  // Only for a run that began in an outage: one that has caused it must stop.
  const needsPeers = t.run.outage && isStarved(t.obs) && outdated(t.obs, t.run.revision).some(({ ready }) => !ready);
  if (step.kind !== 'add' && needsPeers && spent(t, step, 'catch-up') >= OUTAGE_SOAK_MS) {
    return abandonStep(t, 'it cannot catch up until others are repaired');
  }
  const minReady = limit(t, 'minReady');
  if (!step.soak && !trouble) {
    // A pod that was not replaced has been proving itself all along. Its time of turning Ready is in whole seconds.
    step.soak = { since: step.kind === 'check' ? Math.min(t.now, pod.readySince + 1000) : t.now, mark: pod.readySince };
    const state = t.obs.database ? 'Ready and caught up' : 'Ready';
    const soak = minReady > 0 ? `; soaking for ${formatDuration(minReady)}` : '';
    if (step.kind !== 'check') tell(t, 'PodReady', `${pod.name} is ${state}${soak}`, { pod: pod.name });
  }
  if (step.soak && t.now < step.soak.since + minReady) {
    enterPhase(t, step, 'soak');
    return waitFor(`soak/${pod.name}`, `${pod.name} is soaking`, step.soak.since + minReady);
  }
  return trouble ? awaitPod(t, step, 'catch-up', trouble) : undefined;
}

/** Takes a pod from its start to its place behind the proxies, or fails it. */
export function judge(t: Turn, step: Step): Next {
  const { run } = t;
  const pod = podNamed(t.obs, step.pod);
  if (!pod || pod.terminating) {
    const lower = pod ? undefined : heldUpBy(t, step);
    const order = lower ? `, and is created only once ${lower} is Ready` : '';
    return awaitPod(t, step, 'start', describeUnready(step.pod, pod) + order);
  }
  if (step.kind !== 'add' && pod.revision !== run.revision) return abandonStep(t, 'it is on another revision');

  if (step.judged?.uid !== pod.uid) {
    step.judged = { uid: pod.uid, restarts: step.kind === 'check' || step.uid === pod.uid ? pod.restarts : 0 };
    step.soak = undefined;
  }
  if (pod.restarts > step.judged.restarts || pod.crash?.looping) return failOnRestart(t, pod);

  const next = promote(t, step) ?? awaitAvailable(t, step, pod) ?? include(t, step);
  if (next) return next;

  const replaced = step.kind !== 'check' || run.passed[pod.name]?.replaced === true;
  run.passed[pod.name] = { uid: pod.uid, restarts: pod.restarts, replaced };
  if (run.suspect?.pod === pod.name) run.suspect = undefined;
  if (run.unproven?.pod === pod.name) run.unproven = undefined;
  for (const exclusion of run.excluded) if (exclusion.pod === pod.name) exclusion.failed = undefined;
  const done = step.kind === 'add' ? 'has joined' : step.kind === 'check' ? 'is sound' : 'is updated';
  tell(t, 'StepDone', `${pod.name} ${done} (${formatDuration(t.now - step.startedAt)})`, { pod: pod.name });
  return endStep(t, 'done');
}
