/** Every engine and proxy connects only to the pods that it is given. */
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { recognise } from '../../../agent/engines/index.js';
import { proxyKit } from '../../../agent/proxies/index.js';
import type { Pod } from '../../../shared/kube/api.js';
import { enginePolicy } from '../../../shared/policy/engine.js';
import { proxyPolicy } from '../../../shared/policy/proxy.js';
import { accessTo, podAt, setWith } from '../../contracts/access.js';
import { useLoopback } from '../../contracts/loopback.js';
import { readObjects } from '../../support/namespace.js';

const net = useLoopback();
const port = 18083;
const set = setWith('db', [{ name: 'db' }], {}, 1);
const secrets = { 'proxy-admin': { token: 'hush' } };
const [GENERAL] = readObjects('manifests/examples/http-proxy/policy.yaml')[0].proxies;

/** Connections to the pod, and to the place that it redirects to. */
let connections: number[];
beforeEach(() => void (connections = [0, 0]));
beforeAll(async () => {
  for (const at of [0, 1]) {
    const { server } = await net.serve(net.ip(at + 1), port, (_request, response) =>
      response.writeHead(307, { location: `http://${net.ip(2)}:${port}/`, connection: 'close' }).end(),
    );
    server.on('connection', () => connections[at]++);
  }
});

const engine = (policy: object) => async (pod: Pod) => {
  const opened = await (await recognise(set, enginePolicy.parse(policy), accessTo({ pods: () => [pod] }))).open!();
  return JSON.stringify(await opened.observe({ set, pods: [pod] }).finally(() => opened.close?.()));
};
const proxy = (policy: object) => async (pod: Pod) => {
  const parsed = proxyPolicy.parse({ ...policy, selector: { app: 'proxy' }, port });
  const opened = await proxyKit.open(parsed, accessTo({ secrets }));
  return opened
    .observe(pod, [])
    .then(JSON.stringify, String)
    .finally(() => opened.close?.());
};

const OVER_HTTP = {
  etcd: engine({ type: 'etcd', port }),
  patroni: engine({ type: 'patroni', port }),
  hooks: engine({ type: 'hooks', caughtUp: { http: { port, path: '/' }, timeout: '1m' } }),
  http: proxy({ ...GENERAL, timeout: '1m' }),
  hyperbytedb: proxy({ type: 'hyperbytedb', timeout: '1m' }),
};
const OTHERS = {
  'redis-sentinel': engine({ type: 'redis-sentinel', port, sentinel: { port } }),
  mongodb: engine({ type: 'mongodb', port }),
  haproxy: proxy({ type: 'haproxy', backend: 'db' }),
  pgbouncer: proxy({ type: 'pgbouncer' }),
};

describe('a pod that has ended, and whose IP may have passed on,', () => {
  const ended = (name: string, phase: string) => ({ ...podAt(name), status: { podIP: net.ip(1), phase } });

  test.each(Object.entries({ ...OVER_HTTP, ...OTHERS }))('is not dialled by %s', async (_type, observe) => {
    for (const phase of ['Failed', 'Succeeded'])
      expect(await observe(ended('db-0', phase))).toContain('db-0 has ended');
    expect(connections).toEqual([0, 0]);
  });

  test("is no member, though a policy's selector matches it", async () => {
    const job = { ...ended('backup', 'Succeeded'), metadata: { name: 'backup', labels: { app: 'db' } } };
    const sentinel = { port, selector: { app: 'db' } };
    const policy = enginePolicy.parse({ type: 'redis-sentinel', port, selector: { app: 'db' }, sentinel });
    const watchers = setWith('db', [{ name: 'sentinel', image: 'redis' }], {}, 1);
    const opened = await (await recognise(watchers, policy, accessTo({ pods: () => [job] }))).open!();
    expect((await opened.observe({ set: watchers, pods: [] })).error).toContain('no server pod matches');
  });
});

test.each(Object.entries(OVER_HTTP))('%s follows no redirect', async (_type, observe) => {
  await expect.poll(() => observe(podAt('db-0', net.ip(1))), { timeout: 60_000 }).toMatch(/(HTTP|status) 307/);
  expect(connections[1]).toBe(0);
});
