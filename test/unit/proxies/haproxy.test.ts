import { Agent } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import dns2 from 'dns2';
import { beforeAll, describe, expect, test } from 'vitest';
import { Haproxy } from '../../../agent/proxies/haproxy/haproxy.js';
import { systemClock } from '../../../shared/clock.js';
import { podAt } from '../../contracts/access.js';
import { useLoopback } from '../../contracts/loopback.js';
import { answering, proxyContract, stateWhen } from '../../contracts/proxy.js';
import { readObjects } from '../../support/namespace.js';
import { waitFor } from '../../support/wait.js';
import { PORT, requestTo, startBackend } from './backends.js';

const POLICY = {
  type: 'haproxy',
  selector: {},
  routes: 'all',
  port: 9999,
  backend: 'db',
  holdVariable: 'proc.dbops_hold',
} as const;
const NAMED = [0, 1, 2].map((ordinal) => `server db-${ordinal} db-${ordinal}.db:${PORT}`).join('\n');

/** A real HAProxy, which finds three backends through a DNS server that the test controls. */
function useHaproxy({ servers = NAMED, mode = 'http', checks = 'inter 300ms downinter 50ms fall 100' } = {}) {
  const net = useLoopback();
  const ip = net.ip(100);
  const backends: Awaited<ReturnType<typeof startBackend>>[] = [];
  const records = new Map<string, string>();
  const made = { proxy: new Haproxy(POLICY), at: podAt('haproxy-a', ip), backends, request: () => requestTo(ip) };
  const allUp = () => stateWhen(made, (state) => backends.every(({ name }) => state.backends[name]?.up));
  let master: Awaited<ReturnType<typeof net.start>>;

  beforeAll(async () => {
    for (const ordinal of [0, 1, 2]) backends.push(await startBackend(net, `db-${ordinal}`, ordinal + 1));
    for (const backend of backends) records.set(`${backend.name}.db`, backend.ip);
    const dns = dns2.createUDPServer((request, send) => {
      const response = dns2.Packet.createResponseFromRequest(request);
      const [{ name }] = request.questions;
      for (const [host, address] of records) {
        if (name === host || name === 'db')
          response.answers.push({ name, type: 1, class: 1, ttl: 1, address } as never);
      }
      void send(response);
    });
    await dns.listen(15353, ip);
    net.defer(() => dns.close());
    const example = readObjects('manifests/examples/etcd/haproxy.yaml').find(({ kind }) => kind === 'ConfigMap');
    const config = `
      global
        maxconn 100
        nbthread 1
        stats socket ipv4@${ip}:9999 level admin
        stats socket ipv4@${ip}:9998 level operator
        set-var proc.dbops_hold int(0)
        lua-load ${net.file('hold.lua', example.data['hold.lua'].replace('= 1000,', '= 60000,'))}
      resolvers dns
        nameserver test ${ip}:15353
        timeout resolve 50ms
        hold valid 50ms
        hold obsolete 100ms
      defaults
        mode ${mode}
        timeout connect 10s
        timeout client 1m
        timeout server 1m
      frontend db
        bind ${ip}:${PORT}
        ${mode === 'http' ? 'http-request lua.hold' : ''}
        default_backend db
      backend db
        balance roundrobin
        option httpchk GET /health
        timeout check 10s
        default-server check ${checks} rise 1 resolvers dns resolve-prefer ipv4 init-addr none
        ${servers}\n`;
    master = await net.start('haproxy', ['-W', '-db', '-f', net.file('haproxy.cfg', config)]);
    net.defer(() => master.stop('SIGTERM'));
    await allUp();
  }, 120_000);

  return {
    ...made,
    ip,
    net,
    records,
    allUp,
    routing: made.proxy.routing,
    stateOf: async (name: string) => (await made.proxy.observe(made.at, backends)).backends[name],
    reload: () => master.child.kill('SIGUSR2'),
    admin(command: string) {
      const socket = connect(9999, ip);
      socket.write(`${command}\n`);
      return text(socket);
    },
  };
}

