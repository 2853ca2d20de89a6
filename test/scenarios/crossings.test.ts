// Cases that the simulator's seeds have found: someone else's change crosses one of the agent's.
import { expect } from 'vitest';
import { ANNOTATION } from '../../shared/names.js';
import { isReady } from '../sim/model/objects.js';
import { scenario } from './stage.js';

scenario('a pod that a person puts back in mid-step is excluded, and included again', { proxies: 1 }, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('a person has taken db-2 out', () => proxy.takeOut('db-2'));
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('the person puts db-2 back', () => proxy.putBack('db-2'));
  await s.reach(/excludes db-2/);
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  expect([...proxy.excluded]).toEqual([]);
});

scenario('a pod that has passed is not excluded again when its member stops answering', { proxies: 1 }, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is updated/);
  s.given('the login is refused', () => (s.database.loginRefused = true));
  await s.wait(2000);
  expect(s.cluster.proxies[0].excluded).not.toContain('db-2');
  s.given('the login works', () => (s.database.loginRefused = false));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario(
  'an install waits for the peers that minReadySeconds holds back',
  { empty: true, spec: { minReadySeconds: 30 }, policy: { rollout: { readyTimeout: '20s' } } },
  async (s) => expect(await s.complete(s.ann.install('v1'))).toMatchObject({ result: 'succeeded' }),
);

scenario('of broken pods, one whose member lags is repaired first', { management: 'Parallel' }, async (s) => {
  s.given('db-0 and db-1 fail their probes, and db-1 lags until it is restarted', () => {
    for (const pod of ['db-0', 'db-1']) s.kubelet.failProbe(pod, 3_600_000);
    s.kubelet.lives.get('db-1')!.stuck = true;
  });
  await s.wait(5000);
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect(s.taken).toEqual(['db-1', 'db-0', 'db-2']);
});

scenario(
  'a repair waits for a lower pod that is starting, and takes that first if it never does',
  {
    database: false,
    strategy: 'OnDelete',
  },
  async (s) => {
    await s.ask(s.ann.rollout('unready'));
    await s.reach(/creates db-2/);
    await s.wait(570_000);
    s.given('db-1 is deleted', () => s.cluster.api.delete('fault', 'pods', 'db-1'));
    expect(await s.end()).toMatchObject({ result: 'failed' });
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
    expect(s.givenImage('v2')).toEqual(['db-1', 'db-2', 'db-0']);
  },
);

scenario(
  'in an outage, a repair makes way for a lower pod that still runs and is never Ready',
  { strategy: 'OnDelete' },
  async (s) => {
    s.given('db-0 fails its probe, and the other members are down', () => {
      s.kubelet.failProbe('db-0', 3_600_000);
      for (const pod of ['db-1', 'db-2']) s.kubelet.crash(pod, 'db', 3_600_000);
    });
    await s.wait(5000);
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
    expect(s.images).toEqual(['v2', 'v2', 'v2']);
  },
);

scenario(
  'a run that keeps giving up the same step halts',
  { proxies: 1, requestMs: 9000, policy: { rollout: { readyTimeout: '1m' } } },
  async (s) => {
    s.given('db-1 falls behind whenever db-2 is excluded', () =>
      s.cluster.on('order', (_, verb) => s.database.behind[verb === 'exclude' ? 'add' : 'delete']('db-1')),
    );
    expect((await s.complete(s.ann.rollout('v2'))).failure).toMatchObject({
      reason: 'NoProgress',
      message: expect.stringMatching(/^the step for db-2 was given up \d times, the last time because db-1 is lagging/),
    });
    expect(s.taken).toEqual([]);
  },
);

scenario(
  'a drain starts again when a reload has let new requests through',
  { proxies: 1, requestMs: 9000 },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/excludes db-2/);
    await s.wait(5000);
    s.given('the proxy reloads', () => s.cluster.proxies[0].reload());
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect(s.events('DrainTimeout')).toEqual([]);
  },
);

scenario(
  'a proxy that keeps reloading does not keep a step draining',
  { proxies: 1, requestMs: 9000, waived: ['promise 2'] },
  async (s) => {
    await s.ask(s.ann.restartPods(['db-2']));
    for (let reloads = 0; reloads < 4; reloads++) {
      await s.wait(4500);
      s.given('the proxy reloads', () => s.cluster.proxies[0].reload());
    }
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect(s.events('DrainTimeout')).toHaveLength(1);
  },
);

