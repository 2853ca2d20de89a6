// Finds out why a set's pods are stuck, from Events and dry runs. Nothing is read while nothing waits.
import type { Pod, StatefulSet } from '../../../shared/kube/api.js';
import { eventsAbout, type ClusterEvent } from '../../../shared/kube/events.js';
import { because, describeEvent } from '../../../shared/kube/pod-causes.js';
import { firstOrdinal, nameOf, podNames } from '../../../shared/statefulset.js';
import { dryRunPod } from '../../cluster/pod-trial.js';
import { podView } from '../../cluster/views.js';
import {
  slots,
  type Cause,
  type LiveObservation,
  type Observation,
  type PodView,
} from '../../core/model/observation.js';
import { isActive, stepOn, stepsOf, type Run } from '../../core/model/run.js';
import type { Context } from '../context.js';
import { podToCreate } from './next-pod.js';

/** Most waits are over before this, and cost no request. */
const PATIENCE_MS = 3000;
const REREAD_MS = 5000;
/** A finding that has not been renewed for this long is no longer told. */
const KEEP_MS = 3 * REREAD_MS;
/** Of one set, at one time. Many stuck pods mostly have one cause. */
const MAX_PODS = 3;

interface Found {
  events?: ClusterEvent[];
  /** Why a volume claim that the pod waits for is not bound. */
  claim?: string;
  obstacle?: Cause;
}

interface Question {
  /** Changes with whatever would outdate the answer. */
  key: string;
  /** Asked at once, and only once: a verdict is about to be given. */
  urgent?: boolean;
  ask: () => Promise<Found>;
}

const missingKey = (set: StatefulSet, pod: string): string =>
  [pod, set.metadata?.uid, set.status?.updateRevision].join();
const podKey = ({ uid, restarts }: PodView): string => `${uid}/${restarts}`;

/** The controller's last word on this pod or its claims, if that is a failure, and not from before `since`. */
export function controllerFailure(
  events: ClusterEvent[],
  verb: 'Create' | 'Delete',
  pod: string,
  since: number,
): Cause | undefined {
  const namesPod = new RegExp(`\\b[Pp]od ${pod.replaceAll('.', '\\.')} `);
  const last = events.findLast(({ reason, message }) => reason.endsWith(verb) && namesPod.test(message));
  if (!last?.warning || last.at < since - (since % 1000)) return undefined;
  return { reason: because(last.reason, last.message.replace(/^.*? failed error: /, '')) };
}

/** Since when the set has had the template that is being judged, at the latest. */
const judgedSince = (run: Run | undefined): number =>
  isActive(run) ? run.state.since : (run?.record.steps.at(-1)?.startedAt ?? 0);

export class Causes {
  private readonly known = new Map<string, { dueAt: number; askedAt: number; found?: Found; foundAt: number }>();

  constructor(private readonly ctx: Context) {}

  /** The pods' views, with what has been found. Undefined if there is nothing to add to them. It asks nobody. */
  explain(set: StatefulSet | undefined, pods: Pod[]): Pick<Observation, 'pods' | 'obstacles'> | undefined {
    if (this.known.size === 0) return undefined;
    const first = set ? firstOrdinal(set) : 0;
    const views = pods.map((pod) => podView(pod, first));
    const obstacles: Record<string, Cause> = {};
    const explained = pods.map((pod, index) => {
      const plain = views[index] as PodView;
      const { events, claim, obstacle } = this.found(podKey(plain)) ?? {};
      if (obstacle && !plain.terminating) obstacles[plain.name] = obstacle;
      const view = events ? podView(pod, first, events) : plain;
      if (!claim || !view.notReady || pod.spec?.nodeName) return view;
      return { ...view, notReady: { reason: `${view.notReady.reason.replace(/\.$/, '')}; ${claim}` } };
    });
    for (const name of set ? podNames(set) : []) {
      const { obstacle } = (set && this.found(missingKey(set, name))) ?? {};
      if (obstacle && !views.some((view) => view.name === name)) obstacles[name] = obstacle;
    }
    return { pods: explained, obstacles };
  }

