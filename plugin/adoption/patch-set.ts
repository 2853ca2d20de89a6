import { DbopsError } from '../../shared/errors.js';
import type { JsonPatchOp, Kube, StatefulSet } from '../../shared/kube/api.js';
import {
  isExposed,
  onLatest,
  rehearse,
  rewrittenFields,
  writeRehearsed,
  type Rewrite,
} from '../../shared/set-write.js';
import { nameOf, ownStrategy, unchanged } from '../../shared/statefulset.js';
import { existingSet } from '../runs/existing-set.js';

export interface Patched {
  before: StatefulSet;
  /** Present if admission changed the template in the write. The set is then pinned, unless its strategy is OnDelete. */
  rewrite?: Rewrite;
}

/** Throws if the write would let Kubernetes replace pods. A write that keeps dbops's pin passes: it can raise the pin. */
export function refuseStockRollout(rewrite: Rewrite | undefined): void {
  if (!rewrite || !isExposed(rewrite.result) || ownStrategy(rewrite.result)) return;
  const name = nameOf(rewrite.result);
  throw new DbopsError(
    'refused',
    `An admission webhook would change the pod template of ${name} in this write (${rewrittenFields(rewrite)}), and Kubernetes would replace every pod, undrained and unchecked.`,
    `First roll that change with \`kubectl dbops rollout restart ${name}\`, or exempt ${name} from the webhook's rule.`,
  );
}

/** What to tell the user of a write that admission has rewritten. */
export function describeRewrite(rewrite: Rewrite): string {
  const name = nameOf(rewrite.result);
  const held = ownStrategy(rewrite.result) ? `${name} stays pinned, so no` : 'No';
  return (
    `Warning: an admission webhook changed the pod template in that write (${rewrittenFields(rewrite)}). ` +
    `${held} pod restarts for it until you run \`kubectl dbops rollout ${name}\`.`
  );
}

/**
 * Patches the set as it is now, and starts again if it changes meanwhile. `mayPin`: where admission would start a stock
 * rollout, the write adds the pin. Otherwise it is refused.
 */
export async function patchSet(
  kube: Kube,
  name: string,
  change: (set: StatefulSet) => JsonPatchOp[] | Promise<JsonPatchOp[]>,
  { mayPin = false } = {},
): Promise<Patched> {
  return onLatest(kube, await existingSet(kube, name), async (set) => {
    const changes = await change(set);
    if (changes.length === 0) return { before: set };
    const ops = [unchanged(set), ...changes];
    const foreseen = await rehearse(kube, set, ops);
    if (!mayPin) refuseStockRollout(foreseen);
    return { before: set, rewrite: (await writeRehearsed(kube, set, ops, foreseen)).rewrite };
  });
}
