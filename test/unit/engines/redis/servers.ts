import { mkdirSync } from 'node:fs';
import { beforeAll } from 'vitest';
import { literal } from '../../../../agent/cluster/credential.js';
import type { Engine } from '../../../../agent/core/model/engine.js';
import { recognise } from '../../../../agent/engines/index.js';
import { passwordLogin } from '../../../../agent/net/login.js';
import { accessTo, podAt, setWith } from '../../../contracts/access.js';
import { isWhole, observed } from '../../../contracts/engine.js';
import { useLoopback } from '../../../contracts/loopback.js';
import { startLoad } from '../../../support/load.js';
import { askRedis, redisInfo, redisInStep, sentinelStore, REDIS_PASSWORD } from '../../../support/redis.js';
import { waitFor } from '../../../support/wait.js';

export const SENTINEL_PASSWORD = 'quince-observatory-7';
export const PROGRAMS = { Redis: 'redis-server', Valkey: 'valkey-server' };
const NAMES = ['cache-0', 'cache-1', 'cache-2'];

const part = (port: number, password: string) => ({
  own: true,
  port,
  credentials: { login: passwordLogin(accessTo(), 'cache', { password: literal(password) }) },
});
export const SETTINGS = {
  servers: part(16379, REDIS_PASSWORD),
  sentinels: part(16380, SENTINEL_PASSWORD),
  maxLagBytes: 1e6,
};

const fromSecret = (name: string, key: string) => [{ name, valueFrom: { secretKeyRef: { name: 'cache', key } } }];

/** Three real servers and three Sentinels with passwords of their own, and the engine that `auto` finds for them. */
export function useRedis(
  program: string,
  extra: { server?: string[]; sentinel?: string[]; openSentinels?: boolean } = {},
) {
  const loopback = useLoopback();
  const ip = (pod: string) => loopback.ip(NAMES.indexOf(pod) + 1);
  const server = (pod: string) => ({ host: ip(pod), port: 16379 });
  const sentinel = (pod: string) => ({ host: ip(pod), port: 16380 });
  const pods = NAMES.map((name) => podAt(name, ip(name)));
  const set = setWith('cache', [
    { name: 'redis', command: ['redis-server', '--port', '16379'], env: fromSecret('AUTH', 'servers') },
    { name: 'watch', command: ['redis-sentinel', '--port', '16380'], env: fromSecret('SENTINELAUTH', 'sentinels') },
  ]);
  const secrets = { cache: { servers: REDIS_PASSWORD, sentinels: SENTINEL_PASSWORD } };
  const access = accessTo({ pods: () => pods, secrets });
  const processes = new Map<string, Awaited<ReturnType<typeof loopback.start>>>();

  async function start(name: string, { host, port }: { host: string; port: number }, lines: string[], args: string[]) {
    mkdirSync(loopback.path(name), { recursive: true });
    const place = [`bind ${host}`, `bind-source-addr ${host}`, `port ${port}`, `dir ${loopback.path(name)}`];
    const config = loopback.file(`${name}.conf`, [...place, ...lines, ''].join('\n'));
    processes.set(name, await loopback.start(program, [config, ...args]));
  }

  const database = {
    names: NAMES,
    loopback,
    server,
    engine: undefined as unknown as Engine,
    access,
    secrets,
    addresses: { server, sentinel },
    subject: () => ({ set, pods }),
    folder: (pod: string) => loopback.path(pod),
    ask: (pod: string, ...command: string[]) => askRedis(server(pod), REDIS_PASSWORD, ...command),
    askSentinel: (pod: string, ...command: string[]) =>
      askRedis(sentinel(pod), extra.openSentinels ? undefined : SENTINEL_PASSWORD, ...command),
    info: (pod: string) => redisInfo(server(pod), REDIS_PASSWORD),
    leader: async () => NAMES[await redisInStep(() => NAMES.map(server), REDIS_PASSWORD)],
    follow: (pod: string, leader: string) => database.ask(pod, 'REPLICAOF', ip(leader), '16379'),
    async stop(pod: string) {
      const both = [processes.get(pod)!, processes.get(`${pod}-sentinel`)!];
      for (const { child } of both) child.kill('SIGSTOP');
      return async () => both.forEach(({ child }) => child.kill('SIGCONT'));
    },
    async open(policy: object = { type: 'auto' }, of = set, through = access) {
      const engine = await (await recognise(of, policy as { type: 'auto' }, through)).open!();
      loopback.defer(() => engine.close?.());
      return engine;
    },
    async whole() {
      await observed(database, isWhole);
      const leader = await database.leader();
      return { leader, followers: NAMES.filter((name) => name !== leader) };
    },
    async load() {
      const store = sentinelStore(NAMES.map(sentinel), () => NAMES.map(server), {
        sentinelPassword: SENTINEL_PASSWORD,
      });
      const load = await startLoad(store, { pauseMs: 5 });
      loopback.defer(() => load.abandon());
      return load;
    },
  };

  beforeAll(async () => {
    for (const name of NAMES) {
      const login = [`requirepass ${REDIS_PASSWORD}`, `masterauth ${REDIS_PASSWORD}`];
      const role = name === NAMES[0] ? [] : [`replicaof ${ip(NAMES[0])} 16379`];
      const rest = ['save ""', 'repl-diskless-sync-delay 0', 'min-replicas-to-write 1', 'replica-priority 70'];
      await start(name, server(name), [...login, ...role, ...rest, ...(extra.server ?? [])], []);
    }
    await database.leader();
    for (const name of NAMES) {
      const lines = [
        ...(extra.openSentinels ? [] : [`requirepass ${SENTINEL_PASSWORD}`]),
        `sentinel monitor main ${ip(NAMES[0])} 16379 2`,
        `sentinel auth-pass main ${REDIS_PASSWORD}`,
        'sentinel down-after-milliseconds main 60000',
        ...(extra.sentinel ?? []),
      ];
      await start(`${name}-sentinel`, sentinel(name), lines, ['--sentinel']);
      // A Sentinel that was frozen would otherwise stay in TILT for 30 s.
      await waitFor('Sentinel to start', () => database.askSentinel(name, 'SENTINEL', 'DEBUG', 'tilt-period', '1000'));
    }
    database.engine = await database.open();
  }, 120_000);
  return database;
}
