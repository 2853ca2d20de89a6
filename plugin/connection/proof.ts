// Answers the agent's challenge with the caller's credentials.
import { hasStatus, type Kube } from '../../shared/kube/api.js';
import { proofAnnotation, proofRole, proofRoleName, proofWouldRewrite, type Challenge } from '../../shared/proof.js';
import { onLatest, rehearse, sameSpec, writeRehearsed } from '../../shared/set-write.js';
import { annotate } from '../../shared/statefulset.js';
import { existingSet } from '../runs/existing-set.js';

export type ProofKube = Pick<Kube, 'namespace' | 'get' | 'patch' | 'create' | 'delete'>;

/** Removes what the proof has left, once the agent has answered. */
export type CleanUp = () => Promise<void>;

/** Undefined if the caller may not create it. */
async function proveByRole(kube: ProofKube, set: string, challenge: Challenge): Promise<CleanUp | undefined> {
  try {
    await kube.create('roles', proofRole(set, challenge));
  } catch (error) {
    if (hasStatus(error, 400, 403, 422)) return undefined;
    throw error;
  }
  // A failed delete is harmless: the Role is bound to nobody, and `uninstall` removes it.
  return () => kube.delete('roles', proofRoleName(challenge.key)).catch(() => undefined);
}

/**
 * Proves the right to patch the set by writing an annotation. If admission would change the template in that write, it
 * creates a Role instead. If it cannot, it writes the annotation and pins the set, but refuses a request that
 * `changesNothing`, which must leave no pin behind.
 */
export async function prove(
  kube: ProofKube,
  name: string,
  challenge: Challenge,
  changesNothing: boolean,
): Promise<CleanUp | undefined> {
  return onLatest(kube, await existingSet(kube, name), async (set) => {
    const ops = [sameSpec(set), ...annotate(set, { [proofAnnotation(challenge.key)]: challenge.value })];
    const rewrite = await rehearse(kube, set, ops);
    const cleanUp = rewrite && challenge.role ? await proveByRole(kube, name, challenge) : undefined;
    if (cleanUp) return cleanUp;
    if (rewrite && changesNothing) {
      const otherWay = challenge.role
        ? 'Run it as an admin of the namespace, whose proof needs no such write.'
        : 'Upgrade the agent and its Role with `kubectl dbops install`: an admin then needs no such write.';
      throw proofWouldRewrite(
        rewrite,
        `${otherWay} Or roll that change first, with \`kubectl dbops rollout restart ${name}\`.`,
      );
    }
    await writeRehearsed(kube, set, ops, rewrite);
    return undefined;
  });
}
