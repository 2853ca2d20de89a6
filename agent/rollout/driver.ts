import { messageOf } from '../../shared/errors.js';
import { hasStatus, type StatefulSet } from '../../shared/kube/api.js';
import { PIN } from '../../shared/names.js';
import type { Policy } from '../../shared/policy/schema.js';
import type { Wait } from '../../shared/protocol/views.js';
import type { Phase } from '../../shared/run/record.js';
import type { Run } from '../../shared/run/state.js';
import { nameOf } from '../../shared/statefulset.js';
import { BudgetKeeper } from '../budget/keeper.js';
import { isBudgetOpen } from '../budget/survey.js';
import type { Context } from '../context.js';
import { wantedBudget } from '../core/budget.js';
import { decide, type Decision } from '../core/decide.js';
import type { Observation } from '../core/observation.js';
import type { Action } from '../core/turn.js';
import { Executor, type Scene } from './executor.js';
import { about } from './ledger.js';
import type { Lock } from './lock.js';
import type { Observer } from './observer.js';
import type { Recorder } from './recorder.js';

/** What no watch reports is polled: quickly where the next action waits for it. */
const POLL_MS: Partial<Record<Phase, number>> = {
  exclude: 25,
  drain: 25,
  'catch-up': 50,
  promote: 50,
  include: 50,
  close: 100,
};
const STEP_POLL_MS = 250;
const SLOW_POLL_MS = 1000;
/** A watch can stall for a minute before that shows, and a run must not. */
const REREAD_MS = 5000;
/** A pod gets requests again only on a read this recent: a stale watch may hide that it has crashed. */
const FRESH_MS = 100;
/** Turns follow each other within a second, unless the agent is frozen or cut off. */
const GAP_MS = 3000;
/** Within a turn, calls that time out make long gaps too, and those must not put off a time-out for ever. */
const FROZEN_MS = 15_000;

/** A decision that a stale cache could make harmful, or make a verdict unjust. */
function isGrave({ action, run }: Decision, before: Run, hash: string | undefined): boolean {
  if (run.stage !== before.stage) return true;
  if (!action || action.kind === 'unmark' || action.kind.endsWith('-job')) return false;
  // A template that nobody planned for is a race with the controller, and pinning it cannot be wrong.
  return !(action.kind === 'pin' && action.to === PIN && hash !== run.target);
}

function pollMs({ step, pause, job, stage }: Run): number {
  if (step) return POLL_MS[step.phase] ?? STEP_POLL_MS;
  if (pause?.reached || stage === 'done' || stage === 'backoff') return SLOW_POLL_MS;
  return stage === 'tidy' ? 50 : job ? 2 * STEP_POLL_MS : STEP_POLL_MS;
}

