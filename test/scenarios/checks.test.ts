// `rollout.checks`, `notify`, and the record of waits.
import { expect } from 'vitest';
import { CHAT, PROMETHEUS } from '../sim/model/outside.js';
import { job, scenario, type Stage } from './stage.js';

const check = { name: 'errors', url: PROMETHEUS, query: "errors{pod='{{pod}}'}", max: 0.01, for: '20s' };
const rollout = { minReady: '2s', checks: [check] };
const CHECKED = { proxies: 1, policy: { rollout } };
const ROLLS_BACK = { proxies: 1, policy: { rollout, upgrade: { remediation: { retries: 0 } } } };
const notify = [{ url: { name: 'chat', key: 'value' }, when: ['halted', 'paused', 'succeeded'] }];

/** What Prometheus says of a pod that runs v2. */
function ofNewPods(s: Stage, values: () => string[]) {
  s.world.outside.values = (query) =>
    s.kubelet.lives.get(/'(.*)'/.exec(query)![1])?.image === 'v2' ? values() : ['0'];
}

scenario('each pod gets requests while it is checked, for the whole time', CHECKED, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.until(() => s.step?.phase === 'checks');
  await s.wait(10_000);
  expect(s.cluster.proxies[0].inUse).toContain('db-2');
  const { result, steps } = await s.end();
  expect([result, ...steps.map(({ times }) => times.checks >= 20_000)]).toEqual(['succeeded', true, true, true]);
});

scenario('a breach in one series fails the pod with its value, and it is rolled back', ROLLS_BACK, async (s) => {
  ofNewPods(s, () => ['NaN', '0', '0.25']);
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({
    result: 'rolled-back',
    failure: { reason: 'CheckFailed', message: 'check errors of db-2 is at 0.25, above its max of 0.01' },
  });
  expect(s.givenImage('v2')).toEqual(['db-2']);
});

scenario('a pod that has breached stays out of the proxies until it passes', CHECKED, async (s) => {
  ofNewPods(s, () => ['+Inf']);
  await s.complete(s.ann.rollout('v2'));
  await s.wait(120_000);
  expect(s.cluster.proxies[0].inUse).toEqual(['db-0', 'db-1']);
  s.given('the errors have another cause', () => ofNewPods(s, () => ['0']));
  expect(await s.complete(s.ann.retry())).toMatchObject({ result: 'succeeded' });
});

scenario(
  'one missed answer late in a long check starts it again, and pauses nothing',
  { proxies: 1, policy: { rollout: { ...rollout, checks: [{ ...check, for: '5m' }] } } },
  async (s) => {
    const missed: string[][] = [];
    ofNewPods(s, () => missed.pop() ?? ['0']);
    await s.ask(s.ann.rollout('v2'));
    await s.until(() => s.step?.phase === 'checks');
    await s.wait(180_000);
    s.given('Prometheus has no series, once', () => missed.push([]));
    await s.reach(/db-2 is updated|Paused/);
    expect([s.events('Paused'), s.run.steps[0].times.checks >= 480_000]).toEqual([[], true]);
    await s.ask(s.ann.control('abort'));
    await s.until(() => s.run.result);
  },
);

scenario('values that keep coming and going pause the run', CHECKED, async (s) => {
  let asked = 0;
  ofNewPods(s, () => (++asked % 5 === 0 ? [] : ['0']));
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/Paused since check errors has no value/);
  expect(s.taken).toEqual(['db-2']);
  await s.ask(s.ann.control('abort'));
  await s.until(() => s.run.result);
});

