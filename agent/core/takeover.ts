// When a person's command ends the run under way, where the lock would otherwise refuse it.
import type { RunRequest } from '../../shared/protocol/ops.js';
import type { SetMemory } from './model/memory.js';
import { podNamed, slots, type Observation } from './model/observation.js';
import { isActive, rolloutOf, stepsOf, type Run } from './model/run.js';
import { rulesOf } from './operations/index.js';
import { closedWindow } from './safety/windows.js';

/** The run is waiting for a pod that does not serve: that of its step, or one that keeps a gate shut. */
function waitsForPod(obs: Observation, run: Run): boolean {
  const steps = stepsOf(run);
  if (steps.length > 0) return steps.some(({ phase }) => phase === 'start' || phase === 'catch-up');
  return run.state.name === 'working' && !!obs.set && slots(obs.set).some((name) => !podNamed(obs, name)?.ready);
}

export function takesOver(
  { intent, skipGates }: RunRequest,
  obs: Observation,
  run: Run | undefined,
  now: number,
): boolean {
  if (!isActive(run)) return false;
  const { operation } = run;
  // Nobody asked for this run, and the one that follows looks after the pod in the same way.
  if (operation.kind === 'evict' && operation.deleted) return true;
  const waitsForWindow = rolloutOf(run) && stepsOf(run).length === 0 && closedWindow({ run, now });
  const isUrgent = intent.kind === 'undo' || (intent.kind === 'rollout' && skipGates.includes('window'));
  if (waitsForWindow && isUrgent) return true;
  // An undo of a rollback would return to the template that is being left.
  return intent.kind === 'undo' && ['upgrade', 'evict'].includes(operation.kind) && waitsForPod(obs, run);
}

/** The set's memory as it will be once the run has been taken over. */
export function memoryAfterTakeover(obs: Observation, before: { run: Run; memory: SetMemory }, now: number): SetMemory {
  const { run, memory } = structuredClone(before);
  rulesOf(run.operation).onEnd?.({ obs, run, memory, now, notes: [] }, run.operation, 'aborted', '');
  return memory;
}
