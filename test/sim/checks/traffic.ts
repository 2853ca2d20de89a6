// Promise 2: no request fails, wherever the proxy can drain and hold.
import { setOf, slotsOf } from '../model/objects.js';
import type { ProxyProcess } from '../model/proxy.js';
import type { World } from '../world.js';
import type { Excuse } from './excuses.js';
import { POLL_MS } from './facts.js';

/** The agent's clock for a proxy starts with its step, a little before the first call that can fail. */
const SLACK_MS = 2000;
const LOCK = 'dbops-lock-';

export class Traffic {
  /** Since the last pod went, or the run began: when a proxy first failed a call, and how often each was told to hold. */
  private failingSince?: number;
  private readonly holds = new Map<string, number>();
  /** When each proxy pod last failed a call, and last failed to hold. */
  private readonly failedAt = new Map<string, number>();
  private readonly holdFailedAt = new Map<string, number>();
  /** The pods that the agent has excluded, until their steps are done. */
  private readonly takenOut = new Set<string>();
  /** By set: the proxies of its run. Undefined if the policy changed as that began, so that it may have either list. */
  private readonly apps = new Map<string, string | undefined>();

  constructor(private readonly world: World) {
    const { cluster } = world;
    cluster.api.listeners.push(({ kind, name, before }) => {
      if (kind !== 'leases' || !name.startsWith(LOCK) || before) return;
      const isUnsure = world.facts.unseen(world.proxiesChangedAt, POLL_MS);
      this.apps.set(name.slice(LOCK.length), isUnsure ? undefined : world.policy.proxies[0]?.selector.app);
    });
    cluster.on('called', (proxy, verb, failed) => {
      if (verb === 'hold') this.holds.set(proxy, (this.holds.get(proxy) ?? 0) + 1);
      if (!failed) return;
      this.failingSince ??= world.now;
      (verb === 'hold' ? this.holdFailedAt : this.failedAt).set(proxy, world.now);
    });
    cluster.on('handover', (from) => this.checkHeld(from));
    cluster.on('order', (proxy, verb, pod, late) => {
      if (verb === 'include' && !late) this.checkIncluded(pod);
      if (verb === 'exclude' && !late) this.checkNotLast(proxy, pod);
      if (verb === 'exclude') this.takenOut.add(pod);
    });
  }

  onStepDone(pod: string) {
    this.takenOut.delete(pod);
  }

  /** A step is over, and the next must be as patient with a proxy as this one was. */
  reset() {
    this.failingSince = undefined;
    this.holds.clear();
  }

  checkDrained(pod: string, how: string, ...excuses: (Excuse | false | undefined)[]) {
    const { world } = this;
    const { facts } = world;
    // A drain starts again only so often, so a proxy pod that comes late may get only what is left of it.
    const since = Math.min(...this.named(pod).map((proxy) => proxy.excludedAt(pod) ?? Infinity));
    for (const proxy of this.named(pod).filter((each) => each.inFlight(pod) > 0)) {
      const waited = proxy.excluded.has(pod) && world.now - since >= world.limit('drainTimeout');
      world.judge(
        'promise 2',
        `${pod} was ${how} with requests in flight at ${proxy.name}`,
        ...excuses,
        facts.unseen(proxy.upsetAt),
        // Such a proxy turns to a pod as leadership moves.
        world.options.routes && facts.unseen(facts.of(pod).leads.since),
        waited && 'drain timed out',
        this.timedOut(proxy),
      );
    }
  }

  private checkHeld(from: string) {
    const { world } = this;
    for (const proxy of this.named(from).filter(({ held }) => !held)) {
      const refusedAgain =
        this.holds.get(proxy.name)! > 1 && world.facts.unseen(this.holdFailedAt.get(proxy.name) ?? 0);
      world.judge(
        'promise 2',
        `${from} handed over with no hold at ${proxy.name}`,
        world.facts.unseen(proxy.upsetAt),
        this.timedOut(proxy),
        world.cluster.kubelet.lives.get(from)?.ending && this.failingSince !== undefined && 'pod terminating',
        this.continues && refusedAgain && 'hold refused',
      );
    }
  }

  private checkNotLast(name: string, pod: string) {
    const { facts, cluster, options } = this.world;
    const proxy = cluster.proxies.find((each) => each.name === name)!;
    if (proxy.inUse.join() !== pod || !facts.of(pod).serves.holds) return;
    const pods = cluster.api.list('statefulsets').flatMap(slotsOf);
    const changes = pods.flatMap((other) => [
      facts.of(other).serves.since,
      options.routes ? facts.of(other).leads.since : 0,
    ]);
    const members = pods.filter((other) => setOf(other) === setOf(pod));
    this.world.judge(
      'last server',
      `${pod} was excluded at ${name}, which used no other`,
      facts.unseen(Math.max(proxy.upsetAt, facts.countChangedAt, ...changes)),
      options.routes === 'followers' && members.length <= 2 && 'only follower',
      this.takenOut.has(pod) && (facts.split.holds || facts.unseen(facts.split.since)) && 'split in mid-step',
    );
  }

  private checkIncluded(pod: string) {
    const { facts, cluster } = this.world;
    const life = cluster.kubelet.lives.get(pod);
    const { serves, leads } = facts.of(pod);
    // With its set deleted, the pod is about to go, and its place must not stay excluded.
    if (!life || life.ending || serves.holds || !cluster.api.get('statefulsets', setOf(pod))) return;
    const claims = cluster.database.rival === pod || leads.holds || facts.unseen(leads.since);
    this.world.judge(
      'promise 2',
      `${pod} was included, and cannot serve`,
      facts.unseen(Math.max(serves.since, life.bornAt)),
      cluster.setup.routes === 'leader' && claims && 'only route',
    );
  }

  private get continues() {
    return this.world.policy.rollout?.onProxyTimeout !== 'halt';
  }

  /** It has failed until just now, and the step has waited for proxies as long as the policy says. */
  private timedOut({ name }: ProxyProcess) {
    const { world } = this;
    const waited = world.now - (this.failingSince ?? Infinity) >= world.limit('proxyTimeout') - SLACK_MS;
    const failing = world.facts.unseen(this.failedAt.get(name) ?? 0, POLL_MS);
    return this.continues && waited && failing && 'proxy timed out';
  }

  private named(pod: string) {
    const set = setOf(pod);
    const named = this.apps.has(set) ? this.apps.get(set) : 'proxy';
    return this.world.cluster.proxies.filter(({ app }) => app === named);
  }
}
