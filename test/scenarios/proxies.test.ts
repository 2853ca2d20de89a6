import { expect } from 'vitest';
import { Person } from '../sim/person.js';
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
  await s.until(() => !s.memory.orders.late);
  s.given('a person excludes db-2', () => proxy.excluded.add('db-2'));
  await s.wait(10_000);
  expect(proxy.excluded.delete('db-2')).toBe(true);
});

scenario('a pod that has passed one check of the proxy is put to use without waiting for more', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  const rising = new Set<string>();
  const [observe, order] = [proxy.observe.bind(proxy), proxy.order.bind(proxy)];
  s.given('the proxy wants more checks than any time-out allows', () => {
    proxy.observe = (backends) => {
      const state = observe(backends);
      for (const pod of rising) Object.assign(state.backends[pod], { up: false, rising: true });
      return state;
    };
    proxy.order = (verb, pod = '') => {
      if (verb === 'include' && !rising.delete(pod)) rising.add(pod);
      order(verb, pod);
    };
  });
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect([[...rising], s.events('ProxyTimeout')]).toEqual([[], []]);
});

scenario('a slow proxy is told of as trouble only once it fails', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  const order = proxy.order.bind(proxy);
  s.given('the proxy takes orders, and is slow to show them', () => (proxy.order = () => undefined));
  await s.ask(s.ann.rollout('v2'));
  await s.wait(5000);
  expect((await s.status()).waiting.message).toMatch(/^asked to exclude db-2 at [^;]+: not yet confirmed$/);
  s.given('it refuses them', () => Object.assign(proxy, { order, refuses: 'exclude' }));
  await s.wait(5000);
  expect((await s.status()).waiting.message).toMatch(/^cannot yet exclude db-2 at .+: connection refused$/);
  s.given('it works again', () => (proxy.refuses = undefined));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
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
    if (!s.memory?.orders.exclusions.length || s.budget !== 3) return {};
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
    expect(s.step).toMatchObject({ pod: 'db-2', phase: 'include' });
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
  await s.complete(s.ann.rollout('unpullable'));
  expect(s.memory.orders.exclusions).toMatchObject([{ pod: 'db-2' }]);
  s.given('the proxy is removed', () => s.cluster.api.erase('someone', 'pods', s.cluster.proxies.pop()!.name));
  const run = await s.complete(s.ann.rollout('v2', { policy: { proxies: [] } }));
  expect([run.result, s.memory.orders.exclusions]).toEqual(['succeeded', []]);
  expect(s.events('ProxyTimeout')).toEqual([]);
});

scenario('the next run releases a hold through the proxy of the last', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('the first hold takes 30 s', () => (proxy.delays = { verb: 'hold', ms: 30_000 }));
  await s.complete(s.ann.rollout('v2'));
  await s.complete(s.ann.rollout('v3', { policy: { proxies: [] } }));
  expect(s.world.journal().run.policy.proxies).toHaveLength(1);
  await s.reach(/An order to hold/);
  await s.until(() => !proxy.held);
});

const TO_LEADER = { proxies: 1, routes: 'leader' } as const;

