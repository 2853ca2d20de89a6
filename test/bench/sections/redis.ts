import type { Namespace } from '../../support/namespace.js';
import {
  deployRedis,
  sentinelsSeeEveryReplica,
  REDIS_IMAGE,
  redisSettled,
  startRedisWriters,
  VALKEY_IMAGE,
} from '../../support/redis.js';
import { compare, comparisonRows, losslessRows, wallTimeRow } from '../compare.js';
import { spread, timed, type Row, type Section } from '../section.js';

/** No rollout that keeps a replica fit for a failover can take less for each of its three pods. */
async function floorRow(ns: Namespace): Promise<Row> {
  const seconds: number[] = [];
  for (let round = 0; round < 3; round++) {
    const replica = (await redisSettled(ns)) === 'redis-2' ? 'redis-1' : 'redis-2';
    const ms = await timed(async () => {
      await ns.kubectl(`delete pod ${replica}`);
      await sentinelsSeeEveryReplica(ns);
    });
    seconds.push(ms / 1000);
  }
  return {
    what: 'with no dbops, until every Sentinel sees a deleted replica again',
    measured: spread(seconds, 's', 1),
  };
}

const section = (product: string, image: string): Section => ({
  about: `${product} with Sentinel, four writers on one ioredis client with its defaults`,
  count: { of: 'rollouts each way', default: 10 },
  async run(ns, count) {
    await deployRedis(ns, image);
    const load = { startClients: () => startRedisWriters(ns), settled: () => redisSettled(ns) };
    const rollouts = await compare(ns, { set: 'redis', flags: [], ...load }, count);
    return [...losslessRows(rollouts), wallTimeRow(rollouts, 1.5), await floorRow(ns), ...comparisonRows(rollouts)];
  },
});

export const redis = section('Redis', REDIS_IMAGE);
export const valkey = section('Valkey', VALKEY_IMAGE);
