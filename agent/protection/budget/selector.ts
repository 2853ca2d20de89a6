import type { LabelSelector, StatefulSet } from '../../../shared/kube/api.js';
import { POD_NAME_LABEL } from '../../../shared/pods.js';
import { nameOf, podNames, replicasOf } from '../../../shared/statefulset.js';
import type { Cache } from '../../cluster/cache.js';

/** The pods that the set has or is about to have. Never empty, which a selector would not allow. */
export function ownPodNames(cache: Cache, set: StatefulSet): string[] {
  const own = cache.podsOf(nameOf(set)).map(nameOf);
  const slots = podNames(set, Math.max(1, replicasOf(set)));
  const names = new Set([...slots.filter((name) => own.includes(name) || !cache.pods.get(name)), ...own]);
  return names.size > 0 ? [...names] : slots;
}

/**
 * The set's selector, narrowed to its own pods. Another workload's Ready pods would otherwise stand in for members, and
 * a pod under two budgets cannot be evicted at all. Given `within`, it adds no pod to those listed there.
 */
export function budgetSelector(cache: Cache, set: StatefulSet, within?: LabelSelector): LabelSelector {
  const { matchLabels, matchExpressions = [] } = set.spec?.selector ?? {};
  const names = ownPodNames(cache, set);
  const known = within?.matchExpressions?.findLast(({ key }) => key === POD_NAME_LABEL)?.values;
  const listed = names.filter((name) => known?.includes(name));
  const own = { key: POD_NAME_LABEL, operator: 'In', values: listed.length > 0 ? listed : names };
  return { matchLabels, matchExpressions: [...matchExpressions, own] };
}
