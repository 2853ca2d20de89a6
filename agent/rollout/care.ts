import type { StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION } from '../../shared/names.js';
import { isOurs, ownersOf, PARTITION } from '../../shared/ownership.js';
import { owesProxies, type Journal } from '../../shared/run/state.js';
import { annotationOf, canonical } from '../../shared/statefulset.js';
import type { Context } from '../context.js';
import { checkOwner } from '../core/checks.js';
import { outdated, type Seen } from '../core/observation.js';
import { keepPin, wantsAutoRun } from '../core/rest.js';
import type { Trouble } from '../core/status.js';
import { Contest, MAX_REPAIRS } from '../replicas/contest.js';
import type { Desk } from './desk.js';
import type { Driver } from './driver.js';
import { about } from './ledger.js';
import { glanceAt, type Observer } from './observer.js';
import type { Recorder } from './recorder.js';
import { standingOf, type Standing } from './standing.js';
import { budgetTroubles, pendingTroubles } from './troubles.js';

/** Members are polled from inside the cluster, so a set at rest costs the API server nothing. */
const REST_POLL_MS = 3000;
const RETRY_MS = 1000;

/** Standing care of a set with no rollout under way: its pin, its budget, and changes that others make. */
export class Care {
  troubles: Trouble[] = [];
  private readonly contest = new Contest();
  private contested?: Trouble;
  private blocked?: { trouble: Trouble; retryAt: number };

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly observer: Observer,
    private readonly driver: Driver,
    private readonly desk: Desk,
  ) {}

  /** Returns the milliseconds until the next turn is due, if no watch calls for it sooner. */
  async turn(): Promise<number> {
    const set = this.ctx.cache.sets.get(this.recorder.journal.set);
    if (!set || set.metadata?.deletionTimestamp) return this.idle();
    const journal = about(this.recorder.journal, set.metadata?.uid);
    const standing = standingOf(set, journal.standing);
    const seen = glanceAt(this.ctx, { set, journal, policy: standing.policy });
    const [operator] = standing.adopted ? checkOwner(seen) : [];
    if (operator) return this.idle({ reason: 'ControlledByOperator', message: operator.message });

    const pinError = journal.reserved ? undefined : await this.keepPin();
    await this.remember(journal, standing);
    const polls = seen.budgets.wanted === 'always';
    const scene = polls ? await this.driver.observe(standing.policy) : { set, obs: seen };
    if (!polls) this.idle();
    const obs = { ...scene.obs, set: scene.obs.set ?? seen.set };
    const budgetDue = await this.driver.keepBudget(scene);

    const rolls =
      standing.policy.rollout.auto && !standing.error && !journal.reserved && wantsAutoRun(obs, journal.lastRoll);
    const blocked = rolls ? await this.startRun(obs) : (this.blocked = undefined);
    this.troubles = [
      ...(pinError ? [{ reason: 'PinFailed', message: `The partition could not be set: ${pinError}.` }] : []),
      ...(this.contested ? [this.contested] : []),
      ...budgetTroubles(obs),
      ...pendingTroubles(obs, journal),
      ...(blocked ? [blocked] : []),
    ];
    if (rolls && !blocked) return 25;
    return Math.min(budgetDue, pinError || blocked ? RETRY_MS : polls && obs.database ? REST_POLL_MS : Infinity);
  }

  /** Also during a scale, which leaves templates to others. Returns why it failed, if it did. */
  async keepPin(): Promise<string | undefined> {
    const set = this.ctx.cache.sets.get(this.recorder.journal.set);
    if (!set) return undefined;
    const journal = about(this.recorder.journal, set.metadata?.uid);
    const { policy } = standingOf(set, journal.standing);
    const obs = glanceAt(this.ctx, { set, journal, policy });
    const stale =
      annotationOf(set, ANNOTATION.run) !== undefined && journal.run?.stage !== 'roll' && journal.run?.stage !== 'tidy';
    const action = keepPin(obs, journal.lastRoll) ?? (stale ? { kind: 'unmark' as const } : undefined);
    this.contested = action?.kind === 'pin' ? this.contestOver(set, obs) : undefined;
    return action && !this.contested ? this.driver.perform(action, { set, obs, policy, journal }) : undefined;
  }

  /** A pin that another keeps taking off is left off, but never while it would hold a change back. */
  private contestOver(set: StatefulSet, obs: Seen): Trouble | undefined {
    const writer = ownersOf(set, PARTITION).find((owner) => !isOurs(owner))?.manager;
    if (writer === undefined || outdated(obs).length > 0) return undefined;
    const now = this.ctx.clock.now();
    if (!this.contest.isLost(writer, now)) return void this.contest.note(writer, set.metadata?.generation, now);
    return {
      reason: 'PinContested',
      message: `${writer} keeps resetting the partition, and dbops has stopped after ${MAX_REPAIRS} repairs: a template change would now restart pods undrained. Stop rendering the partition, or run \`kubectl dbops install --guard\`.`,
    };
  }

  private idle(...troubles: Trouble[]): number {
    this.troubles = troubles;

    if (!owesProxies(this.recorder.journal.run)) this.observer.close();
    return Infinity;
  }

  /** Keeps the last good policy, to stand in if the annotation breaks. */
  private async remember(journal: Journal, { document: policy, error }: Standing): Promise<void> {
    // The guard needs the policy to put it back, and lets go of the count first when an adoption really ends.
    if (policy === undefined && journal.standing.replicas !== undefined) return;
    if (error || canonical(policy ?? null) === canonical(journal.standing.policy ?? null)) return;
    await this.recorder.save({ ...journal, standing: { ...journal.standing, policy } });
  }

  private async startRun(obs: Seen): Promise<Trouble | undefined> {
    const now = this.ctx.clock.now();
    if (this.blocked && now < this.blocked.retryAt) return this.blocked.trouble;
    const trouble = await this.desk.startByItself(obs.set.templateWriter);
    this.blocked = trouble && { trouble, retryAt: now + REST_POLL_MS };
    return trouble;
  }
}
