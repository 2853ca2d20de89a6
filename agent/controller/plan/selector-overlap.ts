// Where a set's selector and its pods disagree. dbops goes by owner, but Services and other budgets go by labels.
import type { Pod, StatefulSet } from '../../../shared/kube/api.js';
import { isPodOf, owningSet } from '../../../shared/pods.js';
import type { Finding } from '../../../shared/protocol/views.js';
import { nameOf, podNames, selects } from '../../../shared/statefulset.js';
import { warning } from '../../../shared/warning.js';
import { templatePodLabels, type Cache } from '../../cluster/cache.js';
import { hasEnded } from '../../net/reach.js';

const MAX_NAMED = 3;

function abridged(names: string[]): string {
  const unnamed = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (unnamed > 0 ? ` and ${unnamed} more` : '');
}

/** As a person knows it: a Deployment, and not its ReplicaSet. */
function workloadOf(pod: Pod): string {
  const owner = pod.metadata?.ownerReferences?.find(({ controller }) => controller);
  if (!owner) return owningSet(pod) ? `the deleted StatefulSet ${owningSet(pod)}` : 'no workload';
  const suffix = `-${pod.metadata?.labels?.['pod-template-hash']}`;
  return owner.kind === 'ReplicaSet' && owner.name.endsWith(suffix)
    ? `Deployment ${owner.name.slice(0, -suffix.length)}`
    : `${owner.kind} ${owner.name}`;
}

const takesPodsOf = (set: StatefulSet, other: StatefulSet): boolean =>
  nameOf(set) !== nameOf(other) && templatePodLabels(other).some((labels) => selects(set.spec?.selector, labels));

function foreignPods(cache: Cache, set: StatefulSet): Finding[] {
  const name = nameOf(set);
  const pods = cache.pods
    .all()
    .filter((pod) => selects(set.spec?.selector, pod.metadata?.labels) && !isPodOf(name, pod) && !hasEnded(pod));
  // A set that has no pod now will have one.
  const sets = cache.sets.all().filter((other) => takesPodsOf(set, other));
  const byWorkload = new Map<string, string[]>(sets.map((other) => [`StatefulSet ${nameOf(other)}`, []]));
  for (const pod of pods) byWorkload.set(workloadOf(pod), [...(byWorkload.get(workloadOf(pod)) ?? []), nameOf(pod)]);
  if (byWorkload.size === 0) return [];
  const workloads = [...byWorkload].map(([workload, names]) => `${workload} (${abridged(names.sort()) || 'none now'})`);
  return [
    warning(
      'selector',
      `The selector of ${name} also matches pods of ${abridged(workloads.sort())}. dbops rolls and budgets only the pods that ${name} owns.`,
      `Check that no Service, proxy or other budget for ${name} selects by the same labels, or it takes those pods too.`,
    ),
  ];
}

function selectedByOthers(cache: Cache, set: StatefulSet): Finding[] {
  const name = nameOf(set);
  const others = cache.sets.all().filter((other) => takesPodsOf(other, set) && !takesPodsOf(set, other));
  if (others.length === 0) return [];
  const names = abridged(others.map(nameOf));
  return [
    warning(
      'selector',
      `The pods of ${name} also match the selector of StatefulSet ${names}. dbops tells the sets apart by owner.`,
      `Check that no Service, proxy or other budget for ${names} selects by the same labels, or it takes the pods of ${name} too.`,
    ),
  ];
}

/** The controller neither manages such a pod, nor can it create its own under that name. */
function takenNames(cache: Cache, set: StatefulSet): Finding[] {
  const name = nameOf(set);
  return podNames(set).flatMap((slot) => {
    const pod = cache.pods.get(slot);
    if (!pod) return [];
    const matches = selects(set.spec?.selector, pod.metadata?.labels);
    if (isPodOf(name, pod)) {
      const message = `${slot} does not match the selector of ${name}, so Kubernetes does not replace it, and no budget from dbops covers it.`;
      const labels = Object.entries(set.spec?.template.metadata?.labels ?? {}).map(([key, value]) => `${key}=${value}`);
      const remedy = `Give it the template's labels with \`kubectl label pod ${slot} --overwrite ${labels.join(' ')}\`.`;
      return matches ? [] : [warning('selector', message, remedy)];
    }
    const message = `Pod ${slot} belongs to ${workloadOf(pod)}, so ${name} cannot create its own pod of that name.`;
    return [warning('selector', message, 'Remove that pod through whatever made it.')];
  });
}

export function checkSelector(cache: Cache, name: string): Finding[] {
  const set = cache.sets.get(name);
  return set ? [...foreignPods(cache, set), ...selectedByOthers(cache, set), ...takenNames(cache, set)] : [];
}
