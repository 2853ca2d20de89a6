import { spawn } from 'node:child_process';
import { chmodSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from 'vitest';
import { proxyKit } from '../../../../agent/proxies/index.js';
import { proxyPolicy } from '../../../../shared/policy/proxy.js';
import { accessTo } from '../../../contracts/access.js';
import { useLoopback } from '../../../contracts/loopback.js';
import { proxyContract } from '../../../contracts/proxy.js';
import { commandFor } from '../../../lab/programs.js';
import { readObjects } from '../../../support/namespace.js';
import { waitFor } from '../../../support/wait.js';
import { writeCertificates } from '../../kube/authority.js';
import { PASSWORD, startPgBouncer, startPostgres } from './servers.js';

const loopback = useLoopback();
const password = { name: 'bouncer', key: 'password' };
const policyWith = (keys: object) =>
  proxyPolicy.parse({ type: 'pgbouncer', selector: { app: 'b' }, auth: { username: 'dbops', password }, ...keys });
let primary: { name: string; ip: string };
let standby: typeof primary;

beforeAll(async () => {
  [primary, standby] = await startPostgres(loopback);
}, 120_000);

async function bouncer(keys: object = {}, options = {}) {
  const server = await startPgBouncer(loopback, primary.ip, options);
  const secrets: Record<string, Record<string, string>> = { bouncer: { password: PASSWORD } };
  const access = accessTo({ secrets });
  const successor = async (more: object = {}) => {
    const policy = policyWith({
      port: server.port,
      probe: 'probe',
      pauseTimeout: '1m',
      routeTimeout: '1m',
      ...keys,
      ...more,
    });
    const proxy = await proxyKit.open(policy, access);
    loopback.defer(() => proxy.close?.());
    return proxy;
  };
  const proxy = await successor();
  const hold = (at) => proxy.holding!.hold(at);
  const release = (at, leader?) => proxy.holding!.release(at, leader);
  return { ...server, hold, release, proxy, successor, secrets, access, backends: [primary] };
}

proxyContract('PgBouncer', { routing: false, holding: true }, () => bouncer());

describe('a hold', () => {
  it('lets an open transaction finish first', async () => {
    const { at, hold, release, open, paused } = await bouncer();
    const client = await open('app');
    await client.query('BEGIN');
    let held = false;
    const holding = hold(at).then(() => (held = true));
    await waitFor('the pause', async () => (await paused()).length);
    await client.query('SELECT 1');
    expect(held).toBe(false);
    await client.query('COMMIT');
    await holding;
    await release(at);
    expect(await paused()).toEqual([]);
  });

  it.each([
    ['a transaction stays open', 'BEGIN', ''],
    ['a client stays in session mode', 'SELECT 1', 'pool_mode = session'],
  ])('gives up and resumes every database when %s', async (_why, statement, settings) => {
    const { at, hold, open, paused } = await bouncer({ pauseTimeout: '1s' }, { others: ['another'], settings });
    const client = await open('app');
    await client.query(statement);
    await expect(hold(at)).rejects.toThrow('pgbouncer-0 could not pause app within 1s');
    expect(await paused()).toEqual([]);
    expect((await client.query('SELECT 1')).rowCount).toBe(1);
  });

  it('leaves the databases of other clusters alone, paused or not', async () => {
    const { at, hold, release, admin, paused } = await bouncer(
      { databases: ['app'] },
      { others: ['theirs', 'running'] },
    );
    await admin.query('PAUSE theirs');
    await hold(at);
    expect(await paused()).toEqual(['app', 'theirs']);
    await release(at);
    expect(await paused()).toEqual(['theirs']);
  });

  it('treats names as text', async () => {
    const names = ['a"; SHUTDOWN; --', 'Mixed Case', 'größe'];
    const { at, hold, release, paused, request, open } = await bouncer({}, { others: ['*'] });
    // Under a wildcard, any client chooses what SHOW DATABASES lists.
    for (const name of names) await open(name);
    await hold(at);
    expect((await paused()).sort()).toEqual([...names, 'app'].sort());
    await release(at);
    expect([await paused(), await request()]).toEqual([[], 'db-0']);
  });

  it.each([[undefined], [['idle']]])(
    'is released from a wildcard database that went idle, with databases %j',
    async (databases) => {
      const { at, hold, release, open, admin } = await bouncer({ databases }, { others: ['*'] });
      await (await open('idle')).end();
      await hold(at);
      const isListed = async () => (await admin.query('SHOW DATABASES')).rows.some(({ name }) => name === 'idle');
      await waitFor('PgBouncer to hide it', async () => !(await isListed()));
      await release(at);
      await expect(admin.query('RESUME idle')).rejects.toThrow('is not paused');
    },
  );

  it('outlives its agent, and is released by the next', async () => {
    const { at, hold, proxy, successor, request } = await bouncer();
    await hold(at);
    proxy.close!();
    const waiting = request();
    const next = await successor();
    expect((await next.observe(at, [])).held).toBe(true);
    await next.holding!.release(at);
    expect(await waiting).toBe('db-0');
  });
});

describe('in a pod that is going away', () => {
  const terminating = (at) => ({ ...at, metadata: { ...at.metadata, deletionTimestamp: new Date() } });
  const portsOfDbops = async (admin) =>
    (await admin.query('SHOW CLIENTS')).rows
      .flatMap((row) => (row.application_name?.startsWith('dbops') ? row.port : []))
      .sort();

  it('dbops leaves no connection that would keep PgBouncer from stopping', async () => {
    const { at, proxy, admin } = await bouncer();
    await proxy.observe(at, []);
    await proxy.holding!.prepare!(at);
    expect(await portsOfDbops(admin)).not.toEqual([]);

    expect(await proxy.observe(terminating(at), [])).toMatchObject({ held: false });

    await expect.poll(() => portsOfDbops(admin), { timeout: 20_000 }).toEqual([]);
  });

  it('the connection that must release a hold is kept', async () => {
    const { at, proxy, hold, admin } = await bouncer();
    await hold(at);
    const before = await portsOfDbops(admin);

    expect(await proxy.observe(terminating(at), [])).toMatchObject({ held: true });

    await proxy.observe(at, []);
    expect(await portsOfDbops(admin)).toEqual(before);
  });
});

it("the example's watchdog leaves a long hold alone, and ends it once its agent stops", async () => {
  const { at, port, hold, proxy, request } = await bouncer();
  const example = readObjects('manifests/examples/patroni/pgbouncer.yaml');
  const [{ value: limit }] = example.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[1].env;
  const psql = `${(await commandFor('psql')).map((word) => `'${word}'`).join(' ')} postgresql://dbops:${PASSWORD}@${at.status!.podIP}:${port}/pgbouncer`;
  const script = example
    .find(({ data }) => data)
    .data['watchdog.sh'].replace(/psql .*--username=pgbouncer/, () => psql);
  const watchdog = spawn('sh', ['-c', script], {
    env: { PATH: process.env.PATH, PAUSE_LIMIT: limit },
    stdio: 'ignore',
  });
  loopback.defer(() => watchdog.kill());

  await hold(at);
  let answered = false;
  const waiting = request().finally(() => (answered = true));
  await sleep(Number(limit) * 1000 + 6000);
  expect(answered).toBe(false);
  proxy.close!();
  expect(await waiting).toBe('db-0');
}, 120_000);

describe('with so_reuseport', () => {
  const settings = 'so_reuseport = 1';

  it('a single process is held as any other', async () => {
    const { at, proxy, hold, release, paused } = await bouncer({}, { settings });
    expect((await proxy.observe(at, [])).cannotHold).toBeUndefined();
    await hold(at);
    expect(await paused()).toEqual(['app']);
    await release(at);
    expect(await paused()).toEqual([]);
  });

  it('several are not paused, even if they were one at first, and a release resumes each', async () => {
    const { at, proxy, successor, hold, release, addProcess, open, admin } = await bouncer({}, { settings });
    await proxy.observe(at, []);
    await admin.query('PAUSE app');
    const isPaused = async (client: typeof admin) =>
      (await client.query('SHOW DATABASES')).rows.some((row) => row.paused);
    const consoles = [admin];
    for (let more = 0; more < 2; more++) {
      await addProcess();
      const other = await waitFor('the new process', async () => {
        const client = await open('pgbouncer');
        return !(await isPaused(client)) && client;
      });
      await other.query('PAUSE app');
      consoles.push(other);
    }
    await release(at);
    expect(await Promise.all(consoles.map(isPaused))).toEqual([false, false, false]);

    await proxy.holding!.prepare!(at);
    await expect(hold(at)).rejects.toThrow('several PgBouncer processes share its port');
    expect(await Promise.all(consoles.map(isPaused))).toEqual([false, false, false]);
    expect((await (await successor()).observe(at, [])).cannotHold?.remedy).toMatch(/one process in each pod/);
  }, 120_000);
});

describe('a release', () => {
  it('waits while the route leads to the old primary or nowhere, so that no client is sent there', async () => {
    const { at, hold, release, route, request, admin, paused } = await bouncer();
    const probes = async () =>
      Number(
        (await admin.query('SHOW STATS')).rows.find(({ database }) => database === 'probe')?.total_query_count ?? 0,
      );
    await hold(at);
    await route(standby.ip);
    const waiting = request();
    const releasing = release(at, primary);
    await waitFor('three probes', async () => (await probes()) >= 3, { interval: 20 });
    await route(loopback.ip(99));
    await waitFor(
      'a probe to wait',
      async () =>
        (await admin.query('SHOW POOLS')).rows.some((pool) => pool.database === 'probe' && pool.cl_waiting > 0),
      { interval: 10 },
    );
    expect(await paused()).toEqual(['app']);
    await route(primary.ip);
    await releasing;
    expect(await waiting).toBe('db-0');
  });

  it("takes a server in recovery if it is the leader, as a standby cluster's is", async () => {
    const { at, hold, release, route, request } = await bouncer({ routeTimeout: '1h' });
    await hold(at);
    await route(standby.ip);
    await release(at, standby);
    expect(await request()).toBe('db-1');
  });

  it.each([['probe'], [undefined]])('ends after routeTimeout whatever the route does, with probe %s', async (probe) => {
    const { at, hold, release, route, paused } = await bouncer({ probe, routeTimeout: '200ms' });
    await hold(at);
    await route(loopback.ip(99));
    await release(at, primary);
    expect(await paused()).toEqual([]);
  });
});

describe('before the first step', () => {
  it.each([
    ['a user who may only look', { auth: { username: 'viewer', password } }, 'not among its admin_users'],
    ['a missing login', { auth: undefined }, /pgbouncer-0/],
    [
      'a probe that does not exist',
      { probe: 'missing' },
      /the probe database missing cannot be used: .*no such database/,
    ],
    ['a wrong port', { port: 16433 }, 'pgbouncer-0 on port 16433 refuses connections'],
  ])('%s is reported', async (_what, keys, message) => {
    const { at, proxy } = await bouncer(keys);
    await expect(proxy.observe(at, [])).rejects.toThrow(message);
  });

  it('a refused password is read afresh, and never shown', async () => {
    const { at, proxy, secrets, access } = await bouncer();
    secrets.bouncer.password = 'stale-password';
    await expect(proxy.observe(at, [])).rejects.toThrow(/^pgbouncer-0 says: SASL authentication failed$/);
    access.secret = async (_key, fresh) => (fresh ? PASSWORD : 'stale-password');
    expect((await proxy.observe(at, [])).held).toBe(false);
  });

  it('after a change to the Secret alone, a hold uses the login that worked before, or previousPassword', async () => {
    const { at, proxy, successor, secrets, paused } = await bouncer();
    expect((await proxy.observe(at, [])).earlierLogins).toEqual([]);
    secrets.bouncer = { password: 'second-password', old: PASSWORD };
    const earlier = { pod: 'pgbouncer-0', origin: 'Secret bouncer' };
    const told = await successor({ previousPassword: { name: 'bouncer', key: 'old' } });
    expect((await told.observe(at, [])).earlierLogins).toEqual([{ ...earlier, kind: 'previous' }]);
    const next = await successor();
    expect((await next.observe(at, [])).earlierLogins).toEqual([{ ...earlier, kind: 'remembered' }]);
    await next.holding!.hold(at);
    expect(await paused()).toEqual(['app']);
    await next.holding!.release(at);
  });

  it('the certificate is verified', async () => {
    writeCertificates(loopback.path(''));
    chmodSync(loopback.path('server.key'), 0o644);
    const files = `client_tls_cert_file = ${loopback.path('server.crt')}\nclient_tls_key_file = ${loopback.path('server.key')}`;
    const { at, successor, secrets } = await bouncer({}, { settings: `client_tls_sslmode = allow\n${files}` });
    secrets.tls = { ca: readFileSync(loopback.path('ca.crt'), 'utf8') };
    const observe = async (tls: object) => (await successor({ tls })).observe(at, []);
    const ca = { name: 'tls', key: 'ca' };
    expect((await observe({ ca, serverName: 'cluster.invalid' })).held).toBe(false);
    await expect(observe({ ca })).rejects.toThrow('set tls.serverName');
    await expect(observe({ serverName: 'cluster.invalid' })).rejects.toThrow(/certificate/);
  });

  it.each([[''], ['pgbouncer'], ['a\0b'], ['x'.repeat(62)], ['probe']])('a policy may not pause %j', (name) => {
    expect(() => policyWith({ probe: 'probe', databases: [name] })).toThrow();
  });

  it('the Secrets are named, and a login needs the proof of a right', () => {
    const policy = policyWith({ tls: { ca: { name: 'tls', key: 'ca' } } });
    expect([proxyKit.secrets(policy), proxyKit.harmless(policy)]).toEqual([['bouncer', 'tls'], false]);
  });
});