const silence = () => {
  throw new Error('no answer within 5s');
};
for (const [what, values] of Object.entries({ 'no series': () => [], NaN: () => ['0', 'NaN'], silence })) {
  scenario(`${what} pauses the run, and rolls nothing back`, ROLLS_BACK, async (s) => {
    ofNewPods(s, values);
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/Paused since check errors has no value/);
    await s.wait(1_200_000);
    expect([s.images, s.budget]).toEqual([['v1', 'v1', 'v2'], 2]);
    s.given('Prometheus has data again', () => ofNewPods(s, () => ['0']));
    await s.ask(s.ann.control('resume'));
    const { result, steps } = await s.end();
    expect([result, steps[1].kind, steps[1].times.checks >= 20_000]).toEqual(['succeeded', 'check', true]);
  });
}

scenario('a URL that no admin has allowed is refused', {}, async (s) => {
  const elsewhere = { rollout: { checks: [{ ...check, url: `${PROMETHEUS}.example` }] } };
  expect((await s.ask(s.ann.rollout('v2', { policy: elsewhere }))).refused).toMatch(/may not ask.*--allow-url/);
  s.setSecret('chat', `${CHAT}s/token`);
  const { refused } = await s.ask(s.ann.rollout('v2', { policy: { notify } }));
  expect(refused).toMatch(/Secret chat holds no URL that notices may go to/);
  expect(refused).not.toContain('token');
});

scenario(
  'notices outlast a webhook that is down and a new agent, and delay nothing',
  { policy: { notify } },
  async (s) => {
    s.setSecret('chat', `${CHAT}\n`);
    s.world.outside.chatStatus = 503;
    await s.ask(s.ann.rollout('v2', { pauseAfter: 1 }));
    await s.reach(/Paused/);
    await s.ask(s.ann.control('resume'));
    const { id } = await s.end();
    s.killAgent();
    s.given('the webhook is back', () => (s.world.outside.chatStatus = 200));
    await s.wait(120_000);
    expect(s.world.outside.notices).toMatchObject([
      { result: 'paused', cause: 'Paused after 1 pod' },
      { result: 'succeeded', set: 'db', command: `kubectl dbops attach db --run ${id} -n sim` },
    ]);
    expect(s.world.journal().notices).toBeUndefined();
  },
);

scenario('a notice has no line of a log', { policy: { notify, before: { jobs: [job('fail')] } } }, async (s) => {
  s.setSecret('chat', CHAT);
  expect(JSON.stringify(await s.complete(s.ann.rollout('v2')))).toContain('last words');
  await s.until(() => s.world.outside.notices.length > 0);
  expect(s.world.outside.notices).toMatchObject([{ result: 'failed', cause: 'BeforeJobFailed' }]);
  expect(JSON.stringify(s.world.outside.notices)).not.toContain('last words');
});

scenario('a wait is recorded with its gate, its member and its length', { strategy: 'OnDelete' }, async (s) => {
  s.given('db-1 is behind', () => s.database.behind.add('db-1'));
  await s.ask(s.ann.restartPods(['db-2']));
  await s.wait(27_000);
  s.given('db-1 has caught up', () => (s.database.behind.clear(), s.cluster.react()));
  const { waits, id } = await s.end();
  expect(waits).toMatchObject([{ at: 'members-healthy', pod: 'db-2', members: ['db-1'] }]);
  expect(Math.round((waits[0].endedAt - waits[0].startedAt) / 1000)).toBe(27);

  for (const pod of ['db-1', 'db-2']) await s.complete(s.ann.restartPods([pod]));
  const { events } = await s.ask(s.ann.request('history', { eventsOf: id }));
  expect([events[0].reason, events.at(-1).result]).toEqual(['RunStarted', 'succeeded']);
});

scenario('a pod that breaches once there is data again is excluded too', CHECKED, async (s) => {
  ofNewPods(s, () => []);
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/Paused/);
  s.given('the data shows errors', () => ofNewPods(s, () => ['1']));
  await s.ask(s.ann.control('resume'));
  expect(await s.end()).toMatchObject({ failure: { reason: 'CheckFailed' } });
  await s.wait(60_000);
  expect(s.cluster.proxies[0].inUse).toEqual(['db-0', 'db-1']);
  await s.complete(s.ann.undo());
});
