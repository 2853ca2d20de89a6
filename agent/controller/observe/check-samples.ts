import { ms } from '../../../shared/duration.js';
import { messageOf } from '../../../shared/errors.js';
import { QUERY_PLACEHOLDER, type Check } from '../../../shared/policy/checks.js';
import type { CheckSample } from '../../core/model/observation.js';
import { stepsOf, type Run } from '../../core/model/run.js';
import type { Step } from '../../core/model/step.js';
import { instantQuery } from '../../net/prometheus.js';
import type { Context } from '../context.js';

const INTERVAL_MS = { least: 1000, most: 15_000 };

const keyOf = ({ pod, startedAt }: Step): string => `${pod}/${startedAt}`;

const intervalOf = (check: Check): number =>
  Math.min(INTERVAL_MS.most, Math.max(INTERVAL_MS.least, ms(check.for) / 12));

interface Sampling {
  samples: CheckSample[];
  /** By check. */
  dueAt: Map<string, number>;
}

/** Asks the policy's queries for each pod that is being checked. No turn waits for an answer. */
export class CheckSamples {
  /** By step. */
  private readonly samplings = new Map<string, Sampling>();

  constructor(
    private readonly ctx: Context,
    private readonly set: string,
  ) {}

  /** Starts the queries that are due, and returns the answers so far. */
  poll(run: Run | undefined): CheckSample[] {
    const steps = stepsOf(run);
    for (const key of this.samplings.keys()) if (!steps.some((step) => keyOf(step) === key)) this.samplings.delete(key);
    return steps.flatMap((step) => (run && step.phase === 'checks' ? this.pollStep(run, step) : []));
  }

  private pollStep(run: Run, step: Step): CheckSample[] {
    const { clock, outbound, kube } = this.ctx;
    const { pod } = step;
    const sampling: Sampling = this.samplings.get(keyOf(step)) ?? { samples: [], dueAt: new Map() };
    this.samplings.set(keyOf(step), sampling);
    const { samples, dueAt } = sampling;
    const names: Record<string, string> = { pod, set: this.set, namespace: kube.namespace };
    const at = clock.now();
    for (const check of run.policy.rollout.checks.filter(({ name }) => at >= (dueAt.get(name) ?? 0))) {
      dueAt.set(check.name, Infinity);
      const query = check.query.replace(QUERY_PLACEHOLDER, (_, name: string) => names[name] ?? '');
      void instantQuery(outbound, check.url, query)
        // Only the extremes can breach a bound, and NaN must still show beside them.
        .then((values) => ({ values: extremesOf(values) }))
        .catch((error: unknown) => ({ values: [], error: messageOf(error) }))
        .then((answer) => {
          samples.push({ check: check.name, pod, at, ...answer });
          dueAt.set(check.name, at + intervalOf(check));
        });
    }
    return [...samples];
  }
}

function extremesOf(values: number[]): number[] {
  const numbers = values.filter((value) => !Number.isNaN(value)).sort((a, b) => a - b);
  return [...numbers.slice(0, 1), ...numbers.slice(-1), ...(numbers.length < values.length ? [NaN] : [])];
}
