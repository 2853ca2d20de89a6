// New pods that the cluster would refuse, and what `doctor`, `--dry-run` and the run each say of a blocked set.
import { expect } from 'vitest';
import { templateHash } from '../../shared/statefulset.js';
import { templateOf } from '../sim/model/objects.js';
import { scenario, type Stage } from './stage.js';

const QUICK = { policy: { rollout: { minReady: '1s', readyTimeout: '1m' } } };
const STORAGE = 'requests.ephemeral-storage';

const limit = (s: Stage, limits: object) =>
  s.given(`the quota is ${JSON.stringify(limits)}`, () => s.cluster.quota.set(limits));
const podCount = (s: Stage) => s.cluster.api.list('pods').length;
const doctor = async (s: Stage) =>
  (await s.ask(s.ann.request('check', { purpose: 'rollout', policy: s.world.policy }))).findings;

scenario('a pod that the quota would refuse is found before anything is written', QUICK, async (s) => {
  limit(s, { [STORAGE]: 100 });
  expect((await s.ask(s.ann.rollout('greedy'))).refused).toMatch(/db-2 would be refused: exceeded quota: cap/);
  limit(s, { [STORAGE]: 500 });
  expect((await s.ask(s.ann.rollout('greedy'))).refused).toMatch(/After db-2, db-1, a new pod db-0 would be refused/);
  expect(s.set.metadata.generation).toBe(1);
  limit(s, { [STORAGE]: 600 });
  expect(await s.complete(s.ann.rollout('greedy'))).toMatchObject({ result: 'succeeded' });
});

scenario('a full quota lets a pod be replaced, and none be added', QUICK, async (s) => {
  limit(s, { pods: podCount(s) });
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded' });
  expect((await s.ask(s.ann.scale(4))).refused).toMatch(/db-3 would be refused/);
  limit(s, { pods: podCount(s) + 1 });
  expect((await s.ask(s.ann.scale(5))).refused).toMatch(/After db-3, a new pod db-4 would be refused/);
  expect(s.database.members.size).toBe(3);
});

scenario('a quota that shrinks in mid-run keeps the next healthy pod until it is lifted', QUICK, async (s) => {
  await s.ask(s.ann.rollout('greedy'));
  await s.reach(/db-2 is Ready/);
  limit(s, { [STORAGE]: 200 });
  await s.wait(40_000);
  expect((await s.status()).waiting).toMatchObject({ gate: 'new-pod', message: expect.stringContaining('quota') });
  expect(s.taken).toEqual(['db-2']);
  limit(s, {});
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario('a halt names the lasting cause, though another gate has shut at the last moment', QUICK, async (s) => {
  await s.ask(s.ann.scale(5));
  await s.reach(/creates db-3/);
  limit(s, { pods: podCount(s) });
  await s.wait(55_000);
  s.given('db-0 fails its probe', () => s.kubelet.failProbe('db-0', 60_000));
  const { failure } = await s.end();
  expect(failure.message).toMatch(/^gate pods-ready .*; gate new-pod is shut too: .*exceeded quota/);
});

scenario(
  'a change to an adopted set stays pending while its pod would be refused',
  { ...QUICK, adopted: true },
  async (s) => {
    limit(s, { [STORAGE]: 100 });
    s.world.edit({ image: 'greedy' });
    await s.wait(20_000);
    expect((await s.status()).conditions.Degraded).toBe('True RolloutBlocked');
    expect(s.taken).toEqual([]);
    limit(s, {});
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);

scenario('a broken pod is replaced though the quota refuses healthy ones', QUICK, async (s) => {
  s.given('db-2 fails its probe', () => s.kubelet.failProbe('db-2', 3_600_000));
  await s.wait(5000);
  limit(s, { [STORAGE]: 200 });
  const { failure } = await s.complete(s.ann.rollout('greedy'));
  expect(failure.message).toMatch(/gate new-pod stayed shut for db-1/);
  expect(s.taken).toEqual(['db-2']);
});

scenario('a pod that failed its step and serves again is kept if its successor would be refused', QUICK, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('db-2 crashes once', () => s.kubelet.crash('db-2', 'sidecar'));
  expect(await s.end()).toMatchObject({ result: 'failed' });
  await s.wait(20_000);
  limit(s, { [STORAGE]: 100 });
  expect((await s.ask(s.ann.rollout('greedy'))).refused).toMatch(/db-2 would be refused: exceeded quota: cap/);
  expect(s.taken).toEqual(['db-2']);
});

function barFollowers({ database }: Stage) {
  const observe = database.observe.bind(database);
  const never = { canLead: false, neverLeads: true, whyNotLead: 'priority 0' };
  const barred = (member) => (member.role === 'follower' ? { ...member, ...never } : member);
  database.observe = () => ({ ...observe(), members: observe().members.map(barred) });
}

/** What is wrong, and what all three must say of it. Without a pattern, nothing blocks. */
const STATES: [string, (s: Stage) => unknown, RegExp?, number?][] = [
  ['a pod is broken', (s) => s.kubelet.failProbe('db-1', 3_600_000)],
  ['the quota is full', (s) => s.cluster.quota.set({ pods: podCount(s) })],
  ['the quota is overdrawn', (s) => s.cluster.quota.set({ pods: podCount(s) - 1 }), /exceeded quota: cap/],
  ['no follower may lead', barFollowers, /db-0 leads, and no other member could take over. db-1, db-2: priority 0/],
  [
    'two members are behind',
    (s) => ['db-1', 'db-2'].forEach((pod) => s.database.behind.add(pod)),
    /1 of 3 voters would be up, and 2 are needed: db-1 is lagging/,
  ],
  [
    'a lost voter waits behind a repair',
    (s) => (s.database.members.set('old-0', 'voter'), s.kubelet.crash('db-2', 'db', 3_600_000)),
    /old-0 is down/,
    4,
  ],
];

for (const [state, bringAbout, cause, replicas = 3] of STATES) {
  scenario(`all three agree when ${state}`, { ...QUICK, replicas }, async (s) => {
    s.given(state, () => bringAbout(s));
    await s.wait(5000);
    const blockers = (findings) => findings.filter(({ level }) => level === 'blocker');
    const change = { template: templateOf('db', 'v2'), base: templateHash(s.set.spec.template) };
    const request = { intent: { kind: 'rollout', change }, actor: 'ann', policy: s.world.policy };
    const plan = await s.ask(s.ann.request('plan', request));
    const said = [blockers(await doctor(s)), [...blockers(plan.findings), ...plan.waits]];
    const { refused } = await s.ask(s.ann.rollout('v2'));
    const stopped = refused ?? (await s.end()).failure?.message;
    const answers = [...said.map((all) => all.map(({ message }) => message).join()), stopped ?? ''];
    expect(answers).toEqual(Array(3).fill(cause ? expect.stringMatching(cause) : ''));
  });
}
