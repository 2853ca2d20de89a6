// Grows a set's volume claims, restarts the pods whose file system needs that, and then has the set replaced.
import type { Finding } from '../../../../shared/protocol/views.js';
import { amountOf } from '../../../../shared/quantity.js';
import { isClaimOf } from '../../../../shared/statefulset.js';
import { podNamed, type Observation, type VolumeView } from '../../model/observation.js';
import type { Resize, RestartPods } from '../../model/operation.js';
import { finish } from '../../model/transitions.js';
import { act, command, expiresAt, halt, timeoutOf, tell, waitFor, withError } from '../../model/turn.js';
import type { Outcome, WorkingTurn } from '../../model/turn.js';
import { blocker, checkOwner, checkQuorum, pendingChangeRemedy } from '../../safety/checks.js';
import { waitIfPaused } from '../../safety/pause.js';
import type { OperationRules } from '../operation.js';
import { restartPods } from '../restart.js';
import { isReplacing, pendingChange, REFUSAL_MS, replaceSet } from './replace-set.js';

/** The kubelet grows a mounted file system at its next sync, which is up to 90 s away. */
const ONLINE_GROWTH_MS = 120_000;
/** Pods whose restarts fall due within this time of each other are taken up together, so that they go in order. */
const TOGETHER_MS = 3000;

/** Those of pods that were scaled away too. */
export const claimsToResize = (obs: Observation, { volume }: Resize): VolumeView[] =>
  (obs.volumes ?? []).filter(({ name }) => isClaimOf(obs.name, volume, name));

const podOf = ({ volume }: Resize, { name }: VolumeView): string => name.slice(volume.length + 1);
const isBelow = (size: string | undefined, goal: Resize): boolean => !(amountOf(size) >= amountOf(goal.size));

/** A file system that no pod has mounted grows when one does. */
const hasGrown = (obs: Observation, resize: Resize, claim: VolumeView): boolean =>
  !isBelow(claim.capacity, resize) || (claim.awaitsNodeSince !== undefined && !podNamed(obs, podOf(resize, claim)));

/** A pod whose file system has grown while it waited for its turn is spared. */
function restartsOf(obs: Observation, resize: Resize): RestartPods {
  const grown = claimsToResize(obs, resize).filter(({ capacity }) => !isBelow(capacity, resize));
  const isSpared = ({ name, uid }: Resize['pods'][number]): boolean =>
    podNamed(obs, name)?.uid === uid && grown.some((claim) => podOf(resize, claim) === name);
  return { kind: 'restart', pods: resize.pods.filter((pod) => !isSpared(pod)) };
}

function noteRestarts(t: WorkingTurn, resize: Resize): void {
  const dueIn = ({ awaitsNodeSince = Infinity }: VolumeView): number => awaitsNodeSince + ONLINE_GROWTH_MS - t.now;
  const claims = claimsToResize(t.obs, resize).filter(
    (claim) => dueIn(claim) <= TOGETHER_MS && !hasGrown(t.obs, resize, claim),
  );
  if (claims.some((claim) => dueIn(claim) > 0)) return;
  for (const claim of claims) {
    const pod = podNamed(t.obs, podOf(resize, claim));
    if (!pod || resize.pods.some(({ name }) => name === pod.name)) continue;
    resize.pods.push({ name: pod.name, uid: pod.uid });
    tell(t, 'RestartNeeded', `The file system of ${claim.name} grows only in a restart of its pod`, { pod: pod.name });
  }
}

function growClaim(t: WorkingTurn, { name }: VolumeView, { size }: Resize): Outcome {
  const { failedAction } = t.obs;
  if (failedAction?.kind === 'grow-claim' && t.now >= expiresAt(t, failedAction.since, REFUSAL_MS))
    return halt({ reason: 'ResizeRefused', message: withError(t, `claim ${name} could not be grown`) });
  return waitIfPaused(t) ?? act({ kind: 'grow-claim', claim: name, size });
}

function awaitCapacity(t: WorkingTurn, claims: VolumeView[]): Outcome {
  const message = claims
    .map(({ name, capacity = 'no volume', awaitsNodeSince, problem }) => {
      const why = problem ?? (awaitsNodeSince === undefined ? '' : 'its node has yet to grow the file system');
      return `${name} still has ${capacity}${why && ` (${why})`}`;
    })
    .join('; ');
  const since = Math.max(t.work.since, ...t.run.record.steps.map(({ endedAt }) => endedAt));
  const until = expiresAt(t, since, timeoutOf(t, 'readyTimeout') + ONLINE_GROWTH_MS);
  if (t.now < until) return waitFor('volumes', message, until);
  const describe = `\`kubectl describe pvc ${claims.map(({ name }) => name).join(' ')}\``;
  return halt({ reason: 'VolumeNotGrown', message }, (resume) => `See ${describe}, then run ${resume}.`);
}

