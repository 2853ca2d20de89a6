// The tasks that change the database's member list and the set's count. How a member joins or leaves is the engine's.
import { describeMember, isUnobserved, memberIn, memberProblem, unreachable } from '../model/observation.js';
import { skipsGate } from '../model/run.js';
import type { Step, TaskOf } from '../model/step.js';
import { deadline, enterPhase } from '../model/transitions.js';
import {
  act,
  halt,
  hasSucceeded,
  isWait,
  timeoutOf,
  waitFor,
  withError,
  type Action,
  type Outcome,
  type WorkingTurn,
} from '../model/turn.js';
import { awaitPod } from './startup.js';
import type { TaskRules } from './task.js';

/** Repeats a change, which the database may refuse for a while, until `readyTimeout`. */
function attempt(t: WorkingTurn, step: Step, phase: 'join' | 'leave', action: Action): Outcome {
  enterPhase(t, step, phase);
  const until = deadline(t, step, timeoutOf(t, 'readyTimeout'), phase);
  if (t.now >= until) {
    const [leftover] = (phase === 'leave' && t.obs.database?.leftovers) || [];
    const message = withError(t, `${step.pod} could not ${phase}${leftover ? ` (${leftover})` : ''}`);
    return halt({ reason: 'MembershipUnchanged', message });
  }
  return isUnobserved(t.obs) ? waitFor(`${phase}/${step.pod}`, unreachable(t.obs), until) : act(action);
}

/** The set's count covers the step's pod. */
const isCounted = ({ obs }: WorkingTurn, { index }: Step): boolean => index < obs.set.replicas;

/** The database lists the member of a pod that is about to be created. */
export const join: TaskRules<'join'> = {
  run: (t, step) =>
    !t.obs.database || memberIn(t.obs, step.pod)
      ? undefined
      : attempt(t, step, 'join', { kind: 'join', pod: step.pod }),
};

export const grow: TaskRules<'grow'> = {
  hasTakenEffect: isCounted,
  run: (t, step) =>
    isCounted(t, step) ? undefined : attempt(t, step, 'join', { kind: 'set-replicas', replicas: step.index + 1 }),
};

/** The member is a full one. Its pod may not turn Ready before that, so this comes first. */
export const finishJoin: TaskRules<'finish-join'> = {
  run(t, step) {
    if (!memberIn(t.obs, step.pod)?.joining) return undefined;
    const problem = memberProblem(t.obs, step.pod);
    if (problem) return awaitPod(t, step, 'catch-up', problem);
    const outcome = awaitPod(t, step, 'promote', withError(t, `${step.pod} is not yet a full member`));
    return isWait(outcome) ? act({ kind: 'join', pod: step.pod }) : outcome;
  },
};

/** The pod goes first, and the database forgets its member afterwards. */
const leavesLast = ({ tasks }: Step): boolean => tasks.at(-1)?.kind === 'leave';

/** Forgetting a member may set the others back for a moment, so they get time to recover, between calls and at the end. */
function awaitOthers(t: WorkingTurn, step: Step): Outcome | undefined {
  const lagging = t.obs.database?.members.find(({ health }) => health === 'lagging');
  const until = deadline(t, step, timeoutOf(t, 'readyTimeout'), 'leave');
  if (!lagging || t.now >= until || skipsGate(t.run, 'members-healthy')) return undefined;
  return waitFor(`leave/${step.pod}`, `the database is forgetting ${step.pod}: ${describeMember(lagging)}`, until);
}

/** Not all that a database keeps of a member can be observed, so the engine is called at least once. */
function forget(t: WorkingTurn, step: Step, task: TaskOf<'leave'>): Outcome | undefined {
  const { obs } = t;
  if (!obs.database) return undefined;
  enterPhase(t, step, 'leave');
  const action = { kind: 'leave', pod: step.pod, key: `leave/${step.pod}/${step.startedAt}` } as const;
  const call = (): Outcome => attempt(t, step, 'leave', action);
  if (hasSucceeded(t, action)) task.done = true;
  if (isUnobserved(obs)) return call();
  if (!task.requested || obs.failedAction?.kind === 'leave') {
    task.requested = true;
    return call();
  }
  const isRemembered = memberIn(obs, step.pod) !== undefined || !!obs.database.leftovers?.length;
  return awaitOthers(t, step) ?? (isRemembered || !task.done ? call() : undefined);
}

/** The database no longer lists the member. */
export const leave: TaskRules<'leave'> = {
  hasTakenEffect: (t, step, task) =>
    !leavesLast(step) && !memberIn(t.obs, step.pod) && (!!task.requested || !isCounted(t, step)),
  // A member that has left must not keep its pod.
  delaysAbort: (_, step) => !leavesLast(step) && step.phase === 'leave',

  run(t, step, task) {
    if (leavesLast(step)) return forget(t, step, task);
    const { obs } = t;
    if (!obs.database || (task.done && isUnobserved(obs))) return undefined;
    task.requested = true;
    task.done = !memberIn(obs, step.pod) && !isUnobserved(obs);
    return task.done ? undefined : attempt(t, step, 'leave', { kind: 'leave', pod: step.pod });
  },
};

export const shrink: TaskRules<'shrink'> = {
  hasTakenEffect: (t, step) => leavesLast(step) && !isCounted(t, step),
  run: (t, step) =>
    isCounted(t, step) ? attempt(t, step, 'leave', { kind: 'set-replicas', replicas: step.index }) : undefined,
};
