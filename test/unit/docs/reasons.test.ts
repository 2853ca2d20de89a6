import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { PAGES, proseOf, ROOT } from './pages.js';

/** A warning by name, a Warning Event, or the failure of a halt. */
const REASON = /warn\((?:t, )?'(\w+)'|level: 'warning',\s+reason: '(\w+)'|reason: '(\w+)',\s+message/g;
/** These only mark where a run starts and ends. */
const PLAIN = ['RunStarted', 'AgentResumed', 'RunAborted'];

test('every reason for a warning or a halt can be looked up', () => {
  const sources = readdirSync(join(ROOT, 'agent'), { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => readFileSync(join(ROOT, 'agent', file), 'utf8'));
  const reasons = [...sources.join('\n').matchAll(REASON)].map((match) => match[1] ?? match[2] ?? match[3]);
  expect(reasons).toEqual(expect.arrayContaining(['DrainTimeout', 'HoldFailed', 'GateShut']));
  const docs = PAGES.map(proseOf).join('\n');
  expect(reasons.filter((reason) => !PLAIN.includes(reason) && !docs.includes(`\`${reason}\``))).toEqual([]);
});