function otherWork({ obs }: WorkingTurn, resize: Resize): string[] {
  const { volume, size } = resize;
  const small = claimsToResize(obs, resize).filter((claim) => !hasGrown(obs, resize, claim));
  const template = obs.set.claimSizes[volume];
  return [
    ...small.map(({ name, capacity, requested }) => `grow claim ${name} from ${capacity ?? requested} to ${size}`),
    ...(small.length > 0 ? ['restart a pod only if its file system does not grow while it runs'] : []),
    ...(isBelow(template, resize) ? [`create ${obs.name} again with ${size}, and leave its pods running`] : []),
  ];
}

function check(t: WorkingTurn, resize: Resize): Finding[] {
  const { obs } = t;
  const sizes = [
    { name: `template ${resize.volume}`, requested: obs.set.claimSizes[resize.volume] ?? '0' },
    ...claimsToResize(obs, resize),
  ];
  const [largest] = sizes.sort((a, b) => amountOf(b.requested) - amountOf(a.requested));
  if (largest && amountOf(largest.requested) > amountOf(resize.size)) {
    const message = `Claim ${largest.name} asks for ${largest.requested} already, and a volume cannot shrink to ${resize.size}.`;
    return [blocker('volumes', message, `Pass --size ${largest.requested} or more.`)];
  }
  if (otherWork(t, resize).length === 0) return [];
  const pending = pendingChange(obs);
  const mayRestart = claimsToResize(obs, resize).some((claim) => !hasGrown(obs, resize, claim));
  const outages = (mayRestart ? checkQuorum(obs) : []).map((finding) => ({
    ...finding,
    message: `A file system may need a restart. ${finding.message}`,
  }));
  return [
    ...checkOwner(obs),
    ...(pending ? [blocker('revision', `${pending}.`, pendingChangeRemedy(obs.name))] : []),
    ...outages,
  ];
}

export const resize: OperationRules<Resize> = {
  needsVolumeClaims: true,
  check,
  otherWork,
  guard: (t, operation) => operation.replacing && replaceSet(t, operation, operation.replacing),
  delaysAbort: isReplacing,
  resumeCommand: ({ obs }, { volume, size }) => command('resize', `${obs.name} --size ${size} --volume ${volume}`),
  nextStep: (t, operation) => restartPods.nextStep(t, restartsOf(t.obs, operation)),
  stepsLeft: (t, operation) => restartPods.stepsLeft(t, restartsOf(t.obs, operation)),

  supervise(t, operation) {
    const { obs, work } = t;
    const unsafe = restartPods.supervise?.(t, restartsOf(obs, operation));
    if (unsafe || work.steps.length > 0) return unsafe;
    if (!obs.volumes) return waitFor('claims', 'reading the claims');
    const small = claimsToResize(obs, operation).find(({ requested }) => isBelow(requested, operation));
    if (small) return growClaim(t, small, operation);
    return void noteRestarts(t, operation);
  },

  complete(t, operation) {
    const { obs, now } = t;
    const { set } = obs;
    const { volume, size } = operation;
    const growing = claimsToResize(obs, operation).filter((claim) => !hasGrown(obs, operation, claim));
    if (growing.length > 0) return awaitCapacity(t, growing);
    if (!isBelow(set.claimSizes[volume], operation)) return finish(t, 'succeeded', `Volume ${volume} has ${size}.`);
    const paused = waitIfPaused(t);
    if (paused) return paused;
    tell(t, 'VolumesGrown', `Every claim has ${size}. Creating ${obs.name} again, with its pods left running`);
    operation.replacing = {
      since: now,
      oldUid: set.uid,
      deletesVolumes: set.deletesVolumes.whenDeleted,
      wasPinned: set.pinned,
    };
    return 'again';
  },

  beforeEnd: ({ obs }, { replacing }) =>
    replacing?.deletesVolumes && !obs.set.deletesVolumes.whenDeleted
      ? { action: { kind: 'set-retention', whenDeleted: 'Delete' } }
      : {},
};
