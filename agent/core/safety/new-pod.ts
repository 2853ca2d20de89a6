// Which steps wait for a dry run of their new pod. The dry run itself is the controller's.
import { indexOf, memberIn, podNamed } from '../model/observation.js';
import { skipsGate } from '../model/run.js';
import type { Step } from '../model/step.js';
import type { LiveTurn } from '../model/turn.js';
import { isSuspect } from './pod-state.js';

/**
 * A repair never waits: its pod serves nobody, so a refusal of the new one makes nothing worse. A pod that failed its step
 * and is well again does serve.
 */
export function needsDryRun(
  t: Pick<LiveTurn, 'obs' | 'run' | 'memory'>,
  { kind, pod }: Pick<Step, 'kind' | 'pod'>,
): boolean {
  const { obs, run } = t;
  if (skipsGate(run, 'new-pod')) return false;
  if (kind === 'add') return indexOf(obs.set, pod) >= obs.set.replicas && !memberIn(obs, pod);
  const old = kind === 'replace' ? podNamed(obs, pod) : undefined;
  const health = memberIn(obs, pod)?.health;
  if (!old?.ready || health === 'down') return false;
  return health !== 'lagging' || !isSuspect(t, old);
}
