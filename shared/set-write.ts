// Every write to a StatefulSet goes through here. An admission webhook may rewrite the pod template in any write, even
// of one annotation, and Kubernetes would then replace each pod that the partition does not hold back.
import { hasStatus, type JsonPatchOp, type Kube, type PodTemplate, type StatefulSet } from './kube/api.js';
import { ANNOTATION, PIN } from './names.js';
import {
  annotate,
  annotationOf,
  nameOf,
  partitionOf,
  pinOps,
  replicasOf,
  templateHash,
  together,
  unchanged,
} from './statefulset.js';
import { diffTemplates } from './template-diff.js';

/** Admission has changed the template in a write, or would. `result` is the set after it. */
export interface Rewrite {
  intended: PodTemplate;
  result: StatefulSet;
}

export interface Written {
  stored: StatefulSet;
  rewrite?: Rewrite;
}

const TEMPLATE = '/spec/template';
const ATTEMPTS = 10;

export const templateOp = (template: PodTemplate): JsonPatchOp => ({ op: 'replace', path: TEMPLATE, value: template });
export const writesTemplate = (ops: { path: string }[]): boolean => ops.some(({ path }) => path === TEMPLATE);

/** A change of its template would make Kubernetes replace pods. */
export const isExposed = (set: StatefulSet): boolean => replicasOf(set) > 0 && (partitionOf(set) ?? PIN) < PIN;

export const rewrittenFields = ({ intended, result }: Rewrite): string =>
  diffTemplates(intended, result.spec?.template ?? {}).join('; ');

/** The rewrite that admission made in a write by dbops, as two `templateHash`es, while the set still has that template. */
export function recordedRewrite(set: StatefulSet): { from: string; to: string } | undefined {
  const [from, to] = annotationOf(set, ANNOTATION.rewritten)?.split(':') ?? [];
  return from && to && to === templateHash(set.spec?.template) ? { from, to } : undefined;
}

function rewriteIn(result: StatefulSet, set: StatefulSet, ops: JsonPatchOp[]): Rewrite | undefined {
  const written = ops.findLast(({ path }) => path === TEMPLATE)?.value as PodTemplate | undefined;
  const intended = written ?? set.spec?.template ?? {};
  return templateHash(intended) === templateHash(result.spec?.template) ? undefined : { intended, result };
}

/** Pins the set, and records that the new template came from admission. */
const holdBackOps = ({ intended, result }: Rewrite): JsonPatchOp[] =>
  together(
    annotate(result, { [ANNOTATION.rewritten]: `${templateHash(intended)}:${templateHash(result.spec?.template)}` }),
    isExposed(result) ? pinOps(result, PIN) : [],
  );

/** What admission would make of the template in this write. Nothing is stored. */
export async function rehearse(
  kube: Pick<Kube, 'patch'>,
  set: StatefulSet,
  ops: JsonPatchOp[],
): Promise<Rewrite | undefined> {
  const result = await kube.patch('statefulsets', nameOf(set), { type: 'json', body: ops }, { dryRun: true });
  return rewriteIn(result, set, ops);
}

/** As `rehearse`, for a write that means to change one annotation. */
export const rehearseAnyWrite = (kube: Pick<Kube, 'patch'>, set: StatefulSet): Promise<Rewrite | undefined> =>
  rehearse(kube, set, [sameSpec(set), ...annotate(set, { [ANNOTATION.trial]: 'dry run' })]);

/**
 * Tries the write in a dry run, and adds the pin if admission would change the template. The pin overrides any partition
 * in `ops`. `ops` must fail if the spec is no longer that of `set`, or someone else's change would pass for admission's.
 */
export const writeSet = async (kube: Pick<Kube, 'patch'>, set: StatefulSet, ops: JsonPatchOp[]): Promise<Written> =>
  writeRehearsed(kube, set, ops, await rehearse(kube, set, ops));

/** The second half of `writeSet`. Ops that set the full pin themselves need no rehearsal. */
export async function writeRehearsed(
  kube: Pick<Kube, 'patch'>,
  set: StatefulSet,
  ops: JsonPatchOp[],
  foreseen: Rewrite | undefined,
): Promise<Written> {
  const patch = (body: JsonPatchOp[]): Promise<StatefulSet> =>
    kube.patch('statefulsets', nameOf(set), { type: 'json', body });
  const stored = await patch(foreseen ? [...ops, ...holdBackOps(foreseen)] : ops);
  const rewrite = rewriteIn(stored, set, ops);
  if (!rewrite || (!isExposed(stored) && (foreseen || writesTemplate(ops)))) return { stored, rewrite };
  // No dry run showed this rewrite. The controller may already be acting, and the agent would take it for a person's change.
  const heldBack = await patch(holdBackOps(rewrite));
  return { stored: heldBack, rewrite: { ...rewrite, result: heldBack } };
}

/**
 * Makes a JSON Patch fail if the spec has changed, whatever the controller writes to the status meanwhile. On a set with
 * no annotations any change fails it, since the patch may start that map afresh.
 */
export const sameSpec = (set: StatefulSet): JsonPatchOp =>
  set.metadata?.annotations
    ? { op: 'test', path: '/metadata/generation', value: set.metadata.generation }
    : unchanged(set);

/** Repeats a write that tests for `sameSpec`, or for `unchanged`, on the set as it has become. */
export async function onLatest<T>(
  kube: Pick<Kube, 'get'>,
  set: StatefulSet,
  write: (set: StatefulSet) => Promise<T>,
): Promise<T> {
  for (let attempt = 1, tried = set; ; attempt++) {
    try {
      return await write(tried);
    } catch (error) {
      if (!hasStatus(error, 409, 422) || attempt === ATTEMPTS) throw error;
      const latest = await kube.get('statefulsets', nameOf(set));
      // A failed `test` is a 422, as is a write that can never pass.
      const hasChanged = error.status === 409 || latest?.metadata?.resourceVersion !== tried.metadata?.resourceVersion;
      if (!latest || !hasChanged) throw error;
      tried = latest;
    }
  }
}
