// Holds what the agent says of each run against the model: a halt needs a cause, and a success must be true.
import type { Change, Json } from '../model/api-server.js';
import { imageOf, setOf, slotsOf, unmirrored } from '../model/objects.js';
import type { World } from '../world.js';
import type { Excuse } from './excuses.js';
import { membersMatch, obstacleIn } from './obstacles.js';

/** The failures that count against a template, and that a policy's rollback follows. */
const VERDICTS = ['ContainerRestarted', 'NotReady', 'NotCaughtUp', 'TestFailed'];
/** Of each time-out, this much may go on the step's own work. */
const WORK_MS = 4000;
/** Limits that the policy does not set: two leaders for 10 s, and three hand-overs 3 s apart. */
const FIXED_LIMITS = { Conflict: 10_000, HandoverFailed: 9000 };
/** How long a step waits for a journal that cannot be written. */
const JOURNAL_MS = 60_000;

/** `fault`, `no journal`: something passing is wrong. The others are moments, or states that were seen at one. */
type Kind = 'fault' | 'no journal' | 'abort' | 'takeover' | 'count' | 'template' | 'obstacle' | 'sick member';

export const isRollout = ({ action }: Json) => ['install', 'upgrade', 'rollback'].includes(action);

export class Results {
  /** By image: a run has failed on it, or a person has aborted its upgrade, and no run has succeeded on it since. */
  private readonly rejected = new Set<string>();
  /** By image: every pod has been on it, with when. A failure on it takes that back. */
  private readonly proven = new Map<string, number>();
  private readonly log: { kind: Kind; from: number; to: number }[] = [];
  private readonly templates: { image: string; at: number; by: string }[] = [];
  /** Slots that the agent has added, whose pod has yet to be created, and the images that were rejected by then. */
  private readonly added = new Map<string, string[]>();
  /** Slots that someone else's count has added, with when. */
  private readonly addedByOthers = new Map<string, number>();
  /** The count that was last set on purpose. */
  private intended?: number;
  /** The last write in which a policy engine's rewrite was the only change of the image. */
  private onlyRewritten?: { image: string; by: string };
  private readonly reviewed = new Set<string>();

  constructor(private readonly world: World) {
    world.cluster.api.listeners.push((change) => this.onWrite(change));
    if (!world.options.empty) this.proven.set('v1', 0);
  }

  note(kind: Kind, ms = 0) {
    const entry = { kind, from: this.world.now, to: this.world.now + ms };
    this.log.push(entry);
    return entry;
  }

  onEvent({ set, reason }: Json) {
    if (set !== 'db') return;
    const { image } = this.templates.at(-1)!;
    if (!VERDICTS.includes(reason)) return this.noteState();
    this.proven.delete(image);
  }

  /** Judges the runs of a history that have ended since the last call. */
  review(runs: Json[]) {
    for (const run of runs) {
      if (!run.result || this.reviewed.has(run.id)) continue;
      this.reviewed.add(run.id);
      this.world.results.count(`${run.command} ${run.result}`);
      const images = this.imagesOf(run);
      const image = images.at(-1)!;
      // One that a person's command takes over from, or whose evictor gives up, ends as it should.
      const asked = this.met(run, 'abort') || /to make way|No pod was replaced|stopped before dbops/.test(run.summary);
      if (run.result === 'aborted' && !asked) this.checkOwnAbort(run);
      if (run.failure) this.checkCause(run);
      if (run.result === 'failed' || run.result === 'rolled-back') this.checkRollback(run, images);
      if (run.result === 'succeeded' && run === runs.at(-1)) this.checkSuccess(run);
      if (!isRollout(run)) continue;
      if (run.result === 'succeeded') {
        this.rejected.delete(image);
        if (!this.world.cannotRun(image) && run === runs.at(-1)) this.proven.set(image, run.endedAt);
      } else if (run.action === 'upgrade' && !this.met(run, 'template')) {
        const failed = run.result === 'failed' && this.isVerdict(run);
        if (failed || run.result === 'aborted') this.rejected.add(image);
      }
    }
  }

