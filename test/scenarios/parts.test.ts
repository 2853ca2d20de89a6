// One database in two StatefulSets, `db` and `far`.
import { expect } from 'vitest';
import { Person } from '../sim/person.js';
import { job, scenario } from './stage.js';

scenario('a deleted part of the database holds up no other', { sibling: 2, replicas: 5, adopted: true }, async (s) => {
  await s.until(() => s.cluster.api.get('poddisruptionbudgets', 'db')?.status?.disruptionsAllowed > 0);
  await s.wait(5000);
  s.given('db is deleted, and its members are removed', () => {
    s.cluster.api.delete('someone', 'statefulsets', 'db');
    for (const pod of s.database.voters) if (pod.startsWith('db-')) s.database.members.delete(pod);
  });
  await s.wait(5000);
  await s.ask(new Person(s.world, 'ann', 'far').rollout('v2'));
  await s.until(() => s.runOf('far')?.result);
  expect(s.runOf('far').result).toBe('succeeded');
});

scenario('an uninstall waits for the step of another part of the database', { replicas: 4, sibling: 2 }, async (s) => {
  const policy = { upgrade: { remediation: { strategy: 'uninstall' } }, test: { enable: true, jobs: [job('fail')] } };
  await s.ask(new Person(s.world, 'ann', 'far').rollout('v2', { policy }));
  await s.reach(/Replacing far-0/);
  await s.ask(s.ann.rollout('v2', { pauseAfter: 1, policy: { rollout: { minReady: '11m' } } }));
  await s.reach(/deletes StatefulSet far/);
  expect(s.run.steps).toMatchObject([{ pod: 'db-3', result: 'done' }]);
  await s.ask(s.ann.control('abort'));
  await s.until(() => s.runOf('far').result === 'uninstalled');
});

scenario(
  'a step waits for an eviction in another part of the database',
  { sibling: 2, adopted: true, images: { v1: { shutdownMs: 20_000 } } },
  async (s) => {
    await s.until(() => s.cluster.disruption.evict('db-1', 10_000));
    s.given('the eviction of db-1 is granted, and takes 10 s');
    await s.ask(new Person(s.world, 'ann', 'far').rollout('v2'));
    await s.reach(/creates db-1/);
    expect(s.taken).toEqual(['db-1']);
    await s.until(() => s.runOf('far').result === 'succeeded');
  },
);

scenario(
  'a slow step in another part of the database halts no run',
  { sibling: 2, images: { slow: { syncMs: 300_000 } } },
  async (s) => {
    await s.ask(new Person(s.world, 'ann', 'far').rollout('slow'));
    await s.reach(/creates far-1/);
    expect(await s.complete(s.ann.rollout('v2', { policy: { rollout: { readyTimeout: '1m' } } }))).toMatchObject({
      result: 'succeeded',
    });
  },
);

scenario(
  'an outage of one part does not make its silent voter free to take',
  { replicas: 2, sibling: 2 },
  async (s) => {
    s.given('db-0 fails its probe, and db-1 is deleted and waits for it', () => {
      s.kubelet.failProbe('db-0', 60_000);
      s.cluster.api.delete('someone', 'pods', 'db-1');
    });
    await s.wait(2000);
    await s.ask(s.ann.rollout('v2'));
    s.given('the login is refused', () => (s.database.loginRefused = true));
    await s.wait(30_000);
    expect(s.taken).toEqual(['db-1']);
    s.given('it is accepted again', () => (s.database.loginRefused = false));
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'another part goes on when the write that ends a step and its run gets no answer',
  { sibling: 2, adopted: true, proxies: 1 },
  async (s) => {
    s.given('db-1 is deleted', () => s.cluster.api.delete('someone', 'pods', 'db-1'));
    await s.reach(/includes db-1/);
    s.given('writes land, and their answers are lost', () => {
      s.world.beforeChange = () => ({ loseAnswer: !s.run.result });
    });
    expect(await s.end()).toMatchObject({ action: 'evict', result: 'succeeded' });
    await s.ask(new Person(s.world, 'ann', 'far').rollout('v2'));
    await s.until(() => s.runOf('far')?.result === 'succeeded');
  },
);
