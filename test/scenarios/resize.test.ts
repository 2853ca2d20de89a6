// `resize`: the claims grow, and the set is created again over its pods.
import { expect } from 'vitest';
import { KubeError } from '../../shared/kube/api.js';
import { scenario, type Stage } from './stage.js';

const DELETES_VOLUMES = { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete', whenScaled: 'Retain' } };

function refuseCreation(s: Stage, error = new KubeError(403, 'a policy forbids it')) {
  const { api } = s.cluster;
  const { admit } = api;
  api.admit = (change) => {
    if (change.kind === 'statefulsets' && !change.before) throw error;
    return admit(change);
  };
  return () => (api.admit = admit);
}

scenario('an adopted set grows with no restart, and keeps all that it had', { adopted: true }, async (s) => {
  const { id } = await s.complete(s.ann.rollout('v2'));
  const [before, taken] = [s.set, s.taken];
  expect(await s.complete(s.ann.resize('2Gi'))).toMatchObject({ result: 'succeeded' });
  expect([s.sizes, s.taken]).toEqual([['2Gi', '2Gi', '2Gi', '2Gi'], taken]);
  expect(s.set.metadata.uid).not.toBe(before.metadata.uid);
  expect(s.set.metadata.annotations).toEqual(before.metadata.annotations);
  expect((await s.ask(s.ann.request('history'))).runs[0].id).toBe(id);
  expect(await s.ask(s.ann.resize('2Gi'))).not.toHaveProperty('reservation');
  await s.complete(s.ann.undo());
  expect(s.images).toEqual(['v1', 'v1', 'v1']);
});

scenario('a set that deletes its volumes loses none, and keeps that setting', { spec: DELETES_VOLUMES }, async (s) => {
  const { spec } = s.set;
  expect(await s.complete(s.ann.resize('2Gi'))).toMatchObject({ result: 'succeeded' });
  expect(s.set.spec).toEqual({ ...spec, volumeClaimTemplates: expect.anything() });
  expect(s.sizes).toEqual(['2Gi', '2Gi', '2Gi', '2Gi']);
});

scenario('pods are restarted where the file system needs it', { growth: 'offline', proxies: 1 }, async (s) => {
  expect(await s.complete(s.ann.resize('2Gi'))).toMatchObject({ result: 'succeeded' });
  expect([s.sizes, s.taken]).toEqual([
    ['2Gi', '2Gi', '2Gi', '2Gi'],
    ['db-2', 'db-1', 'db-0'],
  ]);
});

scenario('a volume that does not grow halts the run, with the set as it was', { growth: 'never' }, async (s) => {
  const { uid } = s.set.metadata;
  expect(await s.complete(s.ann.resize('2Gi'))).toMatchObject({ failure: { reason: 'VolumeNotGrown' } });
  expect([s.set.metadata.uid, s.taken]).toEqual([uid, []]);
});

scenario('shrinking and a pending change are refused', { strategy: 'OnDelete' }, async (s) => {
  expect((await s.ask(s.ann.resize('500Mi'))).refused).toMatch(/cannot shrink to 500Mi/);
  s.world.edit({ image: 'v2' });
  await s.wait(1000);
  expect((await s.ask(s.ann.resize('2Gi'))).refused).toMatch(/template change that is pending/);
  expect(s.sizes).toEqual(['1Gi', '1Gi', '1Gi', '1Gi']);
});

scenario('neither an abort nor a full journal leaves the pods without a set', { adopted: true }, async (s) => {
  const allow = refuseCreation(s);
  await s.ask(s.ann.resize('2Gi'));
  await s.reach(/SetNotRecreated/);
  s.given('the lock is deleted, and the journal cannot be written', () => {
    s.cluster.api.delete('ann', 'leases', 'dbops-lock-db');
    s.world.network.journalFull = true;
  });
  s.killAgent();
  await s.wait(1_200_000);
  s.given('the set may be created again', allow);
  await s.until(() => s.set);
  s.world.network.journalFull = false;
  await s.until(() => s.run.result);
  expect([s.run.result, s.sizes[0], s.world.isAdopted(), s.taken]).toEqual(['succeeded', '2Gi', true, []]);
});

scenario('a creation that only times out is told of after a minute, and tried until it works', {}, async (s) => {
  const allow = refuseCreation(s, new KubeError(500, 'etcdserver: request timed out'));
  await s.ask(s.ann.resize('2Gi'));
  await s.until(() => !s.set);
  await s.wait(50_000);
  expect(s.events('SetNotRecreated')).toHaveLength(0);
  await s.wait(120_000);
  expect(s.events('SetNotRecreated')).toHaveLength(1);
  s.given('etcd answers again', allow);
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario(
  'a set that someone else creates meanwhile is left as it is',
  { adopted: true, admission: true },
  async (s) => {
    const allow = refuseCreation(s);
    await s.ask(s.ann.resize('2Gi'));
    await s.reach(/SetNotRecreated/);
    allow();
    s.given('its chart creates db again', () =>
      s.cluster.api.create('helm', 'statefulsets', s.cluster.manifest('db', 'v1')),
    );
    await s.until(() => s.run.result);
    await s.wait(1000);
    expect([s.run.failure.reason, s.sizes[0], s.world.isAdopted()]).toEqual(['SetRecreated', '1Gi', true]);
  },
);

scenario(
  'a template that comes just before the deletion stops it',
  { strategy: 'OnDelete', spec: DELETES_VOLUMES },
  async (s) => {
    const { uid } = s.set.metadata;
    await s.ask(s.ann.resize('2Gi'));
    await s.until(() => s.set.spec.persistentVolumeClaimRetentionPolicy.whenDeleted === 'Retain');
    s.world.edit({ image: 'v2' });
    expect(await s.end()).toMatchObject({ failure: { reason: 'RevisionChanged' } });
    expect(s.set).toMatchObject({ metadata: { uid }, spec: DELETES_VOLUMES });
  },
);

/** Answers the agent's deletions of the set with this error, until the returned function is called. */
function failDeletion(s: Stage, message: string) {
  const { api } = s.cluster;
  const remove = api.delete;
  api.delete = (by, kind, ...rest) => {
    if (kind === 'statefulsets') throw new KubeError(500, message);
    return remove.call(api, by, kind, ...rest);
  };
  return () => (api.delete = remove);
}

scenario('a deletion that has timed out may still land, so the run stays to create the set', {}, async (s) => {
  const mend = failDeletion(s, 'etcdserver: request timed out');
  await s.ask(s.ann.resize('2Gi'));
  await s.wait(120_000);
  expect(s.run.result).toBeUndefined();
  s.given('etcd answers again', mend);
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario('a deletion that a dead webhook refuses halts the run', {}, async (s) => {
  failDeletion(s, 'Internal error occurred: failed calling webhook "policy.example.com": connection refused');
  expect(await s.complete(s.ann.resize('2Gi'))).toMatchObject({ failure: { reason: 'ResizeRefused' } });
});
