import { expect, test } from 'vitest';
import { absent } from '../../../../agent/engines/answer.js';
import { tidy } from '../../../../agent/engines/redis/tidy.js';
import { podAt } from '../../../contracts/access.js';

const SILENCE = { ...absent('did not answer'), health: 'unknown' };
const FENCE = { 'min-replicas-to-write': '2', 'min-replicas-max-lag': '1000010001', 'replica-priority': '100' };
const seat = (at: number, value) => ({
  name: `r-${at}`,
  pod: podAt(`r-${at}`, '10.0.0.1'),
  answer: { ok: true, value },
});

/** Tidies after a hand-over that left r-2 paused and fenced. Returns the error, and what r-2 was told to change. */
async function tidied(spoil: (survey) => unknown, broken?: string) {
  const primary = { info: { role: 'master', run_id: 'server2' }, rule: { fenced: true } };
  const survey = {
    servers: [0, 1, 2].map((at) => seat(at, at === 2 ? primary : { info: { role: 'slave' } })),
    sentinels: [0, 1, 2].map((at) => seat(at, { group: { flags: [] }, replicas: [] })),
  };
  spoil(survey);
  const told: string[] = [];
  const server = async ({ metadata: { name } }, work) => {
    if (name === broken) throw new Error(`${name} closed the connection`);
    const call = async (...words) => {
      if (words[1] === 'GET') return [words[2], name === 'r-2' ? FENCE[words[2]] : '1'];
      if (name === 'r-2') told.push(words.join(' '));
    };
    return work({ call });
  };
  const fleet = { survey: async () => survey, server };
  const error = await tidy(fleet as never, { set: {}, pods: [] }, 0).catch(({ message }) => message);
  return { error, told };
}

const FREED = ['CONFIG SET min-replicas-to-write 1', 'CONFIG SET min-replicas-max-lag 10', 'CLIENT UNPAUSE'];

test.each<[string, (survey) => unknown]>([
  [
    'the Sentinel that was asked to fail over may be the silent one',
    ({ sentinels }) => (sentinels[0].answer = SILENCE),
  ],
  ['a silent replica may have been promoted', ({ servers }) => (servers[0].answer = SILENCE)],
  [
    'the Sentinels have promoted a server that has since crashed',
    ({ servers, sentinels }) => {
      servers[0].answer = absent('refuses connections');
      for (const { answer } of sentinels) answer.value.replicas = [{ runid: 'server2' }];
    },
  ],
])('the old primary stays fenced while %s', async (_why, spoil) => {
  expect(await tidied(spoil)).toEqual({ error: expect.stringContaining('r-2 stays fenced'), told: [] });
});

test('a silent pod that is not Ready does not keep the fence up', async () => {
  const lose = (seat) => {
    seat.answer = SILENCE;
    seat.pod.status.conditions = [{ type: 'Ready', status: 'False' }];
  };
  expect(await tidied(({ servers, sentinels }) => [servers[0], sentinels[0]].forEach(lose))).toEqual({ told: FREED });
});

test('tidying is not done while the server that may be fenced is silent', async () => {
  const { error } = await tidied(({ servers }) => (servers[2].answer = SILENCE));
  expect(error).toBe('r-2 could not be asked, and may still be paused or fenced');
});

test('a replica that fails does not keep the primary paused', async () => {
  expect(await tidied(() => {}, 'r-0')).toEqual({ error: 'r-0 closed the connection', told: FREED });
});
