import { DbopsError } from '../../shared/errors.js';
import type { ClusterFlags } from '../cli/flags.js';

export const quote = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

/** The flags that reach the same cluster and namespace as this command did. No credential is printed. */
export function targetFlags(namespace: string, flags: ClusterFlags): string {
  const target = (['context', 'kubeconfig', 'cluster', 'server', 'user', 'as'] as const).map((name) =>
    flags[name] ? ` --${name} ${quote(flags[name])}` : '',
  );
  return `-n ${namespace}${target.join('')}`;
}

/** A command to copy. */
export const commandLine = (words: string, namespace: string, flags: ClusterFlags): string =>
  `\`kubectl dbops ${words} ${targetFlags(namespace, flags)}\``;

export const noSuchSet = (name: string, namespace: string): DbopsError =>
  new DbopsError(
    'refused',
    `There is no StatefulSet "${name}" in namespace "${namespace}".`,
    `List them with \`kubectl get sts -n ${namespace}\`, or name another namespace with -n.`,
  );
