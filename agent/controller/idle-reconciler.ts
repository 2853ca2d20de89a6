import type { StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION } from '../../shared/names.js';
import { isOurs, ownersOf, PARTITION } from '../../shared/ownership.js';
import type { Policy } from '../../shared/policy/schema.js';
import { isSameJson } from '../../shared/same-json.js';
import { annotationOf } from '../../shared/statefulset.js';
import { keepPin, wantsAutoRun } from '../core/idle.js';
import { hasOrders } from '../core/model/memory.js';
import { outdated, type LiveObservation, type Observation } from '../core/model/observation.js';
import { isActive } from '../core/model/run.js';
import { checkOwner } from '../core/safety/checks.js';
import type { Degradation } from '../core/status.js';
import type { Journal } from '../journal/format.js';
import type { Recorder } from '../journal/recorder.js';
import { forSetUid, withLastSeen } from '../journal/updates.js';
import { adoptionOf, type Adoption } from '../protection/adoption.js';
import { MAX_REPAIRS, RepairLimit } from '../protection/repair-limit.js';
import type { Context } from './context.js';
import { budgetDegradations, pendingDegradations, proxyDegradations } from './degradations.js';
import { IdleProxies } from './observe/idle-proxies.js';
import { observeCached, type Observer } from './observe/observer.js';
import { followBetweenRuns } from './rewrites.js';
import type { RunReconciler } from './run-reconciler.js';
import type { RunStarter } from './run-starter.js';

/** Members are polled from inside the cluster, so a set at rest costs the API server nothing. */
const REST_POLL_MS = 3000;
/** Sets that are due within this time are polled together, which costs far less than waking for each. */
const POLL_SLOT_MS = 1000;
const RETRY_MS = 1000;
/** A run has been started, and its first turn follows. */
const STARTED_MS = 25;

