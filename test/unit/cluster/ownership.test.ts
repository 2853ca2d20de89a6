import { describe, expect, test } from 'vitest';
import { revisionsOf } from '../../../agent/cluster/revisions.js';
import { checkSelector } from '../../../agent/controller/plan/selector-overlap.js';
import { BudgetKeeper } from '../../../agent/protection/budget/keeper.js';
import { budgetsOf } from '../../../agent/protection/budget/survey.js';
import { hasPendingChange } from '../../../plugin/adoption/release.js';
import { listPodsOf } from '../../../shared/pods.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { Json } from '../../sim/model/api-server.js';
import { selects } from '../../sim/model/selectors.js';
import { namespaceOf, owner, pod, POD_NAME, podsOf, set } from './namespace.js';

const db = set('db');
const reports = set('db-reports', { app: 'db', use: 'reports' });
const named = (name: string) => ({ app: 'db', [POD_NAME]: name });
const proxy = pod('proxy-5d4-x', { app: 'db', 'pod-template-hash': '5d4' }, owner('ReplicaSet', 'proxy-5d4'));
const backup = pod('backup-1', { app: 'db' }, owner('Job', 'backup', 'batch/v1'));
const squatter = pod('db-2', named('db-2'), owner('StrimziPodSet', 'db', 'core.strimzi.io/v1beta2'));
const crowd = [...podsOf(db), ...podsOf(reports), proxy, backup];

test.each([
  ['its own', true, pod('db-0', named('db-0'), owner('StatefulSet', 'db'))],
  ['that of a former set of its name', true, pod('db-0', named('db-0'), owner('StatefulSet', 'db', 'apps/v1', 'old'))],
  ['an orphan', true, pod('db-0', named('db-0'))],
  ['an orphan that another only refers to', true, pod('db-0', named('db-0'), { kind: 'ConfigMap', name: 'x' })],
  ["another set's", false, podsOf(reports)[0]],
  ['that of a set named like one of its pods', false, podsOf(set('db-1', { app: 'db' }))[0]],
  ["a Job's, with such a name", false, pod('db-0', named('db-0'), owner('Job', 'db', 'batch/v1'))],
  ["an operator's, with such a name", false, squatter],
  ["OpenKruise's", false, pod('db-0', named('db-0'), owner('StatefulSet', 'db', 'apps.kruise.io/v1beta1'))],
  ['a bare pod with such a name', false, pod('db-0', { app: 'db' })],
  ['a copy that kept the labels', false, pod('db-7', named('db-0'))],
])('the agent and the plugin agree whether a pod is the set’s: %s', async (_, own, candidate) => {
  const { cache, kube } = await namespaceOf({ pods: [candidate] });
  const wanted = own ? [nameOf(candidate)] : [];
  expect([cache.podsOf('db').map(nameOf), (await listPodsOf(kube, db)).map(nameOf)]).toEqual([wanted, wanted]);
});

test('a set is woken for its own pods only, also when another takes one over', async () => {
  const { cache, write } = await namespaceOf({ pods: crowd });
  const woken: string[] = [];
  cache.onChange = (name) => woken.push(name);
  for (const changed of [proxy, squatter, squatter]) cache.pods.put(write('pods', changed));
  expect([woken, cache.podsOf('db').map(nameOf)]).toEqual([['db'], ['db-0', 'db-1']]);
});

test("a change is pending only on the set's own pods", async () => {
  const { kube } = await namespaceOf({ pods: crowd });
  expect(await hasPendingChange(kube, db)).toBe(false);
  expect(await hasPendingChange(kube, { ...db, status: { ...db.status, updateRevision: 'db-2' } })).toBe(true);
});

test("another set's revisions are not the set's", async () => {
  const revision = (of: string) => ({
    metadata: { name: `${of}-1`, labels: { app: 'db' }, ownerReferences: [owner('StatefulSet', of)] },
    revision: 1,
  });
  const { kube } = await namespaceOf({ controllerrevisions: [revision('db'), revision('db-reports')] });
  expect(await revisionsOf(kube, db)).toMatchObject([{ name: 'db-1' }]);
});