scenario('a hand-over that fails as its pod is deleted is tried again from the new pod', { proxies: 1 }, async (s) => {
  s.given('hand-overs are ignored', () => (s.database.handOvers = 'ignored'));
  await s.ask(s.ann.switchover({ to: 'db-2' }));
  await s.reach(/releases/);
  s.given('db-0 is deleted', () => s.cluster.api.delete('fault', 'pods', 'db-0'));
  s.given('db-0 will be elected again', () => ['db-1', 'db-2'].forEach((pod) => s.database.barred.add(pod)));
  await s.reach(/creates db-0/);
  await s.until(() => s.database.canLead('db-0') && s.database.leader);
  s.given('hand-overs work', () => {
    s.database.prefer('db-0');
    s.database.barred.clear();
    s.database.handOvers = 'work';
  });
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  expect(s.database.leader).toBe('db-2');
});

scenario(
  'a pod whose eviction is granted is not included again',
  { adopted: true, proxies: 1, routes: 'leader' },
  async (s) => {
    await s.ask(s.ann.switchover());
    await s.reach(/releases/);
    s.given('the eviction of db-0 is granted, and slow', () => s.cluster.disruption.evict('db-0', 2000));
    await s.reach(/deletes db-0/);
    expect([...s.cluster.proxies[0].excluded]).toEqual(['db-0']);
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

/** Starts a rollout and aborts it, all before the controller has seen its template. */
async function abortUnseenRollout(s, image) {
  s.given('the controller stalls', () => (s.cluster.controller.stalledUntil = s.world.now + 20_000));
  await s.ask(s.ann.rollout(image));
  await s.wait(1000);
  await s.ask(s.ann.control('abort'));
  await s.wait(1000);
}

scenario(
  'a scale is refused after an aborted upgrade that the controller has yet to see',
  { database: false, strategy: 'OnDelete' },
  async (s) => {
    await abortUnseenRollout(s, 'v2');
    expect((await s.ask(s.ann.scale(4))).refused).toMatch(/db-3 would start on the set's template/);
  },
);

scenario(
  'an unseen template refuses a scale though every pod runs the one before it',
  { database: false, strategy: 'OnDelete' },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-0 is Ready/);
    await s.ask(s.ann.control('abort'));
    await s.wait(1000);
    expect(s.run).toMatchObject({ result: 'aborted' });
    await abortUnseenRollout(s, 'v3');
    expect((await s.ask(s.ann.scale(4))).refused).toMatch(/db-3 would start on the set's template/);
  },
);

scenario(
  'a pod that has become the only one in mid-step is not excluded again',
  { database: false, replicas: 2, proxies: 1, requestMs: 9000 },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/excludes db-0/);
    s.killAgent({ downMs: 2000 });
    s.world.edit({ replicas: 1 });
    s.given('the proxy reloads', () => s.cluster.proxies[0].reload());
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'a drain that was over starts again after a reload behind a shut gate',
  { proxies: 1, requestMs: 9000 },
  async (s) => {
    s.given('hand-overs are refused', () => (s.database.handOvers = 'refused'));
    await s.ask(s.ann.restartPods(['db-0']));
    await s.reach(/releases/);
    s.given('db-1 lags', () => s.database.behind.add('db-1'));
    await s.wait(1000);
    s.given('the proxy reloads', () => s.cluster.proxies[0].reload());
    await s.wait(1000);
    s.given('all is well again', () => {
      s.database.behind.clear();
      s.database.handOvers = 'work';
    });
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect(s.events('Drained')).toHaveLength(2);
  },
);

scenario(
  'a retry repairs the others before it judges a pod that has no quorum without them',
  { empty: true, management: 'Parallel', strategy: 'OnDelete', replicas: 5 },
  async (s) => {
    expect(await s.complete(s.ann.install('unpullable'))).toMatchObject({ result: 'failed' });
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/creates db-0 on v2/);
    await s.wait(1000);
    await s.ask(s.ann.control('abort'));
    await s.until(() => s.run.result);
    expect(await s.complete(s.ann.retry())).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'a missing pod makes way for a lower one that was Ready between two crashes',
  { database: false, strategy: 'OnDelete', spec: { minReadySeconds: 4 } },
  async (s) => {
    const remove = (pod: string) => s.given(`${pod} is deleted`, () => s.cluster.api.delete('fault', 'pods', pod));
    await s.ask(s.ann.rollout('exiting'));
    remove('db-1');
    expect(await s.end()).toMatchObject({ result: 'failed' });
    remove('db-2');
    remove('db-1');
    await s.reach(/creates db-1/);
    await s.wait(400);
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
    expect(s.givenImage('v2')).toEqual(['db-1', 'db-2', 'db-0']);
  },
);

scenario(
  'a Ready pod beyond the count does not keep a database that is down from being repaired',
  { replicas: 2, strategy: 'OnDelete' },
  async (s) => {
    s.given('db-0 is down, and db-1 is scaled away by hand', () => {
      s.kubelet.crash('db-0', 'db', 3_600_000);
      s.database.members.delete('db-1');
    });
    await s.wait(1000);
    s.world.edit({ replicas: 1 });
    await s.wait(1000);
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  },
);

scenario('a new pod whose own eviction is granted is not included', { proxies: 1, adopted: true }, async (s) => {
  s.cluster.api.delete('fault', 'pods', 'db-2');
  await s.reach(/creates db-2/);
  s.given('db-2 lags', () => s.database.behind.add('db-2'));
  await s.wait(5000);
  s.given('its eviction is granted by a budget that someone has loosened, and takes 3 s', () => {
    const { status } = s.cluster.api.get('poddisruptionbudgets', 'db');
    s.cluster.api.setStatus('disruption', 'poddisruptionbudgets', 'db', { ...status, disruptionsAllowed: 1 });
    expect(s.cluster.disruption.evict('db-2', 3000)).toBe(true);
    s.database.behind.clear();
  });
  await s.wait(2000);
  expect(s.cluster.proxies[0].excluded).toContain('db-2');
  await s.until(() => s.run.result);
});

scenario(
  "a budget that still lists the old pod's eviction does not keep the new pod excluded",
  { proxies: 1, adopted: true, admission: true, images: { v1: { shutdownMs: 2000 } } },
  async (s) => {
    s.given('the disruption controller stalls');
    s.cluster.disruption.stalledUntil = s.world.now + 30_000;
    void s.drain('db-2');
    await s.reach(/includes db-2/);
    expect(s.cluster.api.get('poddisruptionbudgets', 'db').status.disruptedPods).toHaveProperty('db-2');
  },
);

scenario('a new agent does not include a pod that has replaced the one that soaked', { proxies: 1 }, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('the proxy refuses to include', () => (s.cluster.proxies[0].refuses = 'include'));
  await s.until(() => s.step?.phase === 'include');
  s.killAgent({ downMs: 3000 });
  await s.wait(100);
  s.given('the proxy works again', () => (s.cluster.proxies[0].refuses = undefined));
  s.world.edit({ image: 'unready' });
  expect(await s.end()).toMatchObject({ result: 'failed' });
  expect(s.cluster.proxies[0].excluded).toContain('db-2');
});

