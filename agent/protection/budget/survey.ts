import type { DisruptionBudget, Pod, StatefulSet } from '../../../shared/kube/api.js';
import { MANAGED_BY, MANAGER } from '../../../shared/names.js';
import { nameOf, selects } from '../../../shared/statefulset.js';
import { templatePodLabels, type Cache } from '../../cluster/cache.js';
import { budgetView } from '../../cluster/views.js';
import type { Observation } from '../../core/model/observation.js';
import { hasEnded } from '../../net/reach.js';
import { ownPodNames } from './selector.js';

export const OWNER_ANNOTATION = 'dbops.dev/budget-of';

/** The label or the annotation is enough, so that dbops still knows its budget after an edit drops one of them. */
export const isOwnBudget = (budget: DisruptionBudget, set: StatefulSet): boolean =>
  nameOf(budget) === nameOf(set) &&
  (selects({ matchLabels: MANAGED_BY }, budget.metadata?.labels) ||
    budget.metadata?.annotations?.[OWNER_ANNOTATION] === `${MANAGER}/${nameOf(set)}`);

interface Overlap {
  budget: DisruptionBudget;
  /** False if it only has the set's name. */
  covers: boolean;
}

interface Searches {
  /** Each pod whose eviction a budget has granted, with the time of that. */
  evicting: [pod: string, at: Date | string][];
  bySet: Map<string, { labels: string; overlaps: Overlap[] }>;
}

/** The cache makes a new list whenever a budget changes. Until then, no set has to search all the budgets again. */
const searches = new WeakMap<DisruptionBudget[], Searches>();

function searchesIn(budgets: DisruptionBudget[]): Searches {
  const known = searches.get(budgets);
  if (known) return known;
  const evicting = budgets.flatMap(({ status }) => Object.entries(status?.disruptedPods ?? {}));
  const fresh: Searches = { evicting, bySet: new Map() };
  searches.set(budgets, fresh);
  return fresh;
}

/** Overlap is found by selector: against the pods that run, and those that the template would make. */
function overlapsOf(cache: Cache, set: StatefulSet, pods: Pod[]): Overlap[] {
  const all = [...templatePodLabels(set), ...pods.map(({ metadata }) => metadata?.labels)];
  const labels = JSON.stringify(all);
  const { bySet } = searchesIn(cache.budgets.all());
  const known = bySet.get(nameOf(set));
  if (known?.labels === labels) return known.overlaps;
  const overlaps = cache.budgets.all().flatMap((budget) => {
    const covers = all.some((each) => selects(budget.spec?.selector, each));
    return covers || nameOf(budget) === nameOf(set) ? [{ budget, covers }] : [];
  });
  bySet.set(nameOf(set), { labels, overlaps });
  return overlaps;
}

export function budgetsOf(cache: Cache, set: StatefulSet, pods: Pod[]): Omit<Observation['budgets'], 'wanted'> {
  const overlaps = overlapsOf(cache, set, pods);
  const own = overlaps.find(({ budget }) => isOwnBudget(budget, set))?.budget;
  const foreign = overlaps.flatMap(({ budget, covers }) => {
    if (budget === own) return [];
    // Another set's worker is about to narrow the budget that an older agent wrote. That is no reason to give up ours.
    const other = cache.sets.get(nameOf(budget));
    return own && other && isOwnBudget(budget, other) ? [] : [{ ...budgetView(budget), covers }];
  });
  const matching = ownPodNames(cache, set)
    .flatMap((name) => cache.podsLabelled(name))
    .filter((pod) => !hasEnded(pod) || pod.metadata?.deletionTimestamp);
  return { own: own && budgetView(own), foreign, matching: matching.length };
}

/** A budget lists evictions by name, so one from before a pod's creation was of its predecessor. */
export const podsGoingAway = (cache: Cache): string[] => [
  ...cache.terminatingPods(),
  ...searchesIn(cache.budgets.all()).evicting.flatMap(([name, at]) =>
    new Date(at) < new Date(cache.pods.get(name)?.metadata?.creationTimestamp ?? 0) ? [] : name,
  ),
];

/** The set has a budget from dbops, which may still allow an eviction. */
export function isBudgetOpen(cache: Cache, name: string): boolean {
  const [set, budget] = [cache.sets.get(name), cache.budgets.get(name)];
  const own = set && budget && isOwnBudget(budget, set) ? budgetView(budget) : undefined;
  return own !== undefined && (own.allowed > 0 || !own.settled);
}
