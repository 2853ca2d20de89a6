import { setImmediate } from 'node:timers/promises';
import { play } from './play.js';
import { storyOf, type Story } from './story.js';
import type { Options } from './world.js';

const PLAINEST: Partial<Options> = {
  sibling: undefined,
  foreignBudget: undefined,
  readyNeedsLeader: undefined,
  spec: undefined,
  routes: undefined,
  flags: undefined,
  proxies: 0,
  firstOrdinal: 0,
  guarded: undefined,
  adopted: false,
};

function* simpler(story: Story): Generator<Story> {
  const { faults, commands, options } = story;
  for (const fault of faults) yield { ...story, faults: faults.filter((other) => other !== fault) };
  if (commands.length > 1) yield { ...story, commands: commands.slice(0, -1) };
  for (const [key, value] of Object.entries(PLAINEST)) {
    const needed = key === 'adopted' && commands[0].verb === 'apply';
    if (options[key] !== value && !needed) yield { ...story, options: { ...options, [key]: value } };
  }
}

/** Drops faults, commands and features for as long as the same rule is still broken. */
export async function shrink(story: Story, rule: string): Promise<Story> {
  for (const candidate of simpler(story)) {
    if ((await play(candidate)).violations[0]?.rule === rule) return shrink(candidate, rule);
  }
  return story;
}

export async function explain(seed: number, story: Story, rule: string) {
  const small = await shrink(story, rule);
  const { transcript, violations } = await play(small);
  return [
    `Seed ${seed} breaks ${rule}: ${violations[0].message}`,
    `Play it again with: npm run sim -- --seed ${seed}`,
    JSON.stringify(small.options),
    transcript.timed(),
  ].join('\n');
}

/** Plays `count` seeds, and yields those that break a promise. `vary` may change each story, or pass it over. */
export async function* search(from: number, count: number, vary = (story: Story): Story | undefined => story) {
  for (let seed = from; seed < from + count; seed++) {
    const story = vary(storyOf(seed));
    const violation = story && (await play(story)).violations[0];
    if (story && violation) yield { seed, story, ...violation };
    await setImmediate();
  }
}
