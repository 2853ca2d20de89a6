// Promise 8, under a policy engine that rewrites the pod template in every write of a StatefulSet.
import { expect } from 'vitest';
import { imageOf, MIRROR } from '../sim/model/objects.js';
import { scenario, type Stage } from './stage.js';

const PIN = 32767;
const ROLLBACK = { policy: { upgrade: { remediation: { strategy: 'rollback' } } } };
const everyPod = (image: string) => [image, image, image];
const mirrorArrives = (s: Stage) => s.given('a webhook rewrites images', () => (s.cluster.rewritesImages = true));
const template = (s: Stage) => imageOf(s.set.spec.template);
const annotate = (s: Stage) =>
  s.cluster.api.patch('helm', 'statefulsets', 'db', { type: 'merge', body: { metadata: { annotations: { a: 'b' } } } });
const HOOKS = { engine: { type: 'hooks', caughtUp: { http: { port: 8000, path: '/' } } } };
const doctor = (s: Stage) =>
  s.ask(s.ann.request('check', { purpose: 'rollout', policy: HOOKS }).catch(({ message }) => ({ refused: message })));

/** The model tells templates apart by their image, so that is where the stamp goes. */
function stampArrives(s: Stage, when: 'every write' | 'each new template') {
  const { api } = s.cluster;
  const { admit } = api;
  s.given(`a webhook stamps the time on ${when}`);
  api.admit = (write) => {
    const set = admit(write);
    if (write.kind !== 'statefulsets') return set;
    const image = imageOf(set.spec.template);
    if (when === 'each new template' && image === imageOf(write.before.spec.template)) return set;
    const stamped = structuredClone(set);
    stamped.spec.template.spec.containers[0].image = `${image.split('-')[0]}-t${s.world.now % 1e7}`;
    return stamped;
  };
}

scenario("an admin's proof leaves the set alone, and doctor names the rewrite", {}, async (s) => {
  mirrorArrives(s);
  const before = s.set;
  expect((await doctor(s)).findings).toContainEqual(
    expect.objectContaining({ level: 'warning', message: expect.stringContaining('image: v1 → mirror.v1') }),
  );
  expect([s.set, s.cluster.api.list('roles')]).toEqual([before, []]);
});

scenario("another's proof is refused for doctor, and pinned for a rollout", {}, async (s) => {
  mirrorArrives(s);
  s.ann.isAdmin = false;
  const before = s.set;
  expect((await doctor(s)).findings).toMatchObject([{ message: expect.stringContaining('needs proof') }]);
  expect(s.set).toBe(before);
  expect(await s.complete(s.ann.rollout('v2'))).toMatchObject({ result: 'succeeded', attempt: 1 });
  expect([s.taken, s.images, s.partition]).toEqual([['db-2', 'db-1', 'db-0'], everyPod('mirror.v2'), 0]);
  expect(s.events('TemplateChanged')).toEqual([]);
});

scenario('a rewritten rollback ends as rolled back', { ...ROLLBACK, adopted: true }, async (s) => {
  mirrorArrives(s);
  s.world.edit({ image: 'crash' });
  expect(await s.end()).toMatchObject({ result: 'rolled-back', attempt: 1 });
  expect([s.images, s.events('TemplateChanged')]).toEqual([everyPod('mirror.v1'), []]);
  expect((await s.status()).state).toBe('failed');
  expect((await s.ask(s.ann.undo())).refused).toMatch(/the one that failed/);
});

scenario('a new agent knows a rewritten rollback that it did not write', ROLLBACK, async (s) => {
  await s.ask(s.ann.rollout('crash'));
  await s.reach(/RollingBack/);
  mirrorArrives(s);
  s.world.beforeChange = () => ({ after: () => template(s) === 'mirror.v1' && s.run.result === undefined && kill() });
  const kill = () => ((s.world.beforeChange = () => ({})), s.killAgent());
  expect(await s.end()).toMatchObject({ result: 'rolled-back' });
  expect([s.events('AgentResumed').length, s.images]).toEqual([1, everyPod('mirror.v1')]);
});

scenario('a stamp on each new template is taken as stored', ROLLBACK, async (s) => {
  stampArrives(s, 'each new template');
  expect(await s.complete(s.ann.rollout('crash'))).toMatchObject({ result: 'rolled-back', attempt: 1 });
  expect([s.images, s.events('TemplateChanged')]).toEqual([everyPod(template(s)), []]);
  expect(template(s)).toMatch(/^v1-t/);
});

