// A set's `minReadySeconds`: the StatefulSet controller counts a pod only once it has been Ready for that long.
import { formatDuration, ms } from '../../../shared/duration.js';
import type { PodView } from '../model/observation.js';
import { timeoutOf, type LiveTurn, type Turn } from '../model/turn.js';

/** How long a new pod must stay Ready. */
export const soakTime = ({ obs, run }: Pick<Turn, 'obs' | 'run'>): number =>
  Math.max(ms(run.policy.rollout.minReady), obs.set?.minReadyMs ?? 0);

/** Why a Ready pod is not yet Available. Undefined if it is. */
export function notYetAvailable({ obs: { set }, now }: LiveTurn, pod: PodView): string | undefined {
  if (set.minReadyMs === 0 || now >= pod.readySince + set.minReadyMs) return undefined;
  return `${pod.name} has not yet been Ready for the set's minReadySeconds (${formatDuration(set.minReadyMs)})`;
}

/** How long to wait for the controller. It may handle the pods one after another, each once the last has become Available. */
export const controllerPatience = (t: LiveTurn): number =>
  timeoutOf(t, 'readyTimeout') + t.obs.set.minReadyMs * Math.max(1, t.obs.set.replicas);
