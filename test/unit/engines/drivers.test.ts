/** Redis and MongoDB against servers that answer with rubbish, too much, too little or the password. */
import fc from 'fast-check';
import { BSON } from 'mongodb';
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { deflateSync } from 'node:zlib';
import { beforeAll, describe, expect, test } from 'vitest';
import { patientAtFirst } from '../../../agent/engines/answer.js';
import { recognise } from '../../../agent/engines/index.js';
import { MongoLink } from '../../../agent/engines/mongodb/client.js';
import { parseConfig, parseHello, parseStatus } from '../../../agent/engines/mongodb/replies.js';
import * as redis from '../../../agent/engines/redis/replies.js';
import { decode, encode } from '../../../agent/engines/redis/resp.js';
import { enginePolicy } from '../../../shared/policy/engine.js';
import { accessTo, podAt, setWith } from '../../contracts/access.js';
import { useLoopback } from '../../contracts/loopback.js';

const PASSWORD = 'walnut-carousel-93';
const PORT = 17001;
const loopback = useLoopback();
let answer: (socket: Socket, request: Buffer) => unknown;

beforeAll(async () => {
  const server = createServer((socket) => {
    socket.on('error', () => {}).on('data', (request) => answer(socket, request));
    loopback.defer(() => socket.destroy());
  });
  await once(server.listen(PORT, loopback.ip(1)), 'listening');
  loopback.defer(() => server.close());
});

async function observe(type: string, answering: typeof answer) {
  answer = answering;
  const auth = { password: { name: 'db', key: 'password' } };
  const policy = enginePolicy.parse({
    type,
    port: PORT,
    auth,
    ...(type !== 'mongodb' && { sentinel: { port: PORT } }),
  });
  const set = setWith('db', [{ name: 'db' }], {}, 1);
  const engine = await (await recognise(set, policy, accessTo({ secrets: { db: { password: PASSWORD } } }))).open!();
  const seen = await engine.observe({ set, pods: [podAt('db-0', loopback.ip(1))] });
  engine.close!();
  expect(seen.members.filter(({ health }) => health === 'healthy')).toEqual([]);
  expect(seen.quorums).toEqual([]);
  expect(seen.error!.length).toBeLessThan(500);
  expect(JSON.stringify(seen)).not.toContain(PASSWORD);
  return seen.error;
}

/** An OP_MSG in answer to `request`. */
function mongoReply(request: Buffer, document: object) {
  const reply = Buffer.concat([Buffer.alloc(21), BSON.serialize(document)]);
  [reply.length, 1, request.readInt32LE(4), 2013].forEach((field, at) => reply.writeInt32LE(field, at * 4));
  return reply;
}
const HELLO = { ok: 1, ismaster: true, setName: 'rs0', minWireVersion: 0, maxWireVersion: 21 };

describe('on the wire', () => {
  test.each(['redis-sentinel', 'mongodb'])('%s: any bytes are an error, never a crash', async (type) => {
    const start = fc.constantFrom('', '$', '*', '-', ':', '+', '%', '>', '$9\r\n', '*2\r\n', '\x20\0\0\0', '\0\0\0\0');
    const property = fc.asyncProperty(start, fc.uint8Array({ size: 'medium' }), async (head, rest) => {
      await observe(type, (socket) => socket.end(Buffer.concat([Buffer.from(head), rest])));
    });
    await fc.assert(property, { numRuns: 20 });
  });

  test.each(['redis-sentinel', 'mongodb'])('%s: silence is a time-out', async (type) => {
    expect(await observe(type, () => {})).toMatch(/did not answer on port 17001.*NetworkPolicy/);
  });

  test('mongodb: a reply that is cut short at any point is an error', async () => {
    const property = fc.asyncProperty(fc.nat(90), async (length) => {
      await observe('mongodb', (socket, request) => socket.end(mongoReply(request, HELLO).subarray(0, length)));
    });
    await fc.assert(property, { numRuns: 10 });
  });

  test('an oversized reply is cut off', async () => {
    const flood = (head: string) => (socket: Socket) => socket.write(head + 'x'.repeat(3 << 20), 'latin1');
    expect(await observe('redis-sentinel', flood('$400000000\r\n'))).toMatch(/larger than 1 MiB|did not answer/);
    await observe('redis-sentinel', flood('*30000000\r\n'.repeat(1000)));
    await observe('mongodb', (socket) => socket.write(Buffer.alloc(4)));
    expect(await observe('mongodb', flood('\xff\xff\xff\x7f'))).toMatch(/larger than 1 MiB|did not answer/);
  });

  test('mongodb: a compressed reply, which could inflate to any size, is refused', async () => {
    const error = await observe('mongodb', (socket, request) => {
      const body = mongoReply(request, { ...HELLO, setName: undefined }).subarray(16);
      const reply = Buffer.concat([Buffer.alloc(24), Buffer.of(2), deflateSync(body)]);
      const header = [reply.length, 1, request.readInt32LE(4), 2012, 2013, body.length];
      header.forEach((field, at) => reply.writeInt32LE(field, at * 4));
      socket.write(reply);
    });
    expect(error).toMatch(/^no member could be asked/);
  });

  test.each(['saslStart', 'speculativeAuthenticate'])('mongodb: a costly login at %s is refused', async (step) => {
    const challenge = { conversationId: 1, payload: Buffer.from('r=abc,s=c2FsdA==,i=1000001') };
    answer = (socket, request) => {
      const early = request.includes('speculativeAuthenticate');
      const reply = step === 'saslStart' ? !early && challenge : { speculativeAuthenticate: challenge };
      socket.write(mongoReply(request, { ...HELLO, ...(request.includes(step) && reply) }));
    };
    const login = MongoLink.open(podAt('db-0', loopback.ip(1)), PORT, { username: 'u', password: PASSWORD }, 'admin');
    await expect(login).rejects.toThrow('more than 1,000,000 SCRAM iterations');
  });

  test('a server that repeats the password does not get it into a message', async () => {
    const echo = (refuse: string) => (socket: Socket, request: Buffer) => {
      if (request.includes('PING')) return socket.write('-NOAUTH Authentication required.\r\n');
      socket.write(request.includes(refuse) ? `-ERR unknown command, with args: '${PASSWORD}'\r\n` : '+OK\r\n');
    };
    await observe('redis-sentinel', echo('AUTH'));
    await observe('redis-sentinel', echo('INFO'));
    await observe('mongodb', (socket, request) => {
      const refusal = { ok: 0, code: 2, errmsg: `bad password ${PASSWORD}` };
      socket.write(mongoReply(request, /ismaster|hello|ping/i.test(request.toString('latin1')) ? HELLO : refusal));
    });
  });
});

