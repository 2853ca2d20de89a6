import { DbopsError, messageOf } from '../../shared/errors.js';
import type { Objects } from '../../shared/kube/api.js';
import type { SetStatus } from '../../shared/protocol/views.js';
import { isActive, owesProxies, type Journal, type Run } from '../../shared/run/state.js';
import { announce } from '../cluster/events.js';
import type { Context } from '../context.js';
import { statusOf, type Trouble } from '../core/status.js';
import { ReplicaGuard } from '../replicas/guard.js';
import { Care } from './care.js';
import { Desk, RESERVATION_MS } from './desk.js';
import { Driver } from './driver.js';
import { JournalStore } from './journal-store.js';
import { about } from './ledger.js';
import { Lock } from './lock.js';
import { Observer } from './observer.js';
import { Recorder } from './recorder.js';
import { standingOf } from './standing.js';
import { policyTroubles } from './troubles.js';

const MAX_RETRY_MS = 3000;

/** All the work on one set, one turn or command at a time. */
export class Worker {
  /** Called after each turn and command, and as a hand-over begins. */
  readonly listeners = new Set<() => void>();
  private readonly store: JournalStore;
  private readonly recorder: Recorder;
  private readonly lock: Lock;
  private readonly observer: Observer;
  private readonly driver: Driver;
  private readonly desk: Desk;
  private readonly care: Care;
  private readonly guard: ReplicaGuard;
  private queue: Promise<unknown> = Promise.resolve();
  private alarm = new AbortController();
  private resumed = false;
  /** A lock may exist that no run holds: an earlier agent may have died before it journalled the run. */
  private lockInDoubt = true;
  private failure?: { count: number; trouble: Trouble };
  private announced: string[] = [];

  constructor(
    private readonly ctx: Context,
    readonly name: string,
    listed?: { map: Objects['configmaps'] | undefined },
  ) {
    this.store = new JournalStore(ctx, name, listed);
    this.recorder = new Recorder(ctx, this.store);
    this.lock = new Lock(ctx, name);
    this.observer = new Observer(ctx, name);
    this.driver = new Driver(ctx, this.recorder, this.observer, this.lock, () => this.showViewers());
    this.desk = new Desk(ctx, this.recorder, this.lock);
    this.care = new Care(ctx, this.recorder, this.observer, this.driver, this.desk);
    this.guard = new ReplicaGuard(ctx, this.recorder);
  }

  get journal(): Journal {
    return this.store.current;
  }

  /** Reads the journal. Every worker does so before any takes a turn, so that a step under way keeps its claim. */
  async open(): Promise<void> {
    await this.recorder.load();
    const { step } = this.journal.run ?? {};
    if (!this.resumed && step?.clusterId)
      this.ctx.siblings.tell(this.name, { clusterId: step.clusterId, stepping: true });
  }

  /** Resolves once `journal` is the stored one. Throws if that cannot be read. */
  async opened(): Promise<void> {
    if (!this.resumed) await this.exclusively(() => this.open());
  }

