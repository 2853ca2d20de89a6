import { ms } from '../../shared/duration.js';
import { DbopsError } from '../../shared/errors.js';
import type { JsonPatchOp, StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION, PIN } from '../../shared/names.js';
import { parsePolicy } from '../../shared/policy/parse.js';
import { resolvePolicy } from '../../shared/policy/resolve.js';
import type { Policy, PolicyDocument } from '../../shared/policy/schema.js';
import type { SetStatus } from '../../shared/protocol/received.js';
import {
  annotate,
  annotationOf,
  nameOf,
  ownStrategy,
  partitionOf,
  pinOps,
  replicasOf,
  together,
} from '../../shared/statefulset.js';
import type { Io } from '../cli/io.js';
import { waitUntil } from '../cli/wait.js';
import { toYaml } from '../cli/yaml.js';
import type { Connection } from '../connection/connect.js';
import { existingSet } from '../runs/existing-set.js';

/** Throws if the annotation is broken. */
export function storedPolicy(set: StatefulSet): PolicyDocument | undefined {
  const text = annotationOf(set, ANNOTATION.policy);
  return text === undefined ? undefined : parsePolicy(text, `The annotation ${ANNOTATION.policy} of ${nameOf(set)}`);
}

/** In mid-rollout a full pin would bring an updated pod back on the old revision, so the agent picks the partition. */
function isSafeToPin(set: StatefulSet): boolean {
  const { status, metadata } = set;
  const settled =
    status?.observedGeneration === metadata?.generation && status?.currentRevision === status?.updateRevision;
  return settled && partitionOf(set) !== undefined && !ownStrategy(set) && !annotationOf(set, ANNOTATION.run);
}

/** With no policy given, the set's policy annotation keeps its text and its field manager. */
export function adoptOps(set: StatefulSet, given: PolicyDocument | undefined): JsonPatchOp[] {
  const document = given ?? storedPolicy(set) ?? {};
  const kept = given ? undefined : annotationOf(set, ANNOTATION.policy);
  const annotationOps = annotate(set, {
    [ANNOTATION.policy]: kept ?? toYaml(document),
    [ANNOTATION.released]: undefined,
    [ANNOTATION.replicas]: resolvePolicy(document).replicas.guard ? String(replicasOf(set)) : undefined,
  });
  return together(annotationOps, isSafeToPin(set) ? pinOps(set, PIN) : []);
}

export interface AdoptionProgress {
  set: StatefulSet;
  status: SetStatus;
  /** The `minAvailable` of the budget that the agent keeps. */
  minAvailable?: number;
  /** What the agent has yet to do. */
  lacking?: string;
}

/** How far the agent has come with an adoption. */
async function adoptionProgress({ kube, agent }: Connection, name: string, policy: Policy): Promise<AdoptionProgress> {
  const [status] = (await agent.request('status', { set: name })).sets;
  const set = await existingSet(kube, name);
  if (!status) throw new Error(`the agent gave no status for ${name}`);
  const budget = policy.pdb.enable ? await agent.request('budget', { set: name }) : undefined;
  const progress = { set, status, minAvailable: budget?.applied };
  const holdsBack = partitionOf(set) !== 0 || status.state === 'rolling' || status.updated === status.replicas;
  if (!holdsBack) return { ...progress, lacking: 'pin the set' };
  const budgeted = !budget?.kept || budget.minAvailable === undefined || budget.applied !== undefined;
  return budgeted ? progress : { ...progress, lacking: 'write the budget' };
}

export async function awaitAdoption(
  connection: Connection,
  name: string,
  policy: Policy,
  io: Io,
  timeout: string,
): Promise<AdoptionProgress> {
  let progress!: AdoptionProgress;
  const finished = await waitUntil(io, ms(timeout), async () => {
    progress = await adoptionProgress(connection, name, policy);
    return progress.lacking && `the agent to ${progress.lacking}`;
  });
  if (finished) return progress;
  throw new DbopsError(
    'pending',
    `${name} is adopted, but after ${timeout} the agent has yet to ${progress.lacking}, and goes on trying.`,
    `\`kubectl dbops rollout status ${name} --watch=false\` shows what is in its way.`,
  );
}