  /** For a scale that has succeeded, or has said that there is nothing to do. */
  checkScaled(since: number, replicas?: number) {
    const { world } = this;
    const set = world.cluster.api.get('statefulsets', 'db');
    if (!set || this.log.some(({ kind, to }) => kind === 'count' && to >= since)) return;
    if (membersMatch(world) && set.spec.replicas === (replicas ?? set.spec.replicas)) return;
    const members = [...world.cluster.database.members].map(([pod, role]) => `${pod} (${role})`).join(', ');
    world.violate('false success', `scale succeeded with ${set.spec.replicas} replicas, and the members ${members}`);
  }

  private onWrite({ by, kind, name, before, after }: Change) {
    if (kind === 'leases' && name === 'dbops-lock-db') {
      this.noteState();
      if (!after && by !== 'agent') this.note('abort');
    }
    if (kind === 'pods' && !before && this.added.has(name)) this.checkNewPod(name, unmirrored(imageOf(after)));
    if (kind !== 'statefulsets' || name !== 'db' || !after) return;
    const image = unmirrored(imageOf(after.spec.template));
    if (before && imageOf(before.spec.template) === image && imageOf(after.spec.template) !== image)
      this.onlyRewritten = { image, by };
    // The agent may be starting a run by itself at that moment.
    if (by === 'release') this.note('abort', 1000);
    if (image !== this.templates.at(-1)?.image) {
      this.templates.push({ image, at: this.world.now, by });
      if (by === 'helm') this.note('template');
      this.added.clear();
    }
    if (!before) this.intended = after.spec.replicas;
    if (!before || before.spec.replicas === after.spec.replicas) return;
    this.added.clear();
    if (by === 'helm') this.note('count');
    if (by === 'helm')
      for (const pod of slotsOf(after).slice(before.spec.replicas)) this.addedByOthers.set(pod, this.world.now);
    // The replica guard only gives back a count that someone has taken away, in a run or outside one.
    const repair = this.world.options.guarded && after.spec.replicas === this.intended;
    if (by !== 'helm') this.intended = after.spec.replicas;
    const scaling = by === 'agent' && !repair && after.metadata.annotations?.['dbops.dev/run'];
    if (scaling) for (const pod of slotsOf(after).slice(before.spec.replicas)) this.added.set(pod, [...this.rejected]);
  }

  private noteState() {
    if (obstacleIn(this.world)) this.note('obstacle');
    if ([...this.world.cluster.kubelet.lives.values()].some(({ stuck }) => stuck)) this.note('sick member');
  }

  private checkNewPod(pod: string, image: string) {
    const lives = [...this.world.cluster.kubelet.lives.values()];
    const spared = lives.some((life) => setOf(life.name) === 'db' && unmirrored(life.image) !== image);
    if (this.rejected.has(image) && this.added.get(pod)?.includes(image) && spared)
      this.world.violate('promise 3', `a scale started ${pod} on ${image}, which had been rejected`);
    this.added.delete(pod);
  }

  private during({ startedAt, endedAt }: Json, kind: Kind) {
    return this.log.filter((entry) => entry.kind === kind && entry.from <= endedAt && entry.to >= startedAt);
  }

  private met(run: Json, kind: Kind) {
    return this.during(run, kind).length > 0;
  }

  /** The templates that the run worked towards. The one that it found counts only if its caller wrote no other. */
  private imagesOf({ startedAt, endedAt }: Json) {
    const { templates } = this;
    const first = templates.findLastIndex(({ at }) => at <= startedAt);
    return templates.slice(Math.max(0, first)).flatMap(({ image, at }) => (at <= endedAt ? [image] : []));
  }