scenario('a scale is refused while a pod of an aborted rollout is about to come back as it was', {}, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-1 is Ready/);
  await s.ask(s.ann.control('abort'));
  await s.until(() => s.run.result);
  s.given('db-0 is deleted, and the controller is slow', () => {
    s.cluster.controller.stalledUntil = s.world.now + 5000;
    s.cluster.api.delete('fault', 'pods', 'db-0');
  });
  await s.wait(1000);
  expect((await s.ask(s.ann.scale(4))).refused).toMatch(/db-3 would start on revision db-v2/);
});

scenario('a scale after a rollout that was aborted in its last soak outlasts a failed probe', {}, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-0 is Ready/);
  await s.ask(s.ann.control('abort'));
  await s.until(() => s.run.result);
  await s.ask(s.ann.scale(4));
  await s.reach(/Adding db-3/);
  s.given('db-1 fails its probe', () => s.kubelet.failProbe('db-1', 3000));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario(
  'a rewrite that keeps the new revision from being recorded is warned of',
  { adopted: true, policy: { rollout: { order: 'leader-last' } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-0 is Ready/);
    s.given('a webhook rewrites images', () => (s.cluster.rewritesImages = true));
    await s.end();
    expect(s.events('TemplateRewritten').at(-1)?.message).toMatch(/evicted comes back on revision db-v1$/);
  },
);

