// The webhook's decision on one request. It leaves the updates of dbops itself alone.
import { messageOf } from '../../../shared/errors.js';
import type { JsonPatchOp, StatefulSet } from '../../../shared/kube/api.js';
import { ANNOTATION, MANAGER } from '../../../shared/names.js';
import {
  annotate,
  annotationOf,
  canonical,
  controllerOf,
  firstOrdinal,
  isAdopted,
  nameOf,
  replicasOf,
} from '../../../shared/statefulset.js';
import { setView } from '../../cluster/views.js';
import { describeOverride, describeUnreadable, recordedCount } from '../replicas/count.js';
import { leavingPods, quorumCost, VOLUME_COST } from '../replicas/shrink.js';
import { adoptionOf } from '../adoption.js';
import { correctPartition, keepAnnotations, patchBetween, withAnnotations } from './correct.js';
import { ALLOW, refuse, type AdmissionDecision, type ReviewSources } from './decision.js';
import { reviewCreate, reviewTakeover } from './recreation.js';
import type { AdmissionRequest } from './request-reader.js';

type UpdateRequest = AdmissionRequest & { oldObject: StatefulSet };

const withReplicas = (set: StatefulSet, replicas: number): StatefulSet => ({
  ...set,
  spec: set.spec && { ...set.spec, replicas },
});

/**
 * Anyone can send a request. Only one that has the stored set's UID may make the agent ask the database, or learn about
 * the set.
 */
async function storedSet({ name, oldObject }: UpdateRequest, sources: ReviewSources): Promise<StatefulSet | undefined> {
  const set = await sources.set(name);
  return set?.metadata?.uid === oldObject.metadata?.uid ? set : undefined;
}

/** If a write names no field manager, its manager is in the managedFields entry that the server has just added. */
function writerOf({ options, userInfo, object, oldObject }: UpdateRequest): string {
  const known = new Set(oldObject.metadata?.managedFields?.map(canonical));
  const entries = (object.metadata?.managedFields ?? []).filter((entry) => !known.has(canonical(entry)));
  const latest = entries.sort((a, b) => (a.time ?? '').localeCompare(b.time ?? '')).at(-1);
  const manager = options?.fieldManager ?? latest?.manager;
  return manager ? `${manager} (${userInfo.username})` : userInfo.username;
}

async function judgeShrink(
  before: StatefulSet,
  after: StatefulSet,
  onPurpose: boolean,
  sources: ReviewSources,
): Promise<AdmissionDecision | undefined> {
  const leaving = leavingPods(before, after);
  if (leaving.length === 0) return undefined;
  const name = nameOf(before);
  const refusal = `dbops refuses to take ${leaving.join(', ')} away:`;
  if (!onPurpose && setView(after).deletesVolumes.whenScaled) {
    return refuse(
      `${refusal} ${VOLUME_COST}. If you mean that, run \`kubectl scale sts ${name} --replicas ${replicasOf(after)}\` first.`,
    );
  }
  const cost = await sources.observe(name).then(
    (obs) => quorumCost(obs, leaving),
    (error: unknown) => `the effect on quorum is not known: ${messageOf(error)}`,
  );
  if (cost === undefined) return undefined;
  // `scale` neither empties a set nor moves its ordinals.
  const canScale = replicasOf(after) > 0 && replicasOf(after) < replicasOf(before);
  const scale = `\`kubectl dbops scale ${name} --replicas ${replicasOf(after)}\` removes members one at a time. `;
  return refuse(
    `${refusal} ${cost}. ${canScale ? scale : ''}To accept the outage, run \`kubectl dbops release ${name}\` first.`,
  );
}

/** A Scale carries no annotations, so the set is looked up. It leaves out a count of zero. */
async function reviewScale(request: UpdateRequest, sources: ReviewSources): Promise<AdmissionDecision> {
  const set = await storedSet(request, sources);
  if (!set || !isAdopted(set) || controllerOf(set)) return ALLOW;
  return (await judgeShrink(set, withReplicas(set, request.object.spec?.replicas ?? 0), true, sources)) ?? ALLOW;
}

/** The count that the write must have. The policy is the one that it brings, so one write can turn the guard off. */
async function countFor(
  before: StatefulSet,
  written: StatefulSet,
  sources: ReviewSources,
): Promise<number | { why: string }> {
  const asked = replicasOf(written);
  if (asked === replicasOf(before) || !isAdopted(before)) return asked;
  const given = adoptionOf(written, {});
  if (!given.error && !(given.adopted && given.policy.replicas.guard)) return asked;
  try {
    const count = recordedCount(before, adoptionOf(written, await sources.remembered(before)));
    return count.state === 'unreadable' ? count : count.state === 'recorded' ? count.replicas : asked;
  } catch (error) {
    return { why: messageOf(error) };
  }
}

function patchOf(from: StatefulSet, to: StatefulSet): JsonPatchOp[] {
  const parts = ({ metadata, spec }: StatefulSet): Record<string, unknown> => ({
    '/metadata/annotations': metadata?.annotations ?? {},
    '/spec/updateStrategy': spec?.updateStrategy,
    '/spec/replicas': spec?.replicas,
  });
  return patchBetween(parts(from), parts(to));
}

async function reviewWrite(request: UpdateRequest, sources: ReviewSources): Promise<AdmissionDecision> {
  const { object: written, oldObject: before, name } = request;
  if (controllerOf(before)) return ALLOW;
  // Setting the `released` annotation by hand always gets a write through.
  if (isAdopted(before) && annotationOf(written, ANNOTATION.released) !== undefined) return ALLOW;
  const annotated = keepAnnotations(before, written);
  const pinned = correctPartition(before, annotated.set);
  const warnings = [...annotated.warnings, ...pinned.warnings];
  let { set } = pinned;
  const resized = replicasOf(set) !== replicasOf(before) || firstOrdinal(set) !== firstOrdinal(before);
  if (!resized || !(isAdopted(before) || isAdopted(set))) return { ...ALLOW, patch: patchOf(written, set), warnings };
  // If the set is gone, the API server fails a real write anyway.
  if (nameOf(before) !== name || !(await storedSet(request, sources))) return ALLOW;

  const count = await countFor(before, set, sources);
  if (typeof count !== 'number') return refuse(describeUnreadable(before, count.why));
  let override: string | undefined;
  if (count !== replicasOf(set)) {
    override = describeOverride(name, writerOf(request), replicasOf(set), count);
    warnings.push(override);
    // The writer now owns the field, so managedFields no longer shows that a scale set this count. Record it.
    set = withAnnotations(withReplicas(set, count), { [ANNOTATION.replicas]: String(count) });
  }
  const refusal = await judgeShrink(before, set, false, sources);
  return refusal ?? { allowed: true, patch: patchOf(written, set), warnings, override };
}

export async function review(request: AdmissionRequest, sources: ReviewSources): Promise<AdmissionDecision> {
  const { object, oldObject, dryRun, options, subResource } = request;
  if (dryRun && annotationOf(object, ANNOTATION.probe) !== undefined) {
    return { ...ALLOW, patch: annotate(object, { [ANNOTATION.probe]: sources.expires }) };
  }
  if (request.kind?.kind === 'Pod') return reviewTakeover(object, sources);
  if (!oldObject) return reviewCreate(object, sources);
  if (options?.fieldManager === MANAGER) return ALLOW;
  return (subResource === 'scale' ? reviewScale : reviewWrite)({ ...request, oldObject }, sources);
}