  /** A member that lagged before its restart, and still does, says nothing of the template. */
  private isVerdict(run: Json) {
    const mayHaveLagged = (['obstacle', 'sick member', 'fault'] as const).some((kind) => this.met(run, kind));
    return VERDICTS.includes(run.failure.reason) && !(mayHaveLagged && /lagged before its restart/.test(run.summary));
  }

  private checkOwnAbort(run: Json) {
    const patience = Math.min(JOURNAL_MS, this.world.limit('readyTimeout'));
    // An agent that cannot store the abort deletes the lock, which is all that its successor finds.
    const unwritable =
      /its journal could not be written|its lock was removed|the set was released/.test(run.summary) &&
      (this.outlasts(run, 'no journal', patience) || (this.met(run, 'no journal') && this.met(run, 'takeover')));
    this.world.judge(
      'needless halt',
      `${run.id} was aborted unasked: ${run.summary}`,
      unwritable && 'halt: no journal',
    );
  }

  private outlasts(run: Json, kind: Kind, limit: number) {
    const times = this.during(run, kind).map(
      ({ from, to }) => Math.min(to, run.endedAt) - Math.max(from, run.startedAt),
    );
    return times.reduce((sum, ms) => sum + ms, 0) >= limit - WORK_MS;
  }

  private checkCause(run: Json) {
    const { reason, message } = run.failure;
    this.world.judge(
      'needless halt',
      `${run.id} failed with ${reason}, for no lasting cause: ${message}`,
      this.causeOf(run),
    );
  }

  private causeOf(run: Json): Excuse | undefined {
    const { world } = this;
    const { reason, pod } = run.failure;
    if (reason === 'TestFailed' || reason === 'BeforeJobFailed') {
      const jobs = world.policy[reason === 'TestFailed' ? 'test' : 'before']?.jobs ?? [];
      if (jobs.some(({ name }) => world.cluster.kubelet.jobOutcome(name) !== 'pass')) return 'halt: failing job';
    }
    if (this.metBadImage(run)) return 'halt: bad image';
    // A container that is still down would fail its pod as soon as it had restarted.
    const isDown = world.cluster.kubelet.crashes.some(
      (crash) => crash.pod === pod && crash.at <= run.endedAt && crash.until >= run.endedAt,
    );
    if (reason === 'NotReady' && isDown) return 'halt: container crashed';
    if (reason === 'ContainerRestarted') {
      const crashed = world.cluster.kubelet.crashes.some((crash) => crash.pod === pod && crash.until >= run.startedAt);
      return crashed ? 'halt: container crashed' : undefined;
    }
    // A pod that someone else's count has made, and the guard has taken back, leaves its volume.
    const leftVolume = reason === 'GateShut' && run.failure.message.includes('gate stale-volume');
    if ((reason === 'CountChanged' || leftVolume) && this.met(run, 'count')) return 'halt: count changed';
    // Someone else's count has reached the goal of a scale, with pods that are no members.
    const unlisted = /does not list (.*) among its members/.exec(run.failure.message)?.[1].split(', ');
    if (unlisted?.every((name) => (this.addedByOthers.get(name) ?? -1) >= run.startedAt)) return 'halt: count changed';
    if (/TemplateContested|RevisionSpent|RevisionChanged/.test(reason) && this.met(run, 'template'))
      return 'halt: template contested';
    if (/RevisionChanged|TemplateRejected/.test(reason) && world.cluster.rewritesImages)
      return 'halt: template contested';
    const hasNoWayBack = this.rolledOnlyARewrite(run) || this.rolledARewriteOfTheGood(run);
    if (reason === 'RemediationStuck' && hasNoWayBack) return 'halt: no way back';
    // A rollout cures a member that lags, if the member is outdated. Nothing else does.
    const incurable = !isRollout(run) || run.command !== 'restart' || this.met(run, 'template');
    if (this.met(run, 'obstacle') || (this.met(run, 'sick member') && incurable)) return 'halt: needs a person';
    if (reason === 'HandoverFailed' && /Clients had to wait/.test(run.failure.message) && this.met(run, 'fault'))
      return 'halt: stalled hand-over';
    const limit = FIXED_LIMITS[reason] ?? world.limit(reason === 'ProxyTimeout' ? 'proxyTimeout' : 'readyTimeout');
    return this.outlasts(run, 'fault', limit) ? 'halt: long faults' : undefined;
  }

