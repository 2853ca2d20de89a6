// The pod that the StatefulSet controller would create next, and its dry runs during a run.
import type { StatefulSet } from '../../../shared/kube/api.js';
import { isSameJson } from '../../../shared/same-json.js';
import { tryNewPod, type NewPod, type Trial } from '../../cluster/pod-trial.js';
import { revisionsOf } from '../../cluster/revisions.js';
import type { Decision } from '../../core/decide.js';
import {
  indexOf,
  podNamed,
  type LiveObservation,
  type Observation,
  type SetView,
} from '../../core/model/observation.js';
import { stepsOf, type Run } from '../../core/model/run.js';
import { taskOf, type Step } from '../../core/model/step.js';
import { needsDryRun } from '../../core/safety/new-pod.js';
import { strategyOf } from '../../core/strategies/index.js';
import type { Context } from '../context.js';

/** A pod goes only on a dry run this recent, or on one made in the same turn. */
const TRY_AGAIN_MS = 2000;

/** A pod that the set lacks. Below the partition it is made from the old revision. */
export async function podToCreate({ kube }: Context, set: StatefulSet, view: SetView, name: string): Promise<NewPod> {
  const revision = strategyOf(view).revisionOfNewPod(view, indexOf(view, name));
  const old = revision === view.updateRevision ? [] : await revisionsOf(kube, set);
  return { set, name, template: old.find((each) => each.name === revision)?.template ?? view.template };
}

const describeTrial = (trial: Trial): string | undefined =>
  trial.outcome === 'refused'
    ? `its new pod would be refused: ${trial.message}`
    : trial.outcome === 'unanswered'
      ? `its new pod could not be tried: ${trial.message}`
      : undefined;

type NextPod = Pick<Step, 'kind' | 'pod'>;

const keyOf = (run: Run, obs: LiveObservation, { pod }: NextPod): string =>
  [run.record.id, obs.set.hash, pod, podNamed(obs, pod)?.uid].join();

/**
 * Keeps the gate `new-pod` informed. Only a decision tells which pod is next, so each passes through here before it is
 * acted on.
 */
export class NewPodTrials {
  /** By pod. A decision may turn from one pod to another and back, so the last answer alone would not do. */
  private readonly trials = new Map<string, { subject: NextPod; key: string; at: number; reason?: string }>();

  constructor(private readonly ctx: Context) {}

  refusals(run: Run | undefined, obs: Observation): NonNullable<Observation['refusedPods']> {
    const { set } = obs;
    if (!run || !set) return {};
    return Object.fromEntries(
      [...this.trials.values()].flatMap(({ subject, key, reason }) =>
        reason && key === keyOf(run, { ...obs, set }, subject) ? [[subject.pod, reason]] : [],
      ),
    );
  }

  /** Tries the pod that the decision is about to replace or add, and those that were refused. True if an answer is new. */
  async update(decision: Decision, set: StatefulSet | undefined, obs: Observation): Promise<boolean> {
    const before = this.refusals(decision.run, obs);
    await this.tryNext(decision, set, obs, TRY_AGAIN_MS);
    return !isSameJson(this.refusals(decision.run, obs), before);
  }

  /** As `update`, but an earlier answer stands however old it is. True if there was none. */
  tryUntried(decision: Decision, set: StatefulSet | undefined, obs: Observation): Promise<boolean> {
    return this.tryNext(decision, set, obs, Infinity);
  }

  private async tryNext(
    { run, memory, release }: Decision,
    set: StatefulSet | undefined,
    seen: Observation,
    maxAge: number,
  ): Promise<boolean> {
    const { kube, cache, clock } = this.ctx;
    // Clients are waiting for a release.
    if (!set || !seen.set || release || run.state.name !== 'working' || run.controls.pause?.reached) return false;
    const obs = { ...seen, set: seen.set };
    const refused = Object.keys(this.refusals(run, obs)).flatMap((pod) => this.trials.get(pod)?.subject ?? []);
    // In a batch, the pod that has yet to go must not wait behind those that have.
    const replaced = stepsOf(run).filter((step) => taskOf(step, 'replace')?.done);
    const ahead = stepsOf(run).filter((step) => !replaced.includes(step));
    const isNeeded = (subject: NextPod): boolean => needsDryRun({ obs, run, memory }, subject);
    const next = [...ahead, ...refused, ...replaced].find(isNeeded);
    let hasTried = false;
    for (const { kind, pod } of next ? [next, ...refused.filter(isNeeded)] : []) {
      const key = keyOf(run, obs, { kind, pod });
      const last = this.trials.get(pod);
      if (last?.key === key && clock.now() - last.at < maxAge) continue;
      const wanted =
        kind === 'add'
          ? await podToCreate(this.ctx, set, obs.set, pod)
          : { set, name: pod, template: obs.set.template };
      const reason = describeTrial(await tryNewPod(kube, wanted, kind === 'add' ? undefined : cache.pods.get(pod)));
      this.trials.set(pod, { subject: { kind, pod }, key, at: clock.now(), reason });
      hasTried = true;
    }
    return hasTried;
  }
}
