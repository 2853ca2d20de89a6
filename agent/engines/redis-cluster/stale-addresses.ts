// Two nodes that restart together each keep the other's old address, which gossip mends only after `cluster-node-timeout`.
// Until then neither hears of the other's role. A replica may then take a primary for one with no replicas, and move to it
// for good.
import type { Pod } from '../../../shared/kube/api.js';
import { isAt } from '../../net/reach.js';
import type { ClusterNode } from './node.js';
import { reportsIn, type RedisClusterSurvey } from './survey.js';

interface StaleAddress {
  /** The pod whose node has the old address. */
  pod: Pod;
  movedPod: Pod;
  /** The moved pod's node, as another lists it now. */
  current: ClusterNode;
}

/**
 * The state of the link is no guide: one to an address that is silent shows as connected. A node that announces an address
 * other than its pod's is listed there by none, and so is left alone.
 */
export function staleAddresses(survey: RedisClusterSurvey): StaleAddress[] {
  const reports = reportsIn(survey);
  const views = reports.map(({ pod, nodes }) => ({
    pod,
    byId: new Map(nodes.map((node) => [node.id, node])),
  }));
  return reports.flatMap(({ self, pod: movedPod }) => {
    const listings = views.flatMap(({ pod, byId }) => {
      const node = byId.get(self.id);
      return node && pod !== movedPod ? { pod, node } : [];
    });
    const current = listings.find(({ node }) => isAt(movedPod, node.ip))?.node;
    // The address of a pod that is going may soon be that of another cluster's node.
    if (!current || movedPod.metadata?.deletionTimestamp) return [];
    return listings.filter(({ node }) => !isAt(movedPod, node.ip)).map(({ pod }) => ({ pod, movedPod, current }));
  });
}
