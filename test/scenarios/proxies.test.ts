import { expect } from 'vitest';
import { scenario, type Stage } from './stage.js';

const QUICK = { proxies: 1, policy: { rollout: { minReady: '1s' } } };

function markProxy(s: Stage, name: string, ready: boolean) {
  const { status } = s.cluster.api.get('pods', name);
  const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
  s.cluster.api.setStatus('kubelet', 'pods', name, { ...status, conditions });
}

scenario('an exclusion that arrives after the run is undone', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('the first exclusion takes 30 s', () => (proxy.delays = { verb: 'exclude', ms: 30_000 }));
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  await s.until(() => proxy.excluded.has('db-2'));
  await s.wait(3000);
  expect([...proxy.excluded]).toEqual([]);
  await s.until(() => !s.run.late);
  s.given('a person excludes db-2', () => proxy.excluded.add('db-2'));
  await s.wait(10_000);
  expect(proxy.excluded.delete('db-2')).toBe(true);
});

scenario('a hold that arrives after its release is released again', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('the first hold takes 20 s', () => (proxy.delays = { verb: 'hold', ms: 20_000 }));
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  s.killAgent();
  await s.until(() => proxy.held);
  await s.wait(3000);
  expect(proxy.held).toBe(false);
});

scenario('an exclusion from a dead agent does not outlast its successor', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.world.beforeChange = () => {
    if (!s.run?.excluded.length || s.budget !== 3) return {};
    s.world.beforeChange = () => ({});
    s.cluster.after(20_000, () => proxy.order('exclude', 'db-2'));
    s.killAgent();
    return {};
  };
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  await s.reach(/An order to exclude db-2/);
  await s.until(() => proxy.excluded.size === 0);
});

scenario('with every order answered, what a person excludes is left alone', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/creates db-1/);
  s.given('a person excludes db-2', () => proxy.excluded.add('db-2'));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  await s.wait(10_000);
  expect(proxy.excluded.delete('db-2')).toBe(true);
});

scenario(
  'a proxy pod that is unwell is waited for, since it keeps its exclusion',
  { ...QUICK, proxies: 2 },
  async (s) => {
    const [, unwell] = s.cluster.proxies;
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/creates db-2/);
    s.given('proxy-1 turns unwell', () => {
      unwell.refuses = 'all';
      markProxy(s, unwell.name, false);
    });
    await s.wait(30_000);
    expect(s.run.step).toMatchObject({ pod: 'db-2', phase: 'include' });
    s.given('proxy-1 is well again', () => {
      unwell.refuses = undefined;
      markProxy(s, unwell.name, true);
    });
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario('a proxy pod that is unwell is still released from its hold', { ...QUICK, proxies: 2 }, async (s) => {
  const [, unwell] = s.cluster.proxies;
  s.cluster.once('handover', () => {
    s.given('proxy-1 turns unwell', () => (unwell.refuses = 'all'));
    markProxy(s, unwell.name, false);
  });
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/turns unwell/);
  await s.wait(5000);
  expect([unwell.held, s.kubelet.lives.get('db-0')!.image]).toEqual([true, 'v1']);
  s.given('proxy-1 answers again, and is not yet Ready', () => (unwell.refuses = undefined));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  expect(unwell.held).toBe(false);
});

scenario('a proxy that is removed is owed nothing', QUICK, async (s) => {
  expect(await s.complete(s.ann.rollout('unpullable'))).toMatchObject({ excluded: [{ pod: 'db-2' }] });
  s.given('the proxy is removed', () => s.cluster.api.erase('someone', 'pods', s.cluster.proxies.pop()!.name));
  const run = await s.complete(s.ann.rollout('v2', { policy: { proxies: [] } }));
  expect(run).toMatchObject({ result: 'succeeded', excluded: [] });
  expect(s.events('ProxyTimeout')).toEqual([]);
});

scenario('the next run releases a hold through the proxy of the last', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('the first hold takes 30 s', () => (proxy.delays = { verb: 'hold', ms: 30_000 }));
  await s.complete(s.ann.rollout('v2'));
  const run = await s.complete(s.ann.rollout('v3', { policy: { proxies: [] } }));
  expect(run.policy.proxies).toHaveLength(1);
  await s.reach(/An order to hold/);
  await s.until(() => !proxy.held);
});
