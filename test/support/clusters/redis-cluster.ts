import { Cluster, Redis } from 'ioredis';
import { startLoadIn } from '../load.js';
import { readObjects, secret, type Namespace } from '../namespace.js';
import { waitFor } from '../wait.js';
import { ordinals, PASSWORD, type Example } from './example.js';

export async function askShard(ns: Namespace, pod: string, ...[command, ...args]: string[]) {
  const client = new Redis({ ...(await ns.reach(`pods/${pod}`, 6379)), password: PASSWORD, retryStrategy: null });
  client.on('error', () => {});
  return client.call(command, ...args).finally(() => client.disconnect());
}

/** The pods of each shard, by the word of each node. Neither list depends on which pod leads. */
export async function podsByShard(ns: Namespace, count: number) {
  const shards = new Map<string, string[]>();
  for (const pod of ordinals('shards', count)) {
    const [, id, primary] = /^(\S+) \S+ myself\S* (\S+)/m.exec(String(await askShard(ns, pod, 'CLUSTER', 'NODES')))!;
    const shard = primary === '-' ? id : primary;
    shards.set(shard, [...(shards.get(shard) ?? []), pod]);
  }
  return [...shards.values()];
}

/**
 * `image` stands in for the example's, and `args` are added to the server's. Each of the three shards has `copies`, and each
 * server waits `startSeconds` before it starts.
 */
export function redisCluster({ image = '', args = [] as string[], copies = 2, startSeconds = 0 } = {}): Example {
  const pods = ordinals('shards', 3 * copies);
  const askAll = (ns: Namespace, ...words: string[]) => Promise.all(pods.map((pod) => askShard(ns, pod, ...words)));
  return {
    set: 'shards',

    async deploy(ns) {
      const objects = readObjects('manifests/examples/redis-cluster/redis-cluster.yaml');
      const [server, creator] = objects.flatMap(({ spec }) => spec.template?.spec.containers ?? []);
      server.args.push(...args);
      objects.find(({ kind }) => kind === 'StatefulSet').spec.replicas = pods.length;
      creator.command[2] = creator.command[2]
        .replace('0 1 2 3 4 5', [...pods.keys()].join(' '))
        .replace('--cluster-replicas 1', `--cluster-replicas ${copies - 1}`);
      if (startSeconds) server.command = ['sh', '-c', `sleep ${startSeconds} && exec redis-server "$@"`, 'sh'];
      if (image) server.image = creator.image = image;
      await ns.apply(secret('shards', { password: PASSWORD }), ...objects);
      await this.settled(ns);
    },

    async settled(ns) {
      await ns.ready('app=shards', pods.length);
      await waitFor('three shards with all their replicas', async () => {
        const [states, infos] = [await askAll(ns, 'CLUSTER', 'INFO'), await askAll(ns, 'INFO', 'replication')];
        const linked = infos.filter((info) => String(info).includes('master_link_status:up'));
        return states.every((state) => String(state).includes('cluster_state:ok')) && linked.length === pods.length - 3;
      });
    },

    async leaders(ns) {
      const roles = (await askAll(ns, 'ROLE')) as string[][];
      return pods.filter((_, at) => roles[at][0] === 'master');
    },

    /** One client with the driver's defaults. */
    async startClients(ns) {
      const seeds = await Promise.all(pods.map((pod) => ns.reach(`pods/${pod}`, 6379)));
      const client = new Cluster(seeds, { redisOptions: { password: PASSWORD } }).on('error', () => {});
      return startLoadIn(ns, {
        write: (key) => client.set(key, '1'),
        readBack: async (prefix) => [(await askAll(ns, 'KEYS', `${prefix}*`)).flat() as string[]],
        close: () => client.disconnect(),
      });
    },
  };
}