/** Takes a run through one turn: observe, decide, journal, act. */
export class Driver {
  waiting?: Wait;
  readonly budget: BudgetKeeper;
  private readonly executor: Executor;
  private actionError?: string;
  private readAt = 0;
  private attentiveSince = 0;
  private lookedAt = 0;
  /** When the last turn ended, unless it failed. */
  private turnedAt = -Infinity;
  private last = { work: '', repeats: 0 };

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly observer: Observer,
    lock: Lock,
    private readonly showViewers: () => void,
  ) {
    this.budget = new BudgetKeeper(ctx);
    this.executor = new Executor(ctx, observer, lock);
  }

  /** Returns the milliseconds until the next turn is due, if no watch calls for it sooner. */
  async turn(before: Run): Promise<number> {
    const { clock, holds } = this.ctx;
    if (clock.now() - this.turnedAt > GAP_MS) this.attentiveSince = clock.now();
    const pause = await this.take(before).finally(() => holds.drop(this.recorder.journal.set));
    this.turnedAt = clock.now();
    return pause;
  }

  private async take(before: Run): Promise<number> {
    const { clock, siblings, holds } = this.ctx;
    const name = this.recorder.journal.set;
    if (before.stage !== 'done' && clock.now() - this.readAt >= REREAD_MS) await this.reread(before.policy);
    let scene = await this.observe(before.policy, before);
    let decision = decide(this.complete(scene.obs), before, clock.now());
    const includes = decision.orders.some(({ verb }) => verb === 'include') && clock.now() - this.readAt > FRESH_MS;
    if (includes || isGrave(decision, before, scene.obs.set?.hash)) {
      await this.reread(before.policy);
      scene = await this.observe(before.policy, before);
      decision = decide(this.complete(scene.obs), before, clock.now());
    }
    const { run, action, orders, release } = decision;
    // Claimed in the same breath as the decision. It is given up only once the journal says that the step is over.
    const stepping = run.step !== undefined && run.step.kind !== 'check';
    if (stepping) siblings.tell(name, { stepping });
    if (release || action?.kind === 'handover') holds.claim(name, this.holdingPods());
    await this.recorder.progress(run, decision.notes, scene.set);
    siblings.tell(name, { stepping });
    this.executor.handover.released = false;
    if (run.stage !== before.stage || run.step?.phase !== before.step?.phase) this.actionError = undefined;
    scene.journal = this.recorder.journal;

    if (release) await this.attempt(() => this.executor.handover.release(scene.set, run.policy));
    const [ordered, budgetDue] = await Promise.all([
      this.observer.proxies.order(orders, this.observer.backend),
      // After its end, the run's policy no longer speaks for the budget.
      before.stage === 'done' || action?.kind === 'delete-set' ? Infinity : this.keepBudget(scene, run),
    ]);
    if (action?.kind === 'handover') {
      // Viewers are otherwise told after the turn, and this one lasts for as long as the database takes.
      this.waiting = { key: `handover/${action.from}`, message: `${action.from} is handing over` };
      this.showViewers();
    }
    if (action) await this.perform(action, scene);

    const failing = this.actionError !== undefined && (action !== undefined || release);
    this.waiting = failing
      ? { key: `retry/${action?.kind ?? 'release'}`, message: `trying again: ${this.actionError}` }
      : decision.wait;
    if (action || release || ordered || (!decision.wait && run.stage !== 'done'))
      return this.pace(JSON.stringify([action, release, orders]));
    this.last = { work: '', repeats: 0 };
    const until = decision.wait?.until ?? Infinity;
    return Math.max(0, Math.min(pollMs(run), budgetDue, until - clock.now()));
  }

  async observe(policy: Policy, run?: Run): Promise<Scene> {
    const { set: name } = this.recorder.journal;
    const set = this.ctx.cache.sets.get(name);
    const journal = about(this.recorder.journal, set?.metadata?.uid);
    // A hand-over that ends during the poll may still show in it.
    const heldFor = this.heldFor();
    const obs = await this.observer.poll({ set, journal, policy, run }, { proxies: run !== undefined });
    this.ctx.siblings.tell(name, { clusterId: obs.database?.clusterId });
    return { set, obs: { ...obs, heldFor }, policy, journal };
  }

  keepBudget({ set, obs }: { set: StatefulSet | undefined; obs: Observation }, run?: Run): Promise<number> | number {
    if (!set || !obs.set || set.metadata?.deletionTimestamp) return Infinity;
    return this.budget.keep(set, wantedBudget({ ...this.complete(obs), set: obs.set }, run));
  }

  /** A failure is kept for the next decision to report. */
  async perform(action: Action, scene: Scene): Promise<string | undefined> {
    await this.attempt(() => this.executor.perform(action, scene));
    return this.actionError;
  }

  private async reread({ proxies }: Policy): Promise<void> {
    const { cache } = this.ctx;
    this.readAt = this.ctx.clock.now();
    // A proxy pod that the watch has not shown would go on sending requests.
    await Promise.all([
      cache.refresh(this.recorder.journal.set, this.observer.otherParts()),
      ...proxies.map(({ selector }) => cache.pods.refresh(selector)),
    ]);
  }

  /** Adds what only this process knows. */
  private complete(obs: Observation): Observation {
    const { siblings, clock, cache } = this.ctx;
    const { set: name } = this.recorder.journal;
    if (clock.now() - this.lookedAt > FROZEN_MS) this.attentiveSince = clock.now();
    this.lookedAt = clock.now();
    const openAt = siblings.of(name).find((other) => isBudgetOpen(cache, other));
    return {
      ...obs,
      budgets: { ...obs.budgets, error: this.budget.error, openAt },
      sibling: siblings.stepping(name),
      released: this.executor.handover.released,
      heldFor: this.heldFor() ?? obs.heldFor,
      unansweredAt: this.observer.proxies.unansweredAt,
      actionError: this.actionError,
      attentiveSince: this.attentiveSince,
    };
  }

  private heldFor(): string | undefined {
    return this.ctx.holds.claimant(this.holdingPods());
  }

  private holdingPods(): string[] {
    return this.observer.proxies.holders().map(({ pod }) => nameOf(pod));
  }

  private async attempt(work: () => Promise<void>): Promise<void> {
    const { set } = this.recorder.journal;
    try {
      await work();
      this.actionError = undefined;
    } catch (error) {
      // The set has changed since it was read, which only calls for a new decision.
      if (hasStatus(error, 409)) return void (await this.ctx.cache.sets.read(set));
      if (messageOf(error) !== this.actionError)
        this.ctx.log.warn({ set, error: messageOf(error) }, 'an action failed');
      this.actionError = messageOf(error);
    }
  }

  /** New work is followed up at once. The same work again backs off. */
  private pace(work: string): number {
    this.last = { work, repeats: work === this.last.work ? this.last.repeats + 1 : 0 };
    return this.last.repeats === 0 ? 0 : Math.min(SLOW_POLL_MS, 10 * 2 ** this.last.repeats);
  }
}
