import { podsByShard, redisCluster } from '../../support/clusters/redis-cluster.js';
import { comparisonRows, losslessRows, rollUnderLoad, wallTimeRow, type Rollout } from '../compare.js';
import { atMost, type Section } from '../section.js';

export const batches: Section = {
  about: 'nine Redis Cluster pods that take 10 s to start, with maxUnavailable: 3',
  count: { of: 'rollouts each way', default: 3 },

  async run(ns, count) {
    const example = redisCluster({ copies: 3, startSeconds: 10 });
    await example.deploy(ns);
    await ns.dbops(`install --allow-secret ${example.set}`);
    const workload = {
      set: example.set,
      flags: ['--policy', ns.file('policy.yaml', { rollout: { maxUnavailable: 3 } })],
      startClients: () => example.startClients(ns),
      settled: () => example.settled(ns),
    };
    const rollouts: Rollout[] = [];
    const layout = async () => JSON.stringify(await podsByShard(ns, 9));
    let moved = 0;
    for (let round = 0; round < count; round++) {
      const before = await layout();
      rollouts.push(await rollUnderLoad(ns, workload, 'RollingUpdate'));
      if ((await layout()) !== before) moved++;
      rollouts.push(await rollUnderLoad(ns, workload, 'kubectl'));
    }

    return [
      wallTimeRow(rollouts, 0.7),
      ...losslessRows(rollouts),
      { what: 'rollouts that moved a replica to another shard', measured: String(moved), target: atMost(moved, 0) },
      ...comparisonRows(rollouts),
    ];
  },
};
