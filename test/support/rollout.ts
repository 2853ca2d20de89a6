import type { Namespace } from './namespace.js';
import type { Args, User } from './user.js';

/** What a command prints with `-o json`. */
export async function report(user: User, args: Args, exit = 0) {
  const words = typeof args === 'string' ? args.split(' ') : args;
  return JSON.parse((await user.dbops([...words, '-o', 'json'], { exit })).stdout);
}

export const podNames = (set: string, ...ordinals: number[]) => ordinals.map((ordinal) => `${set}-${ordinal}`);

export const useStrategy = (ns: Namespace, set: string, type: 'RollingUpdate' | 'OnDelete') =>
  ns.patch(`statefulsets/${set}`, { spec: { updateStrategy: { type, rollingUpdate: null } } });

/** The parts of a StatefulSet that are its owner's, to show that a command left them alone. */
export async function ownedState(ns: Namespace, set: string) {
  const { metadata, spec } = await ns.get(`statefulsets/${set}`);
  const pods = await ns.list('pods', `app=${set}`);
  return { generation: metadata.generation, spec, pods: pods.map((pod) => pod.metadata.uid) };
}

/** The image of the first container of each pod, by ordinal. */
export const podImages = async (ns: Namespace, set: string) =>
  (await ns.list('pods', `app=${set}`)).map((pod): string => pod.spec.containers[0].image);

/** Turns a `plainSet` pod with a probe Ready or not. */
export const setReady = (ns: Namespace, pod: string, ready: boolean) =>
  ns.kubectl(`exec ${pod} -c main -- ${ready ? 'touch' : 'rm'} /tmp/ready`);
