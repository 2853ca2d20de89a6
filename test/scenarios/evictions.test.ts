// Pods that a node drain or a person takes away.
import { expect } from 'vitest';
import { scenario } from './stage.js';

const GUARDED = { adopted: true, admission: true, proxies: 1 };
const MANUAL = { ...GUARDED, policy: { rollout: { auto: false } } };

scenario('the leader is drained and hands over before it is evicted', GUARDED, async (s) => {
  const { generation } = s.set.metadata;
  expect(await s.ask(s.drain('db-0'))).toEqual({ evicted: true, refusals: [] });
  expect(s.database.leader).toBe('db-1');
  expect(await s.end()).toMatchObject({ command: 'evict', result: 'succeeded', steps: [{ handOver: { held: true } }] });
  expect(s.set.metadata.generation).toBe(generation);
});

scenario(
  'of two members on one node the follower goes first, and neither takes over',
  { ...GUARDED, nodes: { 'db-0': 'a', 'db-1': 'a', 'db-2': 'b' } },
  async (s) => {
    const [leader] = await s.ask(Promise.all([s.drain('db-0'), s.drain('db-1')]));
    expect(leader.evicted).toBe(true);
    await s.end();
    expect(s.taken).toEqual(['db-1', 'db-0']);
    expect(s.events('HandedOver')).toMatchObject([{ message: 'db-2 has taken over from db-0' }]);
  },
);

scenario('a refusal says what it waits for', GUARDED, async (s) => {
  s.given('db-2 is behind', () => s.database.behind.add('db-2'));
  const { evicted, refusals } = await s.ask(s.drain('db-1', 12_000));
  expect(evicted).toBe(false);
  expect(refusals.at(-1)).toMatch(/1 of 3 voters would be up.*db-2 is lagging/);
  expect(s.run).toBeUndefined();
  s.given('db-2 catches up', () => s.database.behind.clear());
});

scenario('all is undone when the evictor gives up', { ...GUARDED, requestMs: 9000 }, async (s) => {
  expect(await s.ask(s.drain('db-1', 0))).toEqual({ evicted: false, refusals: ['draining db-1: 2 in flight'] });
  const gaveUpAt = s.world.now;
  expect(await s.end()).toMatchObject({ result: 'aborted' });
  expect(s.world.now - gaveUpAt).toBeLessThan(35_000);
  expect([s.taken, [...s.cluster.proxies[0].excluded]]).toEqual([[], []]);
});

scenario('an abort says that the pod may now go unprepared', { ...GUARDED, requestMs: 9000 }, async (s) => {
  const drained = s.drain('db-1');
  await s.reach(/excludes db-1/);
  await s.ask(s.ann.control('abort'));
  expect(await s.ask(drained)).toMatchObject({ evicted: true });
  expect(s.events('LeftToBudget')).toMatchObject([{ message: expect.stringContaining('eviction of db-1') }]);
});

scenario('after the time limit only the budget decides', GUARDED, async (s) => {
  s.given('no follower may lead', () => ['db-1', 'db-2'].forEach((pod) => s.database.barred.add(pod)));
  const start = s.world.now;
  const { evicted, refusals } = await s.ask(s.drain('db-0'));
  expect([evicted, refusals[0]]).toEqual([true, expect.stringContaining('no other member can take over')]);
  expect(Math.round((s.world.now - start) / 1000)).toBe(120);
  s.database.barred.clear();
});

scenario('a hand-over that fails leaves the eviction to the budget', GUARDED, async (s) => {
  s.given('hand-overs are refused', () => (s.database.handOvers = 'refused'));
  expect(await s.ask(s.drain('db-0'))).toMatchObject({ evicted: true });
  expect(s.events('RunFailed')[0].message).toMatch(/still leads.*Only the budget now decides/);
  s.database.handOvers = 'work';
});

scenario('a pod that serves nobody is not held up', GUARDED, async (s) => {
  s.given('db-1 fails its probe', () => s.kubelet.failProbe('db-1', 60_000));
  await s.wait(1000);
  expect(await s.ask(s.drain('db-1'))).toEqual({ evicted: true, refusals: [] });
  expect(s.run).toBeUndefined();
});

