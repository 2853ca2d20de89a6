import { expect } from 'vitest';
import type { Member } from '../../agent/core/model/topology.js';
import { scenario, type Stage } from './stage.js';

const QUICK = { proxies: 1, strategy: 'OnDelete', policy: { rollout: { minReady: '0s' } } } as const;
const triedOn = (s: Stage) => s.events('HandingOver').map(({ message }) => message.split(' ').at(-1));

/** Adds to what the engine reports of these members. */
function report(s: Stage, pods: string[], facts: Partial<Member>) {
  const observe = s.database.observe.bind(s.database);
  s.database.observe = () => {
    const seen = observe();
    return { ...seen, members: seen.members.map((one) => (pods.includes(one.name) ? { ...one, ...facts } : one)) };
  };
}

function bar(s: Stage, ...pods: string[]) {
  s.given(`${pods.join(' and ')} may never lead`, () => pods.forEach((pod) => s.database.barred.add(pod)));
  report(s, pods, { neverLeads: true, whyNotLead: 'it is tagged nofailover' });
}

scenario('a hand-over that stalls clients goes to another candidate next', QUICK, async (s) => {
  s.given('hand-overs are ignored', () => (s.database.handOvers = 'ignored'));
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/releases/);
  s.given('hand-overs work', () => (s.database.handOvers = 'work'));
  const { result, steps } = await s.end();
  expect([result, triedOn(s), s.database.leader]).toEqual(['succeeded', ['db-1', 'db-2'], 'db-2']);
  // The try that failed held requests too, and for longer.
  expect(steps.at(-1).holds.map((ms) => ms > 500)).toEqual([true, false]);
});

scenario('with no other candidate a stall is not repeated, even by a new agent', QUICK, async (s) => {
  bar(s, 'db-1');
  s.given('hand-overs are ignored', () => (s.database.handOvers = 'ignored'));
  await s.ask(s.ann.rollout('v2'));
  await s.until(() => s.step?.tasks.some((task) => task.stalled));
  s.killAgent();
  expect((await s.end()).summary).toMatch(/after a hand-over.*no other member took over.*Clients had to wait/);
  expect([triedOn(s), s.database.leader]).toEqual([['db-2'], 'db-0']);
});

scenario('a refusal that takes 2 s is a stall too, and the engine is told whom it was for', QUICK, async (s) => {
  const handOver = s.database.handOver.bind(s.database);
  const asked: unknown[] = [];
  s.given('db-1 is refused as a successor, after 2 s');
  s.database.handOver = (from, candidates, failed) => {
    asked.push({ candidates, failed });
    if (candidates[0] !== 'db-1') return handOver(from, candidates);
    return new Promise((_, refuse) => s.cluster.after(2000, () => refuse(new Error('db-1 did not catch up'))));
  };
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect(asked).toEqual([
    { candidates: ['db-1', 'db-2'], failed: [] },
    { candidates: ['db-2'], failed: ['db-1'] },
  ]);
});

scenario('a hand-over that is refused at once is repeated as it was', QUICK, async (s) => {
  s.given('hand-overs are refused', () => (s.database.handOvers = 'refused'));
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/releases/);
  s.given('hand-overs work', () => (s.database.handOvers = 'work'));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  expect(triedOn(s)).toEqual(['db-1', 'db-1']);
});

for (const [onProxyTimeout, result, tries] of [
  ['continue', 'succeeded', 2],
  ['halt', 'failed', 1],
] as const) {
  const policy = { rollout: { minReady: '0s', onProxyTimeout } };
  scenario(
    `under ${onProxyTimeout} a hold that fails slowly is not insisted on again`,
    { ...QUICK, policy },
    async (s) => {
      s.given('holds are refused, the first after 2 s', () => (s.cluster.proxies[0].refuses = 'hold'));
      const fates = [{ delayMs: 2000 }];
      s.world.beforeChange = () => (s.memory?.orders.hold && fates.pop()) ?? {};
      expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result });
      expect(triedOn(s)).toHaveLength(tries);
      const warned = s.world.journal().events.some(({ reason }) => reason === 'HoldFailed');
      expect(warned).toBe(result === 'succeeded');
    },
  );
}

