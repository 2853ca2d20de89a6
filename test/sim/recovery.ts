// Promise 5: whatever the faults have left, a good template still gets through.
import { membersMatch, obstacleIn, type Obstacle } from './checks/obstacles.js';
import { isRollout } from './checks/results.js';
import { scale } from './commands.js';
import { imageOf, partitionOf, setOf, slotsOf } from './model/objects.js';
import { Person } from './person.js';
import { fail, isLocked, pass, tidy } from './waits.js';
import type { World } from './world.js';

/** Each round mends one thing, or rolls the good template. */
const ROUNDS = 12;
const RESERVATION_MS = 20_000;
const NO_TESTS = { policy: { test: { enable: false } } };

const setIn = (world: World) => world.cluster.api.get('statefulsets', 'db');

/** Every pod is on the set's template, which is a good one, and serves. */
function isWhole(world: World) {
  const image = imageOf(setIn(world).spec.template);
  const sound = (pod: string) =>
    world.cluster.kubelet.lives.get(pod)?.image === image && world.facts.of(pod).serves.holds;
  return !world.cannotRun(image) && slotsOf(setIn(world)).every(sound);
}

/** What a person would do by the database's own tools. */
async function mend(world: World, obstacle: Obstacle) {
  const { database, kubelet } = world.cluster;
  const pods = slotsOf(setIn(world));
  world.excuses.count(`mended: ${obstacle}`);
  world.say('ann', `mends by hand: ${obstacle}`);
  if (obstacle === 'member list') {
    for (const pod of database.members.keys()) if (setOf(pod) === 'db') database.members.delete(pod);
    for (const pod of pods) database.members.set(pod, 'voter');
  } else if (obstacle === 'stale volume') {
    for (const pod of pods) database.emptyVolume(pod);
  } else {
    for (const life of kubelet.lives.values()) Object.assign(life, { does: {}, stuck: false, synced: life.up.db });
  }
  // Long enough for a container that crashes to be started again.
  await pass(world, 12_000);
}

/** An uninstall has left members with no StatefulSet. */
async function install(world: World, set: string) {
  const members = [...world.cluster.database.members.keys()].filter((pod) => setOf(pod) === set).length;
  await world.answer(new Person(world, 'ann', set).install('good', NO_TESTS, members || undefined));
}

/** The pod's status then still says Ready, with no crash, so its silence looks like a wrong setting. */
const hasJustCrashedForFirstTime = ({ cluster, facts }: World) =>
  [...cluster.kubelet.lives.values()].some(
    ({ up, restarts, endedAt }) => !up.db && restarts.db === 0 && facts.unseen(endedAt.db),
  );

async function rollGood(world: World, round: number) {
  const { refused } = (await world.answer(world.ann.rollout(`good-${round}`, NO_TESTS))) ?? {};
  // The agent may have begun to roll a pending change just before, and then rightly has the lock.
  if (/locked by run \w+, started by dbops/.test(refused ?? '')) return;
  // Its lock has been deleted, so nothing showed that a reservation was still open.
  if (/locked by run/.test(refused ?? '') && !isLocked(world) && !world.excuses.has('stale reservation')) {
    world.excuses.count('stale reservation');
    return pass(world, RESERVATION_MS);
  }
  if (/could never allow/.test(refused ?? '')) {
    world.excuses.count('mended: foreign budget');
    return world.cluster.api.delete('ann', 'poddisruptionbudgets', 'chart');
  }
  if (/no member answers/.test(refused ?? '') && hasJustCrashedForFirstTime(world)) return world.excuses.count('race');
  if (refused) fail(world, `a good template was refused: ${refused}`);
  const run = await tidy(world);
  // The run itself may come upon an obstacle, such as a pod that fails while a higher one is away.
  if (run.result !== 'succeeded' && !obstacleIn(world))
    fail(world, `a good template did not get through: ${run.summary}`);
}

export async function recover(world: World) {
  const { api, setup } = world.cluster;
  let scaled = false;
  for (let round = 0; round < ROUNDS; round++) {
    const run = await tidy(world);
    const missing = ['db', ...(world.options.sibling ? ['far'] : [])].filter((set) => !api.get('statefulsets', set));
    const obstacle = obstacleIn(world);
    if (missing.length > 0) {
      // Together, since one part of a database may have no quorum without the other.
      for (const set of missing) await install(world, set);
    } else if (!membersMatch(world) && !scaled) {
      scaled = true;
      await scale(world, setIn(world).spec.replicas);
    } else if (obstacle) {
      await mend(world, obstacle);
    } else if (run?.result !== 'succeeded' || !isRollout(run) || !isWhole(world)) {
      await rollGood(world, round);
    } else {
      const partition = partitionOf(setIn(world));
      const wanted = setup.strategy === 'OnDelete' ? Infinity : world.isAdopted() ? 32767 : 0;
      const settled = await world.until(() => partitionOf(setIn(world)) === wanted, 20_000);
      return settled ? undefined : fail(world, `the partition is left at ${partition}`, 'left over');
    }
  }
  fail(world, 'the set cannot be made whole');
}
