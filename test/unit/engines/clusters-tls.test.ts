/** Each way in which the engines of clusters.test.ts connect, with TLS and a password: against real servers where those are quick to start. */
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer as createHttpsServer } from 'node:https';
import { createServer } from 'node:tls';
import { Redis } from 'ioredis';
import { expect, test } from 'vitest';
import { recognise } from '../../../agent/engines/index.js';
import { enginePolicy } from '../../../shared/policy/engine.js';
import { accessTo, podAt, setWith } from '../../contracts/access.js';
import { observed } from '../../contracts/engine.js';
import { useLoopback } from '../../contracts/loopback.js';
import { certificates } from '../../support/certificates.js';
import { waitFor } from '../../support/wait.js';

const PASSWORD = 'pebble  harbour-52';
const loopback = useLoopback();
const { paths, pem } = certificates(loopback.path('db'), 'DNS:*.db.shop.svc.cluster.local');
const stranger = certificates(loopback.path('other'), 'DNS:other');
const auth = { username: 'admin', password: { name: 'db', key: 'password' } };

/** `hosts` are the pods' places on loopback. */
async function open(policy: object, hosts: number[], ca = pem.ca) {
  const set = setWith('db', [{ name: 'db' }], {}, hosts.length);
  const pods = hosts.map((host, ordinal) => podAt(`db-${ordinal}`, loopback.ip(host)));
  const access = accessTo({ secrets: { db: { password: PASSWORD, ca } } });
  const parsed = enginePolicy.parse({ tls: { ca: { name: 'db', key: 'ca' } }, ...policy });
  const engine = await (await recognise(set, parsed, access)).open!();
  loopback.defer(() => engine.close?.());
  return { engine, subject: () => ({ set, pods }) };
}

async function expectOtherAuthorityRefused(policy: object, host: number) {
  const { engine, subject } = await open(policy, [host], stranger.pem.ca);
  expect(await engine.observe(subject())).toMatchObject({ members: [], error: expect.stringMatching(/certificate/) });
}

test('Redis Cluster', async () => {
  const files = ['--tls-cert-file', paths.cert, '--tls-key-file', paths.key, '--tls-auth-clients', 'no'];
  const cluster = ['--cluster-enabled', 'yes', '--cluster-config-file', loopback.path('nodes.conf'), '--save', ''];
  const listen = ['--bind', loopback.ip(1), '--port', '0', '--tls-port', '6379', '--requirepass', PASSWORD];
  await loopback.start('redis-server', [...listen, ...files, ...cluster]);
  const client = new Redis({
    host: loopback.ip(1),
    password: PASSWORD,
    tls: { ca: pem.ca, servername: 'a.db.shop.svc.cluster.local' },
  });
  await client.on('error', () => {}).call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  client.disconnect();
  const policy = { type: 'redis-cluster', auth: { password: auth.password } };
  const { members } = await observed(await open(policy, [1]), (seen) => seen.members[0]?.health === 'healthy');
  expect(members).toMatchObject([{ pod: 'db-0', role: 'leader' }]);
  await expectOtherAuthorityRefused(policy, 1);
});

test("NATS, with the system account's login and TLS on both ports", async () => {
  const hosts = [2, 3];
  for (const host of hosts) {
    const config = {
      server_name: `db-${host - 2}`,
      listen: `${loopback.ip(host)}:4222`,
      https: `${loopback.ip(host)}:8222`,
      tls: { cert_file: paths.cert, key_file: paths.key },
      jetstream: { store_dir: loopback.path(`nats-${host}`) },
      cluster: {
        name: 'db',
        listen: `${loopback.ip(host)}:6222`,
        routes: hosts.map((at) => `nats://${loopback.ip(at)}:6222`),
      },
      accounts: { SYS: { users: [{ user: 'admin', password: PASSWORD }] } },
      system_account: 'SYS',
    };
    await loopback.start('nats-server', ['--config', loopback.file(`nats-${host}.conf`, JSON.stringify(config))], {
      env: { GOMAXPROCS: '1' },
    });
  }
  const policy = { type: 'nats', auth, monitorTls: true };
  const { groups } = await observed(await open(policy, hosts), (seen) => seen.groups[0]?.electsOnStop === false);
  expect(groups).toMatchObject([{ name: 'members of the meta group' }]);
  await expectOtherAuthorityRefused(policy, 2);
});

test('MariaDB, which here runs no Galera and is said not to', async () => {
  const data = loopback.path('mariadb');
  mkdirSync(data);
  const listen = [`--bind-address=${loopback.ip(4)}`, `--socket=${data}/socket`, '--require-secure-transport=ON'];
  const bare = [
    '--no-defaults',
    '--user=root',
    `--datadir=${data}`,
    '--skip-grant-tables',
    '--innodb-log-file-size=8M',
  ];
  await loopback.start('mariadbd', [...bare, ...listen, `--ssl-cert=${paths.cert}`, `--ssl-key=${paths.key}`]);
  const { engine, subject } = await open({ type: 'galera', auth }, [4]);
  await waitFor('MariaDB', async () => !(await engine.observe(subject())).error?.includes('refuses connections'));
  expect((await engine.observe(subject())).error).toBe('no server has Galera turned on');
  await expectOtherAuthorityRefused({ type: 'galera', auth }, 4);
});

test('ZooKeeper, as a stand-in answers it', async () => {
  const answer = 'Zookeeper version: 3.9.3-x\nZxid: 0x5\nMode: standalone\n';
  const server = createServer(pem, (socket) => socket.on('error', () => {}).once('data', () => socket.end(answer)));
  await once(server.listen(2181, loopback.ip(5)), 'listening');
  loopback.defer(() => server.close());
  const { engine, subject } = await open({ type: 'zookeeper' }, [5]);
  expect((await engine.observe(subject())).members).toMatchObject([{ health: 'healthy', version: '3.9.3' }]);
  await expectOtherAuthorityRefused({ type: 'zookeeper' }, 5);
});

test.each([
  ['opensearch', 6],
  ['rabbitmq', 7],
])('%s sends its login over TLS, and a server that repeats it gets it into no message', async (type, host) => {
  const logins = new Set<string | undefined>();
  const server = createHttpsServer(pem, ({ headers }, response) => {
    logins.add(headers.authorization);
    response.writeHead(500).end(`${headers.authorization} is ${PASSWORD}`);
  });
  await once(server.listen(9443, loopback.ip(host)), 'listening');
  loopback.defer(() => server.close());
  const { engine, subject } = await open({ type, port: 9443, auth }, [host]);
  expect((await engine.observe(subject())).error).toMatch(/HTTP 500: Basic \*\*\* is \*\*\*$/);
  expect([...logins]).toEqual([`Basic ${btoa(`admin:${PASSWORD}`)}`]);
  await expectOtherAuthorityRefused({ type, port: 9443, auth }, host);
});
