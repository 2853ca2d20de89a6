// The task that judges a pod by the policy's queries, once it gets requests again.
import { formatDuration, ms } from '../../../shared/duration.js';
import type { Check } from '../../../shared/policy/checks.js';
import { podNamed, type CheckSample } from '../model/observation.js';
import type { Step } from '../model/step.js';
import { deadline, endStep, enterPhase } from '../model/transitions.js';
import { expiresAt, fail, timeoutOf, tell, waitFor, warn, type Outcome, type WorkingTurn } from '../model/turn.js';
import { ensureExclusion } from '../orders/exclusions.js';
import type { TaskRules } from './task.js';

/** A new pod must be scraped twice before it has a rate. */
const NO_DATA_MS = 120_000;

const shown = (value: number): string => String(Number(value.toPrecision(6)));

function breachIn({ min = -Infinity, max = Infinity }: Check, samples: CheckSample[]): string | undefined {
  const value = samples.flatMap(({ values }) => values).find((each) => each < min || each > max);
  if (value === undefined) return undefined;
  return `${shown(value)}, ${value < min ? `below its min of ${min}` : `above its max of ${max}`}`;
}

function whyNoValue({ values, error }: CheckSample): string | undefined {
  if (error !== undefined) return error;
  if (values.length === 0) return 'the query returns no series';
  return values.some(Number.isNaN) ? 'the query returns NaN' : undefined;
}

/** The latest samples all have values, and span `for`. */
function hasHeld(check: Check, samples: CheckSample[]): boolean {
  const valued = samples.slice(samples.findLastIndex(whyNoValue) + 1);
  const [first, last] = [valued[0], valued.at(-1)];
  return first !== undefined && last !== undefined && last.at - first.at >= ms(check.for);
}

function failOnBreach(t: WorkingTurn, { pod }: Step, { name }: Check, breach: string): Outcome {
  const exclusion = ensureExclusion(t, pod);
  if (exclusion) exclusion.breached = podNamed(t.obs, pod)?.uid;
  return fail({ reason: 'CheckFailed', message: `check ${name} of ${pod} is at ${breach}`, pod });
}

/** The step ends, so that the pause keeps no budget closed. The pod has not passed, so it is checked again on resuming. */
function pauseForData(t: WorkingTurn, step: Step, { name }: Check, why: string): Outcome {
  const { pod } = step;
  warn(t, 'CheckHasNoData', `Check ${name} has no value for ${pod}: ${why}`, { pod });
  t.run.controls.pause = { why: `since check ${name} has no value for ${pod}`, reached: false };
  return endStep(t, step, 'abandoned');
}

/** Each query has stayed within its bounds for its `for`. */
export const checks: TaskRules<'checks'> = {
  run(t, step, task) {
    const { obs, run, now } = t;
    const { pod } = step;
    const all = run.policy.rollout.checks;
    // A query's range may still hold the bad revision's data, and going back must not depend on Prometheus.
    if (all.length === 0 || run.operation.kind === 'rollback') return undefined;
    // In any other phase the pod may have had no requests.
    if (task.since === undefined || step.phase !== 'checks') task.since = now;
    enterPhase(t, step, 'checks');
    const { since } = task;
    const samplesOf = ({ name }: Check): CheckSample[] =>
      (obs.samples ?? []).filter((sample) => sample.check === name && sample.pod === pod && sample.at >= since);

    for (const check of all) {
      const breach = breachIn(check, samplesOf(check));
      if (breach) return failOnBreach(t, step, check, breach);
    }
    // What happened while the agent was not looking is not known.
    const watched = (check: Check) => samplesOf(check).filter(({ at }) => at >= (obs.watchingSince ?? 0));
    const open = all.filter((check) => !hasHeld(check, watched(check)));
    const [first] = open;
    if (!first) return void tell(t, 'ChecksPassed', `${pod} is within the bounds of every check`, { pod });

    const patience = Math.min(NO_DATA_MS, timeoutOf(t, 'readyTimeout'));
    for (const check of open) {
      const [why] = samplesOf(check).slice(-1).map(whyNoValue);
      if (why === undefined) continue;
      const lastValueAt = samplesOf(check).findLast((sample) => !whyNoValue(sample))?.at ?? since;
      // Values that come and go would start `for` again without end.
      const until = Math.min(
        expiresAt(t, lastValueAt, patience),
        deadline(t, step, patience + ms(check.for), 'checks'),
      );
      if (now >= until) return pauseForData(t, step, check, why);
      return waitFor(`checks/${pod}/no-data`, `check ${check.name} has no value for ${pod} yet: ${why}`, until);
    }
    return waitFor(`checks/${pod}`, `${pod} must pass check ${first.name} for ${formatDuration(ms(first.for))}`);
  },
};
