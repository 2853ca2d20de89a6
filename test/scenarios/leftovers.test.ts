// Cases that the simulator's seeds have found: a run meets what an earlier run, or a fault, has left behind.
import { expect } from 'vitest';
import { scenario } from './stage.js';

scenario(
  'a pod that came only after its step had failed goes first, so that the next rollout has a route',
  { replicas: 2, proxies: 1, strategy: 'OnDelete', policy: { rollout: { readyTimeout: '1m' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/excludes db-1/);
    s.given('the controller stalls', () => (s.cluster.controller.stalledUntil = s.world.now + 70_000));
    expect(await s.end()).toMatchObject({ result: 'failed' });
    await s.reach(/creates db-1/);
    await s.wait(1000);
    s.given('db-1 comes to lead', () => s.database.prefer('db-1'));
    expect(await s.complete(s.ann.rollout('v3'))).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'a gate waits for pods that minReadySeconds brings back one after another',
  { replicas: 5, spec: { minReadySeconds: 60 }, policy: { rollout: { readyTimeout: '20s' } } },
  async (s) => {
    s.given('db-0 fails its probe, and db-3 is deleted', () => {
      s.kubelet.failProbe('db-0', 2000);
      s.cluster.after(100, () => s.cluster.api.delete('fault', 'pods', 'db-3'));
    });
    await s.wait(1000);
    expect(await s.complete(s.ann.scale(4))).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'pods that are Ready between their crashes are repaired together, with no blame on the good template',
  { management: 'Parallel', strategy: 'OnDelete', readyNeedsLeader: true, policy: { rollout: { readyTimeout: '1m' } } },
  async (s) => {
    s.world.edit({ image: 'exiting' });
    s.given('all pods are deleted', () =>
      ['db-0', 'db-1', 'db-2'].forEach((pod) => s.cluster.api.delete('fault', 'pods', pod)),
    );
    await s.reach(/creates db-2/);
    await s.until(() => [...s.kubelet.lives.values()].every(({ ready, restarts }) => ready && restarts.db > 0));
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'a pod is not suspect because one of its name was, before a scale removed it',
  { database: false, startMs: 5000 },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/creates db-2/);
    await s.ask(s.ann.control('abort'));
    await s.until(() => s.run.result);
    await s.wait(10_000);
    expect(await s.complete(s.ann.scale(2))).toMatchObject({ result: 'succeeded' });
    expect(s.memory.pods).not.toHaveProperty('db-2');
  },
);

scenario(
  'after an undo that failed, a rollback goes to the template from before the undo',
  { database: false, replicas: 1, policy: { upgrade: { remediation: { strategy: 'rollback' } } } },
  async (s) => {
    await s.complete(s.ann.rollout('v2'));
    await s.ask(s.ann.undo());
    await s.reach(/db-0 is Ready/);
    s.given('db-0 crashes', () => s.kubelet.crash('db-0', 'db'));
    expect(await s.end()).toMatchObject({ result: 'failed' });
    expect(await s.complete(s.ann.rollout('crash'))).toMatchObject({ result: 'rolled-back' });
    expect(s.images).toEqual(['v2']);
  },
);

scenario(
  'an undo does not blame a sound pod that loses Ready whenever its only peer crashes',
  { replicas: 2, management: 'Parallel', readyNeedsLeader: true, policy: { rollout: { readyTimeout: '1m' } } },
  async (s) => {
    await s.ask(s.ann.rollout('exiting'));
    await s.reach(/creates db-1/);
    await s.ask(s.ann.control('abort'));
    await s.until(() => s.run.result && s.kubelet.lives.get('db-1')!.ready);
    await s.wait(100);
    expect(await s.complete(s.ann.undo())).toMatchObject({ result: 'succeeded' });
  },
);

scenario('a retried scale does not succeed while its learner cannot be asked', {}, async (s) => {
  await s.ask(s.ann.scale(4));
  await s.reach(/creates db-3/);
  await s.ask(s.ann.control('abort'));
  await s.until(() => s.run.result);
  const retry = s.ann.retry();
  await s.reach(/takes the lock/);
  s.given('the login is refused', () => (s.database.loginRefused = true));
  await s.ask(retry);
  await s.wait(5000);
  s.given('the login works', () => (s.database.loginRefused = false));
  await s.until(() => s.run.result);
  expect([s.run.result, s.database.members.get('db-3')]).toEqual(['succeeded', 'voter']);
});

scenario(
  'a pod that has recovered from a crash does not go before one that has not',
  { policy: { rollout: { readyTimeout: '20s' } } },
  async (s) => {
    s.given('db-1 crashes and recovers, and db-2 stays down after its second crash', () => {
      for (const pod of ['db-1', 'db-2']) s.kubelet.crash(pod, 'db');
      s.cluster.after(2000, () => s.kubelet.crash('db-2', 'db', 3_600_000));
    });
    await s.wait(4000);
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
    expect(s.taken[0]).toBe('db-2');
  },
);

for (const management of ['Parallel', 'OrderedReady'] as const)
  scenario(
    `under ${management}, a member that is down is repaired before one that failed its step and lags`,
    { management, strategy: 'OnDelete' },
    async (s) => {
      s.given('db-2 leads', () => s.database.prefer('db-2'));
      expect(await s.complete(s.ann.rollout('lagging'))).toMatchObject({ result: 'failed' });
      s.given('db-2 hands over, and goes down', () => {
        s.database.prefer('db-0');
        s.kubelet.crash('db-2', 'db', 3_600_000);
      });
      await s.wait(5000);
      expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
      expect(s.givenImage('v2')).toEqual(['db-2', 'db-1', 'db-0']);
    },
  );

scenario(
  "an eviction's step includes a pod that has taken the place of the one that it was judging",
  { adopted: true, proxies: 1, strategy: 'OnDelete', policy: { rollout: { auto: false } } },
  async (s) => {
    const remove = () => s.given('db-2 is deleted', () => s.cluster.api.delete('fault', 'pods', 'db-2'));
    s.world.edit({ image: 'v2' });
    await s.wait(1000);
    remove();
    await s.reach(/db-2 is Ready/);
    s.world.edit({ image: 'v1' });
    remove();
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect(s.events('ProxyTimeout')).toEqual([]);
  },
);

scenario(
  'a pod that is added while the database cannot be asked allows no eviction',
  { adopted: true, replicas: 2 },
  async (s) => {
    s.given('the login is refused', () => (s.database.loginRefused = true));
    await s.wait(4000);
    s.world.edit({ replicas: 3 });
    expect(await s.ask(s.drain('db-0', 20_000))).toMatchObject({ evicted: false });
    s.world.edit({ replicas: 2 });
    s.given('the login works', () => (s.database.loginRefused = false));
  },
);

scenario(
  'a sound pod that an earlier run left excluded serves again while the sick one is repaired',
  { replicas: 2, proxies: 1, strategy: 'OnDelete', policy: { rollout: { minReady: '5s', readyTimeout: '30s' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-1 is Ready/);
    s.given('db-1 crashes once', () => s.kubelet.crash('db-1', 'db'));
    expect(await s.end()).toMatchObject({ result: 'failed' });
    await s.until(() => s.kubelet.lives.get('db-1')!.ready && s.kubelet.lives.get('db-1')!.synced);
    s.given('db-1 leads, and db-0 falls behind until it is restarted', () => {
      s.database.prefer('db-1');
      s.database.behind.add('db-0');
    });
    await s.ask(s.ann.rollout('v3'));
    await s.reach(/deletes db-0/);
    s.database.behind.clear();
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario('a lock that a former agent asked for, and that came late, is deleted', {}, async (s) => {
  s.killAgent();
  await s.wait(30_000);
  const labels = { 'app.kubernetes.io/managed-by': 'dbops', 'dbops.dev/set': 'db' };
  s.given('its write lands', () =>
    s.cluster.api.create('fault', 'leases', { metadata: { name: 'dbops-lock-db', labels } }),
  );
  await s.wait(40_000);
  expect(s.cluster.api.get('leases', 'dbops-lock-db')).toBeUndefined();
});

scenario(
  'a deleted pod waits for each lower pod that minReadySeconds brings back before it',
  {
    database: false,
    replicas: 4,
    proxies: 1,
    adopted: true,
    spec: { minReadySeconds: 60 },
    policy: { rollout: { readyTimeout: '20s' } },
  },
  async (s) => {
    await s.wait(60_000);
    s.given('db-1, db-2 and db-3 are deleted', () =>
      ['db-1', 'db-2', 'db-3'].forEach((pod) => s.cluster.api.delete('fault', 'pods', pod)),
    );
    expect(await s.end()).toMatchObject({ command: 'evict', result: 'succeeded' });
  },
);
