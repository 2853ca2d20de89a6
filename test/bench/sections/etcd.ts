import type { Namespace } from '../../support/namespace.js';
import { report } from '../../support/rollout.js';
import { compare, comparisonRows, losslessRows, slowestWriteRow, wallTimeRow } from '../compare.js';
import { untunedEtcdWorkload } from '../etcd-workload.js';
import { spread, sum, type Row, type Section } from '../section.js';

/** From a new pod's being healthy to HAProxy's routing to it. Only HAProxy's own check can end that wait. */
async function checkWaitRow(ns: Namespace): Promise<Row> {
  const { runs } = await report(ns, 'rollout history etcd');
  const seconds = runs.map(({ steps }) => sum(steps.map(({ times }) => times.include)) / 1000);
  return { what: "of dbops's time, waiting for HAProxy's checks", measured: spread(seconds, 's', 1) };
}

export const etcd: Section = {
  about: 'etcd behind an untuned HAProxy, eight writers, no retries',
  count: { of: 'rollouts by dbops', default: 20 },
  async run(ns, count) {
    const rollouts = await compare(ns, await untunedEtcdWorkload(ns), count, 4);
    return [
      ...losslessRows(rollouts),
      slowestWriteRow(rollouts, 150),
      wallTimeRow(rollouts, 1.6),
      await checkWaitRow(ns),
      ...comparisonRows(rollouts),
    ];
  },
};
