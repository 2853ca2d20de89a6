// The `working` state, which every operation shares: begin the next step once it may, and advance those under way.
import { memberProblem, slotName } from '../model/observation.js';
import { isDisruptive, taskOf, type StepPlan } from '../model/step.js';
import { startStep } from '../model/transitions.js';
import { halt, isWait, timeoutOf, waitFor, type Outcome, type WorkingTurn } from '../model/turn.js';
import { rulesOf } from '../operations/index.js';
import { waitAtGate } from '../safety/gate-wait.js';
import { conflictOf, shutGates } from '../safety/gates.js';
import { pauseAsFlagged, waitIfPaused } from '../safety/pause.js';
import { advanceStep } from '../tasks/index.js';
import { rebalance } from './rebalance.js';

/** An election looks like a conflict for a moment. */
const CONFLICT_MS = 10_000;
const MAX_ABANDONED = 5;

function haltOnConflict(t: WorkingTurn): Outcome | undefined {
  const { work, now } = t;
  const conflict = conflictOf(t);
  work.conflictSince = conflict ? (work.conflictSince ?? now) : undefined;
  if (!conflict || now - (work.conflictSince ?? now) < CONFLICT_MS) return undefined;
  const newcomers = work.steps.filter((step) => taskOf(step, 'start')?.judged).map(({ pod }) => pod);
  const newcomer = newcomers.find((pod) => memberProblem(t.obs, pod)) ?? newcomers.at(-1);
  return halt(
    { reason: 'Conflict', message: conflict, pod: newcomer },
    (resume) => `dbops picks no winner. Make the members one cluster again, then run ${resume}.`,
  );
}

function awaitDelay({ work, now }: WorkingTurn, { delay }: StepPlan, pod: string): Outcome | undefined {
  if (!delay) return undefined;
  if (work.delayed?.pod !== pod) work.delayed = { pod, since: now };
  const until = work.delayed.since + delay.ms;
  return now < until ? waitFor(`delay/${pod}`, delay.message, until) : undefined;
}

/** Each new step has its time-outs afresh, so none of them would end a run that keeps giving steps up. */
function startUnlessStuck(t: WorkingTurn, plan: StepPlan, pod: string): Outcome {
  const earlier = t.work.abandoned?.[pod];
  if (!earlier || earlier.count < MAX_ABANDONED || t.now < earlier.since + timeoutOf(t, 'readyTimeout'))
    return startStep(t, plan);
  const message = `the step for ${pod} was given up ${earlier.count} times, the last time because ${earlier.why}`;
  return halt({ reason: 'NoProgress', message });
}

/** A check changes nothing, so only a pause holds it up. */
function beginStep(t: WorkingTurn, plan: StepPlan): Outcome {
  const pod = slotName(t.obs.set, plan.index);
  if (!isDisruptive(plan)) return waitIfPaused(t) ?? startUnlessStuck(t, plan, pod);
  pauseAsFlagged(t, plan, pod);
  const [shut, ...later] = shutGates(t, { kind: plan.kind, pod });
  if (shut || !plan.delay) t.work.delayed = undefined;
  const waiting = waitIfPaused(t) ?? (shut && waitAtGate(t, pod, shut, later)) ?? awaitDelay(t, plan, pod);
  return waiting ?? startUnlessStuck(t, plan, pod);
}

/**
 * The first step that has more to do than wait decides, so new pods are judged before a further one goes. If all wait,
 * the latest says what for. Undefined with no step under way.
 */
function advanceSteps(t: WorkingTurn): Outcome | undefined {
  let waiting: Outcome | undefined;
  for (const step of t.work.steps) {
    const outcome = advanceStep(t, step);
    if (!isWait(outcome)) return outcome;
    waiting = outcome;
  }
  return waiting;
}

/** `evicting` is what a step for an eviction is waiting for. The operation begins nothing meanwhile. */
export function work(t: WorkingTurn, evicting: Outcome | undefined): Outcome {
  const { operation } = t.run;
  const rules = rulesOf(operation);
  const stop = haltOnConflict(t) ?? rules.supervise?.(t, operation);
  if (stop) return stop;
  const outcome = advanceSteps(t);
  if (outcome) {
    const beside = isWait(outcome) && !evicting ? rules.nextInBatch?.(t, operation) : undefined;
    return beside ? startStep(t, beside) : outcome;
  }
  if (evicting) {
    t.work.blockedSince = undefined;
    return evicting;
  }
  const plan = rules.nextStep(t, operation);
  return plan ? beginStep(t, plan) : (rebalance(t) ?? rules.complete(t, operation));
}