/** Looks after a set with no rollout under way: its pin, its budget, and changes that others make. */
export class IdleReconciler {
  degradations: Degradation[] = [];
  readonly proxies: IdleProxies;
  private readonly repairs = new RepairLimit();
  /** `remember` has nothing to add while the observation is one of these. */
  private readonly recorded = new WeakSet<Observation>();
  private contested?: Degradation;
  private blocked?: { degradation: Degradation; retryAt: number };

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly observer: Observer,
    private readonly reconciler: RunReconciler,
    private readonly starter: RunStarter,
  ) {
    this.proxies = new IdleProxies(ctx, recorder.journal.set);
  }

  /** Returns the milliseconds until the next turn is due, if no watch calls for it sooner. */
  async turn(): Promise<number> {
    const set = this.ctx.cache.sets.get(this.recorder.journal.set);
    if (!set || set.metadata?.deletionTimestamp) return this.stopPolling();
    const journal = forSetUid(this.recorder.journal, set.metadata?.uid);
    // The set has come since this turn began, and the next one finds out what it inherits.
    if (journal.former) return RETRY_MS;
    const adoption = adoptionOf(set, journal.adoption);
    const seen = observeCached(this.ctx, { set, journal, policy: adoption.policy });
    const [operator] = adoption.adopted ? checkOwner(seen) : [];
    if (operator) return this.stopPolling({ reason: 'ControlledByOperator', message: operator.message });

    const pinError = journal.reserved ? undefined : await this.keepPinOn(set, seen, journal, adoption.policy);
    if (!journal.reserved && (await followBetweenRuns(this.ctx, this.recorder))) return 0;
    if (!this.recorded.has(seen)) await this.remember(set, journal, adoption);
    this.recorded.add(seen);
    const pollsProxies = this.proxies.poll(set, adoption.adopted ? adoption.policy.proxies : []);
    const polls = adoption.adopted || seen.budgets.wanted === 'always';
    const snapshot = polls ? await this.reconciler.observe(adoption.policy) : { set, obs: seen };
    if (!polls) this.stopPolling();
    const obs = { ...snapshot.obs, set: snapshot.obs.set ?? seen.set };
    const budgetDue = await this.reconciler.keepBudget(snapshot);

    const rolls =
      adoption.policy.rollout.auto && !adoption.error && !journal.reserved && wantsAutoRun(obs, journal.memory);
    if (!rolls) this.blocked = undefined;
    const blocked = rolls ? await this.startRun(obs) : undefined;
    this.degradations = [
      ...(pinError ? [{ reason: 'PinFailed', message: `The partition could not be set: ${pinError}.` }] : []),
      ...(this.contested ? [this.contested] : []),
      ...budgetDegradations(obs),
      ...pendingDegradations(obs, journal),
      ...(blocked ? [blocked] : []),
      ...proxyDegradations({ ...obs, proxies: this.proxies.views }, journal, this.ctx.clock.now()),
    ];
    if (rolls && !blocked) return STARTED_MS;
    const nextPoll = REST_POLL_MS - (this.ctx.clock.now() % POLL_SLOT_MS);
    const pollDue = pollsProxies || (polls && obs.database) ? nextPoll : Infinity;
    return Math.min(budgetDue, pinError || blocked ? RETRY_MS : pollDue);
  }

  /** Also during a run that is no rollout, and so leaves templates to others. Returns why it failed, if it did. */
  async keepPin(): Promise<string | undefined> {
    const set = this.ctx.cache.sets.get(this.recorder.journal.set);
    if (!set) return undefined;
    const journal = forSetUid(this.recorder.journal, set.metadata?.uid);
    if (journal.former) return undefined;
    const { policy } = adoptionOf(set, journal.adoption);
    return this.keepPinOn(set, observeCached(this.ctx, { set, journal, policy }), journal, policy);
  }

  private async keepPinOn(
    set: StatefulSet,
    obs: LiveObservation,
    journal: Journal,
    policy: Policy,
  ): Promise<string | undefined> {
    const stale = annotationOf(set, ANNOTATION.run) !== undefined && !isActive(journal.run);
    const action = keepPin(obs, journal.memory, stale) ?? (stale ? { kind: 'unmark' as const } : undefined);
    this.contested = action?.kind === 'pin' ? this.giveUpPin(set, obs) : undefined;
    return action && !this.contested ? this.reconciler.perform(action, { set, obs, policy, journal }) : undefined;
  }

  /** A pin that another keeps taking off is left off, but never while it would hold a change back. */
  private giveUpPin(set: StatefulSet, obs: LiveObservation): Degradation | undefined {
    const writer = ownersOf(set, PARTITION).find((owner) => !isOurs(owner))?.manager;
    if (writer === undefined || outdated(obs).length > 0) return undefined;
    const now = this.ctx.clock.now();
    if (!this.repairs.isReached(writer, now)) return void this.repairs.record(writer, set.metadata?.generation, now);
    return {
      reason: 'PinContested',
      message: `${writer} keeps resetting the partition, and dbops has stopped after ${MAX_REPAIRS} repairs: a template change would now restart pods undrained. Stop rendering the partition, or run \`kubectl dbops install --guard\`.`,
    };
  }

  private stopPolling(...degradations: Degradation[]): number {
    this.degradations = degradations;
    this.proxies.close();
    if (!hasOrders(this.recorder.journal.memory)) this.observer.close();
    return Infinity;
  }

  /** Keeps the last good policy, to stand in if the annotation breaks, and what a set created in its place needs. */
  private async remember(set: StatefulSet, journal: Journal, { document: policy, error }: Adoption): Promise<void> {
    // The guard needs the policy to put it back, and forgets the count first when an adoption really ends.
    if (policy === undefined && journal.adoption.replicas !== undefined) return;
    const seen = withLastSeen(journal, set, this.ctx.clock.now());
    const isKnown = error || isSameJson(policy, journal.adoption.policy);
    const next = isKnown ? seen : { ...seen, adoption: { ...seen.adoption, policy } };
    if (next !== journal) await this.recorder.saveOrKeep(next);
  }

  private async startRun(obs: LiveObservation): Promise<Degradation | undefined> {
    const now = this.ctx.clock.now();
    if (this.blocked && now < this.blocked.retryAt) return this.blocked.degradation;
    const degradation = await this.starter.startByItself(obs.set.templateWriter);
    this.blocked = degradation && { degradation, retryAt: now + REST_POLL_MS };
    return degradation;
  }
}
