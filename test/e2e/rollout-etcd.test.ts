import { expect, test } from 'vitest';
import { agentPod, agentRequests, killAgent } from '../support/agent.js';
import {
  callEtcd,
  deployEtcd,
  ETCD_POLICY,
  etcdLeader,
  etcdMembers,
  etcdServing,
  moveEtcdLeader,
  OTHER_ETCD_IMAGE,
} from '../support/etcd.js';
import { alarmsIn } from '../support/alarms.js';
import { evict } from '../support/eviction.js';
import { haproxyStates } from '../support/haproxy.js';
import { readObjects } from '../support/namespace.js';
import { shellContainer } from '../support/plain-set.js';
import { watchPods } from '../support/pod-watch.js';
import { ownedState, podImages, podNames, report, useStrategy } from '../support/rollout.js';
import { labTest, useNamespace } from '../support/suite.js';
import { waitFor } from '../support/wait.js';
import { startWriters } from '../support/writers.js';

const ns = useNamespace('etcd', (ns) => Promise.all([ns.dbops('install'), deployEtcd(ns, { proxies: 2 })]));
const flags = ['--min-ready', '0s', '--policy', ETCD_POLICY];
const restart = ['rollout', 'restart', 'etcd', ...flags];

async function expectProxiesOpen() {
  const open = { held: false, servers: { 'etcd-0': 'UP', 'etcd-1': 'UP', 'etcd-2': 'UP' } };
  expect(await haproxyStates(ns)).toMatchObject([open, open]);
}

test('the observer notices an acknowledged write that is gone', async () => {
  const writers = await startWriters(ns);
  const everyKey = { key: 'AA==', range_end: 'AA==' };
  const { deleted } = await callEtcd((await etcdLeader(ns)).address, 'kv/deleterange', everyKey);
  expect((await writers.stop()).lost).toBe(Number(deleted));
});

test('--dry-run gives the order and the hand-over, and changes nothing', async () => {
  await moveEtcdLeader(ns, 'etcd-2');
  const before = await ownedState(ns, 'etcd');

  const plan = await report(ns, [...restart, '--dry-run']);

  expect(plan.steps.map((step) => step.pod)).toEqual(podNames('etcd', 2, 1, 0));
  expect(plan.steps[0]).toMatchObject({ role: 'leader', handoverTo: 'etcd-0' });
  expect(await ownedState(ns, 'etcd')).toEqual(before);
  expect((await etcdLeader(ns)).name).toBe('etcd-2');
});

test('RollingUpdate: a new image reaches each pod once, highest first, and no write fails', async () => {
  const { spec } = await ownedState(ns, 'etcd');
  const columns = 'jsonpath={.spec.template.spec.containers[0].image} {.spec.updateStrategy..partition}{"\\n"}';
  const versions = ns.spawn(['kubectl', 'get', 'statefulset/etcd', '--watch', '-o', columns]);
  await versions.printed(/etcd/);
  const watch = await watchPods(ns, 'app=etcd');
  const writers = await startWriters(ns, { grpc: true });

  const { output } = await ns.dbops(['rollout', 'sts/etcd', '--image', `etcd=${OTHER_ETCD_IMAGE}`, ...flags]);

  expect(alarmsIn(output)).toEqual([]);
  await expectProxiesOpen();
  expect(await writers.stop()).toMatchObject({ failed: [], lost: 0 });
  expect(await watch.stop()).toMatchObject({ replaced: podNames('etcd', 2, 1, 0), mostDown: 1 });
  expect(await podImages(ns, 'etcd')).toEqual(Array(3).fill(OTHER_ETCD_IMAGE));
  expect((await ownedState(ns, 'etcd')).spec.updateStrategy).toEqual(spec.updateStrategy);

  const firstWithNewImage = versions.stdout.split('\n').find((line) => line.startsWith(OTHER_ETCD_IMAGE));
  expect(firstWithNewImage).toBe(`${OTHER_ETCD_IMAGE} 32767`);
  const stepEvents = async () =>
    (await ns.events('etcd')).filter(({ reason }) => reason === 'StepDone').map(({ message }) => message.split(' ')[0]);
  await expect.poll(async () => (await stepEvents()).sort()).toEqual(podNames('etcd', 0, 1, 2));
});

test('RollingUpdate with leader-last: one hand-over, though the highest pod leads, and the strategy comes back', async () => {
  await moveEtcdLeader(ns, 'etcd-2');
  const { spec } = await ownedState(ns, 'etcd');
  const [policy] = readObjects('manifests/examples/etcd/policy.yaml');
  const file = ns.file('leader-last.yaml', { ...policy, rollout: { ...policy.rollout, order: 'leader-last' } });
  const watch = await watchPods(ns, 'app=etcd');
  const writers = await startWriters(ns);

  const { output } = await ns.dbops(`rollout restart etcd --min-ready 0s --policy ${file}`);

  expect(await writers.stop()).toMatchObject({ failed: [], lost: 0 });
  expect(await watch.stop()).toMatchObject({ replaced: podNames('etcd', 1, 0, 2), mostDown: 1 });
  expect(output.match(/has taken over from etcd-\d/g)).toEqual(['has taken over from etcd-2']);
  expect(spec.updateStrategy.type).toBe('RollingUpdate');
  expect((await ownedState(ns, 'etcd')).spec.updateStrategy).toEqual(spec.updateStrategy);
});

