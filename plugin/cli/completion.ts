import { Parser, type Interfaces } from '@oclif/core';
import { nameOf } from '../../shared/statefulset.js';
import type { Connect } from '../connection/connect.js';
import { hasArgument, takesValue } from './argv.js';
import { loadConfig } from './config.js';
import { clusterFlags, type ClusterFlags } from './flags.js';
import type { Io } from './io.js';
import { route } from './route.js';
import { isStatefulSetType } from './set-name.js';

/** Words to offer, or `files` to leave it to the shell. */
export type Completion = string[] | 'files';

/** What may stand in place of the last of `argv`. It never throws: a prompt is no place for an error. */
export async function complete(argv: string[], io: Io, connect: Connect): Promise<Completion> {
  const typed = argv.at(-1) ?? '';
  const offered = await candidates(argv.slice(0, -1), typed, io, connect).catch(() => []);
  return offered === 'files' ? offered : offered.filter((word) => word.startsWith(typed));
}

async function candidates(before: string[], typed: string, io: Io, connect: Connect): Promise<Completion> {
  const config = await loadConfig();
  const { id, rest, load } = route(before, config);
  const command = await load?.();
  const flags: Interfaces.FlagInput = { ...command?.flags, ...clusterFlags };
  const target = await clusterFlagsIn(rest);
  const sets = async (): Promise<string[]> => {
    const connection = await connect({ ...target, 'request-timeout': '2s' }, io);
    try {
      return (await connection.kube.list('statefulsets')).items.map(nameOf);
    } finally {
      connection.close();
    }
  };

  const [name, flag] =
    Object.entries(flags).find((entry) => takesValue(before.at(-1) ?? '', { [entry[0]]: entry[1] })) ?? [];
  if (flag?.type === 'option') {
    if (name === 'allow-exec') return sets();
    if (name === 'context') {
      const { loadKubeconfig } = await import('../connection/kubeconfig.js');
      return [...loadKubeconfig(target.kubeconfig, io.env).contexts.keys()];
    }
    return flag.helpValue === 'FILE' ? 'files' : [...(flag.options ?? [])];
  }
  if (typed.startsWith('-')) return Object.entries(flags).flatMap(([long, { hidden }]) => (hidden ? [] : `--${long}`));
  if (hasArgument(rest, flags)) return [];

  const stem = id && `${id}:`;
  const verbs = config.commandIDs.filter((other) => other.startsWith(stem)).map((other) => other.slice(stem.length));
  const [type = ''] = typed.split('/');
  const prefix = typed.includes('/') && isStatefulSetType(type) ? `${type}/` : '';
  const names = command?.args.name ? await sets().catch(() => []) : [];
  return [...verbs.filter((verb) => !verb.includes(':')), ...names.map((set) => prefix + set)];
}

/** The cluster flags among words that are not yet a whole command. */
async function clusterFlagsIn(argv: string[]): Promise<ClusterFlags> {
  const own = argv.flatMap((word, index) => {
    const [flag = '', value = argv[index + 1]] = word.split(/=(.*)/s);
    return takesValue(flag, clusterFlags) && value ? [flag, value] : [];
  });
  return (await Parser.parse(own, { flags: clusterFlags })).flags;
}
