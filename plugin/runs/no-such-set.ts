import { DbopsError } from '../../shared/errors.js';

export const noSuchSet = (name: string, namespace: string): DbopsError =>
  new DbopsError(
    'refused',
    `There is no StatefulSet "${name}" in namespace "${namespace}".`,
    'List them with `kubectl get sts`, or name another namespace with -n.',
  );
