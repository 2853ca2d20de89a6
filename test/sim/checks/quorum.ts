// Promise 4: no step and no eviction costs a group its quorum.
import type { Json } from '../model/api-server.js';
import { majorityOf } from '../model/groups.js';
import { isKeptByDbops, setOf } from '../model/objects.js';
import type { World } from '../world.js';
import type { Excuse } from './excuses.js';
import { RACE_MS } from './facts.js';

/** `why` says what excuses not having known that a member was out. */
function check(world: World, pod: string, how: string, why: (other: string) => Excuse | undefined, ...more) {
  const { facts, cluster } = world;
  const isIn = (voter: string) => facts.of(voter).member.holds;
  const [main] = cluster.database.groups;
  const isDown = cluster.setup.topology === 'sharded' && main.voters.filter(isIn).length < main.need;
  for (const { name, voters, need } of cluster.database.groups) {
    if (!voters.includes(pod) || !isIn(pod) || voters.filter(isIn).length < need) continue;
    const rest = voters.filter((other) => other !== pod);
    const out = rest.filter((other) => !isIn(other) || facts.isAgreed(other));
    // Where the rest can never be enough, all of them must be in.
    const needed = how === 'removed' ? majorityOf(rest.length) : need;
    if (rest.length - out.length >= needed) continue;
    const excuses = out.flatMap((other) => (facts.isAgreed(other) ? undefined : why(other)) ?? []);
    const known = out.length - excuses.length;
    world.judge(
      'promise 4',
      `${pod} was ${how} with ${out.join(', ') || 'no member'} out, which costs the quorum of the ${name}`,
      how !== 'evicted' && rest.length < needed && known === 0 && 'no spare voter',
      rest.length - known >= needed && excuses[0],
      how === 'replaced' && isDown && !facts.of(pod).ready.holds && 'database down',
      ...more,
    );
  }
}

export const isBlind = ({ cluster: { database, kubelet } }: World) =>
  database.loginRefused && ![...kubelet.lives.values()].some(({ name, ready }) => ready && database.members.has(name));

export function checkQuorum(world: World, pod: string, how: 'replaced' | 'removed', edited?: Excuse) {
  const { facts } = world;
  const unseen = (other: string) => facts.unseen(facts.of(other).member.since);
  check(world, pod, how, unseen, unseen(pod), edited, how === 'replaced' && isBlind(world) && 'blind repair');
}

export function watchEvictions(world: World) {
  const { facts, cluster } = world;
  const isFresh = (at: number) => at >= world.now - RACE_MS;
  cluster.on('evicted', (pod: string, budget: Json) => {
    if (!budget || !isKeptByDbops(budget)) return;
    const own = facts.of(pod);
    // A budget whose status is stale, as just after a pod has lost Ready, must still guard against what dbops itself has done.
    const stale = isFresh(cluster.disruption.stalledUntil) || (!own.ready.holds && isFresh(own.ready.since));
    const why = (other: string) => {
      const { ready, member } = facts.of(other);
      if (stale) return 'stale budget status';
      if (setOf(other) !== setOf(pod)) return facts.unpriced(member.since);
      if (!ready.holds) return isFresh(member.since) ? 'stale budget status' : undefined;
      // A budget counts a pod from the moment that it turns Ready, and only from then on can a poll correct that.
      return facts.unpriced(Math.max(member.since, ready.since));
    };
    // Kubernetes still counts a pod that has just lost Ready as healthy, so it lets that one go after another's eviction.
    const afterEviction = cluster.database.voters.some((other) => facts.isEvicted(other));
    const uncounted = !own.ready.holds && isFresh(own.ready.since) && afterEviction && 'stale budget status';
    const noSpare = stale && cluster.database.voters.length <= 2 && 'stale budget status';
    check(
      world,
      pod,
      'evicted',
      why,
      noSpare,
      uncounted,
      isBlind(world) && 'blind eviction',
      // A budget that lets broken pods go does so for any that is not Ready, until the agent has corrected it.
      !own.ready.holds && budget.spec.unhealthyPodEvictionPolicy === 'AlwaysAllow' && facts.unpriced(own.ready.since),
      // Only a poll shows that a pod which is not Ready has come to vote.
      own.ready.holds ? facts.unseen(own.member.since) : facts.unpriced(own.member.since),
      facts.unpinned.has(setOf(pod)) && 'no webhook',
    );
    if (!stale) facts.evicted.add(cluster.kubelet.lives.get(pod)!.uid);
  });
}
