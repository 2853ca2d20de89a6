import { DbopsError } from '../../shared/errors.js';
import type { Kube, StatefulSet } from '../../shared/kube/api.js';

export const noSuchSet = (name: string, namespace: string): DbopsError =>
  new DbopsError(
    'refused',
    `There is no StatefulSet "${name}" in namespace "${namespace}".`,
    'List them with `kubectl get sts`, or name another namespace with -n.',
  );

export async function existingSet(kube: Pick<Kube, 'namespace' | 'get'>, name: string): Promise<StatefulSet> {
  const set = await kube.get('statefulsets', name);
  if (!set) throw noSuchSet(name, kube.namespace);
  return set;
}
