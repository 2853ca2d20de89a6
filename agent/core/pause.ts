import type { Step } from '../../shared/run/state.js';
import { command } from './failure.js';
import { mustHandOver } from './order.js';
import { tell, waitFor, type AnyTurn, type Next, type Turn } from './turn.js';

/** Before a step or a remediation: waits if a person has asked for that. */
export function pause(t: AnyTurn): Next | undefined {
  const { pause: asked } = t.run;
  if (!asked) return undefined;
  const message = `Paused ${asked.why}. Go on with ${command(t, 'rollout resume')}`;
  if (!asked.reached) tell(t, 'Paused', message);
  asked.reached = true;
  t.run.blockedSince = undefined;
  return waitFor('paused', message);
}

export const awaitsPerson = (t: Turn, pod: string): boolean =>
  t.run.pauseBeforeLeader && !t.run.remedy && t.run.askedAbout !== pod && mustHandOver(t.obs, pod);

/** Asks for the pause that a flag wants before this step. Each attempt has a canary of its own. */
export function pauseAsFlagged(t: Turn, kind: Step['kind'], pod: string): void {
  const { run } = t;
  const done = run.steps.filter(
    (step) => step.attempt === run.attempt && step.kind !== 'check' && step.result === 'done',
  ).length;
  if (!run.remedy && run.canaried !== run.attempt && done >= (run.pauseAfter ?? Infinity)) {
    run.pause ??= { why: `after ${done} ${done === 1 ? 'pod' : 'pods'}`, reached: false };
    run.canaried = run.attempt;
  }
  if (!run.pause && kind !== 'add' && awaitsPerson(t, pod)) {
    run.pause = { why: `before the hand-over from ${pod}`, reached: false };
    run.askedAbout = pod;
  }
}
