// Promise 2 for evictions: one that the webhook lets through finds its pod drained, and leading nothing.
import type { Json } from '../model/api-server.js';
import { setOf, slotsOf } from '../model/objects.js';
import type { World } from '../world.js';
import type { Traffic } from './traffic.js';

/** The default of `evictions.timeout`, less the time for which a request stays open. */
const LIMIT_MS = 112_000;
const GIVEN_UP_MS = 600_000;

export class Evictions {
  /** When dbops last said that it could not prepare a pod, or a person stopped it. */
  private givenUpAt = -Infinity;

  constructor(
    private readonly world: World,
    private readonly traffic: Traffic,
  ) {}

  onEvent({ reason, message }: Json) {
    const aborted = reason === 'RunAborted' && /the drain/.test(message);
    if (aborted || /Only the budget now decides/.test(message)) this.givenUpAt = this.world.now;
  }

  /** `askedAt` is when the request that passed was made, and `since` when the first was. */
  check(pod: string, askedAt: number, since: number) {
    const { world } = this;
    const { facts, cluster, policy } = world;
    const { ready, leads } = facts.of(pod);
    const life = cluster.kubelet.lives.get(pod);
    if (!life?.ready || !world.isAdopted(setOf(pod)) || policy.evictions?.handOver === false) return;
    const excuses = [
      facts.unseen(Math.max(life.readyChangedAt, ready.holds ? ready.since : 0), world.now - askedAt + 150),
      world.now - since >= LIMIT_MS && 'eviction timed out',
      world.now - this.givenUpAt < GIVEN_UP_MS && 'left to the budget',
    ] as const;
    const alone = slotsOf(cluster.api.get('statefulsets', setOf(pod))).length === 1;
    const recounted = facts.unseen(facts.countChangedAt);
    this.traffic.checkDrained(pod, 'evicted', ...excuses, alone && 'only pod', recounted);
    for (const { name, voters } of cluster.database.ledBy(pod)) {
      const message = `${pod} was evicted while it led the ${name}`;
      world.judge('promise 2', message, ...excuses, facts.unseen(leads.since), voters.length === 1 && 'only pod');
    }
  }
}
