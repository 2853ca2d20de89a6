import { messageOf } from '../../shared/errors.js';
import { hasStatus, type JsonPatchOp, type StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION, PIN } from '../../shared/names.js';
import { isActive, type Journal } from '../../shared/run/state.js';
import {
  annotate,
  annotationOf,
  canonical,
  nameOf,
  partitionOf,
  pinOps,
  podNames,
  replicasOf,
  templateHash,
  together,
  unchanged,
} from '../../shared/statefulset.js';
import { announce } from '../cluster/events.js';
import { setView } from '../cluster/views.js';
import type { Context } from '../context.js';
import type { Trouble } from '../core/status.js';
import { about } from '../rollout/ledger.js';
import { pollOnce } from '../rollout/observer.js';
import type { Recorder } from '../rollout/recorder.js';
import { standingOf, type Standing } from '../rollout/standing.js';
import { Contest, MAX_REPAIRS } from './contest.js';
import { countWriter, describeOverride, describeUnreadable, isOnPurpose, isStripped, recordedCount } from './count.js';
import { quorumCost, VOLUME_COST } from './shrink.js';

const RETRY_MS = 1000;

/** Records the count that is set on purpose, and repairs any other. It takes its turn before a run's, and in one too. */
export class ReplicaGuard {
  trouble?: Trouble;
  private readonly contest = new Contest();
  /** The writer whose count is left standing. */
  private conceded?: string;
  /** A scale that the watch has shown and that is not yet recorded. */
  private scaled?: { uid?: string; replicas: number };
  private retryAt = 0;

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
  ) {}

  /** Called for each change that the watch shows: by the next turn, another write may have hidden a scale. */
  notice(): void {
    const set = this.ctx.cache.sets.get(this.recorder.journal.set);
    if (set && isOnPurpose(set)) this.scaled = { uid: set.metadata?.uid, replicas: replicasOf(set) };
  }

  /** Never throws, since a run must go on. Returns the milliseconds until it needs another turn. */
  async turn(): Promise<number> {
    const { clock, cache } = this.ctx;
    if (clock.now() < this.retryAt) return this.retryAt - clock.now();
    const { scaled } = this;
    try {
      const set = cache.sets.get(this.recorder.journal.set);
      this.trouble = set && !set.metadata?.deletionTimestamp ? await this.keep(set) : undefined;
      if (this.scaled === scaled) this.scaled = undefined;
      return Infinity;
    } catch (error) {
      if (hasStatus(error, 409)) return 25;
      this.trouble = {
        reason: 'ReplicaGuardFailed',
        message: `The replica guard is trying again: ${messageOf(error)}.`,
      };
      this.retryAt = clock.now() + RETRY_MS;
      return RETRY_MS;
    }
  }

  private async keep(set: StatefulSet, fresh = false): Promise<Trouble | undefined> {
    const { uid } = set.metadata ?? {};
    const journal = about(this.recorder.journal, uid);
    const stripped = isStripped(set, journal.standing);
    const restored: Record<string, string> = stripped
      ? { [ANNOTATION.policy]: JSON.stringify(journal.standing.policy) }
      : {};
    const annotations = { ...set.metadata?.annotations, ...restored };
    const standing = standingOf({ ...set, metadata: { ...set.metadata, annotations } }, journal.standing);
    const count = recordedCount(set, standing);
    if (count.state === 'unguarded') return this.forget(set, journal);
    if (count.state === 'unreadable') return { reason: 'ReplicasUnknown', message: describeUnreadable(set, count.why) };

    const hidden = !isOnPurpose(set) && this.scaled?.uid === uid ? this.scaled?.replicas : undefined;
    const replicas = hidden ?? (count.state === 'recorded' ? count.replicas : replicasOf(set));
    const differs = replicas !== replicasOf(set);
    if (!differs) this.conceded = undefined;
    if (differs && !fresh && this.conceded === undefined) {
      const now = await this.ctx.cache.sets.read(nameOf(set));
      return now && this.keep(now, true);
    }

    const trouble = differs ? await this.obstacle(set, journal, standing, replicas) : undefined;
    const noted = annotationOf(set, ANNOTATION.replicas) === String(replicas);
    const notes = annotate(set, { ...restored, ...(!noted && { [ANNOTATION.replicas]: String(replicas) }) });
    await (differs && !trouble ? this.repair(set, replicas, notes) : this.write(set, notes));
    if (stripped) {
      const message = `A write dropped the policy, and dbops has put it back. To end the adoption, run \`kubectl dbops release ${nameOf(set)}\`.`;
      void announce(this.ctx, set, { level: 'warning', reason: 'PolicyRestored', message });
    }
    await this.remember(journal, { policy: standing.document, replicas });
    return trouble;
  }

  /** A count kept while the guard is off would be stale on the day that it is turned on. */
  private async forget(set: StatefulSet, journal: Journal): Promise<undefined> {
    this.conceded = undefined;
    // The journal goes first, or the set would look stripped in between.
    if (journal.standing.replicas !== undefined) await this.remember(journal, { policy: journal.standing.policy });
    await this.write(set, annotate(set, { [ANNOTATION.replicas]: undefined }));
    return undefined;
  }

  /** Why the count is left as it was written. */
  private async obstacle(
    set: StatefulSet,
    journal: Journal,
    { policy }: Standing,
    replicas: number,
  ): Promise<Trouble | undefined> {
    const name = nameOf(set);
    const writer = this.conceded ?? countWriter(set);
    const choice = `Correct it at its source and run \`kubectl scale sts ${name} --replicas ${replicas}\`, or accept it with \`kubectl dbops adopt ${name}\`.`;
    if (this.conceded !== undefined || this.contest.isLost(writer, this.ctx.clock.now())) {
      this.conceded = writer;
      const message = `${writer} keeps setting replicas to ${replicasOf(set)}, where ${replicas} was set on purpose. dbops has stopped after ${MAX_REPAIRS} repairs. ${choice}`;
      return { reason: 'ReplicasContested', message };
    }
    const leaving = podNames(set).slice(replicas);
    if (leaving.length === 0) return undefined;
    // While the agent was away, the extra pods may have become members, with data of their own.
    const cost = setView(set).deletesVolumes.whenScaled
      ? VOLUME_COST
      : quorumCost(await pollOnce(this.ctx, { set, journal, policy: { ...policy, proxies: [] } }), leaving);
    if (cost === undefined) return undefined;
    this.retryAt = this.ctx.clock.now() + RETRY_MS;
    const message = `${writer} set replicas to ${replicasOf(set)}, where ${replicas} was set on purpose. dbops leaves ${leaving.join(', ')} running, since ${cost}. ${choice}`;
    return { reason: 'ReplicasNotRepaired', message };
  }

  private async repair(set: StatefulSet, replicas: number, notes: JsonPatchOp[]): Promise<void> {
    // The same write may have dropped the pin, and the pods that come back must not start on a pending template.
    // Unless the last run got to every pod: below the pin, they could come back on the revision before.
    const { run } = this.recorder.journal;
    const reached = (pod: string): boolean =>
      run?.steps.some((step) => step.pod === pod && step.attempt === run.attempt && step.result !== 'abandoned') ??
      false;
    const rolled =
      run?.action === 'upgrade' &&
      run.target === templateHash(set.spec?.template) &&
      podNames(set, replicas).every(reached);
    const pin = partitionOf(set) === 0 && !isActive(run) && !rolled ? pinOps(set, PIN) : [];
    await this.write(set, together(notes, pin, [{ op: 'add', path: '/spec/replicas', value: replicas }]));
    const writer = countWriter(set);
    this.contest.note(writer, set.metadata?.generation, this.ctx.clock.now());
    this.ctx.overridden?.(nameOf(set));
    const message = describeOverride(nameOf(set), writer, replicasOf(set), replicas);
    void announce(this.ctx, set, { level: 'warning', reason: 'ReplicasOverridden', message });
  }

  private async write(set: StatefulSet, ops: JsonPatchOp[]): Promise<void> {
    const { kube, cache } = this.ctx;
    if (ops.length === 0) return;
    cache.sets.put(await kube.patch('statefulsets', nameOf(set), { type: 'json', body: [unchanged(set), ...ops] }));
  }

  private async remember(journal: Journal, standing: Journal['standing']): Promise<void> {
    const { run } = journal;
    // A run that has created the set again moves the journal on to it by itself.
    if (isActive(run) && run.setUid !== journal.setUid) return;
    if (canonical(standing) !== canonical(journal.standing)) await this.recorder.save({ ...journal, standing });
  }
}
