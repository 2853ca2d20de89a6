// A step does not go ahead on what was true when it was chosen.
import { expect } from 'vitest';
import { scenario } from './stage.js';

scenario(
  'a pod whose deletion was refused stays while an updated pod has yet to pass',
  { replicas: 4, strategy: 'OnDelete', management: 'Parallel', database: false },
  async (s) => {
    await s.ask(s.ann.rollout('exiting'));
    await s.reach(/creates db-3/);
    s.given('the agent may not delete pods', () => (s.world.network.forbidden = 'pods'));
    s.world.edit({ replicas: 3 });
    await s.until(() => s.step?.pod === 'db-2' && s.step.phase === 'replace' && !s.kubelet.lives.has('db-3'));
    await s.wait(100);
    const downUntil = s.world.now + 500;
    s.given('the API server is down', () => Object.assign(s.world.network, { downUntil, staleUntil: downUntil }));
    s.world.edit({ replicas: 4 });
    await s.until(() => s.kubelet.lives.get('db-3')?.ready);
    s.given('the agent can delete pods again', () => (s.world.network.forbidden = ''));
    expect(await s.end()).toMatchObject({ result: 'failed', failure: { pod: 'db-3' } });
    expect(s.taken).not.toContain('db-2');
  },
);

scenario(
  'a pod that failed earlier and serves again waits until the updated one has soaked',
  { strategy: 'OnDelete', management: 'Parallel', proxies: 1, policy: { rollout: { minReady: '10s' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-2 is Ready/);
    s.given('db-2 crashes once', () => s.kubelet.crash('db-2', 'db'));
    expect(await s.end()).toMatchObject({ result: 'failed' });
    s.world.edit({ image: 'v3' });
    s.given('db-1 is deleted', () => s.cluster.api.delete('fault', 'pods', 'db-1'));
    await s.until(() => s.kubelet.lives.get('db-1')?.image === 'v3' && s.kubelet.lives.get('db-1').synced);
    await s.wait(500);
    const run = await s.complete(s.ann.rollout());
    expect(run.steps.map(({ kind, pod }) => `${kind} ${pod}`)).toEqual(['check db-1', 'replace db-2', 'replace db-0']);
  },
);

scenario('a pod that only a stale watch shows as broken stays the last route', { proxies: 1 }, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('db-2 fails its probe for 2 s', () => s.kubelet.failProbe('db-2', 2000));
  await s.wait(500);
  s.given('db-1 falls behind', () => s.database.behind.add('db-1'));
  await s.ask(s.ann.restartPods(['db-2']));
  await s.until(() => s.state === 'working');
  await s.wait(500);
  s.given('the watches are stale', () => (s.world.network.staleUntil = s.world.now + 10_000));
  s.given('a person takes the other pods out of the proxy', () =>
    ['db-0', 'db-1'].forEach((pod) => proxy.takeOut(pod)),
  );
  await s.wait(2000);
  s.given('db-1 catches up', () => s.database.behind.clear());
  await s.wait(10_000);
  expect([proxy.inUse, s.events('StepStarted')]).toEqual([['db-2'], []]);
  s.given('the person puts them back', () => ['db-0', 'db-1'].forEach((pod) => proxy.putBack(pod)));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario('no pod goes while the controller has yet to take a member that is beyond the count', {}, async (s) => {
  const { controller } = s.cluster;
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('the controller stalls', () => (controller.stalledUntil = s.world.now + 20_000));
  s.world.edit({ replicas: 2 });
  await s.wait(10_000);
  expect((await s.status()).waiting).toMatchObject({
    gate: 'pods-ready',
    message: expect.stringMatching(/db-2 has yet/),
  });
  s.world.edit({ replicas: 3 });
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario(
  'a budget stops freeing unready pods once one votes, though the watches are stale',
  { adopted: true },
  async (s) => {
    const policy = () => s.cluster.api.get('poddisruptionbudgets', 'db')?.spec.unhealthyPodEvictionPolicy;
    s.given('db-2 crashes', () => s.kubelet.crash('db-2', 'db', 3_600_000));
    await s.until(() => policy() === 'AlwaysAllow');
    s.given('the watches are stale', () => (s.world.network.staleUntil = s.world.now + 30_000));
    s.given('db-1 fails its probe, and still votes', () => s.kubelet.failProbe('db-1', 20_000));
    await s.wait(3500);
    expect(policy()).toBeUndefined();
    s.given('db-2 is deleted', () => s.cluster.api.delete('fault', 'pods', 'db-2'));
  },
);
