// What taking pods away without `scale` would cost. Pure.
import type { StatefulSet } from '../../../shared/kube/api.js';
import { podNames } from '../../../shared/statefulset.js';
import { podNamed, unreachable, type LiveObservation } from '../../core/model/observation.js';
import { hasSeat } from '../../core/model/topology.js';
import { afterLosing, canLose, describeShortfall } from '../../core/safety/quorum.js';

/** A new `ordinals.start` takes pods away just as a lower count does. */
export function leavingPods(before: StatefulSet, after: StatefulSet): string[] {
  const staying = new Set(podNames(after));
  return podNames(before).filter((pod) => !staying.has(pod));
}

/** Why the database cannot do without these pods, which stay members. Undefined if it can. */
export function quorumCost(obs: LiveObservation, leaving: string[]): string | undefined {
  if (!obs.database) return undefined;
  const serves = (pod: string | undefined): boolean => pod !== undefined && podNamed(obs, pod)?.ready === true;
  if (obs.database.groups.length === 0) {
    return leaving.some(serves) ? `it may cost quorum, and ${unreachable(obs)}` : undefined;
  }
  const { groups } = obs.database;
  const isUp = (pod: string): boolean => groups.some(({ seats }) => seats.some((seat) => seat.pod === pod && seat.up));
  // A pod that an earlier shrink is ending may still answer.
  const ending = obs.pods.filter(({ terminating }) => terminating).map(({ name }) => name);
  const contributing = leaving.filter((pod) => isUp(pod) || serves(pod));
  const [shortfall] = canLose(afterLosing(obs.database, ending), contributing).shortfalls;
  return shortfall && `it would cost quorum: ${describeShortfall(shortfall)}`;
}

/** Why these pods must first leave the member list: someone has put them on it, and they would stay there without a pod. */
function memberListCost({ database }: LiveObservation, leaving: string[]): string | undefined {
  if (!database?.scaling || database.scaling.followsPods) return undefined;
  const listed = leaving.filter((pod) => database.groups.some((group) => hasSeat(group, pod)));
  return listed.length > 0 ? `the database would go on counting ${listed.join(', ')} among its voters` : undefined;
}

/** Why these pods should only leave through `scale`. Undefined if they can simply go. */
export const membersCost = (obs: LiveObservation, leaving: string[]): string | undefined =>
  quorumCost(obs, leaving) ?? memberListCost(obs, leaving);

export const VOLUME_COST = 'its retention policy (whenScaled: Delete) would delete their volumes';
