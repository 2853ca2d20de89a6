// What is worked out from the cache is kept between turns, and must not outlive what it was worked out from.
import { expect, test, vi } from 'vitest';
import { observeFromCache } from '../../../agent/controller/observe/from-cache.js';
import { emptyJournal } from '../../../agent/journal/format.js';
import { adoptionOf } from '../../../agent/protection/adoption.js';
import { BudgetKeeper } from '../../../agent/protection/budget/keeper.js';
import { resolvePolicy } from '../../../shared/policy/resolve.js';
import { namespaceOf, pod, podsOf, set } from './namespace.js';

const DB = set('db');
const TERMS = { minAvailable: 2, freesUnready: false, coversNewPods: true };

async function atRest() {
  const namespace = await namespaceOf({ statefulsets: [DB], pods: podsOf(DB) });
  const { cache } = namespace;
  const request = { set: await cache.sets.read('db'), journal: emptyJournal('db'), policy: resolvePolicy() };
  const observe = (changes = {}) => observeFromCache(cache, 'db', { ...request, ...changes });
  return { ...namespace, ...request, observe, first: observe() };
}

test('with no change, the observation is not built again', async () => {
  const { observe, first } = await atRest();
  expect(observe()).toBe(first);
});

test('the next observation shows a change to any pod, budget or origin of the template', async () => {
  const { cache, write, observe, set: db } = await atRest();
  cache.pods.drop('db-2');
  expect(observe().pods.map(({ name }) => name)).toEqual(['db-0', 'db-1']);
  const other = pod('other', {});
  cache.pods.put(write('pods', { ...other, metadata: { ...other.metadata, deletionTimestamp: new Date() } }));
  expect(observe().leaving).toEqual(['other']);
  cache.budgets.put(write('poddisruptionbudgets', { metadata: { name: 'chart' }, spec: { selector: {} } }));
  expect(observe().budgets.foreign).toMatchObject([{ name: 'chart' }]);
  cache.writer.noteRewrite(db, 'intended');
  expect(observe().set.rewrittenFrom).toEqual(['intended']);
});

test('another journal or policy gets an observation of its own', async () => {
  const { observe, journal, first } = await atRest();
  const templates = { hash: {} };
  expect(observe({ journal: { ...journal, templates } }).templates).toBe(templates);
  expect([first, observe()].map(({ budgets }) => budgets.wanted)).toEqual(['in-runs', 'in-runs']);
  expect(observe({ policy: resolvePolicy({ pdb: { enable: false } }) }).budgets.wanted).toBe('never');
});

test('a broken policy is stood in for by the one that is remembered now', () => {
  const broken = { metadata: { name: 'db', annotations: { 'dbops.dev/policy': '{' } } };
  const minReadyWith = (minReady) => adoptionOf(broken, { policy: { rollout: { minReady } } }).policy.rollout.minReady;
  expect([minReadyWith('1s'), minReadyWith('2s')]).toEqual(['1s', '2s']);
});

test('the budget is written again when its terms change, or someone else has changed it', async () => {
  const { kube, cache, write, set: db } = await atRest();
  const keeper = new BudgetKeeper({ kube, cache, clock: { now: () => 0 } } as never);
  const keep = async (terms) => {
    await keeper.keep(db, terms);
    await keeper.keep(db, terms);
    return cache.budgets.get('db').spec.minAvailable;
  };
  expect(await keep(TERMS)).toBe(2);
  const budget = cache.budgets.get('db');
  cache.budgets.put(write('poddisruptionbudgets', { ...budget, spec: { ...budget.spec, minAvailable: 0 } }));
  expect(await keep(TERMS)).toBe(2);
  expect(await keep({ ...TERMS, minAvailable: 3 })).toBe(3);
});

test('a write that admission has undone is tried again', async () => {
  const { kube, cache, set: db } = await atRest();
  const keeper = new BudgetKeeper({ kube, cache, clock: { now: () => 0 } } as never);
  await keeper.keep(db, TERMS);
  vi.spyOn(kube, 'patch').mockResolvedValueOnce(cache.budgets.get('db'));
  await keeper.keep(db, { ...TERMS, minAvailable: 3 });
  expect(cache.budgets.get('db').spec.minAvailable).toBe(2);
  await keeper.keep(db, { ...TERMS, minAvailable: 3 });
  expect(cache.budgets.get('db').spec.minAvailable).toBe(3);
});

test('a failed write is no longer reported once the terms are what the budget has', async () => {
  const { kube, cache, set: db } = await atRest();
  let now = 0;
  const keeper = new BudgetKeeper({ kube, cache, clock: { now: () => (now += 1000) } } as never);
  await keeper.keep(db, TERMS);
  await keeper.keep(db, TERMS);
  vi.spyOn(kube, 'patch').mockRejectedValueOnce(new Error('refused'));
  await keeper.keep(db, { ...TERMS, minAvailable: 3 });
  expect(keeper.error).toBe('refused');
  await keeper.keep(db, TERMS);
  expect(keeper.error).toBeUndefined();
});