scenario('a dead member may go though the budget is not met, and one that still votes may not', GUARDED, async (s) => {
  s.given('db-1 and db-2 fail their probes', () => ['db-1', 'db-2'].forEach((pod) => s.kubelet.failProbe(pod, 30_000)));
  await s.wait(5000);
  expect(await s.ask(s.drain('db-1', 0))).toEqual({ evicted: false, refusals: [] });
  s.given('both crash', () => ['db-1', 'db-2'].forEach((pod) => s.kubelet.crash(pod, 'db', 30_000)));
  await s.wait(5000);
  expect(await s.ask(s.drain('db-1', 0))).toEqual({ evicted: true, refusals: [] });
});

scenario('a policy can turn it off', { ...GUARDED, policy: { evictions: { handOver: false } } }, async (s) => {
  expect(await s.ask(s.drain('db-0'))).toEqual({ evicted: true, refusals: [] });
  await s.wait(5000);
  expect(s.run).toBeUndefined();
});

scenario('an eviction goes between two steps of a rollout', GUARDED, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  const { evicted, refusals } = await s.ask(s.drain('db-0'));
  expect([evicted, refusals[0]]).toEqual([true, 'the step on db-2 must end first (db-2 is soaking)']);
  const { result, steps } = await s.end();
  expect([result, ...steps.map(({ kind }) => kind)]).toEqual(['succeeded', 'replace', 'evict', 'replace', 'replace']);
});

scenario('a paused rollout sees to an eviction, and stays paused', GUARDED, async (s) => {
  await s.ask(s.ann.rollout('v2', { pauseAfter: 1, pauseBeforeLeader: true }));
  await s.reach(/Paused/);
  expect(await s.ask(s.drain('db-0'))).toEqual({ evicted: true, refusals: [] });
  await s.reach(/db-0 is back/);
  await s.wait(5000);
  expect([(await s.status()).state, s.images]).toEqual(['paused', ['v1', 'v1', 'v2']]);
  await s.ask(s.ann.control('abort'));
});

scenario('a pod that comes back on a pending template is judged', { ...MANUAL, strategy: 'OnDelete' }, async (s) => {
  s.world.edit({ image: 'crash' });
  await s.wait(1000);
  await s.ask(s.drain('db-1'));
  expect(await s.end()).toMatchObject({ result: 'failed', failure: { reason: 'ContainerRestarted', pod: 'db-1' } });
  expect(s.memory.revisions).toMatchObject([{ verdict: 'failed' }]);
  expect(await s.complete(s.ann.undo())).toMatchObject({ result: 'succeeded' });
  expect(s.images).toEqual(['v1', 'v1', 'v1']);
});

scenario('a new agent prepares the pod again', { ...GUARDED, requestMs: 9000 }, async (s) => {
  const draining = s.drain('db-0');
  await s.wait(8500);
  s.killAgent();
  expect(await s.ask(draining)).toMatchObject({ evicted: true });
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  expect(s.events('HandedOver')).toHaveLength(1);
});

scenario(
  'a deleted leader is excluded and hands over during its preStop hook',
  { adopted: true, proxies: 1, images: { v1: { shutdownMs: 6000 } } },
  async (s) => {
    s.cluster.api.delete('ann', 'pods', 'db-0');
    await s.wait(1000);
    expect([s.database.leader, [...s.cluster.proxies[0].excluded]]).toEqual(['db-1', ['db-0']]);
    expect(await s.end()).toMatchObject({ command: 'evict', result: 'succeeded' });
  },
);

scenario(
  'a step that began on a changing budget is given up if that has no room',
  { ...GUARDED, replicas: 2 },
  async (s) => {
    s.given('the budget is made anew, and its controller is slow', () => {
      s.cluster.disruption.stalledUntil = s.world.now + 3000;
      s.cluster.api.delete('fault', 'poddisruptionbudgets', 'db');
    });
    await s.wait(1000);
    expect(await s.ask(s.drain('db-1', 30_000))).toMatchObject({ evicted: false });
    expect(s.events('StepAbandoned')).toMatchObject([{ message: expect.stringContaining('allows no disruption') }]);
  },
);

scenario(
  'a failed pod that has just come back stays in use while another is evicted',
  { ...GUARDED, routes: 'followers' },
  async (s) => {
    await s.complete(s.ann.rollout('rogue'));
    await s.wait(1000);
    const draining = s.drain('db-1');
    await s.wait(10_000);
    s.given('db-2 joins the others', () => (s.kubelet.lives.get('db-2')!.does = {}));
    expect(await s.ask(draining)).toMatchObject({ evicted: true });
    expect(await s.end()).toMatchObject({ command: 'evict', result: 'succeeded' });
    expect(s.events('StepAbandoned')).toEqual([]);
  },
);