  /** Asks what is due. `atOnce` is for a person's question. True if anything is stuck. It never throws. */
  async look(set: StatefulSet | undefined, seen: Observation, run: Run | undefined, atOnce: boolean): Promise<boolean> {
    if (!set || !seen.set) return false;
    const obs = { ...seen, set: seen.set };
    const now = this.ctx.clock.now();
    for (const [key, { askedAt }] of this.known) if (now - askedAt > KEEP_MS) this.known.delete(key);
    const present = new Map(obs.pods.map((pod) => [pod.name, pod]));
    const unready = slots(obs.set).filter((name) => !present.get(name)?.ready);
    if (!run && unready.length === 0 && obs.pods.every(({ ready }) => ready)) return false;
    // Under OrderedReady the controller does not try a pod above one that is not Ready.
    const attempted = new Set(obs.set.observed ? unready.slice(0, obs.set.parallel ? undefined : 1) : []);
    const questions: Question[] = [];
    for (const name of new Set([...stepsOf(run).map(({ pod }) => pod), ...unready, ...present.keys()])) {
      const pod = present.get(name);
      const question = pod
        ? this.aboutPod(set, pod, run)
        : attempted.has(name) && this.aboutMissing(set, obs, name, run);
      if (question && questions.push(question) === MAX_PODS) break;
    }
    await Promise.all(questions.map((question) => this.answer(question, atOnce)));
    return questions.length > 0;
  }

  /** The Events of something else that a run is waiting for, at the same pace. */
  async eventsOf(uid: string): Promise<ClusterEvent[]> {
    await this.answer({ key: uid, ask: async () => ({ events: await eventsAbout(this.ctx.kube, uid) }) }, false);
    return this.found(uid)?.events ?? [];
  }

  private found(key: string): Found | undefined {
    const entry = this.known.get(key);
    return entry && this.ctx.clock.now() - entry.foundAt <= KEEP_MS ? entry.found : undefined;
  }

  private async answer({ key, urgent, ask }: Question, atOnce: boolean): Promise<void> {
    const { clock } = this.ctx;
    const entry = this.known.get(key) ?? { dueAt: clock.now() + PATIENCE_MS, askedAt: 0, foundAt: 0 };
    this.known.set(key, entry);
    entry.askedAt = clock.now();
    if (entry.found ? urgent || clock.now() < entry.dueAt : !urgent && !atOnce && clock.now() < entry.dueAt) return;
    entry.dueAt = clock.now() + REREAD_MS;
    entry.found = await ask().catch((): Found => ({}));
    entry.foundAt = clock.now();
  }

  private aboutPod(set: StatefulSet, pod: PodView, run: Run | undefined): Question | undefined {
    const { kube } = this.ctx;
    const key = podKey(pod);
    const step = stepOn(run, pod.name);
    const isAwaitingDeletion = step?.kind === 'remove' || (step?.kind === 'replace' && step.uid === pod.uid);
    if (isAwaitingDeletion && !pod.terminating && ['replace', 'shutdown'].includes(step.phase)) {
      const ask = async (): Promise<Found> => ({
        obstacle: controllerFailure(
          await eventsAbout(kube, set.metadata?.uid ?? ''),
          'Delete',
          pod.name,
          step.startedAt,
        ),
      });
      return { key, ask };
    }
    const hasJustCrashed = isActive(run) && !!pod.crash && pod.crash.at >= run.record.startedAt;
    if (pod.ready && !hasJustCrashed) return undefined;
    const urgent = hasJustCrashed && (pod.ready || !this.found(key));
    const ask = async (): Promise<Found> => {
      const [events, claim] = await Promise.all([eventsAbout(kube, pod.uid), this.unboundClaim(pod.name)]);
      return { events, claim };
    };
    return { key, urgent, ask };
  }

  /** A dry run tells why as of now. The controller's Event may be old, since it tries ever more rarely. */
  private aboutMissing(set: StatefulSet, obs: LiveObservation, name: string, run: Run | undefined): Question {
    const { kube } = this.ctx;
    const ask = async (): Promise<Found> => {
      const wanted = await podToCreate(this.ctx, set, obs.set, name);
      const trial = await dryRunPod(kube, wanted);
      if (trial.outcome === 'refused') {
        const final = trial.invalid && wanted.template === obs.set.template;
        return { obstacle: { reason: because('it cannot be created', trial.message), final } };
      }
      return { obstacle: controllerFailure(await eventsAbout(kube, obs.set.uid), 'Create', name, judgedSince(run)) };
    };
    return { key: missingKey(set, name), ask };
  }

  private async unboundClaim(name: string): Promise<string | undefined> {
    const { kube, cache } = this.ctx;
    const { nodeName, volumes = [] } = cache.pods.get(name)?.spec ?? {};
    const claims = nodeName ? [] : volumes.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
    for (const claim of claims) {
      const { items } = await kube.list('persistentvolumeclaims', undefined, {
        fieldSelector: `metadata.name=${claim}`,
      });
      const pending = items.find((item) => nameOf(item) === claim && item.status?.phase === 'Pending');
      const events = pending ? await eventsAbout(kube, pending.metadata?.uid ?? '') : [];
      // A claim that waits for its pod's node is no cause.
      const last =
        events.findLast(({ warning }) => warning) ?? events.findLast(({ reason }) => !reason.startsWith('WaitFor'));
      if (last) return `claim ${claim} is not bound: ${describeEvent(last)}`;
    }
    return undefined;
  }
}
