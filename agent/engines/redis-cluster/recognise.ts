import { connectionOf, downgradeRule } from '../connection.js';
import { NOT_RECOGNISED, type EngineKind } from '../kind.js';
import { readLayout } from '../redis/layout.js';
import { DEFAULT_MAX_LAG_BYTES, productOf, signs } from '../redis/recognise.js';

/** The releases that brought a new snapshot format. */
const FORMATS = { Redis: ['7.0', '7.2', '7.4'], Valkey: ['9.0'] };

/** Under `engine: auto` it is reached through the Sentinel engine, whose signs it shares. */
export const redisCluster: EngineKind<'redis-cluster'> = {
  signs,
  optional: true,
  cannotScale: {
    reason: 'a new node joins only when it is told to, and slots must move before a primary goes',
    remedy: 'Use `redis-cli --cluster`: add-node and rebalance after growing, reshard and del-node before shrinking.',
  },
  clients: {
    unheldHandOver: { effect: 'errors', reason: 'a client that follows no redirection gets MOVED' },
    routingDrivers: {
      name: 'cluster drivers',
      behaviour: "wait a moment and follow the shard's new primary",
      effect: 'pause',
    },
    gainsFromProxy: false,
  },

  async recognise(candidate) {
    const { spec, policy, access, auto } = candidate;
    const { port = 6379, password, tls, clustered } = await readLayout('server', spec);
    if (auto && !clustered) return NOT_RECOGNISED;
    const product = productOf(spec.container);
    const { connection, found } = connectionOf(candidate, `${product} Cluster`, { port, password, tls });
    const maxLagBytes = policy.maxLagBytes ?? DEFAULT_MAX_LAG_BYTES;
    return {
      ...found,
      downgrades: downgradeRule(candidate, product, FORMATS[product]),
      open: async () => new (await import('./engine.js')).RedisClusterEngine(connection, maxLagBytes, access),
    };
  },
};
