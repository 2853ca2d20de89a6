// How a run moves between its states, and a step from its start to its end.
import type { Phase, RunResult, StepRecord } from '../../../shared/run/record.js';
import { podNamed, slotName } from './observation.js';
import { evictionStepsOf, ownStepsOf, targetRevision, type RunState } from './run.js';
import { isDisruptive, taskOf, type Step, type StepPlan } from './step.js';
import { expiresAt, tell, type Turn, type WorkingTurn } from './turn.js';

const MAX_STEP_RECORDS = 200;
const OPENINGS = {
  replace: 'Replacing',
  check: 'Checking',
  add: 'Adding',
  remove: 'Removing',
  evict: 'Preparing',
  switchover: 'Moving leadership from',
} as const;

/** Also abandons the old state's steps, and has its Job deleted. */
export function enterState(t: Turn, state: RunState): 'again' {
  const { run } = t;
  for (const step of ownStepsOf(run)) interruptStep(t, step, 'abandoned');
  if ('job' in run.state && run.state.job) run.obsoleteJob = run.state.job.name;
  run.state = state;
  return 'again';
}

export function finish(t: Turn, result: RunResult, summary: string): 'again' {
  t.run.controls.pause = undefined;
  for (const step of evictionStepsOf(t.run)) endStep(t, step, 'abandoned');
  return enterState(t, { name: 'finishing', since: t.now, result, summary });
}

export function startStep(t: WorkingTurn, plan: StepPlan): 'again' {
  const { obs, work, now } = t;
  const { kind, index, tasks, why, wasLagging } = plan;
  const pod = slotName(obs.set, index);
  work.blockedSince = undefined;
  work.delayed = undefined;
  if (obs.database?.rebalances && (kind === 'replace' || kind === 'evict'))
    t.run.rebalance ??= { leaders: obs.database.members.flatMap(({ pod, role }) => (role === 'leader' && pod) || []) };
  work.steps.push({
    kind,
    pod,
    index,
    ...(isDisruptive(plan) && { uid: podNamed(obs, pod)?.uid, clusterId: obs.database?.clusterId }),
    ...(kind === 'evict' && { revision: podNamed(obs, pod)?.revision }),
    startedAt: now,
    wasLagging,
    tasks: tasks.map((task) => ({ kind: task })),
    phase: isDisruptive(plan) ? 'close' : 'start',
    since: now,
    times: {},
    abandonedProxies: [],
  });
  tell(t, 'StepStarted', `${OPENINGS[kind]} ${pod}${why ? `: ${why}` : ''}`, { pod });
  return 'again';
}

export function endStep(t: Turn, step: Step, result: StepRecord['result']): 'again' {
  const { record, operation, state, eviction } = t.run;
  const { pod, kind, startedAt } = step;
  const { took: handOver, holds } = taskOf(step, 'hand-over') ?? {};
  const times = { ...step.times, [step.phase]: timeIn(t, step, step.phase) };
  const ended = {
    pod,
    kind,
    action: operation.kind,
    attempt: record.attempt,
    startedAt,
    endedAt: t.now,
    result,
    times,
    ...(handOver && { handOver }),
    ...(holds && { holds: holds.map(({ ms }) => ms) }),
  };
  record.steps = [...record.steps, ended].slice(-MAX_STEP_RECORDS);
  if (kind === 'evict' && eviction) {
    eviction.steps = eviction.steps.filter((other) => other !== step);
    if (eviction.steps.length === 0) t.run.eviction = undefined;
  } else if (state.name === 'working') {
    state.steps = state.steps.filter((other) => other !== step);
    if (result === 'done' && isDisruptive(step)) state.completed += 1;
    if (result === 'done') {
      delete state.abandoned?.[pod];
      // In a batch, another pod may have waited at a gate meanwhile. Its next wait gets the whole time.
      state.blockedSince = undefined;
    }
  }
  return 'again';
}

/** Its pod has gone, even if the step has had no turn since to see that. */
export function hasReplaced({ obs }: Turn, step: Step): boolean {
  const { done, requested } = taskOf(step, 'replace') ?? {};
  const pod = podNamed(obs, step.pod);
  return !!done || (!!requested && (!pod || pod.uid !== step.uid || !!pod.terminating));
}

/** Ends a step because its run cannot go on. The next run must know if that leaves a pod that has not passed. */
export function interruptStep(t: Turn, step: Step, result: 'failed' | 'abandoned'): void {
  const { pods } = t.memory;
  const revision = targetRevision(t.run);
  const known = pods[step.pod];
  const judged = known !== undefined && 'uid' in known && known.uid === taskOf(step, 'start')?.judged?.uid;
  const reached = step.kind === 'check' || hasReplaced(t, step);
  if (revision && reached && !judged) pods[step.pod] = { verdict: 'interrupted', revision };
  endStep(t, step, result);
}

/** Ends a step that the run may plan again. */
export function abandonStep(t: Turn, step: Step, why: string): 'again' {
  const { state } = t.run;
  if (step.kind !== 'evict' && state.name === 'working') {
    const { count = 0, since = t.now } = state.abandoned?.[step.pod] ?? {};
    state.abandoned = { ...state.abandoned, [step.pod]: { count: count + 1, since, why } };
  }
  announceAbandoned(t, step, why);
  return endStep(t, step, 'abandoned');
}

export function announceAbandoned(t: Turn, { pod }: Step, why: string): void {
  tell(t, 'StepAbandoned', `Leaving ${pod} for now: ${why}`, { pod });
}

export function enterPhase(t: Turn, step: Step, phase: Phase): void {
  if (step.phase === phase) return;
  step.times[step.phase] = timeIn(t, step, step.phase);
  step.phase = phase;
  step.since = t.now;
}

/** All the time in these phases, so that going back and forth does not stretch a time-out. */
export const timeIn = (t: Turn, step: Step, ...phases: Phase[]): number =>
  phases.reduce((sum, phase) => sum + (step.times[phase] ?? 0) + (step.phase === phase ? t.now - step.since : 0), 0);

/** When the step will have spent `allowed` in these phases. */
export const deadline = (t: Turn, step: Step, allowed: number, ...phases: Phase[]): number =>
  expiresAt(t, t.now - timeIn(t, step, ...phases), allowed);
