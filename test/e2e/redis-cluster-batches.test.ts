import { expect, test } from 'vitest';
import { podsByShard, redisCluster } from '../support/clusters/redis-cluster.js';
import { watchPods } from '../support/pod-watch.js';
import { useNamespace } from '../support/suite.js';

// Pods start slowly enough to be away together, and gossip mends no address within the run.
const example = redisCluster({ copies: 3, startSeconds: 5, args: ['--cluster-node-timeout', '600000'] });
const ns = useNamespace('redis-batches', (ns) =>
  Promise.all([example.deploy(ns), ns.dbops('install --allow-secret shards')]),
);

test('pods that go together find each other again, and every shard keeps its pods and its primary', async () => {
  const layout = async () => ({ shards: await podsByShard(ns, 9), primaries: await example.leaders(ns) });
  const before = await layout();
  const [pods, clients] = [await watchPods(ns, 'app=shards'), await example.startClients(ns)];
  const policy = ns.file('policy.yaml', { rollout: { maxUnavailable: 3 } });

  await ns.dbops(`rollout restart shards --min-ready 0s --policy ${policy}`);

  await example.settled(ns);
  const { replaced, mostDown } = await pods.stop();
  expect(replaced.toSorted()).toEqual(before.shards.flat().sort());
  expect([2, 3]).toContain(mostDown);
  expect(await clients.stop()).toMatchObject({ failed: [], lost: 0 });
  expect(await layout()).toEqual(before);
});
