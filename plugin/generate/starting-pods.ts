import { DbopsError } from '../../shared/errors.js';
import { ignoreForbidden, type Kube } from '../../shared/kube/api.js';
import type { Io } from '../cli/io.js';
import { waitUntil } from '../cli/wait.js';

const WAIT_MS = 120_000;

export const proxyNameFor = (set: string): string => `${set}-proxy`;

/** A proxy that was applied a moment ago has no pod to find yet, and a policy without it would look complete. */
export async function awaitProxyPods(kube: Kube, set: string, io: Io): Promise<void> {
  const name = proxyNameFor(set);
  const started = await waitUntil(io, WAIT_MS, async () => {
    const deployment = await kube.get('deployments', name).catch(ignoreForbidden);
    return deployment?.spec?.replicas && !deployment.status?.readyReplicas ? `a pod of ${name} to be Ready` : undefined;
  });
  if (started) return;
  throw new DbopsError(
    'pending',
    `Deployment ${name} has no Ready pod, so a policy would leave it out.`,
    `See why with \`kubectl describe pod -l app=${name}\`.`,
  );
}
