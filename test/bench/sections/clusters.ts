import type { Example } from '../../support/clusters/example.js';
import { galera } from '../../support/clusters/galera.js';
import { nats } from '../../support/clusters/nats.js';
import { opensearch } from '../../support/clusters/opensearch.js';
import { rabbitmq } from '../../support/clusters/rabbitmq.js';
import { redisCluster } from '../../support/clusters/redis-cluster.js';
import { zookeeper } from '../../support/clusters/zookeeper.js';
import { byDbops, compare, comparisonRows, losslessRows, slowestWriteRow, type Rollout } from '../compare.js';
import { atMost, sum, type Row, type Section } from '../section.js';

const noMoreThan = (limit: number, what: string, value: number): Row => ({
  what,
  measured: value.toFixed(0),
  target: atMost(value, limit),
});
const noneLost = (rollouts: Rollout[]) => [
  noMoreThan(0, 'lost writes in the rollouts by dbops', sum(byDbops(rollouts).map(({ lost }) => lost))),
];

const section = (about: string, example: Example, targets = noneLost): Section => ({
  about,
  count: { of: 'rollouts each way', default: 10 },
  async run(ns, count) {
    await example.deploy(ns);
    const { set, flags = [] } = example;
    // Until the agent may read the password, a plan has no forecast.
    if (await ns.get(`secrets/${set}`)) await ns.dbops(`install --allow-secret ${set}`);
    const load = { startClients: () => example.startClients(ns), settled: () => example.settled(ns) };
    const rollouts = await compare(ns, { set, flags, ...load }, count);
    return [...targets(rollouts), ...comparisonRows(rollouts)];
  },
});

const unnoticed = (rollouts: Rollout[]) => [...losslessRows(rollouts), slowestWriteRow(rollouts, 1000)];
const failures = (rollouts: Rollout[]) => rollouts.flatMap(({ failed }) => failed);

export const CLUSTERS: Record<string, Section> = {
  galera: section('Galera behind HAProxy, four writers that all update one row', galera, (rollouts) => [
    ...noneLost(rollouts),
    noMoreThan(0, 'deadlocks in them', failures(byDbops(rollouts)).filter((why) => /deadlock/i.test(why)).length),
  ]),
  nats: section('NATS JetStream, four publishers, no retries', nats, (rollouts) => [
    ...noneLost(rollouts),
    noMoreThan(
      // Fewer than under kubectl, or none.
      Math.max(0, failures(rollouts).length - failures(byDbops(rollouts)).length - 1),
      'failed publishes in them',
      failures(byDbops(rollouts)).length,
    ),
  ]),
  opensearch: section('OpenSearch, two writers through a Service, no retries', opensearch),
  rabbitmq: section('RabbitMQ, four publishers to a quorum queue, no retries', rabbitmq),
  'redis-cluster': section(
    "Redis Cluster, four writers on one client with the driver's defaults",
    redisCluster(),
    unnoticed,
  ),
  'valkey-cluster': section('the same with Valkey', redisCluster({ image: 'valkey/valkey:9.1-alpine' }), unnoticed),
  zookeeper: section('ZooKeeper, four writers in one session, no retries', zookeeper),
};