describe('a real HAProxy', () => {
  const haproxy = useHaproxy();
  const { at, proxy, routing, backends, stateOf } = haproxy;

  proxyContract('HAProxy', { routing: true, holding: true }, () => haproxy);

  async function slowRequest(agent?: Agent) {
    const answer = requestTo(haproxy.ip, '/slow', agent);
    return { answer, backend: await waitFor('the request', () => backends.find(({ waiting }) => waiting.length > 0)) };
  }

  test('a request in flight is counted, and ends well after its pod is excluded', async () => {
    const { answer, backend } = await slowRequest();
    await routing.exclude(at, backend);
    expect(await stateOf(backend.name)).toMatchObject({ excluded: true, inFlight: 1 });
    backend.finish();
    expect(await answer).toBe(backend.name);
    await routing.include(at, backend, backend.ip);
  });

  test('a hold waits for requests in flight, but not for ever', async () => {
    const { answer, backend } = await slowRequest();
    await proxy.holding!.hold(at);
    let pauses = 0;
    const sleep = async (ms: number) => {
      if (++pauses === 5) backend.finish();
      await systemClock.sleep(ms);
    };
    await new Haproxy(POLICY, { now: () => 0, sleep }).holding!.hold(at);
    expect(pauses).toBeGreaterThanOrEqual(5);
    await proxy.holding!.release(at);
    expect(await answer).toBe(backend.name);
  });

  /** A hold whose clock moves only when it pauses. `onPause` is told how often it has. */
  function pacedHold(onPause = (_count: number): unknown => undefined) {
    const pauses: number[] = [];
    const now = () => pauses.reduce((sum, ms) => sum + ms, 0);
    const sleep = async (ms: number) => void (await onPause(pauses.push(ms)));
    return { holding: new Haproxy(POLICY, { now, sleep }).holding!, now };
  }

  test('a request that never ends has its time before the hold, so that no client waits for it', async () => {
    const { answer, backend } = await slowRequest();
    const { holding, now } = pacedHold();
    await holding.prepare!(at);
    const prepared = now();
    expect(prepared).toBeGreaterThanOrEqual(300);
    expect((await proxy.observe(at, backends)).held).toBe(false);
    await holding.hold(at);
    expect(now()).toBe(prepared);

    const held = haproxy.request();
    await waitFor('a held request', async () => / fe=db \S+ srv=<none> /.test(await haproxy.admin('show sess')));
    await holding.hold(at);
    expect(now()).toBe(prepared);
    await holding.release(at);
    await held;
    backend.finish();
    await answer;
  });

  test('a new request that takes the place of a lasting one, on its connection, is still waited for', async () => {
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const first = await slowRequest(agent);
    const { holding, now } = pacedHold();
    await holding.prepare!(at);
    first.backend.finish();
    await first.answer;
    const second = await slowRequest(agent);
    const prepared = now();
    await holding.hold(at);
    expect(now() - prepared).toBeGreaterThanOrEqual(300);
    await holding.release(at);
    second.backend.finish();
    await second.answer;
    agent.destroy();
  });

  test('the wait before a hold ends with the requests that it found, whatever has come since', async () => {
    const first = await slowRequest();
    let second!: typeof first;
    const { holding, now } = pacedHold(async (count) => {
      if (count !== 3) return;
      first.backend.finish();
      await first.answer;
      await stateWhen(haproxy, (state) => state.backends[first.backend.name].inFlight === 0);
      second = await slowRequest();
    });
    await holding.prepare!(at);
    expect(now()).toBeLessThan(100);
    second.backend.finish();
    await second.answer;
  });

  test("someone else's maintenance outlasts an exclude and an include", async () => {
    await haproxy.admin('set server db/db-1 state maint');
    await routing.exclude(at, backends[1]);
    await expect(routing.include(at, backends[1])).rejects.toThrow('someone else has put db-1 into maintenance');
    expect(await haproxy.admin('show stat')).toMatch(/^db,db-1,.*,MAINT,/m);
    expect(await stateOf('db-1')).toMatchObject({ excluded: true, up: false });
    await haproxy.admin('set server db/db-1 state ready');
    await haproxy.allUp();
  });

  test('a replaced pod is not up on an old address or an old check, and gets no request before it passes a new one', async () => {
    const old = backends[2];
    await routing.exclude(at, old);
    backends[2] = await startBackend(haproxy.net, 'db-2', 13);
    backends[2].state.healthy = false;
    expect((await stateOf('db-2')).up).toBe(false);
    await expect(routing.include(at, backends[2], old.ip)).rejects.toThrow(`has ${old.ip} for db-2, not yet`);

    haproxy.records.set('db-2.db', backends[2].ip);
    await stateWhen(haproxy, (state) => state.backends['db-2'].up);
    await routing.include(at, backends[2], old.ip);
    expect(await stateOf('db-2')).toMatchObject({ excluded: false, up: false });
    expect(await answering(haproxy.request)).toEqual(['db-0', 'db-1']);
    backends[2].state.healthy = true;
    await haproxy.allUp();
  });

  test('a replacement that has been seen to fail and then pass its checks serves as soon as it is included', async () => {
    const old = backends[2];
    await routing.exclude(at, old);
    await old.stop();
    await routing.cut(at, old);
    await proxy.observe(at, [{ name: 'db-2' }]);
    backends[2] = await startBackend(haproxy.net, 'db-2', 23);
    haproxy.records.set('db-2.db', backends[2].ip);
    await haproxy.allUp();
    await routing.include(at, backends[2], old.ip);
    expect(await stateOf('db-2')).toMatchObject({ excluded: false, up: true });
  });

  test('incident 14: a reload forgets the exclusion and the hold, which shows, and they can be asserted again', async () => {
    await routing.exclude(at, backends[0]);
    await proxy.holding!.hold(at);
    haproxy.reload();
    await stateWhen(haproxy, (state) => !state.held && !state.backends['db-0'].excluded);
    await waitFor('the old process to let go', async () => {
      await routing.exclude(at, backends[0]);
      return (await answering(haproxy.request)).join() === 'db-1,db-2';
    });
    expect((await stateOf('db-0')).excluded).toBe(true);
  });

  test.each([
    [{ backend: 'typo' }, 'haproxy-a has no backend named typo'],
    [{ holdVariable: 'proc.typo' }, 'declare it with "set-var proc.typo int(0)"'],
    [{ port: 9998 }, 'needs "level admin"'],
    [{ port: PORT }, "does not answer as HAProxy's runtime socket"],
    [{ port: 9997 }, 'haproxy-a on port 9997 refuses connections'],
  ])('a wrong %j is named', async (wrong, message) => {
    await expect(new Haproxy({ ...POLICY, ...wrong }).observe(at, backends)).rejects.toThrow(message);
  });

  test('an order that HAProxy refuses is an error', async () => {
    const operator = new Haproxy({ ...POLICY, port: 9998 });
    await expect(operator.routing.exclude(at, backends[1])).rejects.toThrow(/did not drain db-1: "Permission denied/);
    await expect(operator.holding!.hold(at)).rejects.toThrow('did not set proc.dbops_hold');
  });
});

describe('in TCP mode', () => {
  const haproxy = useHaproxy({ mode: 'tcp' });
  const { at, routing, backends, stateOf } = haproxy;

  test('a long-lived connection is served through the drain, and ends only when it is cut', async () => {
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const name = await requestTo(haproxy.ip, '/', agent);
    const backend = backends.find((one) => one.name === name)!;
    await routing.cut(at, backend);
    await routing.exclude(at, backend);
    expect(await requestTo(haproxy.ip, '/', agent)).toBe(name);
    expect((await stateOf(name)).inFlight).toBe(1);

    const [socket] = await waitFor('the idle connection', () => Object.values(agent.freeSockets)[0]);
    const closed = new Promise((resolve) => socket.once('close', resolve));
    await routing.cut(at, backend);
    await closed;
    expect((await stateOf(name)).inFlight).toBe(0);
    expect(await requestTo(haproxy.ip, '/', agent)).not.toBe(name);
    agent.destroy();
  });
});

describe.each(['slot', 'db-'])('with server-template %s', (prefix) => {
  const haproxy = useHaproxy({ servers: `server-template ${prefix} 4 db:${PORT}` });
  const { at, routing, backends, records } = haproxy;

  proxyContract('HAProxy', { routing: true, holding: true }, () => haproxy);

  test('a replacement is followed to its slot, and no slot stays drained', async () => {
    const old = backends[1];
    await routing.exclude(at, old);
    backends[1] = await startBackend(haproxy.net, 'db-1', 12);
    records.set('late.db', backends[1].ip);
    await stateWhen(haproxy, (state) => state.backends['db-1']?.excluded === false);
    await routing.exclude(at, backends[1]);
    records.delete('db-1.db');
    await stateWhen({ ...haproxy, backends: [old] }, (state) => !state.backends['db-1']);
    expect(await answering(haproxy.request)).toEqual(['db-0', 'db-2']);

    await routing.include(at, backends[1], old.ip);
    backends.push(await startBackend(haproxy.net, 'db-3', 14));
    records.set('db-3.db', backends[3].ip);
    await haproxy.allUp();
    expect(await answering(haproxy.request)).toEqual(['db-0', 'db-1', 'db-2', 'db-3']);
  });
});