  /** What admission makes of the agent's own write, the agent must not roll by itself. */
  private rolledOnlyARewrite(run: Json) {
    const { image, by } = this.onlyRewritten ?? {};
    if (!image || (run.command === 'auto' && by === 'agent')) return false;
    return /turns it back/.test(run.failure.message) && this.imagesOf(run).every((other) => other === image);
  }

  /** In mid-run, someone else wrote the image that the run began from, and a policy engine rewrote it. */
  private rolledARewriteOfTheGood(run: Json) {
    if (!/turns it back/.test(run.failure.message)) return false;
    const { image, by, at } = this.templates.at(-1)!;
    const good = this.templates.findLast((template) => template.at <= run.startedAt)?.image;
    const isRewritten = imageOf(this.world.cluster.api.get('statefulsets', 'db').spec.template) !== image;
    return by === 'helm' && at > run.startedAt && image === good && isRewritten;
  }

  /** Pods that an earlier run left on a bad image excuse no rollout: that is there to replace them. */
  private metBadImage(run: Json) {
    const { lives } = this.world.cluster.kubelet;
    if (!isRollout(run) && [...lives.values()].some(({ image }) => this.world.cannotRun(image))) return true;
    const written = this.templates.some(({ at, by }) => by === 'ann' && at > run.startedAt && at <= run.endedAt);
    const ownChange = written && run.changes.length > 0 && !['auto', 'scale'].includes(run.command);
    return this.imagesOf(run)
      .slice(ownChange ? 1 : 0)
      .some((image) => this.world.cannotRun(image));
  }

  /** Under a policy of rollback, a template that fails is followed by a good one, if the set has ever had one. */
  private checkRollback(run: Json, images: string[]) {
    const { world } = this;
    const { strategy, skipLastRemediation } = world.policy.upgrade?.remediation ?? {};
    const [good] = [...this.proven].sort(([, a], [, b]) => b - a).at(0) ?? [];
    const last = images.at(-1)!;
    if (strategy !== 'rollback' || skipLastRemediation || !good || this.met(run, 'template')) return;
    if (run.result === 'rolled-back' && this.world.cannotRun(last))
      world.violate('no rollback', `${run.id} rolled back to ${last}, though ${good} is known to be good`);
    if (run.result === 'failed' && run.action === 'upgrade' && this.isVerdict(run) && good !== last)
      world.violate('no rollback', `${run.id} failed on ${last}, and did not go back to ${good}`);
  }

  private checkSuccess(run: Json) {
    const { api, kubelet } = this.world.cluster;
    if (run.action === 'scale') return this.checkScaled(run.startedAt);
    if (!isRollout(run)) return;
    const set = api.get('statefulsets', 'db');
    const edited = this.log.some(({ kind, to }) => (kind === 'count' || kind === 'template') && to >= run.startedAt);
    if (!set || edited || this.templates.at(-1)!.at > run.endedAt) return;
    const image = unmirrored(imageOf(set.spec.template));
    const old = slotsOf(set).find((pod) => unmirrored(kubelet.lives.get(pod)?.image ?? image) !== image);
    const lastEvents = this.world.events.slice(this.world.events.findLastIndex(({ reason }) => reason === 'StepDone'));
    const warned = lastEvents.some(({ message }) => /as the run ended.*comes back on revision/.test(message));
    if (old)
      this.world.judge(
        'false success',
        `${run.id} succeeded, and ${old} is not on ${image}`,
        warned && 'rewritten at the end',
      );
    if (this.world.cannotRun(image)) this.world.violate('false success', `${run.id} succeeded on ${image}`);
  }
}
