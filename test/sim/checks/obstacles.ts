import { isBad } from '../model/cluster.js';
import { slotsOf } from '../model/objects.js';
import type { World } from '../world.js';

export type Obstacle = 'split' | 'member list' | 'stale volume' | 'lagging members' | 'unready voter';

/** The pods of `db` and its members are the same, and each of them votes. */
export function membersMatch({ cluster: { api, database, setup } }: World) {
  const set = api.get('statefulsets', 'db');
  if (!set || !setup.database) return true;
  const own = [...database.members.keys()].filter((pod) => pod.startsWith('db-'));
  return own.length === set.spec.replicas && slotsOf(set).every((pod) => database.members.get(pod) === 'voter');
}

/** What keeps even a good template from being rolled safely, and does not pass by itself. */
export function obstacleIn(world: World): Obstacle | undefined {
  const { api, database, kubelet, setup } = world.cluster;
  if (!setup.database) return undefined;
  const lives = [...kubelet.lives.values()];
  const pods = [...database.members.keys()];
  if (lives.some(({ does }) => does.rogue)) return 'split';
  if (!membersMatch(world) || (world.options.sibling && !api.get('statefulsets', 'far'))) return 'member list';
  if (pods.some((pod) => database.hasStaleVolume(pod))) return 'stale volume';
  // Each waits for the other, since either may be what keeps the quorum.
  const lagging = lives.filter(({ does, stuck }) => stuck || does.syncMs === Infinity);
  if (lagging.length > 1) return 'lagging members';
  const isUnreadyVoter = (pod: string) =>
    lives.some(
      ({ name, image, ready, does }) =>
        name === pod && isBad(image) && (!ready || !!does.crashMs) && database.isUp(pod),
    );
  const unready = pods.some(isUnreadyVoter);
  const quorate = database.groups.some(({ voters, need }) => voters.filter((pod) => database.isUp(pod)).length >= need);
  // Under OrderedReady, a pod above one that is not Ready would not be created again either.
  const isAboveUnready = (pod: string) =>
    setup.management === 'OrderedReady' && pods.slice(0, pods.indexOf(pod)).some(isUnreadyVoter);
  if (unready && lagging.some(({ name, ready }) => ready || isAboveUnready(name))) return 'lagging members';
  const staysAway = (pod: string) => !api.get('pods', pod) || (!database.isUp(pod) && isAboveUnready(pod));
  if (unready && quorate && pods.some(staysAway)) return 'unready voter';
  return undefined;
}
