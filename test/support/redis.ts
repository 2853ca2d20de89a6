import { Redis } from 'ioredis';
import { withTestedImages } from '../lab/stand-ins.js';
import { startLoadIn, type Store } from './load.js';
import { readObjects, secret, type Namespace } from './namespace.js';
import type { Address } from './relay.js';
import { requireLab } from './target.js';
import { waitFor } from './wait.js';

export const REDIS_IMAGE = withTestedImages('redis:8.0-alpine');
export const VALKEY_IMAGE = 'valkey/valkey:9.1-alpine';
export const REDIS_PASSWORD = 'tangerine-lighthouse-41';
const SENTINEL_PORT = 26379;

/** One command on a connection of its own. */
export async function askRedis(address: Address, password: string | undefined, ...[command, ...args]: string[]) {
  const options = { password, protocol: 2 as const, enableReadyCheck: false, commandTimeout: 20_000 };
  const redis = new Redis({ ...address, ...options, retryStrategy: () => null }).on('error', () => {});
  return redis.call(command, ...args).finally(() => redis.disconnect());
}

export async function redisInfo(address: Address, password: string) {
  const text = String(await askRedis(address, password, 'INFO'));
  return Object.fromEntries(text.split('\r\n').map((line) => line.split(':', 2))) as Record<string, string>;
}

/** Waits until there is one primary, and every other server has all that it had when asked. Returns its index. */
export async function redisInStep(servers: () => Address[] | Promise<Address[]>, password: string) {
  const { at } = await waitFor('the replicas to catch up', async () => {
    const read = async () => Promise.all((await servers()).map((address) => redisInfo(address, password)));
    const [before, after] = [await read(), await read()];
    const at = before.findIndex(({ role }) => role === 'master');
    const follows = (info) =>
      info.master_link_status === 'up' && Number(info.slave_repl_offset) >= Number(before[at].master_repl_offset);
    return after.every((info, index) => index === at || follows(info)) && { at };
  });
  return at;
}

/** ioredis through Sentinel, with its defaults. */
export function sentinelStore(
  sentinels: Address[],
  servers: () => Address[] | Promise<Address[]>,
  { password = REDIS_PASSWORD, sentinelPassword = password }: { password?: string; sentinelPassword?: string } = {},
): Store {
  const redis = new Redis({ sentinels, name: 'main', password, sentinelPassword }).on('error', () => {});
  return {
    write: (key) => redis.set(key, 1),
    async readBack(prefix) {
      await redisInStep(servers, password);
      const keysOf = (address: Address) => askRedis(address, password, 'KEYS', `${prefix}*`) as Promise<string[]>;
      return Promise.all((await servers()).map(keysOf));
    },
    close: () => redis.disconnect(),
  };
}

const PODS = ['redis-0', 'redis-1', 'redis-2'];
const reachAll = (ns: Namespace, kind: string, port: number) =>
  Promise.all(PODS.map((name) => ns.reach(`${kind}/${name}`, port)));

export async function deployRedis(ns: Namespace, image = REDIS_IMAGE, serverFlags: string[] = []) {
  requireLab('follow the addresses that Sentinel gives out');
  const objects = readObjects('manifests/examples/redis-sentinel/redis.yaml');
  const { initContainers, containers } = objects.at(-1).spec.template.spec;
  for (const container of [...initContainers, ...containers]) container.image = image;
  containers[0].command.push(...serverFlags);
  await ns.apply(secret('redis', { password: REDIS_PASSWORD }), ...objects);
  await redisSettled(ns);
}

/** Waits until all are Ready and in step, and every Sentinel knows all the others. Returns the primary's pod. */
export async function redisSettled(ns: Namespace) {
  await ns.ready('app=redis', PODS.length);
  await waitFor('the Sentinels to know everyone', async () => {
    for (const sentinel of await reachAll(ns, 'pods', SENTINEL_PORT)) {
      for (const kind of ['REPLICAS', 'SENTINELS']) {
        const known = (await askRedis(sentinel, REDIS_PASSWORD, 'SENTINEL', kind, 'main')) as string[][];
        const flags = known.map((fields) => fields[fields.indexOf('flags') + 1]);
        if (flags.length !== 2 || flags.some((list) => list.includes(','))) throw new Error(flags.join(' '));
      }
    }
    return true;
  });
  return PODS[await redisInStep(() => reachAll(ns, 'pods', 6379), REDIS_PASSWORD)];
}

/** Waits until every Sentinel reaches both replicas, and has had news of each since its last start. */
export async function sentinelsSeeEveryReplica(ns: Namespace) {
  await redisSettled(ns);
  const servers = await Promise.all((await reachAll(ns, 'pods', 6379)).map((at) => redisInfo(at, REDIS_PASSWORD)));
  const ids = servers.filter(({ role }) => role === 'slave').map(({ run_id: id }) => id);
  for (const sentinel of await reachAll(ns, 'pods', SENTINEL_PORT)) {
    await waitFor('a Sentinel to see both replicas', async () => {
      const known = (await askRedis(sentinel, REDIS_PASSWORD, 'SENTINEL', 'REPLICAS', 'main')) as string[][];
      const reached = known.filter((fields) => fields[fields.indexOf('flags') + 1] === 'slave');
      return ids.every((id) => reached.some((fields) => fields.includes(id)));
    });
  }
}

export async function startRedisWriters(ns: Namespace) {
  const sentinels = await reachAll(ns, 'services', SENTINEL_PORT);
  return startLoadIn(
    ns,
    sentinelStore(sentinels, () => reachAll(ns, 'pods', 6379)),
  );
}
