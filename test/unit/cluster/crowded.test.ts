import { setMaxListeners } from 'node:events';
import { setImmediate as tick } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { trimPod } from '../../../agent/cluster/trim.js';
import { podView } from '../../../agent/cluster/views.js';
import { sourcesIn } from '../../../agent/controller/admission-sources.js';
import { Fleet } from '../../../agent/controller/fleet.js';
import { Claims } from '../../../agent/journal/claims.js';
import { encodeJournal } from '../../../agent/journal/encoding.js';
import { EvictionRequests } from '../../../agent/protection/evictions/requests.js';
import { emptyJournal } from '../../../agent/journal/format.js';
import { systemClock } from '../../../shared/clock.js';
import { KubeError } from '../../../shared/kube/api.js';
import type { Json } from '../../sim/model/api-server.js';
import { namespaceOf, owner, pod, POD_NAME, podsOf, set } from './namespace.js';

describe('of a pod, the cache keeps', () => {
  const BULK = 'bulk';
  const waiting = { reason: 'CrashLoopBackOff', message: 'back-off' };
  const full = (by: object): Json => ({
    metadata: {
      ...pod('db-0', { app: 'db' }, by).metadata,
      uid: 'u',
      deletionTimestamp: '2026-01-01T00:00:00Z',
      annotations: { note: 'kept', 'kubectl.kubernetes.io/last-applied-configuration': BULK },
      managedFields: [{ manager: BULK }],
    },
    spec: {
      subdomain: 'db',
      terminationGracePeriodSeconds: 7,
      volumes: [{ name: BULK, configMap: {} }],
      containers: [
        {
          name: 'main',
          image: 'redis',
          ports: [{ containerPort: 6379 }],
          lifecycle: { preStop: {} },
          env: [{ name: BULK }],
          volumeMounts: [{ name: BULK }],
        },
      ],
    },
    status: {
      phase: 'Running',
      podIP: '10.0.0.1',
      podIPs: [{ ip: '10.0.0.1' }, { ip: 'fd00::1' }],
      conditions: [
        { type: 'PodScheduled', status: 'True' },
        { type: 'Ready', status: 'False' },
      ],
      containerStatuses: [
        { name: 'main', ready: false, restartCount: 2, state: { waiting }, lastState: { terminated: { exitCode: 1 } } },
      ],
    },
  });

  test("what a proxy or a member needs, if it is another workload's", () => {
    const whole = full(owner('ReplicaSet', 'proxy'));
    const kept = trimPod(whole);
    const { labels, ownerReferences, deletionTimestamp } = whole.metadata;
    expect(kept).toMatchObject({
      metadata: { uid: 'u', labels, ownerReferences, deletionTimestamp },
      spec: { subdomain: 'db', containers: [{ name: 'main', image: 'redis', ports: [{ containerPort: 6379 }] }] },
      status: { phase: 'Running', podIP: '10.0.0.1', podIPs: whole.status.podIPs, conditions: [{ type: 'Ready' }] },
    });
    expect(JSON.stringify(kept)).not.toMatch(/bulk|annotations|lastState/);
  });

  test.each([owner('StatefulSet', 'db'), owner('Job', 'test', 'batch/v1')])(
    "all that tells how it is doing, if it is a $kind's",
    (by) => {
      const kept = trimPod(full(by));
      expect(kept).toMatchObject({ metadata: { annotations: { note: 'kept' } }, status: full(by).status });
      expect(podView(kept, 0)).toEqual(podView(full(by), 0));
      expect(JSON.stringify(kept)).not.toContain(BULK);
    },
  );

  test.each(['ReplicaSet', 'StatefulSet'])("the ConfigMaps of an HAProxy, if it is a %s's", (kind) => {
    const volumes = [{ name: 'config', configMap: { name: 'haproxy' } }];
    const spec = { containers: [{ name: 'main', image: 'haproxy:3.0' }], volumes };
    expect(trimPod({ ...full(owner(kind, 'db')), spec }).spec?.volumes).toEqual(volumes);
  });
});

const isWhole = (kept: Json) => kept.spec.template.spec !== undefined && kept.metadata.managedFields !== undefined;
const annotated = (name: string, annotations: object) => ({
  ...set(name),
  metadata: { ...set(name).metadata, annotations },
});

