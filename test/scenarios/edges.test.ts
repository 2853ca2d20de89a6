import { expect, test } from 'vitest';
import { KubeError } from '../../shared/kube/api.js';
import { templateOf } from '../sim/model/objects.js';
import { World } from '../sim/world.js';
import { scenario, Stage, USUAL } from './stage.js';

const UNINSTALL = { upgrade: { remediation: { strategy: 'uninstall' } } };

scenario(
  'a pod stuck on a lost node is no reason to remediate',
  { policy: UNINSTALL, images: { v1: { shutdownMs: 3_000_000 } } },
  async (s) => {
    s.given('db-0 is deleted and never ends', () => s.cluster.api.delete('someone', 'pods', 'db-0'));
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({
      result: 'failed',
      failure: { reason: 'PodMissing' },
    });
    expect([s.taken, s.set.spec.replicas]).toEqual([['db-0'], 3]);
  },
);

scenario('a run on readiness alone keeps the standing budget', { adopted: true, proxies: 0 }, async (s) => {
  await s.until(() => s.budget === 2);
  await s.ask(s.ann.rollout('v2', { policy: { engine: { type: 'none' } }, pauseAfter: 1 }));
  await s.reach(/db-2 is Ready/);
  expect(s.budget).toBe(3);
  await s.reach(/Paused/);
  await s.ask(s.ann.control('abort'));
  await s.until(() => s.run.result && s.budget === 2);
});

scenario(
  'a run ends though the set refuses every write',
  { database: false, proxies: 0, policy: { rollout: { readyTimeout: '1m' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-0 is Ready/);
    s.given('writes to the set are refused', () => (s.world.network.forbidden = 'statefulsets'));
    expect(await s.end()).toMatchObject({ result: 'failed', failure: { reason: 'PinFailed' } });
    expect(s.events('TidyIncomplete')).toHaveLength(1);
    s.given('they are allowed again', () => (s.world.network.forbidden = undefined));
  },
);

scenario(
  'a soak longer than readyTimeout may still start again',
  { policy: { rollout: { minReady: '15m' } }, replicas: 1, database: false },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-0 is Ready/);
    await s.wait(12 * 60_000);
    s.given('db-0 loses Ready for a moment', () => s.kubelet.failProbe('db-0', 5000));
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect(s.events('SoakRestarted')).toHaveLength(1);
  },
);

scenario('a person accepts a rollback', { policy: { upgrade: { remediation: { retries: 0 } } } }, async (s) => {
  await s.complete(s.ann.rollout('crash'));
  expect(await s.status()).toMatchObject({ state: 'failed' });
  await s.ask(s.ann.rollout());
  expect(await s.status()).toMatchObject({ state: 'current' });
  expect(s.taken).toEqual(['db-2', 'db-2']);
});

