// Maintenance windows. The simulated clock starts at midnight, UTC.
import { expect } from 'vitest';
import { job, scenario } from './stage.js';

const LATER = { windowOpensAt: 1_800_000 };

scenario('a rollout waits for its window, for longer than any time-out', LATER, async (s) => {
  await s.ask(s.ann.rollout('v2'));
  await s.wait(20 * 60_000);
  expect([s.taken, (await s.status()).waiting]).toMatchObject([
    [],
    { gate: 'window', message: expect.stringMatching(/opens on \w+ [\d-]+ 00:30 UTC, in \d+m/) },
  ]);
  expect(await s.end()).toMatchObject({ result: 'succeeded' });
});

scenario(
  'the step in hand finishes when the window closes, and an undo is exempt',
  { policy: { rollout: { minReady: '90s', windows: [{ from: '00:00', to: '00:02' }] } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/db-2 is updated/);
    await s.wait(60_000);
    expect(s.images).toEqual(['v1', 'v1', 'v2']);
    expect(await s.complete(s.ann.undo())).toMatchObject({ result: 'succeeded' });
    expect(s.images).toEqual(['v1', 'v1', 'v1']);
  },
);

scenario('a scale waits, and a switchover does not', LATER, async (s) => {
  expect(await s.complete(s.ann.switchover())).toMatchObject({ result: 'succeeded' });
  await s.ask(s.ann.scale(4));
  await s.wait(60_000);
  expect([s.set.spec.replicas, (await s.status()).waiting.gate]).toEqual([3, 'window']);
  await s.ask(s.ann.control('abort'));
});

scenario('a broken pod is repaired outside the window', LATER, async (s) => {
  s.given('db-1 fails its probe', () => s.kubelet.failProbe('db-1', 3_600_000));
  await s.wait(1000);
  expect(await s.complete(s.ann.restartPods(['db-1']))).toMatchObject({ result: 'succeeded' });
  expect(s.world.isBeforeWindow).toBe(true);
});

scenario(
  'a backup waits for the window too',
  { ...LATER, policy: { before: { jobs: [job('backup')] } } },
  async (s) => {
    await s.ask(s.ann.rollout('v2'));
    await s.reach(/Running before job/);
    expect(s.world.isBeforeWindow).toBe(false);
    await s.end();
  },
);

scenario(
  'a run that waits for its window lets a drain through, and a person skip the gate',
  { ...LATER, adopted: true, admission: true, waived: ['window'] },
  async (s) => {
    s.world.edit({ image: 'v2' });
    await s.wait(10_000);
    expect(await s.ask(s.drain('db-0'))).toEqual({ evicted: true, refusals: [] });
    await s.reach(/db-0 is back/);
    expect(await s.complete(s.ann.rollout(undefined, { skipGates: ['window'] }))).toMatchObject({
      result: 'succeeded',
    });
    expect(s.world.isBeforeWindow).toBe(true);
  },
);

scenario(
  'an install does not wait, but a template that changes during it does',
  { ...LATER, empty: true },
  async (s) => {
    await s.ask(s.ann.install('v1'));
    await s.until(() => s.images.every(Boolean) && s.database.leader);
    await s.wait(2000);
    s.world.edit({ image: 'v2' });
    await s.wait(60_000);
    expect([s.taken, (await s.status()).waiting?.gate]).toEqual([[], 'window']);
    expect(await s.end()).toMatchObject({ result: 'succeeded' });
  },
);
