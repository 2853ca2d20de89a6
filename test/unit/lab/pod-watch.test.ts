import { expect, test } from 'vitest';
import { withoutMisfires } from '../../support/pod-watch.js';

const kept = { name: 'db-1', uid: 'kept', revision: 'new', original: false, createdAt: 2000, ran: true, ready: true };
const misfire = { ...kept, uid: 'misfire', createdAt: 0, terminatingAt: 200, ready: false };

test('a pod that the controller deletes as it creates it is no replacement', () => {
  expect(withoutMisfires([misfire, kept])).toEqual([kept]);
});

test.for([
  ['came back on the old revision', { revision: 'old' }],
  ['was Ready', { readyAt: 100 }],
  ['was deleted later', { terminatingAt: 500 }],
  ['has no successor', { name: 'db-0' }],
  ['was there at the start', { original: true }],
] as const)('a pod that %s counts', ([, change]) => {
  expect(withoutMisfires([{ ...misfire, ...change }, kept])).toHaveLength(2);
});