test('a set is kept whole once it is annotated, read or written, and until then in outline', async () => {
  const statefulsets = [annotated('adopted', { 'dbops.dev/policy': '{}' }), set('read'), set('written'), set('other')];
  const { cache, write } = await namespaceOf({ statefulsets });
  const wholeSets = () => cache.sets.all().flatMap((each) => (isWhole(each) ? each.metadata!.name : []));
  expect(wholeSets()).toEqual(['adopted']);
  await cache.sets.read('read');
  cache.sets.put(write('statefulsets', set('written')));
  expect(wholeSets()).toEqual(['adopted', 'read', 'written']);

  // A write that drops the annotations is one that the guard must judge.
  for (const name of ['adopted', 'read', 'other']) write('statefulsets', set(name));
  await cache.sets.sync();
  expect(wholeSets()).toEqual(['adopted', 'read', 'written']);
});

test("a fresh read asks only for pods of StatefulSets, and forgets no other's", async () => {
  const db = set('db');
  db.spec.selector = { matchExpressions: [{ key: 'app', operator: 'In', values: ['db'] }] };
  const { cache, requests } = await namespaceOf({ statefulsets: [db], pods: [...podsOf(db), pod('web', {})] });
  await cache.refresh('db');
  expect([requests.at(-1), cache.pods.all().length]).toEqual([`list pods ${POD_NAME}`, 4]);
});

test('the webhook of the leading agent does not list every pod', async () => {
  const { kube, cache, requests } = await namespaceOf({ statefulsets: [set('db')], pods: podsOf(set('db')) });
  requests.length = 0;
  const standby = { clock: systemClock, recognise: async () => ({ needs: { secrets: [] } }), watched: () => cache };
  const { pods } = await sourcesIn(kube as never, standby as never).observe('db');
  expect(pods).toHaveLength(3);
  expect(requests.filter((request) => request.startsWith('list pods'))).toEqual([`list pods app=db,${POD_NAME}`]);
});

describe('at its start, the agent', () => {
  const journalKey = Buffer.from('key');
  const labelsOf = (name: string) => ({ 'app.kubernetes.io/managed-by': 'dbops', 'dbops.dev/set': name });
  const journal = (name: string) => ({
    metadata: { name: `dbops-journal-${name}`, labels: labelsOf(name) },
    ...encodeJournal({ ...emptyJournal(name), setUid: `uid-${name}` }, journalKey),
  });
  const leases = [{ metadata: { name: 'dbops-lock-set1', labels: labelsOf('set1') } }];

  /** Every other set has a journal. Returns once each worker has had its first turn. */
  async function start(count: number, { mayListLeases = true } = {}) {
    const names = Array.from({ length: count }, (_, index) => `set${index}`);
    const statefulsets = names.map((name) => set(name));
    const configmaps = names.filter((_, index) => index % 2 === 0).map(journal);
    const { kube, cache, requests } = await namespaceOf({ statefulsets, configmaps, leases });
    const list: typeof kube.list = (kind, ...rest) =>
      kind === 'leases' && !mayListLeases ? Promise.reject(new KubeError(403, 'forbidden')) : kube.list(kind, ...rest);
    const warnings: string[] = [];
    const log = { warn: (_: object, message: string) => warnings.push(message) };
    const local = { claims: new Claims(), evictions: new EvictionRequests(systemClock) };
    const ctx = { kube: { ...kube, list }, cache, clock: systemClock, log, ...local, journalKey };
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const fleet = await Fleet.start(ctx as never, stop.signal);
    await tick();
    stop.abort();
    await fleet.stopped();
    return { fleet, cache, requests, warnings };
  }

  test('makes as many requests for 300 sets as for 3, and frees a lock that was left', async () => {
    const [few, many] = [await start(3), await start(300)];
    expect(many.requests).toEqual(few.requests);
    expect(many.requests).toContain('delete leases dbops-lock-set1');
    expect([many.fleet.all().length, many.warnings]).toEqual([300, []]);
  });

  test('keeps a set whole that has a journal, and reports on one in outline just the same', async () => {
    const { cache, fleet } = await start(4);
    expect(cache.sets.all().map(isWhole)).toEqual([true, false, true, false]);
    const status = () => ({ ...fleet.find('set3')!.status(), now: 0 });
    const outlined = status();
    await cache.sets.read('set3');
    expect(status()).toEqual(outlined);
  });

  test('still frees that lock if it may not list Leases, and says what it lacks', async () => {
    const { requests, warnings } = await start(3, { mayListLeases: false });
    expect(requests).toContain('delete leases dbops-lock-set1');
    expect(warnings).toEqual([expect.stringContaining('may not list Leases')]);
  });
});
