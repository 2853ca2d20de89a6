import { messageOf } from '../../shared/errors.js';
import { hasStatus, type StatefulSet } from '../../shared/kube/api.js';
import { isRefusal } from '../../shared/kube/refusals.js';
import { PIN } from '../../shared/names.js';
import type { Policy } from '../../shared/policy/schema.js';
import type { Wait } from '../../shared/protocol/views.js';
import type { Phase } from '../../shared/run/record.js';
import { nameOf } from '../../shared/statefulset.js';
import { decide, type Decision } from '../core/decide.js';
import { podNamed, type Observation } from '../core/model/observation.js';
import { evictionStepsOf, isActive, isEnding, jobOf, rolloutOf, stepOn, stepsOf, type Run } from '../core/model/run.js';
import { isDisruptive, type Step } from '../core/model/step.js';
import type { Action } from '../core/model/turn.js';
import { budgetTerms } from '../core/safety/budget.js';
import type { Lock } from '../journal/lock.js';
import { LASTING_FAILURE_MS, type Recorder } from '../journal/recorder.js';
import { forSetUid } from '../journal/updates.js';
import { BudgetKeeper } from '../protection/budget/keeper.js';
import { isBudgetOpen } from '../protection/budget/survey.js';
import { Executor, type Snapshot } from './act/executor.js';
import { giveOrders } from './act/writer-switch.js';
import type { Context } from './context.js';
import { NewPodTrials } from './observe/next-pod.js';
import type { Observer } from './observe/observer.js';
import type { RunStopper } from './run-stopper.js';

/** What no watch reports is polled: quickly where the next action waits for it. */
const POLL_MS: Partial<Record<Phase, number>> = {
  exclude: 25,
  drain: 25,
  'catch-up': 50,
  promote: 50,
  include: 25,
  close: 100,
};
const STEP_POLL_MS = 250;
const SLOW_POLL_MS = 1000;
/** A watch can stall for a minute before that shows, and a run must not. */
const REREAD_MS = 5000;
/** While the budget lets unready pods go, a stalled watch may hide that one of them is a working member. */
const OPEN_BUDGET_REREAD_MS = 1000;
/** How old a read may be for an order that `dependsOnReadiness`. */
const FRESH_MS = 100;
/** Turns follow each other within a second, unless the agent is frozen or cut off. */
const GAP_MS = 3000;
/** Within a turn, calls that time out make long gaps too, and those must not put off a time-out for ever. */
const FROZEN_MS = 15_000;

/** On a stale cache, such a decision could do harm or blame the wrong thing. */
function needsFreshRead({ action, run }: Decision, before: Run, hash: string | undefined): boolean {
  if (run.state.name !== before.state.name || run.state.since !== before.state.since) return true;
  // A pod that looks to be terminating may have been replaced already, and no gate keeps its step from excluding it.
  if (evictionStepsOf(run).some(({ pod }) => !stepOn(before, pod))) return true;
  // A deletion that seems to have failed may have landed.
  const isDropped = (step: Step): boolean => stepOn(run, step.pod)?.startedAt !== step.startedAt;
  if (stepsOf(before).some((step) => step.phase === 'replace' && isDropped(step))) return true;
  if (!action || action.kind === 'unmark' || action.kind.endsWith('-job')) return false;
  // A template that nobody planned for is a race with the controller, and pinning it cannot be wrong.
  return !(action.kind === 'pin' && action.to === PIN && hash !== rolloutOf(run)?.target);
}

/** A stale watch may hide that a pod has crashed, or that one which looks broken is by now a proxy's last route. */
const dependsOnReadiness = ({ orders }: Decision, obs: Observation): boolean =>
  orders.some(({ verb, pod }) => verb === 'include' || podNamed(obs, pod)?.ready === false);

function pollMs(run: Run, wait: Wait | undefined): number {
  const { name } = run.state;
  const steps = stepsOf(run);
  if (steps.length > 0) return Math.min(...steps.map(({ phase }) => POLL_MS[phase] ?? STEP_POLL_MS));
  if (wait?.gate === 'window' || wait?.key === 'volumes') return SLOW_POLL_MS;
  if (run.controls.pause?.reached || ['done', 'backing-off', 'queued'].includes(name)) return SLOW_POLL_MS;
  return name === 'finishing' ? 50 : jobOf(run) ? 2 * STEP_POLL_MS : STEP_POLL_MS;
}

