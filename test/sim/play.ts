import { perform } from './commands.js';
import { inflict } from './faults.js';
import { recover } from './recovery.js';
import type { Story } from './story.js';
import { Broken, check } from './waits.js';
import { World } from './world.js';

/** Plays a story to its end, or to the first broken rule. `tamper` lets a test rig the world, to see a check fail. */
export async function play({ options, commands, faults }: Story, tamper?: (world: World) => unknown) {
  const world = await World.start(options);
  const { quietAt, stop } = inflict(world, faults);
  tamper?.(world);
  try {
    for (const command of commands) await perform(world, command, quietAt);
    stop();
    await world.pass(Math.max(0, quietAt() - world.now) + 100);
    await world.until(() => world.asking === 0 && world.cluster.proxies.every(({ pending }) => pending === 0));
    await world.until(() => world.leading?.alive && world.leading.service && world.leading.frozenUntil < world.now);
    check(world);
    world.say('fault', 'no more faults');
    await recover(world);
  } catch (error) {
    if (!(error instanceof Broken)) world.violate('crash', String((error as Error).stack));
  }
  return world;
}
