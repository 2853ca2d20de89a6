// `rollout -f` for a set that was deleted without its pods. That is no install: the pods serve, and a stock rollout or
// an uninstall remediation would take them.
import { DbopsError } from '../../shared/errors.js';
import type { Kube, StatefulSet } from '../../shared/kube/api.js';
import { listPodsOf } from '../../shared/pods.js';
import type { RunRequest } from '../../shared/protocol/ops.js';
import { nameOf, podNames, withFullPin } from '../../shared/statefulset.js';
import { startOnCreatedSet, type StartContext, type Started } from './start.js';

export async function orphansOf(kube: Kube, set: StatefulSet): Promise<string[]> {
  return (await listPodsOf(kube, set))
    .filter(({ metadata }) => !metadata?.deletionTimestamp && !metadata?.ownerReferences?.some((o) => o.controller))
    .map(nameOf);
}

/** The set to create over these pods, so that the controller takes none of them. */
export function pinnedOver(set: StatefulSet, orphans: string[]): StatefulSet {
  const name = nameOf(set);
  const leftOut = orphans.filter((pod) => !podNames(set).includes(pod));
  if (leftOut.length > 0) {
    throw new DbopsError(
      'refused',
      `${name} was deleted without its pods, and the file's replicas and ordinals leave out ${leftOut.join(', ')}, which Kubernetes would remove at once.`,
      `Give the file the replicas and ordinals that the set had. Afterwards, \`kubectl dbops scale ${name} --replicas ${podNames(set).length}\` removes members safely.`,
    );
  }
  return withFullPin(set);
}

export async function startOverPods(context: StartContext, request: RunRequest, set: StatefulSet): Promise<Started> {
  // With no agent to roll it, nothing is created.
  await context.agent.version();
  await context.kube.create('statefulsets', set);
  context.note(`Created StatefulSet ${request.set} over its pods.`);
  return startOnCreatedSet(context, request, {
    outcome: `${request.set} was created, and holds its pods back, but this command could not start a run`,
    advice: `\`kubectl dbops rollout status ${request.set}\` shows whether a change is pending.`,
  });
}
