import { isReady } from '../../support/api.js';
import { etcdServing } from '../../support/etcd.js';
import { haproxyServers } from '../../support/haproxy.js';
import type { Namespace } from '../../support/namespace.js';
import { report } from '../../support/rollout.js';
import { waitFor } from '../../support/wait.js';
import { compare, comparisonRows, losslessRows, slowestWriteRow, wallTimeRow, type Rollout } from '../compare.js';
import { untunedEtcdWorkload } from '../etcd-workload.js';
import { median, spread, sum, timed, type Row, type Section } from '../section.js';

/** From a new pod's being healthy to HAProxy's routing to it. Only HAProxy's own check can end that wait. */
async function checkWaitRow(ns: Namespace): Promise<Row> {
  const { runs } = await report(ns, 'rollout history etcd');
  const seconds = runs.map(({ steps }) => sum(steps.map(({ times }) => times.include)) / 1000);
  return { what: "of dbops's time, waiting for HAProxy's checks", measured: spread(seconds, 's', 1) };
}

/** Deletes the pod, and waits until its successor is Ready and has passed one check by HAProxy. */
async function replaceByHand(ns: Namespace, name: string, proxy: string) {
  const { uid } = (await ns.remove(`pods/${name}`)).metadata;
  const replaced = async () => {
    const pod = await ns.get(`pods/${name}`);
    return pod && pod.metadata.uid !== uid && isReady(pod) && pod;
  };
  const { podIP } = (await waitFor(`a new ${name}`, replaced, { interval: 25 })).status;
  const passed = async () =>
    (await haproxyServers(ns, proxy)).some(
      ({ addr, check_status }) => addr === `${podIP}:2379` && check_status === 'L7OK',
    );
  await waitFor(`HAProxy's check of ${name}`, passed, { interval: 25 });
}

/** The least that any rollout takes which waits for HAProxy: no dbops, no drain, no hand-over and no clients. */
async function floorRow(ns: Namespace, rollouts: Rollout[]): Promise<Row> {
  const stock = rollouts.filter(({ way }) => way === 'kubectl').map(({ seconds }) => seconds);
  const [proxy] = await ns.ready('app=haproxy', 1);
  const seconds: number[] = [];
  while (seconds.length < stock.length) {
    const ms = await timed(async () => {
      for (const name of ['etcd-2', 'etcd-1', 'etcd-0']) await replaceByHand(ns, name, proxy.metadata.name);
    });
    seconds.push(ms / 1000);
    await etcdServing(ns);
  }
  const ratio = median(seconds) / median(stock);
  return {
    what: 'floor: deletions that wait for a check',
    measured: `${ratio.toFixed(2)} ×: ${spread(seconds, 's', 1)}`,
  };
}

export const etcd: Section = {
  about: 'etcd behind an untuned HAProxy, eight writers, no retries',
  count: { of: 'rollouts by dbops', default: 20 },
  async run(ns, count) {
    const rollouts = await compare(ns, await untunedEtcdWorkload(ns), count, 2);
    return [
      ...losslessRows(rollouts),
      slowestWriteRow(rollouts, 150),
      wallTimeRow(rollouts, 1.6),
      await checkWaitRow(ns),
      await floorRow(ns, rollouts),
      ...comparisonRows(rollouts),
    ];
  },
};