const positionOf = (run: Run): string => [run.state.name, ...stepsOf(run).map(({ phase }) => phase)].join();

/** Takes a run through one turn: observe, decide, journal, act. */
export class RunReconciler {
  waiting?: Wait;
  readonly budget: BudgetKeeper;
  private readonly executor: Executor;
  private readonly trials: NewPodTrials;
  private failedAction?: Observation['failedAction'];
  private readAt = 0;
  private watchingSince = 0;
  private lookedAt = 0;
  /** When the last turn ended, unless it failed. */
  private turnedAt = -Infinity;
  private last = { work: '', repeats: 0 };

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly observer: Observer,
    private readonly stopper: RunStopper,
    lock: Lock,
    private readonly showViewers: () => void,
  ) {
    this.budget = new BudgetKeeper(ctx);
    this.trials = new NewPodTrials(ctx);
    this.executor = new Executor(ctx, observer, lock);
  }

  private get name(): string {
    return this.recorder.journal.set;
  }

  /** Returns the milliseconds until the next turn is due, if no watch calls for it sooner. */
  async turn(before: Run): Promise<number> {
    const { clock, claims } = this.ctx;
    if (clock.now() - this.turnedAt > GAP_MS) this.watchingSince = clock.now();
    const pause = await this.reconcile(before).finally(() => claims.claim('hold', this.name, []));
    this.turnedAt = clock.now();
    return pause;
  }

  async observe(policy: Policy, run?: Run): Promise<Snapshot> {
    if (this.budget.freesUnready && this.ctx.clock.now() - this.readAt >= OPEN_BUDGET_REREAD_MS)
      await this.reread(policy);
    const set = this.ctx.cache.sets.get(this.name);
    const journal = forSetUid(this.recorder.journal, set?.metadata?.uid);
    // A hand-over that ends during the poll may still show in it.
    const heldFor = this.heldFor();
    const obs = await this.observer.poll({ set, journal, policy, run }, { proxies: run !== undefined });
    // While nobody answers, the last cluster id that was seen stands.
    if (obs.database?.clusterId) this.ctx.claims.claim('part', this.name, [obs.database.clusterId]);
    return { set, obs: { ...obs, heldFor }, policy, journal };
  }

  keepBudget({ set, obs }: { set: StatefulSet | undefined; obs: Observation }, run?: Run): Promise<number> | number {
    if (!set || !obs.set || set.metadata?.deletionTimestamp) return Infinity;
    const live = { ...this.withLocalFacts(obs), set: obs.set };
    return this.budget.keep(set, budgetTerms(live, run));
  }

  /** Returns why it failed, if it did. That is also kept for the next decision to report. */
  async perform(action: Action, snapshot: Snapshot): Promise<string | undefined> {
    await this.attempt(action.kind, () => this.executor.perform(action, snapshot));
    return this.failedAction?.message;
  }

  private async reconcile(before: Run): Promise<number> {
    const { clock, claims } = this.ctx;
    const { memory } = this.recorder.journal;
    if (isActive(before) && clock.now() - this.readAt >= REREAD_MS) await this.reread(before.policy);
    let snapshot = await this.observe(before.policy, before);
    let othersClaims = this.othersClaims();
    let decision = decide(this.withLocalFacts(snapshot.obs), { run: before, memory }, clock.now());
    const isTooOld = dependsOnReadiness(decision, snapshot.obs) && clock.now() - this.readAt > FRESH_MS;
    const trialChanged = await this.trials.update(decision, snapshot.set, snapshot.obs);
    if (isTooOld || trialChanged || needsFreshRead(decision, before, snapshot.obs.set?.hash)) {
      await this.reread(before.policy);
      snapshot = await this.observe(before.policy, before);
      othersClaims = this.othersClaims();
      decision = decide(this.withLocalFacts(snapshot.obs), { run: before, memory }, clock.now());
      // The fresh read may have brought another pod's turn, and the dry run of that makes the read old.
      if (await this.trials.tryUntried(decision, snapshot.set, snapshot.obs)) return 0;
    }
    if (this.stopper.noticeRelease(before, snapshot.set)) return 0;

    // Another set may have claimed a step or a hold during a dry run. No await may come between this and our claims.
    if (this.othersClaims() !== othersClaims) return 0;
    const stepping = stepsOf(decision.run).some(isDisruptive);
    if (stepping) claims.claim('step', this.name, claims.keysOf('part', this.name));
    if (decision.release || decision.action?.kind === 'handover') claims.claim('hold', this.name, this.holdingPods());
    if (!(await this.record(decision, snapshot))) return this.protectOnly(decision, snapshot, before);
    this.executor.warnings = [];
    if (!stepping) claims.claim('step', this.name, []);
    this.executor.handover.released = false;
    if (positionOf(decision.run) !== positionOf(before)) this.failedAction = undefined;
    return this.act(decision, { ...snapshot, journal: this.recorder.journal }, isActive(before));
  }

  /** False if the decision could not be journalled, and so must not be carried out. */
  private async record(decision: Decision, { set }: Snapshot): Promise<boolean> {
    const { recorder } = this;
    const journal = await recorder.after({ ...decision, notes: [...this.executor.warnings, ...decision.notes] }, set);
    const isAborted = decision.run.controls.abort !== undefined;
    // A resize goes on after an abort, and deletes no set whose copy is not stored.
    if ((isAborted || isEnding(decision.run)) && decision.action?.kind !== 'orphan-set') {
      // If an end is lost, the next agent finds no lock and calls the run aborted. Only an abort can afford that.
      if (journal) await recorder.saveOrKeep(journal, isAborted ? undefined : LASTING_FAILURE_MS);
      return true;
    }
    if (!journal && !recorder.store.unsaved) return true;
    try {
      await recorder.load();
      await recorder.save(journal ?? recorder.journal);
      return true;
    } catch (error) {
      if (hasStatus(error, 409) || !recorder.store.failure) throw error;
      return false;
    }
  }

  /**
   * Clients must not wait for the journal: a hold is released, a pod that has passed is included, and the pin is kept up.
   * Nor may pods be left without their set, or the budget allow an eviction that the members can no longer afford.
   */
  private async protectOnly({ release, orders, action }: Decision, snapshot: Snapshot, stored: Run): Promise<number> {
    // The run cannot act meanwhile, so its time-outs are put off: see `expiresAt`.
    this.watchingSince = this.ctx.clock.now();
    if (release) await this.releaseHold(snapshot);
    if ((action?.kind === 'pin' && action.to !== 'OnDelete') || action?.kind === 'recreate-set')
      await this.perform(action, snapshot);
    const includes = orders.filter(({ verb }) => verb === 'include');
    await Promise.all([
      giveOrders(this.executor, this.observer, snapshot, includes),
      this.keepBudget(snapshot, stored),
    ]);
    this.waiting = {
      key: 'journal',
      message: `the journal cannot be written: ${this.recorder.store.failure?.message}`,
    };
    return this.pace('journal');
  }

  private async act(decision: Decision, snapshot: Snapshot, wasActive: boolean): Promise<number> {
    const { run, action, orders, calls, release, wait, answers } = decision;
    for (const answer of answers) this.ctx.evictions.answer(answer);
    const earlierFailure = this.failedAction;
    if (release) await this.releaseHold(snapshot);
    for (const call of calls) await this.attempt(call.kind, () => this.executor.callEngine(snapshot.set, call));
    const [ordered, budgetDue] = await Promise.all([
      giveOrders(this.executor, this.observer, snapshot, orders),
      // After its end, the run's policy no longer speaks for the budget.
      wasActive && action?.kind !== 'delete-set' && action?.kind !== 'orphan-set'
        ? this.keepBudget(snapshot, run)
        : Infinity,
    ]);
    if (action?.kind === 'handover') {
      // Viewers are otherwise told after the turn, and this one lasts for as long as the database takes.
      this.waiting = { key: `handover/${action.from}`, message: `${action.from} is handing over` };
      this.showViewers();
    }
    // An action's time-out counts from its first failure, however the release and the calls have gone since.
    if (action && earlierFailure?.kind === action.kind) this.failedAction = earlierFailure;
    if (action) await this.perform(action, snapshot);
    // An action that is no longer needed is no longer failing, though its error may still explain a wait.
    else if (this.failedAction) this.failedAction.since = this.ctx.clock.now();

    const failed = action || release || calls.length > 0 ? this.failedAction : undefined;
    this.waiting = failed
      ? { key: `retry/${action?.kind ?? 'release'}`, message: `trying again: ${failed.message}` }
      : wait;
    if (action || release || ordered || calls.length > 0 || (!wait && isActive(run)))
      return this.pace(JSON.stringify([action, release, orders, calls]));
    this.last = { work: '', repeats: 0 };
    return Math.max(0, Math.min(pollMs(run, wait), budgetDue, (wait?.until ?? Infinity) - this.ctx.clock.now()));
  }

  private releaseHold({ set, journal, policy }: Snapshot): Promise<void> {
    const { hold } = journal.memory.orders;
    return this.attempt('release', () => this.executor.handover.release(set, hold?.engine ?? policy.engine, hold?.at));
  }

  private async reread({ proxies }: Policy): Promise<void> {
    const { cache } = this.ctx;
    this.readAt = this.ctx.clock.now();
    // A proxy pod that the watch has not shown would go on sending requests.
    await Promise.all([
      cache.refresh(this.name, this.observer.otherParts()),
      ...proxies.map(({ selector }) => cache.pods.refresh(selector)),
    ]);
  }

  /** Adds what only this process knows. */
  withLocalFacts(obs: Observation): Observation {
    const { claims, clock, cache } = this.ctx;
    if (clock.now() - this.lookedAt > FROZEN_MS) this.watchingSince = clock.now();
    this.lookedAt = clock.now();
    const { parts } = this.recorder.journal.run?.record ?? {};
    const openAt = claims.siblingsOf(this.name).find((other) => isBudgetOpen(cache, other));
    return {
      ...obs,
      budgets: { ...obs.budgets, error: this.budget.error, openAt },
      sibling: claims.siblingsOf(this.name, 'step')[0],
      evictions: this.ctx.evictions.pending(this.name),
      parts: parts && Object.fromEntries(parts.map(({ set, id }) => [set, claims.stageOf(set, id)])),
      holdReleased: this.executor.handover.released,
      heldFor: this.heldFor() ?? obs.heldFor,
      unansweredAt: this.observer.proxies.unansweredAt,
      failedAction: this.failedAction,
      refusedPods: this.trials.refusals(this.recorder.journal.run, obs),
      succeededCalls: this.executor.succeededCalls,
      stall: this.executor.handover.stall,
      lastHandOver: this.executor.handover.last,
      watchingSince: this.watchingSince,
    };
  }

  private othersClaims(): string {
    return [this.ctx.claims.siblingsOf(this.name, 'step')[0], this.heldFor()].join();
  }

  private heldFor(): string | undefined {
    return this.ctx.claims.on('hold', this.holdingPods())[0]?.set;
  }

  private holdingPods(): string[] {
    return this.observer.proxies.holders().map(({ pod }) => nameOf(pod));
  }

  private async attempt(kind: string, work: () => Promise<void>): Promise<void> {
    const { clock, cache, log } = this.ctx;
    try {
      await work();
      this.failedAction = undefined;
    } catch (error) {
      // The set has changed since it was read, which only calls for a new decision.
      if (hasStatus(error, 409)) return void (await cache.sets.read(this.name));
      const [message, earlier] = [messageOf(error), this.failedAction];
      if (message !== earlier?.message) log.warn({ set: this.name, error: message }, 'an action failed');
      const since = earlier?.kind === kind ? earlier.since : clock.now();
      this.failedAction = { kind, message, refused: isRefusal(error), since };
    }
  }

  /** New work is followed up at once. The same work again backs off. */
  private pace(work: string): number {
    this.last = { work, repeats: work === this.last.work ? this.last.repeats + 1 : 0 };
    return this.last.repeats === 0 ? 0 : Math.min(SLOW_POLL_MS, 10 * 2 ** this.last.repeats);
  }
}
