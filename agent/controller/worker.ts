import { DbopsError, messageOf } from '../../shared/errors.js';
import type { Objects } from '../../shared/kube/api.js';
import { grantOwnerName, lockName } from '../../shared/names.js';
import type { Result, RunRequest } from '../../shared/protocol/ops.js';
import type { SetStatus } from '../../shared/protocol/views.js';
import { announce } from '../cluster/events.js';
import { hasOrders } from '../core/model/memory.js';
import type { Observation } from '../core/model/observation.js';
import { isActive, rolloutOf, stepsOf, type Run } from '../core/model/run.js';
import { statusOf, type Degradation } from '../core/status.js';
import { takesOver } from '../core/takeover.js';
import { lockHolder, type Journal } from '../journal/format.js';
import { Lock } from '../journal/lock.js';
import { LASTING_FAILURE_MS, Recorder } from '../journal/recorder.js';
import { JournalStore } from '../journal/store.js';
import { forSetUid } from '../journal/updates.js';
import { adoptionOf } from '../protection/adoption.js';
import { RecreationKeeper } from '../protection/recreation/keeper.js';
import { ReplicaGuard } from '../protection/replicas/guard.js';
import type { Snapshot } from './act/executor.js';
import type { Context } from './context.js';
import { policyDegradations } from './degradations.js';
import { EvictionStarter } from './eviction-starter.js';
import { IdleReconciler } from './idle-reconciler.js';
import { Notifier } from './notifier.js';
import { Observer, pollOnce } from './observe/observer.js';
import { RestartStarter } from './restart-starter.js';
import { RunReconciler } from './run-reconciler.js';
import { expiryOf, RunStarter } from './run-starter.js';
import { RunStopper } from './run-stopper.js';
import { takeOver } from './run-takeover.js';

const MAX_RETRY_MS = 3000;

/** All the work on one set, one turn or command at a time. */
export class Worker {
  /** Called after each turn and command, and as a hand-over begins. */
  readonly listeners = new Set<() => void>();
  private readonly store: JournalStore;
  private readonly recorder: Recorder;
  private readonly lock: Lock;
  private readonly observer: Observer;
  private readonly starter: RunStarter;
  private readonly stopper: RunStopper;
  private readonly reconciler: RunReconciler;
  private readonly idle: IdleReconciler;
  private readonly evictions: EvictionStarter;
  private readonly restarts: RestartStarter;
  private readonly notifier: Notifier;
  private readonly guard: ReplicaGuard;
  private readonly recreation: RecreationKeeper;
  private queue: Promise<unknown> = Promise.resolve();
  private alarm = new AbortController();
  private resumed = false;
  /** A lock may exist that no run holds: an earlier agent may have died before it journalled the run. */
  private lockMayBeLeft: boolean;
  private failure?: { count: number; degradation: Degradation };
  private announced: string[] = [];

  constructor(
    private readonly ctx: Context,
    readonly name: string,
    /** What the lists of all journals and locks have just shown. */
    listed?: { map: Objects['configmaps'] | undefined; leases?: string[] },
  ) {
    const hasGrantOwner = listed?.leases?.includes(grantOwnerName(name)) ?? false;
    this.lockMayBeLeft = hasGrantOwner || (listed?.leases?.includes(lockName(name)) ?? true);
    this.store = new JournalStore(ctx, name, listed);
    this.recorder = new Recorder(ctx, this.store);
    this.lock = new Lock(ctx, name, hasGrantOwner);
    this.observer = new Observer(ctx, name);
    this.starter = new RunStarter(ctx, this.recorder, this.lock);
    this.stopper = new RunStopper(ctx, this.recorder, this.lock);
    this.reconciler = new RunReconciler(ctx, this.recorder, this.observer, this.stopper, this.lock, () =>
      this.showViewers(),
    );
    this.idle = new IdleReconciler(ctx, this.recorder, this.observer, this.reconciler, this.starter);
    this.evictions = new EvictionStarter(ctx, this.recorder, this.reconciler, this.starter);
    this.restarts = new RestartStarter(ctx, this.recorder, this.starter);
    this.notifier = new Notifier(ctx, this.recorder, () => this.wake());
    this.guard = new ReplicaGuard(ctx, this.recorder, (request) => pollOnce(ctx, request));
    this.recreation = new RecreationKeeper(ctx, this.recorder);
  }