scenario('a pod that is elected in its soak gets the route to the leader', TO_LEADER, async (s) => {
  const [proxy] = s.cluster.proxies;
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  expect([...proxy.excluded]).toEqual(['db-2']);
  s.given('db-2 is elected', () => (s.database.leader = 'db-2'));
  await s.wait(1000);
  expect([s.step.phase, ...proxy.excluded]).toEqual(['soak']);
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario('a pod that a person keeps from the route to the leader is not made leader', TO_LEADER, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('db-1 leads, and a person has excluded db-2', () => {
    s.database.leader = 'db-1';
    proxy.excluded.add('db-2');
  });
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect(s.events('HandedOver').map(({ message }) => message.split(' ')[0])).toEqual(['db-0', 'db-1']);
  expect(proxy.excluded.delete('db-2')).toBe(true);
});

scenario(
  'with no leader known, nothing is excluded from the route to the leader',
  { ...TO_LEADER, database: false },
  async (s) => {
    s.cluster.on('order', (_, verb) => s.world.violate('promise 2', `an order to ${verb}`));
    const { plan } = await s.ask(s.ann.rollout('v2'));
    expect(plan.findings.at(-1).message).toMatch(/routes to the leader, and the engine does not tell who that is/);
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario('the old leader is drained, though a gate shuts after its hand-over', TO_LEADER, async (s) => {
  s.cluster.once('handover', () => {
    s.given('db-2 falls behind for a second', () => s.database.behind.add('db-2'));
    s.cluster.after(1000, () => s.database.behind.clear());
    const drainedAt = s.world.now + 5000;
    s.cluster.proxies[0].inFlight = (pod) => Number(pod === 'db-0' && s.world.now < drainedAt);
  });
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect(s.run.steps.at(-1).times.drain).toBeGreaterThan(2000);
});

scenario('no proxy is expected to route to an arbiter', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  const [members, backends] = [s.database.observe.bind(s.database), proxy.observe.bind(proxy)];
  s.given('db-2 is an arbiter, which the proxy does not list', () => {
    const arbiter = (member) => (member.pod === 'db-2' ? { ...member, role: 'arbiter', canLead: false } : member);
    s.database.observe = () => ({ ...members(), members: members().members.map(arbiter) });
    proxy.observe = (all) => backends(all.filter(({ name }) => name !== 'db-2'));
    proxy.inFlight = () => 0;
  });
  const { plan } = await s.ask(s.ann.rollout('v2'));
  expect([plan.findings, (await s.end()).result, s.events('ProxyTimeout')]).toEqual([[], 'succeeded', []]);
});

scenario(
  'the last pod is scaled away with no wait for another route',
  { ...QUICK, replicas: 1, database: false },
  async (s) => {
    expect(await s.complete(s.ann.scale(0))).toMatchObject({ result: 'succeeded' });
    expect(s.events('ProxyTimeout')).toEqual([]);
    expect((await s.ask(s.ann.rollout('v2'))).refused).toMatch(/^db has 0 replicas/);
  },
);

scenario('late orders are not looked out for without end', { ...QUICK, proxies: 2 }, async (s) => {
  const [proxy, silent] = s.cluster.proxies;
  proxy.delays = { verb: 'exclude', ms: 100 };
  await s.complete(s.ann.rollout('v2'));
  expect(s.memory.orders.late).toBeDefined();
  s.given('proxy-1 stops answering', () => (silent.refuses = 'all'));
  await s.wait(10 * 60_000);
  s.given('a person excludes db-2', () => proxy.excluded.add('db-2'));
  await s.wait(10_000);
  expect(proxy.excluded.delete('db-2')).toBe(true);
});

scenario('the hold of another hand-over is not taken for a late one', { ...QUICK, sibling: 2 }, async (s) => {
  const [proxy] = s.cluster.proxies;
  proxy.delays = { verb: 'hold', ms: 100 };
  await s.complete(s.ann.rollout('v2'));
  expect(s.memory.orders.late).toMatchObject({ holdAt: { length: 1 } });
  const known = s.events('LateOrder').length;
  s.given('far-1 leads, and is slow to hand over', () => (s.database.leader = 'far-1'));
  s.world.beforeChange = () => (proxy.held && s.database.leader === 'far-1' ? { delayMs: 4000 } : {});
  await s.ask(new Person(s.world, 'ann', 'far').rollout('v2'));
  await s.until(() => s.runOf('far')?.result);
  expect(s.events('LateOrder')).toHaveLength(known);
});

scenario(
  "a release that is tried again does not end another set's hold",
  { proxies: 2, sibling: 2, policy: { rollout: { minReady: '1s', proxyTimeout: '5s' } } },
  async (s) => {
    const [proxy, stuck] = s.cluster.proxies;
    s.given('proxy-1 takes no release', () => (stuck.refuses = 'release'));
    await s.complete(s.ann.rollout('v2'));
    expect(s.memory.orders.hold).toBeDefined();
    const held: boolean[] = [];
    s.cluster.on('handover', () => held.push(proxy.held));
    s.given('far-1 leads, and is slow to hand over', () => (s.database.leader = 'far-1'));
    const handOver = s.database.handOver.bind(s.database);
    s.database.handOver = (...args) => new Promise((done) => s.cluster.after(3000, () => done(handOver(...args))));
    await s.ask(new Person(s.world, 'ann', 'far').rollout('v2'));
    await s.until(() => held.length > 0);
    expect(held).toEqual([true]);
    s.given('proxy-1 obeys again', () => (stuck.refuses = undefined));
    await s.until(() => s.runOf('far')?.result && !s.memory.orders.hold);
  },
);

scenario(
  'a proxy that would not exclude the leader still holds for its hand-over',
  { ...QUICK, policy: { rollout: { minReady: '1s', proxyTimeout: '5s' } } },
  async (s) => {
    const [proxy] = s.cluster.proxies;
    const held: boolean[] = [];
    s.cluster.on('handover', () => held.push(proxy.held));
    s.given('the proxy takes no exclusion', () => (proxy.refuses = 'exclude'));
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
    expect(held).toEqual([true]);
  },
);

const IMPATIENT = { proxies: 2, policy: { rollout: { minReady: '1s', readyTimeout: '20s', proxyTimeout: '5s' } } };

scenario('the last pod that a proxy pod uses is not taken', IMPATIENT, async (s) => {
  const [, proxy] = s.cluster.proxies;
  s.given('a person takes db-0 and db-1 out of proxy-1', () => ['db-0', 'db-1'].forEach((pod) => proxy.takeOut(pod)));
  const { plan } = await s.ask(s.ann.rollout('v2'));
  expect(plan.findings).toMatchObject([
    { level: 'warning', message: expect.stringMatching(/proxy-1 does not use db-0 .*, db-1 /) },
  ]);
  expect(plan.waits).toMatchObject([{ gate: 'last-route' }]);
  expect(await s.end()).toMatchObject({ result: 'failed', failure: { reason: 'GateShut' } });
  expect([s.taken, proxy.inUse, s.events('ProxyTimeout')]).toEqual([[], ['db-2'], []]);

  s.given('db-1 is put back', () => proxy.putBack('db-1'));
  expect(await s.complete(s.ann.retry())).toMatchObject({ result: 'succeeded' });
  expect([...proxy.excluded]).toEqual(['db-0']);
});

scenario('a pod that becomes the last route while it drains is included at once', QUICK, async (s) => {
  const [proxy] = s.cluster.proxies;
  proxy.inFlight = (pod) => Number(pod === 'db-2' && s.events('StepAbandoned').length === 0);
  await s.ask(s.ann.rollout('v2'));
  await s.until(() => s.step?.phase === 'drain');
  s.given('a person takes db-0 and db-1 out', () => ['db-0', 'db-1'].forEach((pod) => proxy.takeOut(pod)));
  await s.wait(1000);
  expect([s.taken, proxy.inUse]).toEqual([[], ['db-2']]);
  s.given('both are put back', () => ['db-0', 'db-1'].forEach((pod) => proxy.putBack(pod)));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario('the leader stays if its proxy would use no other', { ...IMPATIENT, routes: 'leader' }, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('a person takes db-1 and db-2 out', () => ['db-1', 'db-2'].forEach((pod) => proxy.takeOut(pod)));
  const { failure } = await s.complete(s.ann.rollout('v2'));
  expect(failure.message).toMatch(/gate last-route stayed shut for db-0: .* would not use the next leader/);
  expect([s.taken, proxy.inUse]).toEqual([['db-2', 'db-1'], ['db-0']]);
});

scenario('the last follower in use is not made leader', { ...QUICK, routes: 'followers' }, async (s) => {
  const [proxy] = s.cluster.proxies;
  s.given('db-2 leads, and a person has taken db-1 out', () => {
    s.database.leader = 'db-2';
    proxy.takeOut('db-1');
  });
  const { plan } = await s.ask(s.ann.rollout('v2'));
  expect(plan.steps[0]).toMatchObject({ pod: 'db-2', handoverTo: 'db-1' });
  await s.reach(/db-1 has taken over/);
  s.given('db-1 is put back', () => proxy.putBack('db-1'));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario('a proxy that lists none of the pods is refused', QUICK, async (s) => {
  s.given('the proxy has other servers', () => (s.cluster.proxies[0].observe = () => ({ backends: {}, held: false })));
  expect((await s.ask(s.ann.rollout('v2'))).refused).toMatch(/lists none of the pods of db/);
  expect(s.taken).toEqual([]);
});

scenario('the status names a healthy member that a proxy does not use', { ...QUICK, adopted: true }, async (s) => {
  const [proxy] = s.cluster.proxies;
  const degraded = async () => (await s.status()).details.find(({ type }) => type === 'Degraded');
  const named = { reason: 'MemberUnused', message: expect.stringMatching(/does not use db-0 \(excluded\), though it/) };
  s.given('a person takes db-0 out', () => proxy.takeOut('db-0'));
  await s.wait(10_000);
  expect(await degraded()).toMatchObject(named);
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  expect(s.taken).toEqual(['db-2']);
  s.given('db-0 is put back', () => proxy.putBack('db-0'));
  await s.end();
  await s.wait(10_000);
  expect(await degraded()).toMatchObject({ status: 'False' });
  expect(s.events('MemberUnused')).not.toEqual([]);
});

scenario('a soaking pod is not excluded again at a proxy that has no other', { proxies: 1 }, async (s) => {
  const [proxy] = s.cluster.proxies;
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('the proxy reloads, and a person takes the other pods out', () => {
    proxy.reload();
    for (const pod of ['db-0', 'db-1']) proxy.takeOut(pod);
  });
  await s.wait(2000);
  expect(proxy.inUse).toEqual(['db-2']);
  s.given('they are put back', () => ['db-0', 'db-1'].forEach((pod) => proxy.putBack(pod)));
  await s.wait(2000);
  expect(proxy.inUse).toEqual(['db-0', 'db-1']);
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario("a proxy's only server is not excluded again while its member cannot be asked", { proxies: 1 }, async (s) => {
  const [proxy] = s.cluster.proxies;
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('the login is refused, the proxy reloads, and a person takes the other pods out', () => {
    s.database.loginRefused = true;
    proxy.reload();
    for (const pod of ['db-0', 'db-1']) proxy.takeOut(pod);
  });
  await s.wait(2000);
  expect(proxy.inUse).toEqual(['db-2']);
  s.given('all is put right', () => {
    s.database.loginRefused = false;
    for (const pod of ['db-0', 'db-1']) proxy.putBack(pod);
  });
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});
