// The part of an observation that the cache gives. It asks nobody.
import type { StatefulSet } from '../../../shared/kube/api.js';
import type { Policy } from '../../../shared/policy/schema.js';
import { firstOrdinal } from '../../../shared/statefulset.js';
import type { Cache } from '../../cluster/cache.js';
import { podView, setView } from '../../cluster/views.js';
import type { Observation } from '../../core/model/observation.js';
import type { Journal } from '../../journal/format.js';
import { adoptionOf, whenToKeepBudget } from '../../protection/adoption.js';
import { budgetsOf, podsGoingAway } from '../../protection/budget/survey.js';
import { intendedReplicas } from '../../protection/replicas/count.js';

export interface CacheRequest {
  set: StatefulSet | undefined;
  journal: Journal;
  policy: Policy;
}

function build(cache: Cache, name: string, { set, journal, policy }: CacheRequest): Observation {
  const adoption = adoptionOf(set, journal.adoption);
  const pods = cache.podsOf(name);
  const first = set ? firstOrdinal(set) : 0;
  return {
    name,
    set: set && { ...setView(set, intendedReplicas(set, adoption)), rewrittenFrom: cache.writer.originsOf(set) },
    pods: pods.map((pod) => podView(pod, first)),
    leaving: podsGoingAway(cache),
    evictions: [],
    budgets: set
      ? { ...budgetsOf(cache, set, pods), wanted: whenToKeepBudget(set, adoption, policy) }
      : { wanted: 'never', foreign: [], matching: 0 },
    templates: journal.templates,
    proxies: [],
    formerProxies: [],
    volumeClaims: [],
  };
}

/** The last observation of each set, and what it was built from. At rest, one turn after another would build the same. */
const built = new WeakMap<StatefulSet, { version: symbol; journal: Journal; policy: Policy; obs: Observation }>();

/** Returns the same object for as long as nothing has changed, so a caller must not change it. */
export function observeFromCache(cache: Cache, name: string, request: CacheRequest): Observation {
  const { set, journal, policy } = request;
  const last = set && built.get(set);
  if (last?.version === cache.version && last.journal === journal && last.policy === policy) return last.obs;
  const obs = build(cache, name, request);
  if (set) built.set(set, { version: cache.version, journal, policy, obs });
  return obs;
}
