import { expect, test } from 'vitest';
import { run } from '../../../plugin/cli/run.js';
import type { Connection } from '../../../plugin/connection/connect.js';
import { KubeError } from '../../../shared/kube/api.js';
import { ANNOTATION } from '../../../shared/names.js';
import { terminal } from '../entry/terminal.js';

const WEBHOOKS = 'mutatingwebhookconfigurations';

/** Installs into an empty namespace, where the agent's pod is Ready at once. The webhook misses its first probes. */
async function install(flags: string, { refuses = '', missedProbes = 0 }) {
  const stored = {};
  const kube = {
    namespace: 'db',
    get: async (kind) => stored[kind],
    async list(kind) {
      const status = { conditions: [{ type: 'Ready', status: 'True' }] };
      return { items: kind === 'pods' ? [{ ...stored['deployments'].spec.template, status }] : [] };
    },
    async patch(kind, _name, { type, body }, options) {
      if (refuses === `${options?.dryRun ? 'try' : 'write'} ${kind}`) throw new KubeError(403, 'exceeded quota');
      if (!options?.dryRun) stored[kind] = body;
      const answers = type === 'merge' && missedProbes-- <= 0;
      return answers ? { metadata: { annotations: { [ANNOTATION.probe]: '2040-01-01' } } } : body;
    },
  };
  const connection = { kube, agent: { version: async () => '1.0.0' }, close() {} } as unknown as Connection;
  const { io, written } = terminal();
  const code = await run(`install --image agent:1 --baked ${flags}`.trim().split(' '), io, async () => connection);
  return { code, stored, ...written };
}

test('a refusal exits 3 in the rehearsal, and 4 once something is written', async () => {
  const rehearsed = await install('', { refuses: 'try deployments' });
  expect([rehearsed.code, rehearsed.stored]).toEqual([3, {}]);

  const { code, stored, stderr } = await install('', { refuses: 'write deployments' });
  expect([code, Object.keys(stored)]).toEqual([4, expect.arrayContaining(['serviceaccounts'])]);
  expect(stderr).toMatch(/^error: The install has begun, but then: exceeded quota\n.*Then run it again/);
});

test('--guard says once that it waits for the webhook, and turns it on when it answers', async () => {
  const { code, stored, stderr } = await install('--guard', { missedProbes: 10 });
  expect([code, stderr]).toEqual([0, 'Waiting for the API server to reach the webhook\n']);
  expect(stored[WEBHOOKS].webhooks.length).toBeGreaterThan(1);
});

test('a webhook that never answers stays off', async () => {
  const { code, stored, stderr } = await install('--guard --timeout 1s', { missedProbes: Infinity });
  expect([code, stderr]).toEqual([4, expect.stringContaining('after 1s, so the guard stays off')]);
  expect(stored[WEBHOOKS].webhooks.map(({ name }) => name)).toEqual(['probe.guard.dbops.dev']);
});