  refuseIfLocked(): void {
    // A reservation may have run out, which only a command finds.
    if (!this.journal.reserved) this.desk.refuseIfLocked();
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.wake());
    while (!signal.aborted) {
      const alarm = (this.alarm = new AbortController());
      const pause = await this.exclusively(() => this.turn());
      // A failing turn keeps its pause whatever the watches say, or it would spin.
      await this.ctx.clock.sleep(pause, this.failure ? signal : alarm.signal);
    }
    this.observer.close();
  }

  wake(): void {
    this.guard.notice();
    // Without a reason of its own, each call would build an exception with its stack.
    this.alarm.abort('woken');
  }

  /** Runs a person's command between two turns. */
  async command<T>(work: (desk: Desk) => Promise<T>): Promise<T> {
    try {
      return await this.exclusively(async () => {
        // Nothing watches the journal, and someone else's write to it must not fail the command.
        this.store.doubt();
        await this.resume();
        this.lockInDoubt = true;
        await this.desk.settle();
        return await work(this.desk);
      });
    } finally {
      this.wake();
    }
  }

  status(): SetStatus {
    const set = this.ctx.cache.sets.get(this.name);
    const journal = about(this.journal, set?.metadata?.uid);
    const { policy } = standingOf(set, journal.standing);
    return statusOf({
      obs: this.observer.glance({ set, journal, policy }),
      run: journal.run,
      last: journal.lastRoll,
      engine: this.observer.database.recognition?.type,
      auto: policy.rollout.auto,
      waiting: this.failure ? { key: 'agent', message: this.failure.trouble.message } : this.driver.waiting,
      troubles: this.troubles(),
      now: this.ctx.clock.now(),
    });
  }

  private showViewers(): void {
    for (const listener of this.listeners) listener();
  }

  private exclusively<T>(work: () => Promise<T>): Promise<T> {
    const done = this.queue.then(work).finally(() => this.showViewers());
    this.queue = done.catch(() => undefined);
    return done;
  }

  /** Never throws. Returns the milliseconds until the next turn is due. */
  private async turn(): Promise<number> {
    let pause: number;
    try {
      pause = await this.work();
      this.failure = undefined;
    } catch (error) {
      // The write that ends a run, or takes its lock, may have landed with no answer.
      this.lockInDoubt = true;
      const count = (this.failure?.count ?? 0) + 1;
      const message =
        error instanceof DbopsError
          ? `${error.message} ${error.remedy}`
          : `The agent is trying again: ${messageOf(error)}`;
      if (message !== this.failure?.trouble.message) this.ctx.log.warn({ set: this.name }, message);
      this.failure = { count, trouble: { reason: error instanceof DbopsError ? 'Refused' : 'ClusterError', message } };
      pause = Math.min(MAX_RETRY_MS, 25 * 2 ** count);
    }
    this.announceTroubles();
    return pause;
  }

  private async work(): Promise<number> {
    await this.resume();
    await this.desk.settle();
    const guardDue = await this.guard.turn();
    const { run, reserved } = this.journal;
    if (isActive(run)) return Math.min(guardDue, await this.drive(run));

    if (this.lockInDoubt && !reserved) await this.freeLock();
    const leftovers = owesProxies(run) ? await this.driver.turn(run) : Infinity;
    const expiry = reserved ? reserved.stageSince + RESERVATION_MS - this.ctx.clock.now() : Infinity;
    return Math.max(0, Math.min(guardDue, leftovers, expiry, await this.care.turn()));
  }

  private async drive(run: Run): Promise<number> {
    this.care.troubles = [];
    // A journal alone gives no order: it could be an old one, written back.
    if (!(await this.lock.keep(run))) {
      await this.recorder.progress({ ...run, abort: run.abort ?? 'since its lock was removed' }, []);
      await this.lock.take(run);
      return 0;
    }
    if (run.action === 'scale') await this.care.keepPin();
    const pause = await this.driver.turn(run);
    if (isActive(this.journal.run)) return pause;
    await this.freeLock();
    return 0;
  }

  private async freeLock(): Promise<void> {
    this.lockInDoubt = true;
    await this.lock.release();
    this.lockInDoubt = false;
  }

  private async resume(): Promise<void> {
    await this.open();
    if (this.store.forged) {
      await this.recorder.save(this.journal);
      this.warn({
        reason: 'JournalReplaced',
        message: 'The journal was changed by someone other than the agent, and what they wrote is ignored.',
      });
    }
    if (this.resumed) return;
    const { run } = this.journal;
    if (owesProxies(run)) this.observer.proxies.doubt();
    // This write also makes any later one by the agent before fail.
    if (isActive(run))
      await this.recorder.progress(run, [
        { level: 'info', reason: 'AgentResumed', message: 'A new agent has taken up the run' },
      ]);
    this.resumed = true;
  }

  troubles(): Trouble[] {
    const set = this.ctx.cache.sets.get(this.name);

    const budget = this.driver.budget.error;
    return [
      ...policyTroubles(standingOf(set, about(this.journal, set?.metadata?.uid).standing)),
      ...(budget ? [{ reason: 'BudgetWriteFailed', message: `The budget could not be written: ${budget}.` }] : []),
      ...(this.guard.trouble ? [this.guard.trouble] : []),
      ...this.care.troubles,
      // One failed call is not yet a state.
      ...(this.failure && (this.failure.count > 3 || this.failure.trouble.reason === 'Refused')
        ? [this.failure.trouble]
        : []),
    ];
  }

  /** One Event when a trouble begins, not one at every turn. */
  private announceTroubles(): void {
    const troubles = this.troubles();
    for (const trouble of troubles) if (!this.announced.includes(trouble.reason)) this.warn(trouble);
    this.announced = troubles.map(({ reason }) => reason);
  }

  private warn(trouble: Trouble): void {
    const set = this.ctx.cache.sets.get(this.name);
    if (set) void announce(this.ctx, set, { level: 'warning', ...trouble });
  }
}
