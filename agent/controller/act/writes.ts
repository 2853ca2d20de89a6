// What the agent and its callers write to the cluster. Pure.
import type { JsonPatchOp, Objects, PodTemplate, StatefulSet } from '../../../shared/kube/api.js';
import { ANNOTATION, MANAGED_BY, PIN, SET_LABEL } from '../../../shared/names.js';
import { templateOp } from '../../../shared/set-write.js';
import { annotate, annotationPath, partitionOf, pinOps } from '../../../shared/statefulset.js';

export const reservedMark = (run: string): string => `${run}:reserved`;
const MARK = annotationPath(ANNOTATION.run);

/** The pin goes in the same write as the template, or the controller would start on its own. */
export const templateOps = (set: StatefulSet, template: PodTemplate, repairing: boolean): JsonPatchOp[] => [
  ...(partitionOf(set) !== undefined || repairing
    ? pinOps(set, PIN)
    : annotate(set, { [ANNOTATION.strategy]: undefined })),
  templateOp(template),
];

/** The caller's write. It fails once the reservation has expired, or if the spec is no longer the one that was checked. */
export const startOps = (run: string, generation: number | undefined): JsonPatchOp[] => [
  { op: 'test', path: MARK, value: reservedMark(run) },
  { op: 'test', path: '/metadata/generation', value: generation },
  { op: 'replace', path: MARK, value: run },
];

/** Only a run that `rolls` takes up a change that admission has made. After any other, it must still be held back. */
export const markOps = (set: StatefulSet, mark: string, rolls: boolean): JsonPatchOp[] =>
  annotate(set, { [ANNOTATION.run]: mark, ...(rolls && { [ANNOTATION.rewritten]: undefined }) });

export const unmarkOps = (mark: string): JsonPatchOp[] => [
  { op: 'test', path: MARK, value: mark },
  { op: 'remove', path: MARK },
];

/** The lock owns it, so it cannot outlive its run. Unless the policy says otherwise, it gets one try. */
export function jobManifest(
  set: string,
  name: string,
  given: Record<string, unknown>,
  lock?: { name: string; uid: string },
): Objects['jobs'] {
  const spec = given as Partial<NonNullable<Objects['jobs']['spec']>>;
  const pod = { restartPolicy: 'Never', containers: [], ...spec.template?.spec };
  return {
    metadata: {
      name,
      labels: { ...MANAGED_BY, [SET_LABEL]: set },
      ownerReferences: lock && [{ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', ...lock }],
    },
    // A Job that removed itself before its result was read would be run again.
    spec: { backoffLimit: 0, ...spec, ttlSecondsAfterFinished: undefined, template: { ...spec.template, spec: pod } },
  };
}
