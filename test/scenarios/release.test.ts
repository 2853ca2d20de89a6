// `release --offline` at awkward moments. After it, the agent takes no pod.
import { expect } from 'vitest';
import { scenario } from './stage.js';

scenario(
  'a release just as the agent starts a run ends that run',
  { adopted: true, strategy: 'OnDelete' },
  async (s) => {
    // The agent's first write comes after its last look at the set.
    s.world.beforeChange = () => {
      s.world.beforeChange = () => ({});
      void s.ann.releaseOffline();
      return {};
    };
    s.world.edit({ image: 'v2' });
    expect((await s.end()).summary).toMatch(/^Aborted since the set was released/);
    expect(s.taken).toEqual([]);
  },
);

scenario('a release is noticed though the template has changed too', { strategy: 'OnDelete' }, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.world.edit({ image: 'v3' });
  await s.ask(s.ann.releaseOffline());
  await s.wait(5000);
  expect(s.run.summary).toMatch(/^Aborted since the set was released/);
  expect(s.taken).toEqual(['db-2']);
});

scenario('a release stops a scale before the next member leaves', { replicas: 5 }, async (s) => {
  await s.ask(s.ann.scale(3));
  await s.reach(/deletes db-4/);
  await s.ask(s.ann.releaseOffline());
  await s.wait(20_000);
  expect(s.run.summary).toMatch(/^Aborted since the set was released/);
  expect(s.database.voters).toEqual(['db-0', 'db-1', 'db-2', 'db-3']);
});

scenario('a release is noticed though a rewritten template keeps it from unpinning', {}, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('a webhook rewrites images', () => (s.cluster.rewritesImages = true));
  await s.ask(s.ann.releaseOffline());
  await s.wait(5000);
  expect(s.run.summary).toMatch(/^Aborted since its lock was removed/);
  expect([s.taken, s.partition]).toEqual([['db-2'], 32767]);
});

scenario(
  'a set that is released just as the agent starts a run is not marked',
  { adopted: true, strategy: 'OnDelete' },
  async (s) => {
    s.world.beforeChange = () => ({ delayMs: 500 });
    s.world.edit({ image: 'v2' });
    await s.reach(/takes the lock/);
    await s.ask(s.ann.releaseOffline());
    const { version } = s.cluster.api;
    await s.until(() => s.run?.result);
    const writes = s.cluster.api.changes.filter((change) => change.version > version && change.kind === 'statefulsets');
    expect(writes.filter(({ by }) => by === 'agent')).toEqual([]);
  },
);

scenario('a release is not pinned again for a template that the journal could not record', {}, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.reach(/db-2 is Ready/);
  s.given('journal writes are forbidden', () => (s.world.network.forbidden = 'configmaps'));
  s.world.edit({ image: 'v3' });
  await s.wait(1000);
  await s.ask(s.ann.releaseOffline());
  const { version } = s.cluster.api;
  await s.wait(2000);
  s.given('they are allowed again', () => (s.world.network.forbidden = ''));
  await s.until(() => s.run.result);
  const writes = s.cluster.api.changes.filter((change) => change.version > version && change.kind === 'statefulsets');
  expect(writes.filter(({ by }) => by === 'agent')).toEqual([]);
});