labTest(
  'OnDelete: the leader goes last, and the successor of a killed agent finishes with no failed write',
  async () => {
    await useStrategy(ns, 'etcd', 'OnDelete');
    await moveEtcdLeader(ns, 'etcd-1');
    const agent = await agentPod(ns);
    const watch = await watchPods(ns, 'app=etcd');
    const writers = await startWriters(ns);

    const run = ns.start(restart);
    await waitFor('the first pod to go', () => watch.seen().lives.some((life) => life.terminatingAt), { interval: 10 });
    await killAgent(ns, agent);
    const { output } = await run.exits(0);

    await expectProxiesOpen();
    expect(await writers.stop()).toMatchObject({ failed: [], lost: 0 });
    expect(await watch.stop()).toMatchObject({ replaced: podNames('etcd', 2, 0, 1), mostDown: 1 });
    expect(output).toContain('Reconnected');
    expect(output.match(/has taken over from etcd-\d/g)).toEqual(['has taken over from etcd-1']);
    expect((await ownedState(ns, 'etcd')).spec.updateStrategy).toEqual({ type: 'OnDelete' });
  },
);

test('a voter that is down keeps the healthy ones from being touched, though every pod is Ready', async () => {
  await useStrategy(ns, 'etcd', 'RollingUpdate');
  const watch = await watchPods(ns, 'app=etcd');
  // Paused, so that the trouble begins after the checks that would refuse the run.
  const run = ns.start([...restart, '--pause-after', '0']);
  await run.printed(/Paused/);
  // etcd changes its membership only once its members have been connected for a while.
  const membership = (path: string, body: object) =>
    waitFor(path, async () => callEtcd((await etcdLeader(ns)).address, `cluster/member/${path}`, body));

  const { member } = await membership('add', { peerURLs: ['http://etcd-3.etcd:2380'] });
  await ns.dbops('rollout resume etcd');
  await run.printed(/waiting: etcd-2 must wait: .*etcd-3.*gate members-healthy/);
  expect(watch.seen()).toMatchObject({ replaced: [], mostDown: 0 });
  await membership('remove', { ID: member.ID });

  await run.exits(0);
  expect(await watch.stop()).toMatchObject({ replaced: podNames('etcd', 2, 1, 0), mostDown: 1 });
});

test('a proxy pod that keeps refusing halts the run or is given up, as the policy says', async () => {
  await etcdServing(ns);
  const watch = await watchPods(ns, 'app=etcd');
  const [example] = readObjects('manifests/examples/etcd/policy.yaml');

  async function rollPastBrokenProxy(verb: string, onProxyTimeout: string) {
    const policy = ns.file('policy.yaml', {
      ...example,
      rollout: { minReady: '0s', proxyTimeout: '2s', onProxyTimeout },
    });
    const run = ns.start(`${verb} etcd --policy ${policy} --pause-after 0`);
    await run.printed(/Paused/);
    const name = `broken-${onProxyTimeout}`;
    const spec = { containers: [shellContainer('main')] };
    await ns.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name, labels: { app: 'haproxy' } }, spec });
    await ns.ready('app=haproxy', 3);
    await ns.dbops('rollout resume etcd');
    await run.printed(new RegExp(`could not exclude etcd-\\d at .*${name}`));
    await ns.remove(`pods/${name}`);
    return run;
  }

  await (await rollPastBrokenProxy('rollout restart', 'halt')).exits(1);
  expect(watch.seen().replaced).toEqual([]);
  await etcdServing(ns);

  await (await rollPastBrokenProxy('rollout', 'continue')).exits(0);
  expect((await watch.stop()).replaced.sort()).toEqual(podNames('etcd', 0, 1, 2));
  await expectProxiesOpen();
  const warning = { type: 'Warning', message: expect.stringMatching(/^Going on.*broken-continue/) };
  await expect.poll(() => ns.events('etcd')).toContainEqual(expect.objectContaining(warning));
});

test('incident 8, incident 11: a preStop hook that removes its member halts the run, and the budget keeps its size', async () => {
  await ns.dbops('pdb etcd --apply');
  const { id } = (await etcdMembers(ns)).find(({ name }) => name === 'etcd-2')!;
  const command = ['etcdctl', '--endpoints=http://etcd-0.etcd:2379', 'member', 'remove', BigInt(id).toString(16)];
  const containers = [{ name: 'etcd', lifecycle: { preStop: { exec: { command } } } }];
  await useStrategy(ns, 'etcd', 'OnDelete');
  await moveEtcdLeader(ns, 'etcd-0');
  await ns.patch('statefulsets/etcd', { spec: { template: { spec: { containers } } } });
  // This gives etcd-2 the hook. etcd removes a member only once it has been connected for 5 s.
  const first = ns.start(`rollout etcd --policy ${ETCD_POLICY} --min-ready 6s --pause-after 1`);
  await first.printed(/etcd-2 is updated[^]*Paused/);
  await ns.dbops('rollout abort etcd');
  await first.exits(1);
  const watch = await watchPods(ns, 'app=etcd');

  const { run } = await report(ns, restart, 1);

  expect(run.failure.pod).toBe('etcd-2');
  expect((await watch.stop()).replaced).toEqual(['etcd-2']);
  await expect.poll(() => report(ns, 'pdb etcd')).toMatchObject({ voters: 2, total: 3, applied: 3 });
  expect(await evict(ns, 'etcd-1')).toBe(false);
});

labTest("the agent's Role allowed everything that it asked for", async () => {
  const requests = await agentRequests(ns);
  expect(requests.length).toBeGreaterThan(0);
  expect(requests.filter(({ code }) => code === 403)).toEqual([]);
});
