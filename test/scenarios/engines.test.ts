/** What the loop does for engines that want notice of a restart, introduce members, spread leaders, or cannot go back a version. */
import { expect } from 'vitest';
import { job, scenario } from './stage.js';

/** An engine that keeps a list of its calls. Those in `refused` fail. */
function noticing(...refused: string[]) {
  const [calls, prepared] = [[] as string[], new Set<string>()];
  const call = (verb: string, effect: (pod: string) => unknown) => async (_, pod: string) => {
    if (refused.includes(verb)) throw new Error(`${verb} is forbidden`);
    calls.push(`${verb} ${pod}`);
    effect(pod);
  };
  const maintenance = {
    begin: call('begin', (pod) => prepared.add(pod)),
    end: call('end', (pod) => prepared.delete(pod)),
  };
  return { calls, prepared, refused, engine: { maintenance, rebalance: call('rebalance', () => {}) } };
}

const whole = noticing();
scenario('each restart has its notice, and the leaders are spread at the end', { engine: whole.engine }, async (s) => {
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect(whole.calls).toEqual([...[2, 1, 0].flatMap((at) => [`begin db-${at}`, `end db-${at}`]), 'rebalance db-0']);
});

const crashed = noticing();
scenario('a successor agent undoes the notice of a pod that never starts', { engine: crashed.engine }, async (s) => {
  await s.ask(s.ann.rollout('crash'));
  await s.until(() => crashed.prepared.size > 0);
  s.killAgent();
  expect(await s.end()).toMatchObject({ result: 'failed' });
  expect([crashed.calls.at(-1), [...crashed.prepared]]).toEqual(['end db-2', []]);
});

const stuck = noticing('end');
scenario('a notice that cannot be undone outlives its aborted run', { engine: stuck.engine }, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.until(() => stuck.prepared.size > 0);
  await s.ask(s.ann.control('abort'));
  expect(await s.end()).toMatchObject({ result: 'aborted' });
  expect(s.events('TidyIncomplete')).toMatchObject([{ message: expect.stringContaining('end is forbidden') }]);
  s.given('the database answers again', () => stuck.refused.pop());
  await s.until(() => stuck.prepared.size === 0 && !s.memory.orders.maintenance);
});

scenario('a pod whose restart cannot be prepared is left running', { engine: noticing('begin').engine }, async (s) => {
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ failure: { reason: 'MaintenanceFailed' } });
  expect(s.taken).toEqual([]);
});

scenario('a rebalance that fails is only a warning', { engine: noticing('rebalance').engine }, async (s) => {
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect(s.events('RebalanceFailed')).toHaveLength(1);
});

const lost = { staleAddresses: ['db-1 has moved'] };
const introduced: string[] = [];
const introducing = { introduce: async () => void introduced.push(...lost.staleAddresses) };
scenario(
  'members are introduced only in a run and once for each report, and the run goes on if that does not help',
  { engine: introducing, reported: lost, adopted: true },
  async (s) => {
    await s.wait(10_000);
    expect(introduced).toEqual([]);
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-2 is Ready/);
    s.given('another address is stale', () => (lost.staleAddresses = ['db-2 has moved']));
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect(introduced).toEqual(['db-1 has moved', 'db-2 has moved']);
  },
);

for (const [leader, order] of [
  ['db-2', ['db-1', 'db-0', 'db-2']],
  ['db-1', ['db-2', 'db-0', 'db-1']],
] as const) {
  scenario(
    `leader-last takes ${leader} last, with one hand-over`,
    { proxies: 1, policy: { rollout: { order: 'leader-last' } } },
    async (s) => {
      s.given(`${leader} leads`, () => (s.database.leader = leader));
      expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
      expect([s.taken, s.events('HandedOver').length]).toEqual([order, 1]);
      expect(s.set.spec.updateStrategy).toEqual({ type: 'RollingUpdate', rollingUpdate: { partition: 0 } });
    },
  );
}

const ONE_WAY = {
  recognition: { downgrades: { product: 'Db', container: 'db', changes: 'minor' } },
  versions: { v1: '1.4.2', v2: '1.5.0', v3: '1.4.3' },
};
const failingTests = {
  upgrade: { remediation: { strategy: 'rollback' } },
  test: { enable: true, jobs: [job('fail')] },
};

scenario(
  'a rollback onto newer data is not made, and an undo is refused',
  { ...ONE_WAY, policy: failingTests },
  async (s) => {
    const { result, summary } = await s.complete(s.ann.rollout('v2'));
    expect([result, summary]).toEqual([
      'failed',
      expect.stringContaining('Db 1.4.2 cannot start on data that 1.5.0 has written'),
    ]);
    expect(summary).not.toContain('undo');
    expect(JSON.stringify(await s.ask(s.ann.undo()))).toContain('cannot start on data');
    expect(s.images).toEqual(['v2', 'v2', 'v2']);
  },
);

scenario('an older template that comes in mid-run halts it', ONE_WAY, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('a tool puts v1 back', () => s.world.edit({ image: 'v1' }));
  expect(await s.end()).toMatchObject({ failure: { reason: 'UnfitTemplate' } });
  expect(s.taken).toEqual(['db-2']);
});

scenario('a rollback within one data format is made', { ...ONE_WAY, policy: failingTests }, async (s) => {
  expect(await s.complete(s.ann.rollout('v3'))).toMatchObject({ result: 'rolled-back' });
});

scenario(
  'an optional engine that cannot be asked leaves readiness alone',
  { recognition: { optional: true } },
  async (s) => {
    s.given('the login is refused', () => (s.database.loginRefused = true));
    const { plan } = await s.ask(s.ann.rollout('v2', { pauseAfter: 0 }));
    await s.ask(s.ann.control('abort'));
    expect(plan.findings).toMatchObject([
      { level: 'warning', message: expect.stringContaining('only readiness is checked: the login was refused') },
    ]);
  },
);

const unending = noticing();
scenario(
  'a refused pin halts the run in time, though another call keeps failing beside it',
  { engine: unending.engine, policy: { rollout: { readyTimeout: '1m', minReady: '10m' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/creates db-0/);
    s.given('writes to the set are refused, and so is the end of the notice', () => {
      s.world.network.forbidden = 'statefulsets';
      unending.refused.push('end');
    });
    await s.wait(150_000);
    expect(s.run.failure).toMatchObject({ reason: 'PinFailed' });
    s.given('both work again', () => {
      s.world.network.forbidden = undefined;
      unending.refused.pop();
    });
  },
);
