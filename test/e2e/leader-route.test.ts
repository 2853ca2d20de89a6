import { expect, test } from 'vitest';
import { etcdExample, etcdLeader, moveEtcdLeader } from '../support/etcd.js';
import { haproxyStates } from '../support/haproxy.js';
import { etcdPolicy } from '../support/policy.js';
import { useNamespace } from '../support/suite.js';
import { startWriters } from '../support/writers.js';

/** Passes only for the member whose own ID is the leader's. */
const LEADER_CHECK = `option httpchk
  http-check send meth POST uri /v3/maintenance/status body "{}"
  http-check expect rstring '"member_id":"(?<id>[0-9]+)".*"leader":"\\k<id>"'`;

const ns = useNamespace('leader', async (ns) => {
  const { objects } = etcdExample();
  const { data } = objects.find(({ data }) => data?.['haproxy.cfg']);
  data['haproxy.cfg'] = data['haproxy.cfg'].replace('option httpchk GET /health', LEADER_CHECK);
  await ns.apply(...objects);
  await Promise.all([ns.dbops('install'), ns.ready('app=etcd', 3), ns.ready('app=haproxy', 1)]);
});

async function routed() {
  const [{ servers }] = await haproxyStates(ns);
  return Object.keys(servers).filter((name) => String(servers[name]).startsWith('UP'));
}

const restart = (minReady: string) => {
  const proxies = etcdPolicy({}).proxies.map((proxy) => ({ ...proxy, routes: 'leader' }));
  return `rollout restart etcd --min-ready ${minReady} --policy ${ns.file('policy.yaml', etcdPolicy({ proxies }))}`;
};

test('behind a proxy that routes to the leader alone, no write fails', async () => {
  await moveEtcdLeader(ns, 'etcd-2');
  await expect.poll(routed).toEqual(['etcd-2']);
  const writers = await startWriters(ns, { pauseMs: 100 });

  await ns.dbops(restart('0s'));

  expect(await writers.stop()).toMatchObject({ failed: [], lost: 0 });
  await expect.poll(routed).toEqual([(await etcdLeader(ns)).name]);
});

test('a pod that is elected in its soak is routed to at once', async () => {
  const run = ns.start(restart('10m'));
  await run.printed(/etcd-2 is Ready and caught up/);

  await moveEtcdLeader(ns, 'etcd-2');

  await expect.poll(routed).toEqual(['etcd-2']);
  await ns.dbops('rollout abort etcd');
  await run.exits(1);
});
