import { expect, test } from 'vitest';
import { proxiesById } from '../../../agent/core/model/memory.js';
import { proxyOrders } from '../../../agent/core/orders/exclusions.js';
import { ProxyPods } from '../../../agent/controller/observe/proxy-pods.js';
import { KubeError } from '../../../shared/kube/api.js';
import { podAt, setWith } from '../../contracts/access.js';

test('a replacement that turns up at a new address, not excluded, is still included once, to clear the old one', async () => {
  const at = { ...podAt('proxy-a', '10.0.0.1'), metadata: { name: 'proxy-a', labels: { app: 'proxy' } } };
  const proxy = {
    observe: async () => ({ backends: { 'db-0': { excluded: false, up: true, inFlight: 0 } }, held: false }),
    routing: { exclude: async () => {}, include: async () => {} },
  };
  const context = { cache: { pods: { all: () => [at] } }, proxyKit: { open: async () => proxy }, fence() {} };
  const pods = new ProxyPods(context as never, 'db');
  const memory = { orders: { exclusions: [{ pod: 'db-0', ip: '10.0.0.2', at: {} }] } };
  async function turn(phase: string) {
    const proxies = await pods.observe(
      { one: { type: 'haproxy', selector: { app: 'proxy' }, routes: 'all' } as never },
      [],
    );
    const run = { record: {}, state: { name: 'working', steps: [{ pod: 'db-0', phase, tasks: [] }] } };
    const orders = proxyOrders({
      obs: { pods: [{ name: 'db-0', ready: true }], leaving: [], proxies, formerProxies: [] },
      run,
      memory,
    } as never);
    await pods.order(orders, (name) => ({ name }));
    return orders;
  }

  expect(await turn('exclude')).toMatchObject([{ verb: 'exclude' }]);
  expect(await turn('include')).toMatchObject([{ verb: 'include', formerIps: ['10.0.0.2'] }]);
  expect(await turn('include')).toEqual([]);
});

test('two proxies of one type in the same pod each get their own orders', async () => {
  const at = { ...podAt('proxy-a', '10.0.0.1'), metadata: { name: 'proxy-a', labels: { app: 'proxy' } } };
  const told: number[] = [];
  const open = async ({ port }) => ({
    observe: async () => ({ backends: {}, held: false }),
    routing: { exclude: async () => void told.push(port) },
  });
  const pods = new ProxyPods({ cache: { pods: { all: () => [at] } }, proxyKit: { open }, fence() {} } as never, 'db');
  const policies = [1, 2].map((port) => ({ type: 'http', selector: { app: 'proxy' }, port }));
  const views = await pods.observe(proxiesById(policies as never), []);
  await pods.order(
    views.map(({ key }) => ({ verb: 'exclude', proxy: key, pod: 'db-0', formerIps: [] })),
    (name) => ({ name }),
  );
  expect(told).toEqual([1, 2]);
});

test('Services are listed once, and only for a proxy that lists others; a failure is never taken for "not listed"', async () => {
  const at = { ...podAt('proxy-a', '10.0.0.1'), metadata: { name: 'proxy-a', labels: { app: 'proxy' } } };
  const service = { metadata: { name: 'zero' }, spec: { selector: { 'statefulset.kubernetes.io/pod-name': 'db-0' } } };
  let [now, lists, status, listsOthers] = [0, 0, 500, false];
  const list = async () => (
    lists++,
    status === 200 ? { items: [service] } : Promise.reject(new KubeError(status, 'no'))
  );
  const observe = async (_at, [{ services }]) => ({ backends: services?.length ? { 'db-0': {} } : {}, listsOthers });
  const cache = { pods: { all: () => [at], get() {} }, sets: { get: () => setWith('db', []) } };
  const context = { cache, kube: { list }, clock: { now: () => now }, proxyKit: { open: async () => ({ observe }) } };
  const pods = new ProxyPods(context as never, 'db');
  at.status!.conditions = [{ type: 'Ready', status: 'True' }];
  const look = async () => (await pods.observe({ one: { selector: { app: 'proxy' } } as never }, ['db-0']))[0];

  expect([(await look()).error, lists]).toEqual([undefined, 0]);
  listsOthers = true;
  expect((await look()).error).toBe('the Services could not be listed: no');
  [now, status] = [2000, 403];
  expect(await look()).toMatchObject({ backends: {}, servicesError: expect.stringContaining('kubectl dbops install') });
  [now, status] = [40_000, 200];
  for (let twice = 0; twice < 2; twice++) expect((await look()).backends).toHaveProperty('db-0');
  expect(lists).toBe(3);
  [now, status] = [80_000, 500];
  expect((await look()).backends).toHaveProperty('db-0');
});