  get journal(): Journal {
    return this.store.current;
  }

  /** Reads the journal. Every worker does so before any takes a turn, so that a step under way keeps its claim. */
  async open(): Promise<void> {
    await this.recorder.load();
    if (this.resumed) return;
    const clusterIds = stepsOf(this.journal.run).flatMap(({ clusterId }) => clusterId ?? []);
    for (const kind of ['part', 'step'] as const) this.ctx.claims.claim(kind, this.name, clusterIds);
  }

  /** Resolves once `journal` is the stored one. Throws if that cannot be read. */
  async opened(): Promise<void> {
    if (!this.resumed) await this.exclusively(() => this.open());
  }

  refuseIfLocked(request: RunRequest): void {
    const { run, reserved } = this.journal;
    // A reservation may have run out, which only a command finds.
    if (!reserved && !takesOver(request, this.seen().obs, run, this.ctx.clock.now())) this.starter.refuseIfLocked();
  }

  /** Its caller has proved the right. */
  reserve(request: RunRequest): Promise<Result<'reserve'>> {
    return this.command(async ({ starter, stopper }) => {
      const { recorder } = this;
      const plan = await takeOver(this.ctx, { recorder, stopper, drive: (run) => this.drive(run) }, request);
      this.lockMayBeLeft = true;
      return plan ? { plan } : starter.reserve(request);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.wake());
    while (!signal.aborted) {
      if (this.alarm.signal.aborted) this.alarm = new AbortController();
      const { alarm } = this;
      const pause = await this.exclusively(() => this.turn());
      // A failing turn keeps its pause whatever the watches say, or it would spin.
      await this.ctx.clock.sleep(pause, this.failure ? signal : alarm.signal);
    }
    this.observer.close();
    this.notifier.close();
  }

  wake(): void {
    this.guard.notice();
    // Without a reason of its own, each call would build an exception with its stack.
    this.alarm.abort('woken');
  }

  /** The next turn deletes the set's lock, if no run holds it. */
  checkForLeftLock(): void {
    this.lockMayBeLeft = true;
    this.wake();
  }

  /** Runs a person's command between two turns. */
  async command<T>(work: (commands: { starter: RunStarter; stopper: RunStopper }) => Promise<T>): Promise<T> {
    try {
      return await this.exclusively(async () => {
        // Nothing watches the journal, and someone else's write to it must not fail the command.
        this.store.invalidate();
        await this.resume();
        this.lockMayBeLeft = true;
        await this.starter.settle();
        await this.recreation.turn();
        return await work({ starter: this.starter, stopper: this.stopper });
      });
    } finally {
      this.wake();
    }
  }

  /** As the members and proxies last answered. */
  observation(): Observation {
    return this.seen().obs;
  }

  status(polled?: Observation): SetStatus {
    const { obs, journal, policy } = this.seen();
    return statusOf({
      obs: polled ?? obs,
      run: journal.run,
      memory: journal.memory,
      engine: this.observer.database.recognition?.type,
      auto: policy.rollout.auto,
      waiting: this.failure ? { key: 'agent', message: this.failure.degradation.message } : this.reconciler.waiting,
      degradations: this.degradations(),
      now: this.ctx.clock.now(),
    });
  }

  /** Asks nobody. */
  private seen(): Omit<Snapshot, 'set'> {
    const set = this.ctx.cache.sets.get(this.name);
    const journal = forSetUid(this.journal, set?.metadata?.uid);
    const { policy } = adoptionOf(set, journal.adoption);
    return { obs: this.observer.cached({ set, journal, policy }), journal, policy };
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
      this.lockMayBeLeft = true;
      const count = (this.failure?.count ?? 0) + 1;
      const message =
        error instanceof DbopsError
          ? `${error.message} ${error.remedy}`
          : `The agent is trying again: ${messageOf(error)}`;
      if (message !== this.failure?.degradation.message) this.ctx.log.warn({ set: this.name }, message);
      this.failure = {
        count,
        degradation: { reason: error instanceof DbopsError ? 'Refused' : 'ClusterError', message },
      };
      pause = Math.min(MAX_RETRY_MS, 25 * 2 ** count);
    }
    this.notifier.send();
    this.announceDegradations();
    return pause;
  }