scenario(
  'a run halts at a full quota, though its choice of pod changes meanwhile',
  { strategy: 'OnDelete', policy: { rollout: { readyTimeout: '30s' } } },
  async (s) => {
    s.given('the disruption controller is slow', () => (s.cluster.disruption.stalledUntil = s.world.now + 5000));
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/Replacing db-2/);
    s.given('the quota shrinks, and db-2 comes to lead', () => {
      s.cluster.quota.set({ pods: 1 });
      s.database.prefer('db-2');
    });
    await s.wait(60_000);
    expect([s.run.failure?.message, s.taken]).toEqual([expect.stringMatching(/^gate new-pod stayed shut/), []]);
  },
);

scenario(
  "an install's wait for its peers is not held against a pod that then fails one probe",
  { empty: true, spec: { minReadySeconds: 30 }, policy: { rollout: { readyTimeout: '20s' } } },
  async (s) => {
    await s.ask(s.ann.install('v1'));
    await s.reach(/creates db-1/);
    s.given('db-0 fails its probe', () => s.kubelet.failProbe('db-0', 500));
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'a scale-in waits for the controller, which waits out the minReadySeconds of a lower pod',
  { database: false, spec: { minReadySeconds: 30 }, policy: { rollout: { readyTimeout: '20s' } } },
  async (s) => {
    await s.ask(s.ann.scale(2));
    await s.reach(/sets db to replicas 2/);
    s.given('db-1 is deleted', () => s.cluster.api.delete('fault', 'pods', 'db-1'));
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario(
  'a scale-in ends though a count that crossed it has left two unready pods beyond the count',
  { replicas: 5 },
  async (s) => {
    await s.ask(s.ann.scale(3));
    await s.reach(/db-4 has left/);
    s.given('the controller is slow', () => (s.cluster.controller.stalledUntil = s.world.now + 5000));
    s.given('db-4 is back, with no member', () =>
      s.cluster.controller.createPod(s.set, 'db-4', s.cluster.api.get('controllerrevisions', 'db-v1')),
    );
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    await s.until(() => s.cluster.api.list('pods').filter(({ metadata }) => /^db-/.test(metadata.name)).length === 3);
  },
);

scenario(
  'a quorum that rests on pods of a failed template is an outage, though they have yet to crash',
  { replicas: 5, strategy: 'OnDelete', management: 'Parallel' },
  async (s) => {
    expect(await s.complete(s.ann.rollout('exiting'))).toMatchObject({ result: 'failed' });
    s.given('all but db-0 are deleted', () => {
      for (const pod of ['db-1', 'db-2', 'db-3', 'db-4']) s.cluster.api.delete('fault', 'pods', pod);
    });
    await s.reach(/creates db-/);
    await s.wait(500);
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
    expect(s.events('StepStarted').at(-4)?.message).toBe('Replacing db-1: it has just crashed, so it goes first');
  },
);

scenario(
  'a pod that breaks as the run begins, beside one that has just crashed, shows an outage',
  {
    replicas: 4,
    strategy: 'OnDelete',
    management: 'Parallel',
    readyNeedsLeader: true,
    policy: { rollout: { readyTimeout: '20s' } },
  },
  async (s) => {
    s.world.edit({ image: 'exiting' });
    for (const pod of ['db-3', 'db-0', 'db-2']) {
      s.given(`${pod} is deleted`, () => s.cluster.api.delete('fault', 'pods', pod));
      await s.wait(300);
    }
    await s.wait(400);
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  },
);

scenario('a switchover succeeds if leadership goes to another set just as it starts', { sibling: 2 }, async (s) => {
  const asked = s.ann.switchover();
  await s.reach(/takes the lock/);
  s.given('far-0 comes to lead', () => s.database.prefer('far-0'));
  await s.ask(asked);
  await s.until(() => s.run?.result);
  expect(s.run).toMatchObject({ result: 'succeeded', summary: 'Now far-0 leads.' });
});

scenario(
  'a new agent whose first writes fail keeps the lock until the end of the run is stored',
  { adopted: true, admission: true, proxies: 1, topology: 'leaderless' },
  async (s) => {
    const { network } = s.world;
    void s.drain('db-1', 1);
    await s.reach(/excludes db-1/);
    s.given('the journal cannot be written', () => (network.journalFull = true));
    s.killAgent();
    await s.reach(/AgentResumed/);
    await s.wait(2000);
    s.given('the journal can be written again', () => (network.journalFull = false));
    s.killAgent();
    await s.until(() => s.run.result);
    expect(s.run.summary).toBe('No pod was replaced, and all that was prepared for it is undone.');
  },
);

scenario('the budget follows the members while the journal cannot be written', {}, async (s) => {
  const { network } = s.world;
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/RunStarted/);
  s.given('the journal cannot be written', () => (network.journalFull = true));
  await s.until(() => s.budget === 2);
  s.given('db-0 falls behind', () => s.database.behind.add('db-0'));
  await s.wait(2000);
  expect(s.budget).toBe(3);
  s.given('db-0 catches up', () => s.database.behind.delete('db-0'));
  s.given('the journal can be written again', () => (network.journalFull = false));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario('the guard leaves an extra pod that someone has made a voter', { adopted: true, guarded: true }, async (s) => {
  const body = { spec: { replicas: 4 } };
  s.given('db-3 is added to the voters', () => s.database.members.set('db-3', 'voter'));
  s.given('Helm raises the count', () => s.cluster.api.patch('helm', 'statefulsets', 'db', { type: 'merge', body }));
  await s.wait(10_000);
  expect(s.set.spec.replicas).toBe(4);
  expect((await s.status()).conditions.Degraded).toBe('True ReplicasNotRepaired');
  const accepted = { metadata: { annotations: { [ANNOTATION.replicas]: '4' } } };
  s.given('adopt accepts the count', () =>
    s.cluster.api.patch('ann', 'statefulsets', 'db', { type: 'merge', body: accepted }),
  );
  expect(await s.complete(s.ann.scale(3))).toMatchObject({ result: 'succeeded' });
  expect([s.set.spec.replicas, s.database.voters]).toEqual([3, ['db-0', 'db-1', 'db-2']]);
});

scenario('a change by admission stays pending through runs that roll nothing', { adopted: true }, async (s) => {
  s.given('a policy engine begins to rewrite images', () => (s.cluster.rewritesImages = true));
  expect(await s.complete(s.ann.scale(4))).toMatchObject({ result: 'succeeded' });
  expect(await s.complete(s.ann.scale(3))).toMatchObject({ result: 'succeeded' });
  await s.wait(30_000);
  expect(s.taken).toEqual(['db-3']);
  expect((await s.status()).conditions.Degraded).toBe('True RolloutBlocked');
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
});

scenario(
  'a release holds though the journal has yet to store what admission made of the template',
  { replicas: 1, database: false },
  async (s) => {
    const { network } = s.world;
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/deletes db-0/);
    s.given('the journal cannot be written', () => (network.journalFull = true));
    s.given('a policy engine begins to rewrite images', () => (s.cluster.rewritesImages = true));
    await s.reach(/sets db to image mirror/);
    await s.wait(1500);
    await s.ask(s.ann.releaseOffline());
    await s.wait(1000);
    s.given('the journal can be written again', () => (network.journalFull = false));
    await s.until(() => s.run.result);
    expect([s.run.result, s.partition]).toEqual(['aborted', 0]);
  },
);

scenario(
  'a repair is taken in the moment for which crashing pods are Ready',
  { strategy: 'OnDelete', management: 'Parallel' },
  async (s) => {
    s.world.edit({ image: 'exiting' });
    s.given('every pod is deleted', () => {
      for (const pod of ['db-0', 'db-1', 'db-2']) s.cluster.api.delete('fault', 'pods', pod);
    });
    await s.reach(/no longer Ready/);
    await s.wait(500);
    await s.until(() => s.cluster.api.list('pods').some(isReady));
    s.given('no member answers', () => (s.database.loginRefused = true));
    const { refused } = await s.ask(s.ann.rollout('v2'));
    expect(refused).toBeUndefined();
    s.given('the members answer again', () => (s.database.loginRefused = false));
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario("one pod's crash does not excuse a database that cannot be asked", {}, async (s) => {
  await s.wait(60_000);
  expect(await s.complete(s.ann.rollout('exiting'))).toMatchObject({ result: 'failed' });
  s.given('the login is refused', () => (s.database.loginRefused = true));
  expect((await s.ask(s.ann.rollout('v2'))).refused).toMatch(/cannot be asked: the login was refused/);
});
