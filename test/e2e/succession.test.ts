import { expect, test } from 'vitest';
import { NETWORK } from '../lab/config.js';
import { AGENT_SELECTOR, agentPod, agentRequests, routeAgentThrough, signalPod } from '../support/agent.js';
import { messagesOf } from '../support/adoption.js';
import { deployEtcd, ETCD_POLICY, etcdServing } from '../support/etcd.js';
import { watchPods } from '../support/pod-watch.js';
import type { Process } from '../support/process.js';
import { startRelay } from '../support/relay.js';
import { labTest, useNamespace } from '../support/suite.js';
import { waitFor } from '../support/wait.js';
import { startWriters } from '../support/writers.js';

const ns = useNamespace('succession', (ns) => Promise.all([deployEtcd(ns), ns.dbops('install')]));

/** Does `upset` to a run under write load, and expects the run to end as if nothing had happened. */
async function rollThrough(flags: string, upset: (run: Process) => Promise<unknown>) {
  const [pods, writers] = await Promise.all([watchPods(ns, 'app=etcd'), startWriters(ns, { writers: 2 })]);
  const run = ns.start(`rollout restart etcd --policy ${ETCD_POLICY} ${flags}`);
  await upset(run);
  const { output } = await run.exits(0);
  await etcdServing(ns);
  expect(await pods.stop()).toMatchObject({ replaced: ['etcd-2', 'etcd-1', 'etcd-0'], mostDown: 1 });
  expect(await writers.stop()).toMatchObject({ failed: [], lost: 0 });
  return output;
}

test('an upgrade of the agent hands a run on', async () => {
  const old = await agentPod(ns);
  const log = ns.spawn(`kubectl logs --follow ${old.metadata.name}`);
  await log.printed(/at work/);
  // The pause keeps the run from ending before the new agent is there.
  const output = await rollThrough('--min-ready 0s --pause-after 2', async (run) => {
    await run.printed(/etcd-2 is being replaced/);
    await ns.dbops('install --toleration example.com/spare');
    await run.printed(/Paused/);
    await ns.dbops('rollout resume etcd');
  });
  expect((await agentPod(ns)).metadata.uid).not.toBe(old.metadata.uid);
  expect(output.match(/A new agent has taken up the run/g)).toHaveLength(1);
  await log.printed(/"msg":"stopped".*\n/);
  const lines = log.stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines.map(({ msg }) => msg)).not.toContain('the Lease could not be released');
  expect(lines).toContainEqual(expect.objectContaining({ level: 'info', set: 'etcd', reason: 'RunStarted' }));
});

labTest('an agent that is frozen past its lease changes nothing when it thaws', async () => {
  // The kubelet would otherwise restart it before it could thaw.
  const containers = [{ name: 'agent', livenessProbe: null }];
  await ns.patch('deployments/dbops-agent', { spec: { template: { spec: { containers } } } });
  const frozen = await waitFor('an agent with no liveness probe', async () => {
    const [pod] = await ns.ready(AGENT_SELECTOR, 1);
    return !pod.spec.containers[0].livenessProbe && pod;
  });
  // Followed from the start, since the kubelet may collect the container as it starts the next.
  const log = ns.spawn(`kubectl logs --follow ${frozen.metadata.name}`);
  await rollThrough('--min-ready 1s', async (run) => {
    await run.printed(/etcd-2 is being replaced/);
    await log.printed(/etcd-2 is being replaced/);
    await signalPod(frozen, 'SIGSTOP');
    await ns.patch('deployments/dbops-agent', { spec: { replicas: 2 } });
    await run.exits(0);
    // The successor's last writes must be in, or they would be taken for the other's.
    await expect.poll(() => ns.get('leases/dbops-lock-etcd')).toBeUndefined();
    const { updateRevision } = (await ns.get('statefulsets/etcd')).status;
    await expect.poll(async () => (await messagesOf(ns, 'etcd', 'RunSucceeded')).join()).toContain(updateRevision);

    const thawedAt = Date.now();
    await signalPod(frozen, 'SIGCONT');
    await waitFor(
      'it to give up',
      async () => (await ns.get(`pods/${frozen.metadata.name}`)).status.containerStatuses[0].restartCount,
    );
    await log.printed(/another agent has taken over/);
    const writes = (await agentRequests(ns)).filter(
      ({ at, verb, uri, code }) =>
        at >= thawedAt && !['get', 'list', 'watch'].includes(verb) && code < 300 && !uri.includes('leases/dbops-agent'),
    );
    expect(writes).toEqual([]);
  });
});

labTest('watches that stall without a word do not stall a run', async () => {
  const relay = await startRelay({ host: '127.0.0.1', port: 6443 }, NETWORK.NODE_IP);
  ns.defer(() => relay.close());
  await routeAgentThrough(ns, relay.port);

  await rollThrough('--min-ready 0s --pause-after 2', async (run) => {
    await run.printed(/Paused/);
    relay.blackHole();
    relay.restore();
    await waitFor('the agent to be at work again', () => ns.dbops('rollout resume etcd'));
  });
});
