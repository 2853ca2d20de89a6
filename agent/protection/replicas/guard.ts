import { messageOf } from '../../../shared/errors.js';
import { hasStatus, type JsonPatchOp, type StatefulSet } from '../../../shared/kube/api.js';
import { ANNOTATION, PIN } from '../../../shared/names.js';
import type { Policy } from '../../../shared/policy/schema.js';
import { isSameJson } from '../../../shared/same-json.js';
import {
  annotate,
  annotationOf,
  nameOf,
  partitionOf,
  pinOps,
  podNames,
  replicasOf,
  templateHash,
  together,
  unchanged,
} from '../../../shared/statefulset.js';
import type { ClusterContext } from '../../cluster/context.js';
import { announce } from '../../cluster/events.js';
import { setView } from '../../cluster/views.js';
import type { LiveObservation } from '../../core/model/observation.js';
import { isActive, rolloutOf } from '../../core/model/run.js';
import type { Degradation } from '../../core/status.js';
import type { Journal } from '../../journal/format.js';
import type { Recorder } from '../../journal/recorder.js';
import { forSetUid } from '../../journal/updates.js';
import { withAnnotations } from '../admission/correct.js';
import { adoptionOf, type Adoption } from '../adoption.js';
import { MAX_REPAIRS, RepairLimit } from '../repair-limit.js';
import {
  countWriter,
  describeOverride,
  describeUnreadable,
  isCountSetOnPurpose,
  lostAllAnnotations,
  recordedCount,
} from './count.js';
import { membersCost, VOLUME_COST } from './shrink.js';

const RETRY_MS = 1000;
const CONFLICT_RETRY_MS = 25;

/**
 * Records the count that is set on purpose, and repairs any other. It runs at the start of each turn, also during a
 * run.
 */
export class ReplicaGuard {
  degradation?: Degradation;
  private readonly repairs = new RepairLimit();
  /** The writer that keeps setting another count, once dbops has stopped repairing it. */
  private contestedBy?: string;
  /** A scale that the watch has shown and that is not yet recorded. */
  private scaled?: { uid?: string; replicas: number };
  private retryAt = 0;

  constructor(
    private readonly ctx: ClusterContext & { overridden?: (set: string) => void },
    private readonly recorder: Recorder,
    /** Asks the database. */
    private readonly observe: (request: {
      set: StatefulSet;
      journal: Journal;
      policy: Policy;
    }) => Promise<LiveObservation>,
  ) {}

  /** Called for each change that the watch shows: by the next turn, another write may have hidden a scale. */
  notice(): void {
    const set = this.ctx.cache.sets.get(this.recorder.journal.set);
    if (set && isCountSetOnPurpose(set)) this.scaled = { uid: set.metadata?.uid, replicas: replicasOf(set) };
  }

  /** Never throws, since a run must go on. Returns the milliseconds until it needs another turn. */
  async turn(): Promise<number> {
    const { clock, cache } = this.ctx;
    if (clock.now() < this.retryAt) return this.retryAt - clock.now();
    const { scaled } = this;
    try {
      const set = cache.sets.get(this.recorder.journal.set);
      this.degradation = set && !set.metadata?.deletionTimestamp ? await this.keep(set) : undefined;
      if (this.scaled === scaled) this.scaled = undefined;
      return Infinity;
    } catch (error) {
      if (hasStatus(error, 409)) return CONFLICT_RETRY_MS;
      this.degradation = {
        reason: 'ReplicaGuardFailed',
        message: `The replica guard is trying again: ${messageOf(error)}.`,
      };
      this.retryAt = clock.now() + RETRY_MS;
      return RETRY_MS;
    }
  }

  private async keep(set: StatefulSet, fresh = false): Promise<Degradation | undefined> {
    const { uid } = set.metadata ?? {};
    const journal = forSetUid(this.recorder.journal, uid);
    // The count that the set inherits, if any, comes first.
    if (journal.former) return undefined;
    const lostPolicy = lostAllAnnotations(set, journal.adoption);
    const restored: Record<string, string> = lostPolicy
      ? { [ANNOTATION.policy]: JSON.stringify(journal.adoption.policy) }
      : {};
    const adoption = adoptionOf(lostPolicy ? withAnnotations(set, restored) : set, journal.adoption);
    const count = recordedCount(set, adoption);
    if (count.state === 'unguarded') return this.forget(set, journal);
    if (count.state === 'unreadable') return { reason: 'ReplicasUnknown', message: describeUnreadable(set, count.why) };

    const overwrittenScale = !isCountSetOnPurpose(set) && this.scaled?.uid === uid ? this.scaled?.replicas : undefined;
    const replicas = overwrittenScale ?? (count.state === 'recorded' ? count.replicas : replicasOf(set));
    const differs = replicas !== replicasOf(set);
    if (!differs) this.contestedBy = undefined;
    if (differs && !fresh && this.contestedBy === undefined) {
      const latest = await this.ctx.cache.sets.read(nameOf(set));
      return latest && this.keep(latest, true);
    }

    const degradation = differs ? await this.whyNotRepair(set, journal, adoption, replicas) : undefined;
    const isRecorded = annotationOf(set, ANNOTATION.replicas) === String(replicas);
    const annotationOps = annotate(set, {
      ...restored,
      ...(!isRecorded && { [ANNOTATION.replicas]: String(replicas) }),
    });
    await (differs && !degradation ? this.repair(set, replicas, annotationOps) : this.write(set, annotationOps));
    if (lostPolicy) {
      const message = `A write dropped the policy, and dbops has put it back. To end the adoption, run \`kubectl dbops release ${nameOf(set)}\`.`;
      void announce(this.ctx, set, { level: 'warning', reason: 'PolicyRestored', message });
    }
    await this.remember(journal, { policy: adoption.document, replicas });
    return degradation;
  }

