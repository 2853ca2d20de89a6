import { formatDuration } from '../../../shared/duration.js';
import { podNamed } from '../model/observation.js';
import { rolloutOf } from '../model/run.js';
import { isDisruptive, mustProveTemplate, taskOf, type Step, type TaskKind } from '../model/step.js';
import { endStep } from '../model/transitions.js';
import { tell, type Outcome, type WorkingTurn } from '../model/turn.js';
import { exclusionOf } from '../orders/exclusions.js';
import { checks } from './checks.js';
import { evict } from './evict.js';
import { handOver } from './hand-over.js';
import { maintenance } from './maintenance.js';
import { finishJoin, grow, join, leave, shrink } from './membership.js';
import { replace, shutdown } from './replace.js';
import { reserve } from './reserve.js';
import { disconnect, drain, exclude, include } from './routing.js';
import { describeSettling } from './settling.js';
import { catchUp, ready, soak, start } from './startup.js';
import type { TaskRules } from './task.js';

const TASKS: { [K in TaskKind]: TaskRules<K> } = {
  reserve,
  exclude,
  drain,
  'hand-over': handOver,
  maintenance,
  disconnect,
  replace,
  evict,
  shutdown,
  join,
  grow,
  leave,
  shrink,
  start,
  'finish-join': finishJoin,
  ready,
  'catch-up': catchUp,
  soak,
  include,
  checks,
};

const taskRules = <K extends TaskKind>(task: { kind: K }): TaskRules<K> => TASKS[task.kind];

/** Gets a pod ready to go with no client noticing. */
export const PREPARE = ['reserve', 'exclude', 'drain', 'hand-over'] as const;
/** Takes a pod that has started to its place behind the proxies, or fails it. */
export const VERIFY = ['ready', 'catch-up', 'soak', 'include'] as const;
export const REPLACE = [...PREPARE, 'maintenance', 'replace', 'shutdown', 'start', ...VERIFY, 'checks'] as const;
export const CHECK = ['start', ...VERIFY, 'checks'] as const;

const RESULTS = {
  replace: 'is updated',
  check: 'has passed its checks',
  add: 'has joined',
  remove: 'has left; its volumes are kept',
  evict: 'is back',
  switchover: 'follows',
} as const;

function completeStep(t: WorkingTurn, step: Step): Outcome {
  const { obs, memory, now } = t;
  const pod = taskOf(step, 'start') && podNamed(obs, step.pod);
  // An eviction's step runs no checks, so a rollout still has to.
  const isUnchecked = step.kind === 'evict' && t.run.policy.rollout.checks.length > 0;
  if (pod && mustProveTemplate(obs, step) && !isUnchecked) {
    const known = memory.pods[pod.name];
    const replaced = isDisruptive(step) || (known?.verdict === 'passed' && known.replaced);
    memory.pods[pod.name] = { verdict: 'passed', uid: pod.uid, restarts: pod.restarts, replaced };
    delete exclusionOf(t, pod.name)?.failed;
    delete exclusionOf(t, pod.name)?.breached;
  }
  // A pod that is later added under that name is a new member.
  if (step.kind === 'remove') delete memory.pods[step.pod];
  const took = pod ? ` (${formatDuration(now - step.startedAt)})` : '';
  const result = step.kind === 'replace' && !rolloutOf(t.run) ? 'is restarted' : RESULTS[step.kind];
  tell(t, 'StepDone', `${step.pod} ${result}${took}`, { pod: step.pod });
  return endStep(t, step, 'done');
}

export function advanceStep(t: WorkingTurn, step: Step): Outcome {
  const first = step.tasks.findLastIndex((task) => taskRules(task).hasTakenEffect?.(t, step, task));
  for (const task of step.tasks.slice(Math.max(0, first))) {
    const outcome = taskRules(task).run(t, step, task);
    if (outcome) return describeSettling(t, step, task.kind, outcome);
  }
  return completeStep(t, step);
}

export const delaysAbort = (t: WorkingTurn, step: Step): boolean =>
  step.tasks.some((task) => taskRules(task).delaysAbort?.(t, step, task));