scenario('a webhook that comes in mid-run starts the attempt again', { proxies: 1 }, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is being replaced/);
  mirrorArrives(s);
  expect(await s.end()).toMatchObject({ result: 'succeeded', attempt: 2 });
  expect([s.taken, s.images]).toEqual([['db-2', 'db-2', 'db-1', 'db-0'], everyPod('mirror.v2')]);
  expect(s.events('TemplateChanged')).toEqual([]);
});

scenario('a webhook that leaves in mid-run changes nothing', {}, async (s) => {
  mirrorArrives(s);
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is being replaced/);
  s.given('the webhook is removed', () => (s.cluster.rewritesImages = false));
  expect(await s.end()).toMatchObject({ result: 'succeeded', attempt: 1 });
  expect([s.images, s.partition]).toEqual([everyPod('mirror.v2'), 0]);
});

for (const adopted of [false, true]) {
  const whose = adopted ? 'an adopted' : 'a plain';
  scenario(`the last writes to ${whose} set leave a late rewrite pending`, { adopted }, async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-0 is being replaced/);
    await s.until(() => s.step?.phase === 'soak');
    mirrorArrives(s);
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    await s.wait(60_000);
    expect([s.taken.length, template(s), s.partition]).toEqual([3, 'mirror.v2', PIN]);
    expect((await s.status()).conditions.Degraded).toBe(adopted ? 'True RolloutBlocked' : 'True ChangePinned');
    expect(await s.complete(s.ann.rollout())).toMatchObject({ result: 'succeeded' });
    expect([s.images, s.partition]).toEqual([everyPod('mirror.v2'), adopted ? PIN : 0]);
  });
}

scenario('a webhook that comes between the last dry run and its write starts no run', { adopted: true }, async (s) => {
  const { api } = s.cluster;
  const patch = api.patch.bind(api);
  api.patch = (by, kind, name, change, options) => {
    const result = patch(by, kind, name, change, options);
    if (options?.dryRun && s.state === 'finishing' && !s.cluster.rewritesImages) mirrorArrives(s);
    return result;
  };
  expect(await s.complete(s.ann.restartPods(['db-2']))).toMatchObject({ result: 'succeeded' });
  await s.wait(30_000);
  expect([s.taken, template(s)]).toEqual([['db-2'], 'mirror.v1']);
  expect((await s.status()).conditions.Degraded).toBe('True RolloutBlocked');
});

scenario('a scale pins the set, and restarts no pod', {}, async (s) => {
  mirrorArrives(s);
  expect(await s.complete(s.ann.scale(4))).toMatchObject({ result: 'succeeded' });
  await s.wait(60_000);
  expect([s.taken, s.partition]).toEqual([[], PIN]);
  await s.complete(s.ann.rollout());
});

scenario('a reservation that is never taken up restarts no pod', {}, async (s) => {
  mirrorArrives(s);
  s.ann.vanishes = true;
  await s.ask(s.ann.rollout('v2'));
  await s.wait(60_000);
  expect([s.taken, s.partition]).toEqual([[], PIN]);
  s.ann.vanishes = false;
  await s.complete(s.ann.rollout());
});

scenario('a failed template keeps its verdict once it is rewritten', { adopted: true }, async (s) => {
  await s.complete(s.ann.rollout('crash'));
  mirrorArrives(s);
  annotate(s);
  await s.wait(60_000);
  expect([template(s), s.givenImage(`${MIRROR}crash`), (await s.status()).state]).toEqual([
    'mirror.crash',
    [],
    'failed',
  ]);
  expect(await s.complete(s.ann.undo())).toMatchObject({ action: 'rollback', result: 'succeeded', attempt: 1 });
  expect(s.images).toEqual(everyPod('mirror.v1'));
});

scenario('an undo that admission would cancel out is refused', {}, async (s) => {
  mirrorArrives(s);
  await s.complete(s.ann.rollout('mirror.v1'));
  expect((await s.ask(s.ann.undo())).refused).toMatch(/would turn that revision into the template that db has now/);
});

scenario('a stamp on every write refuses a rollout, and changes nothing', {}, async (s) => {
  stampArrives(s, 'every write');
  const before = s.set;
  expect((await s.ask(s.ann.rollout('v2'))).refused).toMatch(/anew in every write/);
  expect(s.set).toBe(before);
});

scenario('a stamp that comes in mid-run halts it, and no run follows', { adopted: true }, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is being replaced/);
  await s.until(() => s.step?.phase === 'soak');
  stampArrives(s, 'every write');
  expect(await s.end()).toMatchObject({ result: 'failed', failure: { reason: 'AdmissionUnsettled' } });
  await s.wait(120_000);
  expect([s.taken, s.partition, s.world.runs]).toEqual([['db-2'], PIN, 1]);
});
