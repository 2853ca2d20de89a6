import { ignoreForbidden, type Kube } from '../../shared/kube/api.js';

/** Whether the namespace has a range of user IDs, outside which OpenShift's default constraints admit no pod. */
export async function assignsUsers(kube: Kube): Promise<boolean> {
  const namespace = await kube.get('namespaces', kube.namespace).catch(ignoreForbidden);
  return namespace?.metadata?.annotations?.['openshift.io/sa.scc.uid-range'] !== undefined;
}
