import type { Clock } from '../../../shared/clock.js';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { Proxy } from '../../core/model/proxy.js';
import { HOLD_LEASE_MS, Renewals } from '../renewals.js';
import { HoldLease } from './lease.js';
import { readLoad, readRequests, readServers, type HaproxyTarget } from './queries.js';
import { excerpt } from './runtime.js';

/** The time that each request in flight gets to end. Watches, TCP sessions and stuck requests outlast it. */
const SETTLE_MS = 300;

/** Makes new requests wait, through a variable that HAProxy's configuration reads. */
export class Hold implements NonNullable<Proxy['holding']> {
  /** For each proxy pod, the requests that `prepare` has already waited for. The hold does not wait for them again. */
  private readonly longRunning = new Map<string, Set<string>>();
  private readonly lease: HoldLease;
  private readonly renewals: Renewals;

  constructor(
    private readonly target: HaproxyTarget,
    private readonly variable: string,
    private readonly clock: Clock,
    leaseMs = HOLD_LEASE_MS,
  ) {
    this.lease = new HoldLease(target.port, variable, leaseMs);
    this.renewals = new Renewals(leaseMs);
  }

  async prepare(at: Pod): Promise<void> {
    let longRunning = new Set(await readRequests(at, this.target));
    if (longRunning.size === 0) return;
    await this.settle(async () => {
      longRunning = new Set((await readRequests(at, this.target))?.filter((request) => longRunning.has(request)));
      return longRunning.size === 0;
    });
    this.longRunning.set(nameOf(at), longRunning);
  }

  async hold(at: Pod): Promise<void> {
    const longRunning = this.longRunning.get(nameOf(at)) ?? new Set();
    const { servers } = await readServers(at, this.target);
    this.renewals.start(at, () => this.lease.renew(at));
    this.expect(at, 1, await this.lease.take(at));
    await this.settle(async () => {
      const inFlight = [...(await readLoad(at, this.target, servers)).values()].reduce((sum, n) => sum + n, 0);
      if (inFlight === 0 || inFlight > longRunning.size) return inFlight === 0;
      // By the count alone, a new request could be mistaken for a long-running one that has ended.
      return (await readRequests(at, this.target))?.every((request) => longRunning.has(request)) ?? false;
    });
    this.renewals.throwIfLapsed(at);
  }

  async release(at: Pod): Promise<void> {
    this.longRunning.delete(nameOf(at));
    this.renewals.stop(at);
    this.expect(at, 0, await this.lease.end(at));
  }

  /** A hold that is still in force then runs out. */
  close(): void {
    this.renewals.stopAll();
  }

  private async settle(isSettled: () => Promise<boolean>): Promise<void> {
    const deadline = this.clock.now() + SETTLE_MS;
    for (let pause = 2; !(await isSettled()) && this.clock.now() < deadline; pause = Math.min(pause * 1.5, 20))
      await this.clock.sleep(pause);
  }

  private expect(at: Pod, value: number, answer: string): void {
    if (valueIn(answer) !== value) throw new Error(`${nameOf(at)} did not set ${this.variable}: ${excerpt(answer)}`);
  }
}

/** Reads `get var`. */
export function valueIn(answer: string): number | undefined {
  const value = /^proc\.\S+: type=\w+ value=<(-?\d+)>$/m.exec(answer)?.[1];
  return value === undefined ? undefined : Number(value);
}
