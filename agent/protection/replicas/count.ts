// Which count was last set on purpose. Pure.
import type { StatefulSet } from '../../../shared/kube/api.js';
import { ANNOTATION } from '../../../shared/names.js';
import { annotationField, isOurs, ownersOf, REPLICAS } from '../../../shared/ownership.js';
import { annotationOf, controllerOf, nameOf, replicasOf } from '../../../shared/statefulset.js';
import type { Adoption } from '../adoption.js';

type RecordedCount =
  | { state: 'unguarded' | 'unrecorded' }
  | { state: 'recorded'; replicas: number }
  | { state: 'unreadable'; why: string };

/** Whether the present count came through the scale subresource, or from dbops. */
export function isCountSetOnPurpose(set: StatefulSet): boolean {
  const owners = ownersOf(set, REPLICAS);
  // A Scale leaves out a count of zero, so that write alone leaves the field with no owner.
  if (owners.length === 0) return replicasOf(set) === 0 && set.metadata?.managedFields !== undefined;
  return owners.some((owner) => owner.subresource === 'scale' || isOurs(owner));
}

/**
 * The count is recorded in an annotation. The journal's copy is used if a write of the whole object dropped that, or
 * brought an old one.
 */
export function recordedCount(set: StatefulSet, { adopted, policy, remembered }: Adoption): RecordedCount {
  if (!adopted || !policy.replicas.guard || controllerOf(set)) return { state: 'unguarded' };
  if (isCountSetOnPurpose(set)) return { state: 'recorded', replicas: replicasOf(set) };

  const annotation = annotationOf(set, ANNOTATION.replicas);
  if (annotation !== undefined && !/^\d{1,9}$/.test(annotation)) {
    return { state: 'unreadable', why: `the annotation ${ANNOTATION.replicas} is not a count` };
  }
  const trusted = annotation !== undefined && ownersOf(set, annotationField(ANNOTATION.replicas)).every(isOurs);
  const replicas = trusted ? Number(annotation) : remembered.replicas;
  if (replicas === undefined) return { state: 'unrecorded' };
  if (replicas !== replicasOf(set) && !set.metadata?.managedFields) {
    return { state: 'unreadable', why: `it has no managedFields to show who changed it from ${replicas}` };
  }
  return { state: 'recorded', replicas };
}

/** The count that every step and budget goes by. */
export function intendedReplicas(set: StatefulSet, adoption: Adoption): number {
  const count = recordedCount(set, adoption);
  return count.state === 'recorded' ? count.replicas : replicasOf(set);
}

/**
 * `kubectl replace` drops every annotation at once. A chart that removes only its policy leaves dbops's own
 * annotations.
 */
export const lostAllAnnotations = (set: StatefulSet, { policy, replicas }: Adoption['remembered']): boolean =>
  policy !== undefined &&
  replicas !== undefined &&
  [ANNOTATION.policy, ANNOTATION.released, ANNOTATION.replicas].every((key) => annotationOf(set, key) === undefined);

/**
 * Who last wrote the count. An apply that drops the field leaves it with no owner, so then it is the latest applier.
 */
export function countWriter(set: StatefulSet): string {
  const appliers = (set.metadata?.managedFields ?? [])
    .filter(({ operation }) => operation === 'Apply')
    .sort((a, b) => (b.time ?? '').localeCompare(a.time ?? ''));
  return [...ownersOf(set, REPLICAS), ...appliers][0]?.manager ?? 'an unknown writer';
}

export const describeUnreadable = (set: StatefulSet, why: string): string =>
  `dbops cannot tell how many replicas ${nameOf(set)} should have: ${why}. ` +
  `Record the present count with \`kubectl dbops adopt ${nameOf(set)}\`, and then scale it if that is wrong.`;

/** dbops's own `scale` keeps at least one member. */
const scaleCommand = (set: string, replicas: number): string =>
  replicas > 0 ? `\`kubectl dbops scale ${set} --replicas ${replicas}\`` : `\`kubectl scale sts ${set} --replicas 0\``;

export const describeOverride = (set: string, writer: string, written: number, kept: number): string =>
  `${writer} set replicas of ${set} to ${written}, and dbops overrode that with ${kept}, the count last set on purpose. ` +
  `If ${written} is what you want, run ${scaleCommand(set, written)}.`;
