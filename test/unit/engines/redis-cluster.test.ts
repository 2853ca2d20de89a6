import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, test } from 'vitest';
import { recognise } from '../../../agent/engines/index.js';
import { enginePolicy } from '../../../shared/policy/engine.js';
import { accessTo, podAt, setWith } from '../../contracts/access.js';
import { useLoopback } from '../../contracts/loopback.js';
import { askRedis } from '../../support/redis.js';
import { waitFor } from '../../support/wait.js';

const PORT = 6379;
const BUS_PORT = 16379;

/** A primary and two replicas, which were restarted together and have new addresses. */
function useRestartedShard(oldAddresses: 'refuse connections' | 'are silent') {
  const loopback = useLoopback();
  const ips: string[] = [];
  const ask = (ordinal: number, ...command: string[]) =>
    askRedis({ host: ips[ordinal], port: PORT }, undefined, ...command).then(String);

  async function start(ordinal: number, host: number) {
    const ip = (ips[ordinal] = loopback.ip(host));
    const settings = {
      bind: ip,
      'bind-source-addr': ip,
      'protected-mode': 'no',
      dir: loopback.path(''),
      dbfilename: `${ordinal}.rdb`,
      'repl-diskless-sync-delay': '0',
      'cluster-enabled': 'yes',
      'cluster-config-file': `nodes-${ordinal}.conf`,
      // So long that gossip mends no address during the test.
      'cluster-node-timeout': '3600000',
    };
    const flags = Object.entries(settings).flatMap(([key, value]) => [`--${key}`, value]);
    const server = await loopback.start('redis-server', flags);
    await waitFor('the server', () => ask(ordinal, 'PING'));
    return server;
  }

  async function create() {
    const [, ...replicas] = await Promise.all([0, 1, 2].map((ordinal) => start(ordinal, ordinal + 1)));
    await ask(0, 'CLUSTER', 'ADDSLOTSRANGE', '0', '16383');
    const primary = await ask(0, 'CLUSTER', 'MYID');
    for (const [from, to] of [
      [1, 0],
      [2, 0],
      [2, 1],
    ])
      await ask(from, 'CLUSTER', 'MEET', ips[to], String(PORT));
    for (const ordinal of [1, 2]) await waitFor('the primary', () => ask(ordinal, 'CLUSTER', 'REPLICATE', primary));
    const allListReplicas = async () =>
      (await Promise.all([0, 1, 2].map((ordinal) => ask(ordinal, 'CLUSTER', 'NODES')))).every(
        (nodes) => nodes.match(/slave/g)?.length === 2,
      );
    await waitFor('every node to know the replicas', allListReplicas);

    for (const replica of replicas) await replica.stop('SIGTERM');

    // As the address of a deleted pod does. A node shows its link to such an address as connected.
    for (const ip of oldAddresses === 'are silent' ? ips.slice(1) : []) {
      const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(BUS_PORT, ip);
      loopback.defer(() => silent.close());
      await once(silent, 'listening');
    }
    await Promise.all([1, 2].map((ordinal) => start(ordinal, ordinal + 11)));
    const subject = {
      set: setWith('db', [{ name: 'db' }]),
      pods: ips.map((ip, ordinal) => podAt(`db-${ordinal}`, ip)),
    };
    const engine = await (
      await recognise(subject.set, enginePolicy.parse({ type: 'redis-cluster' }), accessTo())
    ).open!();
    loopback.defer(() => engine.close?.());
    await waitFor('healthy members', async () => {
      const { members } = await engine.observe(subject);
      return members.length === 3 && members.every(({ health }) => health === 'healthy');
    });
    expect(await ask(2, 'CLUSTER', 'NODES')).toContain(`${loopback.ip(2)}:`);

    return { engine, subject };
  }
  return { create, ask, ips };
}

describe.each(['refuse connections', 'are silent'] as const)(
  'two nodes restart together, and their old addresses %s',
  (old) => {
    const [first, second] = [useRestartedShard(old), useRestartedShard(old)];

    test('each is reported to have an old address for the other, until they are introduced', async () => {
      const { create, ask, ips } = first;
      const { engine, subject } = await create();
      const stale = async () => (await engine.observe(subject)).staleAddresses;
      await waitFor('both reports', async () => (await stale())?.length === 2);
      expect(await stale()).toEqual([
        `db-2 does not know that db-1 is at ${ips[1]}`,
        `db-1 does not know that db-2 is at ${ips[2]}`,
      ]);
      const going = subject.pods.map((pod) => ({
        ...pod,
        metadata: { ...pod.metadata, deletionTimestamp: new Date() },
      }));
      expect((await engine.observe({ ...subject, pods: going })).staleAddresses).toEqual([]);

      await engine.introduce!(subject);

      await waitFor('no stale address', async () => (await stale())?.length === 0);
      expect(await ask(2, 'CLUSTER', 'NODES')).toMatch(new RegExp(`${ips[1]}:\\S+ slave `));
      expect(await ask(1, 'CLUSTER', 'NODES')).toMatch(new RegExp(`${ips[2]}:\\S+ slave `));
    });

    test('one of them still takes over', async () => {
      const { create, ask, ips } = second;
      const { engine, subject } = await create();

      await engine.handOver!(subject, 'db-0', ['db-1']);

      expect((await engine.observe(subject)).members).toContainEqual(
        expect.objectContaining({ pod: 'db-1', role: 'leader' }),
      );
      expect(await ask(2, 'CLUSTER', 'NODES')).toMatch(new RegExp(`${ips[1]}:\\S+ master .* connected 0-16383`));
    });
  },
);
