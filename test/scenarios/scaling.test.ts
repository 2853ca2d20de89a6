/** `scale` for members that join by starting and are forgotten last, and for databases that limit or refuse it. */
import { expect } from 'vitest';
import { slotsOf } from '../sim/model/objects.js';
import { scenario, type Stage } from './stage.js';

/** The model's members follow the set's count. One that goes is remembered until the engine has been called twice. */
function following(formerData = 'resumes') {
  const state = { leftovers: [] as string[], calls: [] as string[], refuses: false };
  let stage: Stage;
  const leave = async (_, pod: string) => {
    if (state.refuses) throw new Error('forgetting is forbidden');
    expect(stage.cluster.api.get('pods', pod)).toBeUndefined();
    state.calls.push(pod);
    state.leftovers.pop();
  };
  function attach(s: Stage) {
    stage = s;
    const observe = s.database.observe.bind(s.database);
    s.database.observe = () => ({ ...observe(), leftovers: [...state.leftovers] });
    s.cluster.api.listeners.unshift(({ kind, before, after }) => {
      if (kind !== 'statefulsets' || !before || !after) return;
      for (const pod of slotsOf(after).slice(before.spec.replicas)) s.database.members.set(pod, 'voter');
      for (const pod of slotsOf(before).slice(after.spec.replicas)) {
        s.database.change('remove', pod);
        if (formerData === 'replaces') s.database.emptyVolume(pod);
        state.leftovers.push(`db-0 still lists ${pod}`, `db-1 still lists ${pod}`);
      }
    });
    return state;
  }
  const join = () => Promise.reject(new Error('no join is needed'));
  return { attach, engine: { membership: { followsPods: true, formerData, join, leave } } };
}

const whole = following();
scenario(
  'members that follow their pods are forgotten once those are gone',
  { engine: whole.engine, proxies: 1 },
  async (s) => {
    const state = whole.attach(s);
    expect(await s.complete(s.ann.scale(5))).toMatchObject({ result: 'succeeded' });
    s.given('db-4 leads', () => (s.database.leader = 'db-4'));
    expect(await s.complete(s.ann.scale(3))).toMatchObject({ result: 'succeeded' });
    expect(state).toMatchObject({ calls: ['db-4', 'db-4', 'db-3', 'db-3'], leftovers: [] });
    expect(s.events('HandedOver')).toHaveLength(1);
    expect((await s.ask(s.ann.scale(4))).refused).toMatch(/data-db-3.*may never catch up/);
  },
);

const reusing = following('replaces');
scenario('a database that replaces old data grows onto its old volumes', { engine: reusing.engine }, async (s) => {
  reusing.attach(s);
  await s.complete(s.ann.scale(2));
  expect(await s.complete(s.ann.scale(3))).toMatchObject({ result: 'succeeded' });
});

const stuck = following();
scenario(
  'a member that is not forgotten halts the run, and the next clears it',
  { engine: stuck.engine },
  async (s) => {
    const state = Object.assign(stuck.attach(s), { refuses: true });
    expect((await s.complete(s.ann.scale(2))).failure).toMatchObject({
      reason: 'MembershipUnchanged',
      message: 'db-2 could not leave (db-0 still lists db-2): forgetting is forbidden',
    });
    s.given('the database allows it', () => (state.refuses = false));
    expect(await s.complete(s.ann.scale(2))).toMatchObject({ result: 'succeeded' });
    expect([state.leftovers, s.taken]).toEqual([[], ['db-2']]);
  },
);

const slow = following();
scenario('a successor agent forgets a member, and not while another lags', { engine: slow.engine }, async (s) => {
  const state = slow.attach(s);
  await s.ask(s.ann.scale(2));
  await s.until(() => s.set.spec.replicas === 2);
  s.given('db-1 falls behind', () => s.database.behind.add('db-1'));
  await s.until(() => state.calls.length > 0);
  s.killAgent();
  await s.wait(20_000);
  expect(state.calls).toHaveLength(1);
  s.given('db-1 catches up', () => s.database.behind.clear());
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  expect(state.leftovers).toEqual([]);
});

scenario('a count beyond a limit is refused, and one towards it is not', { replicas: 5 }, async (s) => {
  const observe = s.database.observe.bind(s.database);
  const limits = [
    { min: 4, reason: 'four are needed', remedy: 'Need fewer.' },
    { max: 3, reason: 'three are listed', remedy: 'List more.' },
  ];
  s.database.observe = () => ({ ...observe(), limits });
  expect((await s.ask(s.ann.scale(3))).refused).toBe('db cannot shrink to 3: four are needed. Need fewer.');
  expect((await s.ask(s.ann.scale(6))).refused).toBe('db cannot grow to 6: three are listed. List more.');
  expect(await s.complete(s.ann.scale(4))).toMatchObject({ result: 'succeeded' });
});

const cannotScale = { reason: 'its voters are in a file', remedy: 'Edit the file.' };

scenario(
  'an engine that cannot scale says why',
  { engine: { membership: undefined }, recognition: { cannotScale } },
  async (s) => {
    expect((await s.ask(s.ann.scale(4))).refused).toMatch(/its voters are in a file. Edit the file. Set the count/);
  },
);

scenario(
  'an optional engine that cannot scale leaves that to readiness, and says why',
  { engine: { membership: undefined }, recognition: { optional: true, cannotScale } },
  async (s) => {
    const { plan } = await s.ask(s.ann.scale(4));
    await s.ask(s.ann.control('abort'));
    expect(plan.findings).toMatchObject([
      { level: 'warning', message: expect.stringContaining('only readiness is checked: its voters are in a file') },
    ]);
  },
);

