import { ignoreForbidden, type Kube } from '../../shared/kube/api.js';
import type { Finding } from '../../shared/protocol/views.js';
import { nameOf } from '../../shared/statefulset.js';
import { warning } from '../../shared/warning.js';
import { GRANT_LABEL } from '../install/grants.js';

/**
 * A run's grant is owned by its lock, so Kubernetes deletes both together. A restore drops the owner reference, and the
 * agent may not delete Roles.
 */
export async function ownerlessGrants(kube: Kube): Promise<Finding[]> {
  const roles = await kube.list('roles', `${GRANT_LABEL}=run`).catch(ignoreForbidden);
  return (roles?.items ?? [])
    .filter(({ metadata }) => !metadata?.ownerReferences?.length)
    .map(nameOf)
    .map((name) =>
      warning(
        'grants',
        `Role ${name} was for one run, and has lost its owner, as in a restore. It still lets the agent delete a StatefulSet.`,
        `Remove it with \`kubectl delete role,rolebinding ${name}\`.`,
      ),
    );
}