const INFO =
  '# Server\r\nrun_id:abc\r\nloading:0\r\nrole:slave\r\nmaster_link_status:up\r\nmaster_sync_in_progress:0\r\n' +
  'slave_priority:100\r\nconnected_slaves:0\r\nmaster_replid:def\r\nslave_repl_offset:123456\r\n';
const INSTANCE = ['name', 'main', 'ip', '10.0.0.1', 'port', '6379', 'runid', 'abc', 'flags', 'master'];
const member = { name: 'a:1', health: 1, state: 1, stateStr: 'PRIMARY' };

describe.each<[string, (reply: unknown) => unknown, unknown]>([
  ['INFO', redis.parseInfo, INFO],
  ['INFO sentinel', redis.parseTilt, 'sentinel_tilt:0\r\n'],
  ['SENTINEL MASTERS', redis.parseGroups, [[...INSTANCE, 'quorum', '2']]],
  ['SENTINEL REPLICAS', redis.parseReplicas, [[...INSTANCE, 'slave-priority', '100', 'info-refresh', '5']]],
  ['SENTINEL SENTINELS', redis.parsePeers, [INSTANCE]],
  ['SENTINEL GET-MASTER-ADDR-BY-NAME', redis.parseAddress, ['10.0.0.1', '6379']],
  ['CONFIG GET', redis.parseSetting, ['replica-priority', '100']],
  ['isMaster', parseHello, { ismaster: true, setName: 'rs0', hosts: ['a:1'] }],
  ['replSetGetStatus', parseStatus, { date: new Date(0), members: [member] }],
  ['replSetGetConfig', parseConfig, { config: { _id: 'rs0', members: [{ host: 'a:1', votes: 1 }], settings: {} } }],
])('the parser of %s', (_name, parse, good) => {
  /** `value` with any one part replaced, dropped or cut short. */
  function spoiled(value): fc.Arbitrary<unknown> {
    const anything = fc.oneof(fc.anything({ withDate: true }), fc.constant('9'.repeat(100_000)));
    if (typeof value === 'string')
      return fc.oneof(
        anything,
        fc.nat(value.length).map((end) => value.slice(0, end)),
      );
    const keys = typeof value === 'object' ? Object.keys(value) : [];
    if (keys.length === 0) return anything;
    const inner = fc
      .constantFrom(...keys)
      .chain((key) =>
        fc
          .option(spoiled(value[key]), { nil: undefined })
          .map((part) => Object.assign(structuredClone(value), { [key]: part })),
      );
    return fc.oneof(anything, { arbitrary: inner, weight: 5 });
  }

  test('takes a good reply, and answers a spoiled one with a value of bounded size or a short error', () => {
    expect(parse(good)).toBeDefined();
    const property = fc.property(spoiled(good), (reply) => {
      let parsed: unknown;
      try {
        parsed = parse(reply);
      } catch (error) {
        return void expect((error as Error).message).toMatch(/^the reply to .{4,40} is malformed( at [\w.-]{1,60})?$/);
      }
      expect(JSON.stringify(parsed).length).toBeLessThan(5000);
    });
    fc.assert(property, { numRuns: 300 });
  });
});

test('an INFO that is cut short never yields a smaller offset', () => {
  for (let end = 0; end < INFO.length; end++) expect(() => redis.parseInfo(INFO.slice(0, end))).toThrow('malformed');
});

test('more members than MongoDB allows are refused', () => {
  expect(() => parseStatus({ date: new Date(0), members: Array(51).fill(member) })).toThrow('malformed at members');
});

test('RESP: any words come back whole, and no part of them passes for a reply', () => {
  const property = fc.property(fc.array(fc.string({ unit: 'binary' })), fc.nat(), (words, cut) => {
    const bytes = Buffer.from(encode(words));
    expect(decode(bytes)).toEqual({ reply: words, end: bytes.length });
    expect(decode(bytes.subarray(0, cut % bytes.length))).toBeUndefined();
  });
  fc.assert(property);
});

test("only an engine's first observation looks again when nobody answers, and not for ever", async () => {
  const errors = ['slow', 'slow', undefined, 'later', ...Array(9).fill('never')];
  const look = async () => ({ members: [], quorums: [], error: errors.shift() });
  const subject = { set: {}, pods: [] };
  const warm = patientAtFirst(look);
  expect([(await warm(subject)).error, (await warm(subject)).error]).toEqual([undefined, 'later']);
  expect([(await patientAtFirst(look)(subject)).error, errors.length]).toEqual(['never', 5]);
});
