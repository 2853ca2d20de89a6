import { setTimeout as sleep } from 'node:timers/promises';
import { agentRequests } from '../../support/agent.js';
import type { Namespace } from '../../support/namespace.js';
import { plainSet } from '../../support/plain-set.js';
import { waitFor } from '../../support/wait.js';
import { agentProcess } from '../agent-process.js';
import { atMost, timed, type Row, type Section } from '../section.js';

/** Long enough that one full garbage collection, or one poll more or less, makes little difference. */
const REST_SECONDS = 60;
/** Two cores cannot run 300 pods. */
const MEMBERS = 1;
const names = (count: number) => Array.from({ length: count }, (_, index) => `set${index}`);

const POLICY = {
  engine: { type: 'hooks', caughtUp: { http: { port: 8000, path: '/ready' } } },
  rollout: { minReady: '0s' },
};

/** Its members answer the agent over HTTP. They have no probe, which would only load the kubelet. */
function polledSet(name: string) {
  const set = plainSet(name, { replicas: MEMBERS, probe: true });
  Object.assign(set.spec.template.spec.containers[0], { readinessProbe: undefined });
  return set;
}

async function growTo(ns: Namespace, count: number) {
  const present = (await ns.list('statefulsets')).length;
  const annotations = { 'dbops.dev/policy': JSON.stringify(POLICY) };
  const added = names(count).slice(present);
  await ns.apply(...added.map((name) => ({ ...polledSet(name), metadata: { name, annotations } })));
  await waitFor(
    `${count} sets to be Ready and pinned`,
    async () =>
      (await ns.list('statefulsets')).every(
        ({ spec, status }) => status.readyReplicas === MEMBERS && spec.updateStrategy.rollingUpdate.partition > 0,
      ),
    { timeout: 600_000, interval: 1000 },
  );
  // The last sets' budgets and journals are not part of being at rest.
  await sleep(3000);
}

async function cost(ns: Namespace, work: () => Promise<unknown>) {
  const before = await agentProcess(ns);
  const from = Date.now();
  const ms = await timed(work);
  const after = await agentProcess(ns);
  const requests = (await agentRequests(ns)).filter(({ at }) => at >= from && at <= from + ms).length;
  return { seconds: ms / 1000, cpuMs: after.cpuMs - before.cpuMs, requests, residentMiB: after.residentMiB };
}

export const sets: Section = {
  about: 'many adopted sets, whose members the agent polls',
  count: { of: 'sets, measured against a tenth as many', default: 100 },
  async run(ns, count) {
    const few = Math.ceil(count / 10);
    const measure = async (size: number) => {
      await growTo(ns, size);
      const rest = await cost(ns, () => sleep(REST_SECONDS * 1000));
      const roll = await cost(ns, () => Promise.all(names(few).map((name) => ns.dbops(`rollout restart ${name}`))));
      return { size, rest, roll };
    };
    const [small, large] = [await measure(few), await measure(Math.max(count, 2))];
    const growth = large.roll.cpuMs / small.roll.cpuMs;
    const share = (100 * large.rest.cpuMs) / (1000 * large.rest.seconds);
    const perSet = (large.rest.requests - small.rest.requests) / (large.size - small.size);
    return [
      ...[small, large].flatMap(({ size, rest, roll }): Row[] => [
        {
          what: `${size} sets, ${REST_SECONDS} s at rest`,
          measured: `${rest.cpuMs} ms CPU, ${rest.requests} requests`,
        },
        {
          what: `${size} sets, ${few} rolling at once`,
          measured: `${roll.seconds.toFixed(1)} s, ${roll.cpuMs} ms CPU, ${roll.requests} requests`,
        },
        {
          what: `${size} sets, resident`,
          measured: `${roll.residentMiB.toFixed(0)} MiB`,
          target: atMost(roll.residentMiB, 150, 'MiB'),
        },
      ]),
      {
        what: `${large.size} sets, share of a core at rest`,
        measured: `${share.toFixed(1)}%`,
        target: atMost(share, 5, '%'),
      },
      {
        what: 'growth of the CPU time for those rollouts',
        measured: `${growth.toFixed(1)} ×`,
        target: atMost(growth, large.size / small.size, '×'),
      },
      {
        what: 'requests at rest for each further set',
        measured: perSet.toFixed(2),
        // The Lease and the watches are renewed whatever the size, and a few renewals fall in only one window.
        target: { text: 'under 0.1', met: perSet < 0.1 },
      },
    ];
  },
};
