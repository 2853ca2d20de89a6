// Two nodes that restart together each keep the other's old address, which gossip mends only after `cluster-node-timeout`.
// Until then neither hears of the other's role. A replica may then take a primary for one with no replicas, and move to it
// for good.
import type { Pod } from '../../../shared/kube/api.js';
import { isAt } from '../../net/reach.js';
import { answersIn, type Asked } from '../ask-pods.js';
import type { ClusterNode, Loading, NodeReport } from './node.js';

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
export function staleAddresses(survey: Asked<NodeReport | Loading>[]): StaleAddress[] {
  const reports = answersIn(survey).flatMap(({ pod, value }) => ('self' in value ? { ...value, pod } : []));
  return reports.flatMap((moved) => {
    const listings = reports
      .filter((other) => other !== moved)
      .flatMap(({ pod, nodes }) => nodes.filter(({ id }) => id === moved.self.id).map((node) => ({ pod, node })));
    const isCurrent = ({ node }: (typeof listings)[number]): boolean => isAt(moved.pod, node.ip);
    const current = listings.find(isCurrent)?.node;
    // The address of a pod that is going may soon be that of another cluster's node.
    if (!current || moved.pod.metadata?.deletionTimestamp) return [];
    return listings.filter((listing) => !isCurrent(listing)).map(({ pod }) => ({ pod, movedPod: moved.pod, current }));
  });
}
