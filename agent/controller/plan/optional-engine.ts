// Finds out whether an engine that no policy names, and that a set can do without, can be used.
import type { StatefulSet } from '../../../shared/kube/api.js';
import { isReady } from '../../../shared/pods.js';
import { enginePolicy } from '../../../shared/policy/engine.js';
import type { Finding, Grants } from '../../../shared/protocol/views.js';
import { nameOf, replicasOf } from '../../../shared/statefulset.js';
import { warning } from '../../../shared/warning.js';
import { grantCommand, hasNoGrants, missingGrants } from '../../cluster/rights.js';
import { anyMemberAnswers } from '../../core/model/topology.js';
import type { Recognition } from '../../engines/recognition.js';
import type { Context } from '../context.js';
import { Database } from '../observe/database.js';

export const hasReadyPod = ({ cache }: Context, set: StatefulSet): boolean => cache.podsOf(nameOf(set)).some(isReady);

export async function whyUnusable(
  ctx: Context,
  set: StatefulSet,
  { type, cannotScale, cannotShrink }: Recognition,
  { needed, mayGrant, scalesTo }: { needed: Grants; mayGrant: boolean; scalesTo?: number },
): Promise<Finding | undefined> {
  const name = nameOf(set);
  const because = (reason: string, remedy: string): Finding =>
    warning(
      'engine',
      `${name} looks like ${type}, but only readiness is checked: ${reason}.`,
      `${remedy} With engine: {type: ${type}} in the policy, this is a refusal.`,
    );
  if (scalesTo !== undefined) {
    // A scale to the present count is there to remove members, as a shrink is.
    const obstacle = cannotScale ?? (scalesTo > replicasOf(set) ? undefined : cannotShrink);
    if (obstacle) return because(obstacle.reason, obstacle.remedy);
  }
  const missing = await missingGrants(ctx.kube, needed);
  if (!hasNoGrants(missing)) {
    const remedy = `An admin grants them with ${grantCommand(name, missing)}.`;
    return mayGrant ? undefined : because('the agent lacks the rights to ask it', remedy);
  }
  // A database that is down says nothing of whether it can be asked.
  if (!hasReadyPod(ctx, set)) return undefined;
  const database = new Database(ctx);
  const seen = await database.observe(set, enginePolicy.parse({ type })).finally(() => database.close());
  if (!seen || anyMemberAnswers(seen)) return undefined;
  return because(
    seen.error ?? 'no member answers',
    'Set engine.port, engine.auth or engine.tls in the policy, and check any NetworkPolicy or mesh.',
  );
}
