import { parseArgs } from 'node:util';
import { play } from './play.js';
import { explain, search } from './search.js';
import { storyOf } from './story.js';

const BATCH = 1000;
const { values, positionals } = parseArgs({
  options: {
    from: { type: 'string', default: '1' },
    count: { type: 'string', default: '100000' },
    seed: { type: 'string' },
  },
  strict: false,
});
const [from, count] = values.seed ? [Number(values.seed), 1] : [Number(values.from), Number(values.count)];
const understood = Object.entries(values).every(
  ([flag, value]) => /^(from|count|seed)$/.test(flag) && /^\d+$/.test(String(value)),
);
if (!understood || positionals.length > 0 || count < 1) {
  console.error('Usage: npm run sim -- [--from N] [--count N] [--seed N]');
  process.exit(2);
}

let failures = 0;
for (let done = 0; done < count; done += BATCH) {
  const size = Math.min(BATCH, count - done);
  for await (const { seed, story, rule, message } of search(from + done, size)) {
    console.log(failures++ === 0 ? await explain(seed, story, rule) : `Seed ${seed} breaks ${rule}: ${message}`);
  }
  console.error(`${done + size} of ${count} seeds played, ${failures} failed`);
}
if (values.seed && failures === 0) console.log((await play(storyOf(from))).transcript.timed());
process.exitCode = failures > 0 ? 1 : 0;