scenario('a leader that nobody could ever replace is refused before any pod goes', QUICK, async (s) => {
  bar(s, 'db-1', 'db-2');
  const answer = JSON.stringify(await s.ask(s.ann.rollout('v2')));
  expect(answer).toMatch(/no other member could take over. db-1, db-2: it is tagged nofailover.*--skip-gate successor/);
  await s.wait(30_000);
  expect([s.taken, s.run]).toEqual([[], undefined]);
});

scenario(
  'a member that never leads is rolled, and is not planned as a successor',
  { policy: QUICK.policy },
  async (s) => {
    bar(s, 'db-1');
    const { plan } = await s.ask(s.ann.rollout('v2'));
    expect(plan.steps.at(-1)).toMatchObject({ pod: 'db-0', handoverTo: 'db-2' });
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect(triedOn(s)).toEqual(['db-2']);
  },
);

scenario('status and the plan say what the database reports', { policy: QUICK.policy, adopted: true }, async (s) => {
  report(s, ['db-1', 'db-2'], { note: 'it has a restart pending' });
  await s.wait(60_000);
  expect((await s.status()).message).toMatch(/Ready\. db-1, db-2: it has a restart pending\.$/);
  const { plan } = await s.ask(s.ann.rollout('v2'));
  expect(plan.findings).toContainEqual(
    expect.objectContaining({ level: 'warning', message: 'db-1, db-2: it has a restart pending.' }),
  );
  await s.end();
});

scenario(
  'a learner outside the namespace, which cannot be asked, shuts no gate',
  { policy: QUICK.policy },
  async (s) => {
    const observe = s.database.observe.bind(s.database);
    const learner = { name: 'far', role: 'learner', health: 'unknown', canLead: false, joining: true } as const;
    s.database.observe = () => ({ ...observe(), members: [...observe().members, learner] });
    expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  },
);

scenario('members that lag after a hand-over are settling, until that has lasted too long', QUICK, async (s) => {
  await s.ask(s.ann.switchover());
  await s.until(() => s.events('HandingOver').length > 0);
  s.given('db-0 is slow to follow', () => s.database.behind.add('db-0'));
  await s.wait(5000);
  expect((await s.status()).message).toBe('the members are settling after the hand-over');
  await s.wait(20_000);
  expect((await s.status()).message).toMatch(/db-0 is lagging/);
  s.given('db-0 catches up', () => s.database.behind.delete('db-0'));
  await s.end();
});

scenario('a gate that shuts for a moment after a hand-over raises no alarm', QUICK, async (s) => {
  await s.ask(s.ann.restartPods(['db-0']));
  await s.until(() => s.database.leader !== 'db-0');
  s.given('db-2 is slow to follow', () => s.database.behind.add('db-2'));
  await s.wait(3000);
  expect((await s.status()).waiting).toMatchObject({ message: 'the members are settling after the hand-over' });
  expect(s.taken).toEqual([]);
  s.given('db-2 catches up', () => s.database.behind.delete('db-2'));
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario(
  'what a route to the leader said before a hand-over is not held against the new leader',
  { ...QUICK, routes: 'leader', adopted: true },
  async (s) => {
    const [proxy] = s.cluster.proxies;
    const observe = proxy.observe.bind(proxy);
    const slowly = (backends) => new Promise((done) => s.cluster.after(200, () => done(observe(backends))));
    s.given('the proxy answers after the database', () => Object.assign(proxy, { observe: slowly }));
    await s.wait(60_000);
    await s.complete(s.ann.switchover());
    await s.wait(10_000);
    expect(s.events('MemberUnused')).toEqual([]);
  },
);
