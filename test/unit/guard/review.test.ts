import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { AdmissionRequest } from '../../../agent/protection/admission/request-reader.js';
import type { ReviewSources } from '../../../agent/protection/admission/decision.js';
import { review } from '../../../agent/protection/admission/review.js';
import { sourcesIn } from '../../../agent/controller/admission-sources.js';
import { systemClock } from '../../../shared/clock.js';
import type { StatefulSet } from '../../../shared/kube/api.js';
import { ANNOTATION, PIN } from '../../../shared/names.js';
import { annotationOf, isAdopted, ownStrategy, partitionOf } from '../../../shared/statefulset.js';
import { GUARD_ON, guarded, OWN, patched, SCALED, set, voters, type Shape } from './fixtures.js';

const down = () => Promise.reject(new Error('no answer'));

/** The verdict, and the set that would be stored. */
async function write(
  oldObject: StatefulSet,
  object: StatefulSet,
  more: Partial<AdmissionRequest & ReviewSources> = {},
) {
  const request = { uid: '1', name: 'db', namespace: 'ns', dryRun: false, userInfo: { username: 'ci' } };
  const verdict = await review(
    { ...request, options: { fieldManager: 'helm' }, oldObject, object, ...more },
    {
      set: async () => oldObject,
      remembered: async () => ({}),
      observe: async () => voters('uuu'),
      expires: 'later',
      ...more,
    },
  );
  return { ...verdict, stored: verdict.allowed ? patched(object, verdict.patch) : oldObject };
}

const unguarded = (shape: Shape = {}) => guarded({ ...shape, notes: { policy: '{}', replicas: undefined } });

describe('the count', () => {
  test('is corrected, with both counts and the writer named', async () => {
    const result = await write(guarded(), guarded({ replicas: 1 }));
    const override = expect.stringMatching(/^helm \(ci\) set replicas of db to 1, .* with 3,/);
    expect(result).toMatchObject({ stored: guarded(), override, warnings: [override] });
  });

  test("of an operator's set is the operator's", async () => {
    const owned = ({ metadata, ...rest }: StatefulSet) =>
      ({ ...rest, metadata: { ...metadata, ownerReferences: [{ controller: true }] } }) as StatefulSet;
    const shrunk = owned(guarded({ replicas: 1 }));
    expect((await write(owned(guarded()), shrunk)).stored).toEqual(shrunk);
  });

  test('of a scale that the agent has yet to record is kept, and recorded', async () => {
    const { stored } = await write(guarded({ replicas: 5, owners: [SCALED] }), guarded());
    expect(stored).toEqual(guarded({ replicas: 5, notes: { replicas: '5' } }));
  });

  test.for<[string, StatefulSet, StatefulSet]>([
    ['the counts are equal', guarded(), guarded({ image: 'b' })],
    ['the guard is off', unguarded(), unguarded({ replicas: 5 })],
    ['the write turns the guard off', guarded(), guarded({ replicas: 5, notes: { policy: '{}' } })],
    [
      'none is recorded',
      guarded({ notes: { replicas: undefined } }),
      guarded({ replicas: 5, notes: { replicas: undefined } }),
    ],
    ['the write releases the set', guarded(), guarded({ replicas: 1, notes: { released: 'today' } })],
    ['the set is not adopted', set(), set({ replicas: 1, image: 'b' })],
  ])('stands when %s', async ([, before, written]) => {
    const result = await write(before, written);
    expect(result).toMatchObject({ allowed: true, patch: [], warnings: [] });
    expect(result).not.toHaveProperty('override', expect.anything());
  });

  test('is never guessed', async () => {
    const refusal = (why: string) => ({ allowed: false, message: expect.stringContaining(why) });
    expect(await write(guarded(), guarded({ replicas: 5 }), { remembered: down })).toMatchObject(refusal('no answer'));
    expect(await write(guarded({ notes: { replicas: 'x' } }), guarded({ replicas: 5 }))).toMatchObject(
      refusal('not a count'),
    );
  });

  test('is kept by the last good policy when the write breaks the annotation', async () => {
    const remembered = async () => ({ policy: { replicas: { guard: true } } });
    const { stored } = await write(guarded(), guarded({ replicas: 1, notes: { policy: '[' } }), { remembered });
    expect(stored.spec!.replicas).toBe(3);
  });
});