scenario(
  'a retry of a scale that was left to readiness is left to it too',
  { engine: { membership: undefined }, recognition: { optional: true, cannotScale } },
  async (s) => {
    await s.ask(s.ann.scale(4));
    await s.ask(s.ann.control('abort'));
    await s.wait(5000);
    expect(await s.ask(s.ann.retry())).toMatchObject({ plan: { findings: [{ level: 'warning' }] } });
  },
);

scenario('an optional engine that can scale does', { recognition: { optional: true } }, async (s) => {
  await s.complete(s.ann.scale(4));
  expect(s.database.voters).toHaveLength(4);
});

const cannotShrink = { reason: 'its shards must move first', remedy: 'Move them.' };
const afterGrowth = { reason: 'no shard moves by itself', remedy: 'Spread them.' };

/** The model's members follow the count, and the engine may only add them. */
function growing(optional: boolean) {
  const { attach, engine } = following('replaces');
  const membership = { ...engine.membership, afterGrowth };
  return { attach, options: { engine: { membership }, recognition: { optional, cannotShrink } } };
}

const patient = growing(true);
scenario('an engine that only grows waits for each new member before the next', patient.options, async (s) => {
  patient.attach(s);
  s.given('db-3 will be slow to catch up', () => s.database.behind.add('db-3'));
  const { plan } = await s.ask(s.ann.scale(5));
  expect(plan.findings).toMatchObject([
    { level: 'warning', message: 'db-3, db-4 will join, but no shard moves by itself.', remedy: 'Spread them.' },
  ]);
  await s.wait(60_000);
  expect(s.set.spec.replicas).toBe(4);
  s.given('db-3 catches up', () => s.database.behind.clear());
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
  expect(s.database.voters).toHaveLength(5);
});

const unnamed = growing(true);
scenario(
  'an optional engine that only grows leaves a shrink to readiness, and says why',
  { ...unnamed.options, replicas: 4 },
  async (s) => {
    const state = unnamed.attach(s);
    const { plan } = await s.ask(s.ann.scale(3));
    expect(plan.findings).toMatchObject([
      { level: 'warning', message: expect.stringContaining('only readiness is checked: its shards must move first') },
    ]);
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
    expect([s.taken, state.calls]).toEqual([['db-3'], []]);
  },
);

const named = growing(true);
scenario('a policy that names an engine that only grows makes a shrink a refusal', named.options, async (s) => {
  named.attach(s);
  const withEngine = { policy: { engine: { type: 'etcd' } } };
  expect((await s.ask(s.ann.scale(2, withEngine))).refused).toBe(
    'db cannot shrink to 2: its shards must move first. Move them. Set the count with `kubectl scale sts db --replicas 2`.',
  );
  expect(await s.complete(s.ann.scale(4, withEngine))).toMatchObject({ result: 'succeeded' });
});

scenario('an engine that only grows refuses to remove a member beyond the count', growing(false).options, async (s) => {
  const observe = s.database.observe.bind(s.database);
  const stray = { name: 'db-4', pod: 'db-4', role: 'follower', health: 'down', canLead: false };
  s.database.observe = () => ({ ...observe(), members: [...observe().members, stray] });
  expect((await s.ask(s.ann.scale(4))).refused).toBe(
    'The database still lists db-4, which dbops cannot remove: its shards must move first. Move them.',
  );
});

scenario('a reason to stop no member does not hold up growth', {}, async (s) => {
  const observe = s.database.observe.bind(s.database);
  s.database.observe = () => ({ ...observe(), unsettled: 'a shard has no copy' });
  expect(await s.complete(s.ann.scale(4))).toMatchObject({ result: 'succeeded' });
  expect((await s.ask(s.ann.scale(3))).plan.waits).toMatchObject([{ message: 'a shard has no copy' }]);
  await s.ask(s.ann.control('abort'));
});

const unseen = following();
scenario('a successor makes the one call that its agent had only journalled', { engine: unseen.engine }, async (s) => {
  const observe = s.database.observe.bind(s.database);
  const state = unseen.attach(s);
  s.given('nothing shows what the members remember', () => (s.database.observe = observe));
  const leave = unseen.engine.membership.leave;
  unseen.engine.membership.leave = () => {
    unseen.engine.membership.leave = leave;
    s.killAgent();
    return new Promise(() => {});
  };
  expect(await s.complete(s.ann.scale(2))).toMatchObject({ result: 'succeeded' });
  expect([s.events('AgentResumed').length, state.calls]).toEqual([1, ['db-2']]);
});

scenario(
  'retry takes up a halted scale, though a node was drained since',
  { adopted: true, admission: true },
  async (s) => {
    await s.ask(s.ann.scale(5));
    await s.reach(/db-3 has joined|StepDone/);
    await s.ask(s.ann.control('abort'));
    await s.until(() => s.run.result);
    await s.wait(60_000);
    for (const pod of ['db-1', 'db-2']) {
      void s.drain(pod);
      expect(await s.end()).toMatchObject({ action: 'evict', result: 'succeeded' });
    }
    expect(await s.complete(s.ann.retry())).toMatchObject({ action: 'scale', result: 'succeeded' });
    expect(s.set.spec.replicas).toBe(5);
    expect((await s.ask(s.ann.retry())).refused).toMatch(/no halted run/);
  },
);
