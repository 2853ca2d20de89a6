import { messageOf } from '../../../shared/errors.js';
import { hasStatus, type DisruptionBudget, type StatefulSet } from '../../../shared/kube/api.js';
import { MANAGED_BY, MANAGER, SET_LABEL } from '../../../shared/names.js';
import { isSameJson } from '../../../shared/same-json.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { ClusterContext } from '../../cluster/context.js';
import type { BudgetTerms } from '../../core/safety/budget.js';
import { budgetSelector } from './selector.js';
import { isOwnBudget, OWNER_ANNOTATION } from './survey.js';

const RETRY_MS = 1000;
const CONFLICT_RETRY_MS = 20;

function budgetFor(set: StatefulSet, spec: DisruptionBudget['spec'], found?: DisruptionBudget): DisruptionBudget {
  const name = nameOf(set);
  return {
    metadata: {
      name,
      labels: { ...found?.metadata?.labels, ...MANAGED_BY, [SET_LABEL]: name },
      annotations: { ...found?.metadata?.annotations, [OWNER_ANNOTATION]: `${MANAGER}/${name}` },
      ownerReferences: [
        { apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid: set.metadata?.uid ?? '', controller: true },
      ],
    },
    spec,
  };
}

const parts = ({ metadata, spec }: DisruptionBudget): Record<string, unknown> => ({
  '/metadata/labels': metadata?.labels,
  '/metadata/annotations': metadata?.annotations,
  '/metadata/ownerReferences': metadata?.ownerReferences,
  '/spec': spec,
});

/** Makes a set's budget what the core wants. A failure is kept for the status and tried again; it stops nothing else. */
export class BudgetKeeper {
  error?: string;
  /** The budget is meant to let pods that are not Ready go, whatever the count. */
  freesUnready = false;
  private failedAt = -Infinity;
  /** When the set's budget was last found to be as it should. Until one of these changes, it need not be compared again. */
  private readonly upToDate = new WeakMap<StatefulSet, { version: symbol; terms: BudgetTerms }>();

  constructor(private readonly ctx: ClusterContext) {}

  /** Returns how soon it needs to be called again. */
  async keep(set: StatefulSet, terms: BudgetTerms): Promise<number> {
    this.freesUnready = terms.freesUnready && terms.minAvailable !== undefined;
    const pause = this.failedAt + RETRY_MS - this.ctx.clock.now();
    if (pause > 0) return pause;
    try {
      await this.write(set, terms).catch(async (error: unknown) => {
        if (!hasStatus(error, 409, 404)) throw error;
        await this.ctx.cache.budgets.refresh();
        await this.write(set, terms);
      });
      this.error = undefined;
      return Infinity;
    } catch (error) {
      // A conflict is routine: the disruption controller writes the budget's status whenever a pod changes.
      if (hasStatus(error, 409)) return CONFLICT_RETRY_MS;
      this.error = messageOf(error);
      this.failedAt = this.ctx.clock.now();
      return RETRY_MS;
    }
  }

  private async write(set: StatefulSet, terms: BudgetTerms): Promise<void> {
    const { kube, cache } = this.ctx;
    const last = this.upToDate.get(set);
    if (last?.version === cache.version && isSameJson(last.terms, terms)) return;
    const { minAvailable, freesUnready, coversNewPods } = terms;
    const name = nameOf(set);
    const found = cache.budgets.get(name);
    if (found && !isOwnBudget(found, set)) return;
    const { uid, resourceVersion } = found?.metadata ?? {};
    if (minAvailable === undefined) {
      if (!found) return;
      await kube.delete('poddisruptionbudgets', name, { uid, resourceVersion });
      return cache.budgets.drop(name);
    }
    const wanted = budgetFor(
      set,
      {
        minAvailable,
        selector: budgetSelector(cache, set, coversNewPods ? undefined : found?.spec?.selector),
        ...(freesUnready && { unhealthyPodEvictionPolicy: 'AlwaysAllow' }),
      },
      found,
    );
    if (!found) return void cache.budgets.put(await kube.create('poddisruptionbudgets', wanted));
    if (isSameJson(parts(found), parts(wanted))) return void this.upToDate.set(set, { version: cache.version, terms });
    // `delete --cascade=orphan` may show in the budget before the set. With its owner back, it would be collected.
    if (!found.metadata?.ownerReferences?.length) {
      const { metadata } = (await cache.sets.read(name)) ?? {};
      if (metadata?.uid !== set.metadata?.uid || metadata?.deletionTimestamp) return;
    }
    const body = Object.entries({ '/metadata/resourceVersion': resourceVersion, ...parts(wanted) }).map(
      ([path, value]) => ({ op: 'add' as const, path, value }),
    );
    cache.budgets.put(await kube.patch('poddisruptionbudgets', name, { type: 'json', body }));
  }
}