  private async work(): Promise<number> {
    await this.resume();
    await this.recreation.turn();
    await this.starter.settle();
    const keepersDue = Math.min(
      await this.guard.turn(),
      this.restarts.isNeeded ? await this.restarts.look() : Infinity,
    );
    if (this.notifier.hasSettled && !this.journal.memory.orders.hold) await this.notifier.forgetSettled();
    const { run, reserved, memory } = this.journal;
    if (isActive(run)) return Math.min(keepersDue, await this.drive(run));

    // The write that ended the last step, and the run with it, may have landed with no answer.
    this.ctx.claims.claim('step', this.name, []);
    if (this.lockMayBeLeft && !reserved) await this.freeLock();
    const ordersDue = run && hasOrders(memory) ? await this.reconciler.turn(run) : Infinity;
    const expiry = reserved ? expiryOf(reserved) - this.ctx.clock.now() : Infinity;
    const idleDue = await this.idle.turn();
    if (!lockHolder(this.journal) && (await this.evictions.turn())) return 0;
    if (this.restarts.isNeeded && (await this.restarts.start())) return 0;
    if (this.store.unsaved) await this.recorder.saveOrKeep(this.journal);
    return Math.max(0, Math.min(keepersDue, ordersDue, expiry, idleDue, this.store.unsaved ? MAX_RETRY_MS : Infinity));
  }

  private async drive(run: Run): Promise<number> {
    this.idle.degradations = [];
    // The run may move leadership, and what the proxies said before it would then blame the new leader.
    this.idle.proxies.close();
    if (await this.stopper.checkLockAndJournal(run)) return 0;
    if (!rolloutOf(run)) await this.idle.keepPin();
    const pause = await this.reconciler.turn(run);
    if (isActive(this.journal.run)) return pause;
    await this.freeLock();
    return 0;
  }

  private async freeLock(): Promise<void> {
    this.lockMayBeLeft = true;
    await this.lock.release();
    this.lockMayBeLeft = false;
  }

  private async resume(): Promise<void> {
    await this.open();
    if (this.store.forged && !this.store.unsaved) {
      await this.recorder.saveOrKeep(this.journal, 0);
      this.warn({
        reason: 'JournalReplaced',
        message: 'The journal was changed by someone other than the agent, and what they wrote is ignored.',
      });
    }
    if (this.resumed) return;
    const { run, memory } = this.journal;
    if (hasOrders(memory)) this.observer.proxies.noteUnanswered();
    if (isActive(run)) {
      // This write also makes any later one by the agent before fail. Until it has landed, the run takes nothing away.
      const note = { level: 'info', reason: 'AgentResumed', message: 'A new agent has taken up the run' } as const;
      await this.recorder.saveOrKeep(this.recorder.withRun(run, [note]), 0);
    }
    this.resumed = true;
  }

  degradations(): Degradation[] {
    const set = this.ctx.cache.sets.get(this.name);
    const budget = this.reconciler.budget.error;
    const { failure } = this.store;
    const unwritable = failure && failure.lasted >= LASTING_FAILURE_MS ? failure.message : undefined;
    return [
      ...policyDegradations(adoptionOf(set, forSetUid(this.journal, set?.metadata?.uid).adoption)),
      ...(budget ? [{ reason: 'BudgetWriteFailed', message: `The budget could not be written: ${budget}.` }] : []),
      ...(unwritable
        ? [{ reason: 'JournalWriteFailed', message: `The journal could not be written: ${unwritable}.` }]
        : []),
      ...(this.recreation.degradation ? [this.recreation.degradation] : []),
      ...(this.guard.degradation ? [this.guard.degradation] : []),
      ...this.idle.degradations,
      ...this.restarts.degradations,
      // One failed call is not yet a state.
      ...(this.failure && (this.failure.count > 3 || this.failure.degradation.reason === 'Refused')
        ? [this.failure.degradation]
        : []),
    ];
  }

  /** One Event when a degradation begins, not one at every turn. */
  private announceDegradations(): void {
    const degradations = this.degradations();
    for (const degradation of degradations) if (!this.announced.includes(degradation.reason)) this.warn(degradation);
    this.announced = degradations.map(({ reason }) => reason);
  }

  private warn(degradation: Degradation): void {
    const set = this.ctx.cache.sets.get(this.name);
    if (set) void announce(this.ctx, set, { level: 'warning', ...degradation });
  }
}