describe('the budget', () => {
  /** As the released agent wrote it. */
  const released = ({ metadata: { name }, spec: { selector } }: Json) => ({
    metadata: { name, labels: { 'app.kubernetes.io/managed-by': 'dbops' } },
    spec: { minAvailable: 5, selector },
  });

  async function keeping(objects: Record<string, Json[]>) {
    const namespace = await namespaceOf({ statefulsets: [db, reports], ...objects });
    const { cache } = namespace;
    return {
      ...namespace,
      survey: (of: Json) => budgetsOf(cache, of, cache.podsOf(nameOf(of))),
      keep: async (of: Json) => {
        const keeper = new BudgetKeeper({ ...namespace, clock: { now: () => 0 } } as never);
        await keeper.keep(of, { minAvailable: 2, freesUnready: false, coversNewPods: true });
        expect(keeper.error).toBeUndefined();
        return cache.budgets.get(nameOf(of))!.spec!.selector!;
      },
    };
  }
  const covered = (selector: Json, pods: Json[]) => pods.filter((each) => selects(selector, each)).map(nameOf);

  test("covers and counts the set's own pods only, and is not written twice", async () => {
    const { keep, survey, requests } = await keeping({ pods: crowd });
    expect(covered(await keep(db), crowd)).toEqual(['db-0', 'db-1', 'db-2']);
    expect(covered(await keep(reports), crowd)).toEqual(['db-reports-0', 'db-reports-1', 'db-reports-2']);
    for (const each of [db, reports]) expect(survey(each)).toMatchObject({ foreign: [], matching: 3 });
    requests.length = 0;
    await keep(db);
    expect(requests).toEqual([]);
  });

  test.each([
    ['pods that have yet to be created', { replicas: 4 }, [], ['db-0', 'db-1', 'db-2', 'db-3']],
    ['pods beyond the count', { replicas: 1 }, podsOf(db), ['db-0', 'db-1', 'db-2']],
    ['another first ordinal', { replicas: 2, ordinals: { start: 5 } }, [], ['db-5', 'db-6']],
    ['no replicas', { replicas: 0 }, [], ['db-0']],
    ["a name that another's pod has", {}, [squatter], ['db-0', 'db-1']],
  ])('names the right pods with %s', async (_, spec, pods, values) => {
    const { keep } = await keeping({ pods });
    const { matchExpressions } = await keep({ ...db, spec: { ...db.spec, ...spec } });
    expect(matchExpressions).toEqual([{ key: POD_NAME, operator: 'In', values }]);
  });

  test("counts a copy that kept a pod's labels, since Kubernetes does", async () => {
    const { survey } = await keeping({ pods: [...crowd, pod('debug', named('db-0'))] });
    expect(survey(db).matching).toBe(4);
  });

  test('of the released agent is narrowed in place, which wakes the set that it was in the way of', async () => {
    const { keep, survey, cache, requests } = await keeping({ pods: crowd, poddisruptionbudgets: [released(db)] });
    expect(survey(reports).foreign).toMatchObject([{ name: 'db', covers: true }]);
    const woken: string[] = [];
    cache.onChange = (name) => woken.push(name);
    expect(covered(await keep(db), crowd)).toEqual(['db-0', 'db-1', 'db-2']);
    expect([requests.at(-1), woken]).toEqual(['patch poddisruptionbudgets db', ['db', 'db-reports']]);
    expect(survey(reports).foreign).toEqual([]);
  });

  test('that a deletion has orphaned is not given back to the set that is going', async () => {
    const { keep, write, requests } = await keeping({ pods: crowd, poddisruptionbudgets: [released(db)] });
    write('statefulsets', { ...db, metadata: { ...db.metadata, deletionTimestamp: '2026-01-01T00:00:00Z' } });
    await keep(db);
    expect(requests).not.toContain('patch poddisruptionbudgets db');
  });

  test("is not given up for another set's that is about to be narrowed, but is for one that nobody keeps", async () => {
    const poddisruptionbudgets = [released(db), released(reports)];
    expect((await keeping({ pods: crowd, poddisruptionbudgets })).survey(reports).foreign).toEqual([]);
    const { survey } = await keeping({ pods: crowd, poddisruptionbudgets, statefulsets: [reports] });
    expect(survey(reports).foreign).toMatchObject([{ name: 'db' }]);
  });
});

describe('an overlap is named', () => {
  async function messages(name: string, statefulsets: Json[], pods: Json[]) {
    const { cache } = await namespaceOf({ statefulsets, pods });
    return checkSelector(cache, name).map(({ level, message }) => `${level}: ${message}`);
  }

  test('by workload, from both sides', async () => {
    expect(await messages('db', [db, reports], crowd)).toEqual([
      'warning: The selector of db also matches pods of Deployment proxy (proxy-5d4-x), Job backup (backup-1), ' +
        'StatefulSet db-reports (db-reports-0, db-reports-1, db-reports-2). dbops rolls and budgets only the pods that db owns.',
    ]);
    expect(await messages('db-reports', [db, reports], crowd)).toEqual([
      'warning: The pods of db-reports also match the selector of StatefulSet db. dbops tells the sets apart by owner.',
    ]);
  });

  test.each([
    ['a set with no pod', [set('twin', { app: 'db' }, 0)], [], /StatefulSet twin \(none now\)/],
    ['many bare pods', [], [...'abcde'].map((name) => pod(name, { app: 'db' })), /no workload \(a, b, c and 2 more\)/],
    ['a name that is taken', [], [squatter], /Pod db-2 belongs to StrimziPodSet db, so db cannot create/],
    ['a pod that lost its labels', [], [pod('db-1', { [POD_NAME]: 'db-1' })], /db-1 does not match the selector/],
  ])('for %s', async (_, sets, pods, wanted) => {
    expect((await messages('db', [db, ...sets], pods)).join('\n')).toMatch(wanted);
  });

  test('never for its own pods, unrelated ones, or those that have ended', async () => {
    const pods = [...podsOf(db), ...podsOf(set('web')), { ...backup, status: { phase: 'Succeeded' } }];
    expect(await messages('db', [db, set('web')], pods)).toEqual([]);
  });
});
