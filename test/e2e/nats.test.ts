import { expect, test } from 'vitest';
import { recognise } from '../../agent/engines/index.js';
import { resolvePolicy } from '../../shared/policy/resolve.js';
import { accessIn } from '../contracts/access.js';
import { engineContract } from '../contracts/engine.js';
import { signalPod } from '../support/agent.js';
import { readObjects } from '../support/namespace.js';
import { deployNats, NATS_PASSWORD, NATS_POLICY, natsLeader, natsServing, startPublishers } from '../support/nats.js';
import { watchPods } from '../support/pod-watch.js';
import { useStrategy } from '../support/rollout.js';
import { expectNoTrace } from '../support/secrets.js';
import { useNamespace } from '../support/suite.js';

const ns = useNamespace('nats', (ns) => deployNats(ns));

engineContract('NATS through hooks', async () => {
  const { access, subject } = accessIn(ns, 'nats');
  const { engine: policy } = resolvePolicy(readObjects('manifests/examples/nats/policy.yaml')[0]);
  const engine = await (await recognise((await subject()).set, policy, access)).open!();
  ns.defer(() => engine.close!());
  return {
    engine,
    subject,
    leader: () => natsLeader(ns),
    async stop(name) {
      const pod = await ns.get(`pods/${name}`);
      await signalPod(pod, 'SIGSTOP');
      return () => signalPod(pod, 'SIGCONT');
    },
  };
});

test('the ready-made policy rolls JetStream, leader last, and loses no acknowledged message', async () => {
  await ns.dbops('install');
  await useStrategy(ns, 'nats', 'OnDelete');
  const publishers = await startPublishers(ns, { writers: 2 });
  const pods = await watchPods(ns, 'app=nats');

  const { output } = await ns.dbops(`rollout restart nats --min-ready 0s --policy ${NATS_POLICY}`);
  await natsServing(ns);

  const { replaced, mostDown } = await pods.stop();
  expect([...replaced].sort()).toEqual(['nats-0', 'nats-1', 'nats-2']);
  expect(mostDown).toBe(1);
  expect((await publishers.stop()).lost).toBe(0);
  expect(output).toContain('may now exec into');
  expect(output).toMatch(new RegExp(`has taken over from ${replaced[2]}`));
  await expectNoTrace(ns, 'nats', NATS_PASSWORD);
});