describe('the annotations', () => {
  test('all come back after a replace', async () => {
    const before = guarded({ notes: { budget: 'off', run: 'r1' } });
    expect((await write(before, set({ replicas: 1 }))).stored).toEqual(before);
  });

  test('let a chart give up its policy', async () => {
    expect(isAdopted((await write(guarded(), guarded({ notes: { policy: undefined } }))).stored)).toBe(false);
  });

  test("keep a release through a chart's replace", async () => {
    const released = set({ notes: { policy: GUARD_ON, released: 'today' } });
    const { stored } = await write(released, set({ image: 'b', notes: { policy: GUARD_ON } }));
    expect([isAdopted(stored), partitionOf(stored)]).toEqual([false, 0]);
  });
});

describe('the pin', () => {
  const running = (shape: Shape) => set({ notes: { strategy: OWN, run: 'r1' }, ...shape });

  test.for<[string, StatefulSet, StatefulSet, number | undefined, number | undefined]>([
    ['partition 0 with a new template', guarded(), guarded({ partition: 0, image: 'b' }), PIN, 0],
    ['another partition of its own', guarded(), guarded({ partition: 2 }), PIN, 2],
    ['partition 0 in mid-run', running({ partition: 2 }), running({ partition: 0 }), 2, 0],
    ['a stale copy of the pin in mid-run', running({ partition: 1 }), running({ partition: PIN }), 1, 0],
    ['a second template in mid-run', running({ partition: 1 }), running({ partition: 1, image: 'b' }), PIN, 0],
    ['RollingUpdate during a repair', running({ partition: 'OnDelete' }), running({}), undefined, 0],
    ['a write that adopts and changes', set(), set({ image: 'b', notes: { policy: '{}' } }), PIN, 0],
    ['a write that only adopts', set(), set({ notes: { policy: '{}' } }), 0, undefined],
    ["the owner's switch to OnDelete", guarded(), guarded({ partition: 'OnDelete' }), undefined, undefined],
    [
      'the switch back',
      set({ partition: 'OnDelete', notes: { policy: '{}' } }),
      set({ notes: { policy: '{}' } }),
      PIN,
      0,
    ],
  ])('after %s', async ([, before, written, partition, own]) => {
    const { stored } = await write(before, written);
    expect([partitionOf(stored), ownStrategy(stored)?.rollingUpdate?.partition]).toEqual([partition, own]);
  });

  test('holds every new template back, and a second look changes nothing', () => {
    const partition = fc.constantFrom<Shape['partition']>(0, 1, PIN, 'OnDelete');
    const shape = fc.record({ partition, replicas: fc.integer({ min: 0, max: 5 }), image: fc.constantFrom('a', 'b') });
    return fc.assert(
      fc.asyncProperty(partition, shape, fc.constantFrom(set, guarded), async (was, written, make) => {
        const before = guarded({ partition: was });
        const { stored } = await write(before, make(written));
        expect(stored.spec!.replicas).toBe(3);
        if (written.image === 'b') expect(partitionOf(stored) ?? PIN).toBe(PIN);
        expect(ownStrategy(stored)?.rollingUpdate?.partition).not.toBe(PIN);
        expect((await write(before, stored)).stored).toEqual(stored);
      }),
    );
  });
});

