import { hasStatus } from '../../shared/kube/api.js';
import { journalName, lockName, MANAGED_BY, SET_LABEL } from '../../shared/names.js';
import { nameOf, selectorOf } from '../../shared/statefulset.js';
import type { Context } from './context.js';
import { Worker } from './worker.js';

const OF_A_SET = `${selectorOf(MANAGED_BY)},${SET_LABEL}`;
/** The API server gives a request up after this long. */
const LATE_WRITE_MS = 60_000;

/** Undefined if the agent's Role may not list Leases. */
async function listLocks({ kube, log }: Context): Promise<string[] | undefined> {
  try {
    return (await kube.list('leases', OF_A_SET)).items.map(nameOf);
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    log.warn({}, "the agent may not list Leases, so it reads each set's lock by itself: run `kubectl dbops install`");
    return undefined;
  }
}

/** A worker for each StatefulSet of the namespace, and for each journal whose set is gone. */
export class Fleet {
  private readonly workers = new Map<string, Worker>();
  private readonly running: Promise<void>[] = [];

  private constructor(
    private readonly ctx: Context,
    private readonly signal: AbortSignal,
  ) {}

  /** The cache must be in sync. */
  static async start(ctx: Context, signal: AbortSignal): Promise<Fleet> {
    const fleet = new Fleet(ctx, signal);
    const [{ items }, locks] = await Promise.all([ctx.kube.list('configmaps', OF_A_SET), listLocks(ctx)]);
    const maps = new Map(items.map((map) => [nameOf(map), map]));
    const journalled = items.map(({ metadata }) => metadata?.labels?.[SET_LABEL] ?? '');
    await ctx.cache.sets.keepWhole(journalled);
    for (const name of new Set([...journalled, ...ctx.cache.sets.all().map(nameOf)])) {
      const listed = { map: maps.get(journalName(name)), leases: locks };
      fleet.workers.set(name, new Worker(ctx, name, listed));
    }
    // A journal that cannot be opened concerns only its own set, whose worker reports that at its first turn.
    await Promise.allSettled(fleet.all().map((worker) => worker.open()));
    ctx.cache.onChange = ctx.claims.onChange = ctx.evictions.onChange = (name) => fleet.find(name)?.wake();
    for (const worker of fleet.all()) fleet.running.push(worker.run(signal));
    // Sets that were created while the journals were being opened.
    for (const set of ctx.cache.sets.all()) fleet.find(nameOf(set));
    fleet.running.push(fleet.findLateLocks());
    return fleet;
  }

  all(): Worker[] {
    return [...this.workers.values()];
  }

  /** Undefined for a name that has neither a set nor a journal. */
  find(name: string): Worker | undefined {
    let worker = this.workers.get(name);
    if (!worker && this.ctx.cache.sets.get(name)) {
      worker = new Worker(this.ctx, name);
      this.workers.set(name, worker);
      this.running.push(worker.run(this.signal));
    }
    return worker;
  }

  /** Resolves once the signal has fired and every worker has finished its turn. */
  async stopped(): Promise<void> {
    await Promise.all(this.running);
  }

  /** The former agent may have asked for a lock that was created only after this one had listed them. */
  private async findLateLocks(): Promise<void> {
    await this.ctx.clock.sleep(LATE_WRITE_MS, this.signal);
    if (this.signal.aborted) return;
    // With no list, each worker looks for itself, and tries again if that fails.
    const locks = await listLocks(this.ctx).catch(() => undefined);
    for (const worker of this.all()) if (locks?.includes(lockName(worker.name)) ?? true) worker.checkForLeftLock();
  }
}