scenario('a scale in pauses after a member', { replicas: 5 }, async (s) => {
  await s.ask(s.ann.scale(3, { pauseAfter: 1 }));
  await s.reach(/Paused after 1 pod/);
  expect(s.set.spec.replicas).toBe(4);
  await s.ask(s.ann.control('resume'));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario(
  'a stale watch hides neither a new proxy pod nor a crash',
  { proxies: 1, policy: { rollout: { minReady: '2s' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-2 is Ready/);
    s.given('the watches go stale', () => (s.world.network.staleUntil = s.world.now + 20_000));
    await s.wait(1500);
    s.given('proxy-1 starts', () => s.cluster.addProxy());
    s.given('db-2 crashes', () => s.kubelet.crash('db-2', 'sidecar'));
    expect(await s.end()).toMatchObject({ failure: { reason: 'ContainerRestarted' } });
    expect(s.cluster.proxies.map(({ excluded }) => [...excluded])).toEqual([['db-2'], ['db-2']]);
  },
);

scenario(
  'a pod that a stale watch shows as terminating is not excluded once it is back',
  { replicas: 2, database: false, proxies: 1, adopted: true, policy: { rollout: { minReady: '10s' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-1 is Ready/);
    s.given('journal writes are forbidden', () => (s.world.network.forbidden = 'configmaps'));
    s.given('db-0 is deleted', () => s.cluster.api.delete('someone', 'pods', 'db-0'));
    await s.wait(15);
    s.given('the watches go stale', () => (s.world.network.staleUntil = s.world.now + 4000));
    await s.wait(1500);
    s.given('journal writes are allowed again', () => (s.world.network.forbidden = ''));
    await s.wait(1500);
    expect([...s.cluster.proxies[0].excluded]).toEqual(['db-1']);
    expect(s.events('StepStarted')).toHaveLength(1);
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario('a fixed template reaches a pod that was still catching up', {}, async (s) => {
  await s.ask(s.ann.rollout('lagging'));
  await s.reach(/creates db-2/);
  await s.wait(10_000);
  await s.ask(s.ann.control('abort'));
  await s.until(() => s.run.result);
  expect(s.memory.pods).toEqual({ 'db-2': { verdict: 'interrupted', revision: 'db-lagging' } });
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
});

scenario(
  'a template applied during the back-off reaches no pod before its turn',
  { policy: { upgrade: { remediation: { retries: 1 } }, rollout: { minReady: '2s' } } },
  async (s) => {
    await s.ask(s.ann.rollout('crash'));
    await s.until(() => s.state === 'backing-off');
    s.given('the failed template is applied again, with partition 1, as the controller is busy', () => {
      s.cluster.controller.stalledUntil = s.world.now + 500;
      const spec = { template: templateOf('db', 'crash'), updateStrategy: { rollingUpdate: { partition: 1 } } };
      s.cluster.api.patch('helm', 'statefulsets', 'db', { type: 'merge', body: { spec } });
    });
    await s.wait(3000);
    expect([s.state, s.partition, s.images]).toEqual(['backing-off', 32767, ['v1', 'v1', 'v1']]);
    expect(await s.end()).toMatchObject({ result: 'rolled-back' });
  },
);

scenario('a retry judges the pod that failed a scale out', { database: false }, async (s) => {
  await s.ask(s.ann.scale(4));
  await s.reach(/db-3 is Ready/);
  s.given('db-3 crashes once', () => s.kubelet.crash('db-3', 'sidecar'));
  expect(await s.end()).toMatchObject({ result: 'failed', failure: { pod: 'db-3' } });
  await s.wait(5000);
  expect(await s.complete(s.ann.retry())).toMatchObject({
    result: 'succeeded',
    steps: [{ pod: 'db-3', kind: 'add', result: 'done' }],
  });
});

scenario('a journal write whose answer is lost still leaves each Event once', { replicas: 1 }, async (s) => {
  s.given('the answer to each write that stores an event is lost');
  const replace = s.cluster.api.replace.bind(s.cluster.api);
  s.cluster.api.replace = (by, kind, object) => {
    const seq = s.world.journal()?.seq;
    const stored = replace(by, kind, object);
    if (s.world.journal()?.seq !== seq) throw new KubeError(0, 'no answer');
    return stored;
  };
  await s.complete(s.ann.rollout('v2'));
  const stored = s.world.journal().events.map(({ reason }) => reason);
  expect(stored).toContain('RunSucceeded');
  expect(s.world.events.map(({ reason }) => reason)).toEqual(stored);
});

scenario('a pod that waits for a lower one is no reason to remediate', { policy: UNINSTALL }, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/deletes db-2/);
  s.given('db-0 fails its probe for 11 minutes', () => s.kubelet.failProbe('db-0', 11 * 60_000));
  expect((await s.end()).failure).toMatchObject({
    reason: 'PodMissing',
    message: expect.stringContaining('db-2 does not exist, and is created only once db-0 is Ready'),
  });
  await s.reach(/creates db-2/);
  expect(await s.complete(s.ann.retry())).toMatchObject({ result: 'succeeded' });
});

scenario('a caller whose mark is dropped before the agent sees it still gets a result', {}, async (s) => {
  s.cluster.api.listeners.push(({ by, before, after }) => {
    if (by !== 'ann' || before.spec === after.spec) return;
    s.killAgent();
    const body = { metadata: { annotations: { 'dbops.dev/run': null } } };
    s.given('the mark is dropped', () => s.cluster.api.patch('helm', 'statefulsets', 'db', { type: 'merge', body }));
  });
  const { reservation } = await s.ask(s.ann.rollout('v2'));
  await s.end();
  expect(s.world.journal().events).toMatchObject([{ run: reservation.run, result: 'aborted' }]);
  expect(s.taken).toEqual([]);
});

test('a count of billions is refused, and costs the agent nothing', async () => {
  const s = new Stage(await World.start({ ...USUAL, adopted: true }));
  // The model's controller and checks would spell every pod out.
  s.cluster.controller.stalledUntil = Infinity;
  s.cluster.api.listeners.splice(0);
  s.cluster.api.patch('helm', 'statefulsets', 'db', { type: 'merge', body: { spec: { replicas: 2e9 } } });
  expect((await s.ask(s.ann.rollout('v2'))).refused).toMatch(
    /^db has 2000000000 replicas, and dbops rolls at most 1000/,
  );
  await s.wait(5000);
  expect(await s.status()).toMatchObject({ replicas: 2e9, pods: { length: 1000 } });
});

scenario(
  'a repair of the count after a halt on the last pod brings back no old revision',
  { adopted: true, guarded: true, management: 'Parallel', database: false },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/creates db-0/);
    s.given('db-0 never turns Ready', () => s.kubelet.failProbe('db-0', 11 * 60_000));
    expect(await s.end()).toMatchObject({ result: 'failed', failure: { pod: 'db-0' } });
    s.killAgent({ downMs: 2000 });
    s.given('a write drops the count', () => s.world.edit({ replicas: 1 }));
    await s.wait(10_000);
    expect(s.images).toEqual(['v2', 'v2', 'v2']);
  },
);

scenario("an operator's set is left alone, its count too", { adopted: true, guarded: true }, async (s) => {
  const body = { metadata: { ownerReferences: [{ kind: 'Cluster', name: 'main', controller: true }] } };
  s.given('an operator takes the set', () =>
    s.cluster.api.patch('helm', 'statefulsets', 'db', { type: 'merge', body }),
  );
  s.given('it adds a pod', () => s.world.edit({ replicas: 4 }));
  await s.wait(10_000);
  expect([s.set.spec.replicas, (await s.status()).conditions.Degraded]).toEqual([4, 'True ControlledByOperator']);
});

scenario(
  'a lagging pod goes first, though it had yet to start when its run was aborted',
  { management: 'Parallel' },
  async (s) => {
    s.given('db-0 crashes, and so goes first', () => s.kubelet.crash('db-0', 'db', 60_000));
    await s.wait(5000);
    await s.ask(s.ann.rollout('lagging'));
    await s.reach(/creates db-0/);
    await s.ask(s.ann.control('abort'));
    await s.until(() => s.run.result);
    await s.wait(10_000);
    expect([s.memory.pods['db-0'].verdict, s.images]).toEqual(['interrupted', ['lagging', 'v1', 'v1']]);
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  },
);