describe('a shrink', () => {
  const scale = (before: StatefulSet, spec: object, more = {}) =>
    write(before, { spec } as StatefulSet, { subResource: 'scale', ...more });
  const deleting = {
    persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' },
    volumeClaimTemplates: [{ metadata: { name: 'data' } }],
  };

  test('that costs quorum is refused, also to the zero that a Scale leaves out', async () => {
    const results = [scale(guarded(), { replicas: 2 }), scale(guarded(), { replicas: 1 }), scale(guarded(), {})];
    expect((await Promise.all(results)).map(({ allowed }) => allowed)).toEqual([true, false, false]);
    expect((await write(unguarded(), unguarded({ replicas: 1 }))).allowed).toBe(false);
  });

  test('that cannot be judged is refused, unless the set is not adopted', async () => {
    expect((await scale(guarded(), { replicas: 2 }, { observe: down })).allowed).toBe(false);
    expect((await scale(set(), { replicas: 1 }, { observe: down })).allowed).toBe(true);
  });

  test('is judged by the stored policy, never by the one in the request', async () => {
    const stored = guarded({ notes: { policy: 'engine: {type: etcd}' } });
    const kube = {
      get: async (kind) => (kind === 'statefulsets' ? stored : undefined),
      list: async () => ({ items: [], metadata: {} }),
    };
    const engines: string[] = [];
    const recognise = async (_set, { type }) => (engines.push(type), { needs: { secrets: [] } });
    const { observe } = sourcesIn(kube as never, { recognise, clock: systemClock } as never);
    const notes = { policy: 'engine: {type: hooks, caughtUp: {exec: [check]}}' };
    const { allowed } = await write(guarded({ notes }), guarded({ notes, replicas: 1 }), { observe });
    expect([allowed, engines]).toEqual([true, ['etcd']]);
  });

  test("in a request that lacks the stored set's UID makes the agent ask no database and read no journal", async () => {
    const forged = { ...guarded(), metadata: { ...guarded().metadata, uid: 'made-up' } };
    const asked: unknown[] = [];
    const ask = (about) => (asked.push(about), down());
    const sources = { set: async () => guarded(), observe: ask, remembered: ask };
    const results = await Promise.all([
      scale(forged, { replicas: 1 }, sources),
      write(forged, guarded({ replicas: 1 }), sources),
      write(forged, guarded({ spec: { ordinals: { start: 2 } } }), sources),
      // With one set's UID, about another set.
      write(guarded(), guarded({ replicas: 1 }), { ...sources, name: 'other' }),
    ]);
    expect([results.map(({ allowed }) => allowed), asked]).toEqual([[true, true, true, true], []]);
  });

  test('is also a new first ordinal, and is not a count of billions', async () => {
    expect((await write(guarded(), guarded({ spec: { ordinals: { start: 2 } } }))).allowed).toBe(false);
    expect((await scale(guarded(), { replicas: 2 ** 31 - 1 })).allowed).toBe(true);
  });

  test('to zero is not told to use `dbops scale`, which would refuse it', async () => {
    const answers = await Promise.all([scale(guarded(), { replicas: 1 }), scale(guarded(), {})]);
    expect(answers.map((answer) => JSON.stringify(answer).includes('dbops scale'))).toEqual([true, false]);
  });

  test('that deletes volumes must be a scale', async () => {
    expect((await write(unguarded(), unguarded({ replicas: 2, spec: deleting }))).allowed).toBe(false);
    expect((await scale(unguarded({ spec: deleting }), { replicas: 2 })).allowed).toBe(true);
  });
});

test('the writes of dbops pass untouched', async () => {
  const options = { fieldManager: 'dbops' };
  expect(await write(guarded(), set({ replicas: 1 }), { options })).toMatchObject({ allowed: true, patch: [] });
});

test('a probe is answered only in a dry run', async () => {
  const probe = set({ notes: { probe: '' } });
  expect(annotationOf((await write(set(), probe, { dryRun: true })).stored, ANNOTATION.probe)).toBe('later');
  expect(annotationOf((await write(set(), probe)).stored, ANNOTATION.probe)).toBe('');
});