  /** A count kept while the guard is off would be stale on the day that it is turned on. */
  private async forget(set: StatefulSet, journal: Journal): Promise<undefined> {
    this.contestedBy = undefined;
    // The journal goes first, or in between the set would seem to have lost all its annotations.
    if (journal.adoption.replicas !== undefined) await this.remember(journal, { policy: journal.adoption.policy });
    await this.write(set, annotate(set, { [ANNOTATION.replicas]: undefined }));
    return undefined;
  }

  /** Why the count is left as it was written. */
  private async whyNotRepair(
    set: StatefulSet,
    journal: Journal,
    { policy }: Adoption,
    replicas: number,
  ): Promise<Degradation | undefined> {
    const name = nameOf(set);
    const writer = this.contestedBy ?? countWriter(set);
    if (this.contestedBy !== undefined || this.repairs.isReached(writer, this.ctx.clock.now())) {
      this.contestedBy = writer;
      const choice = `Correct it at its source and run \`kubectl scale sts ${name} --replicas ${replicas}\`, or accept it with \`kubectl dbops adopt ${name}\`.`;
      const message = `${writer} keeps setting replicas to ${replicasOf(set)}, where ${replicas} was set on purpose. dbops has stopped after ${MAX_REPAIRS} repairs. ${choice}`;
      return { reason: 'ReplicasContested', message };
    }
    const leaving = podNames(set).slice(replicas);
    if (leaving.length === 0) return undefined;
    // While the agent was away, the extra pods may have become members, with data of their own.
    const cost = setView(set).deletesVolumes.whenScaled
      ? VOLUME_COST
      : membersCost(await this.observe({ set, journal, policy: { ...policy, proxies: [] } }), leaving);
    if (cost === undefined) return undefined;
    this.retryAt = this.ctx.clock.now() + RETRY_MS;
    const message = `${writer} set replicas to ${replicasOf(set)}, where ${replicas} was set on purpose. dbops leaves ${leaving.join(', ')} running, since ${cost}. Accept the count with \`kubectl dbops adopt ${name}\`. If you want ${replicas}, then run \`kubectl dbops scale ${name} --replicas ${replicas}\`, and correct the count at its source.`;
    return { reason: 'ReplicasNotRepaired', message };
  }

  private async repair(set: StatefulSet, replicas: number, annotationOps: JsonPatchOp[]): Promise<void> {
    // The same write may have dropped the pin, and the pods that come back must not start on a pending template. But do
    // not pin if the last run reached every pod: below the pin, they could come back on the previous revision.
    const { run, memory } = this.recorder.journal;
    const { kind, target } = rolloutOf(run) ?? {};
    const reached = (pod: string): boolean => pod in memory.pods;
    const rolled =
      kind === 'upgrade' && target === templateHash(set.spec?.template) && podNames(set, replicas).every(reached);
    const pin = partitionOf(set) === 0 && !isActive(run) && !rolled ? pinOps(set, PIN) : [];
    await this.write(set, together(annotationOps, pin, [{ op: 'add', path: '/spec/replicas', value: replicas }]));
    const writer = countWriter(set);
    this.repairs.record(writer, set.metadata?.generation, this.ctx.clock.now());
    this.ctx.overridden?.(nameOf(set));
    const message = describeOverride(nameOf(set), writer, replicasOf(set), replicas);
    void announce(this.ctx, set, { level: 'warning', reason: 'ReplicasOverridden', message });
  }

  private async write(set: StatefulSet, ops: JsonPatchOp[]): Promise<void> {
    if (ops.length > 0) await this.ctx.cache.writer.write(set, [unchanged(set), ...ops]);
  }

  private async remember(journal: Journal, adoption: Journal['adoption']): Promise<void> {
    const { run } = journal;
    // A run that has created the set again updates the journal's set UID itself.
    if (isActive(run) && run.setUid !== journal.setUid) return;
    if (!isSameJson(adoption, journal.adoption)) await this.recorder.saveOrKeep({ ...journal, adoption });
  }
}
