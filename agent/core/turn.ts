import { ms } from '../../shared/duration.js';
import type { Wait } from '../../shared/protocol/views.js';
import type { Phase, RunEvent, StepKind, StepRecord } from '../../shared/run/record.js';
import type { Run, Step } from '../../shared/run/state.js';
import { memberIn, podNamed, slotName, type Observation, type Seen } from './observation.js';

export type Action =
  | { kind: 'pin'; to: number | 'OnDelete' }
  | { kind: 'unpin' }
  | { kind: 'forget-strategy' }
  | { kind: 'unmark' }
  /** Holds requests at the proxy pods `holdAt`. Unless `mustHold`, one that refuses does not stop it. */
  | { kind: 'handover'; from: string; candidates: string[]; holdAt: string[]; mustHold: boolean }
  /** Without `partition`, by deleting the pod. */
  | { kind: 'replace'; pod: string; uid: string; partition?: number }
  | { kind: 'add-member' | 'promote-member' | 'remove-member'; pod: string }
  | { kind: 'resize'; replicas: number }
  | { kind: 'write-template'; template: string }
  | { kind: 'create-set'; template: string }
  | { kind: 'delete-set' }
  | { kind: 'create-job'; name: string; spec: Record<string, unknown> }
  | { kind: 'delete-job'; name: string };

export interface ProxyOrder {
  verb: 'exclude' | 'include';
  proxy: string;
  pod: string;
  formerIp?: string;
}

/** An event before it has its number. The executor fills `lines` from `logsOf`. */
export type Note = Pick<RunEvent, 'level' | 'reason' | 'message' | 'pod' | 'lines' | 'result'> & {
  logsOf?: { pod: string; container: string; previous: boolean };
};

/** `again`: the run has moved on, and the same observation can be judged once more. */
export type Next = { action: Action } | { wait: Wait } | 'again';

/** One decision in the making. `run` is a private copy, so writing to it is no side effect. */
export interface Turn<O extends Observation = Seen> {
  readonly obs: O;
  readonly run: Run;
  readonly now: number;
  readonly notes: Note[];
}
export type AnyTurn = Turn<Observation>;

const MAX_STEP_RECORDS = 200;
const FAIR_TRY_MS = 60_000;

export const act = (action: Action): Next => ({ action });
export const waitFor = (key: string, message: string, until?: number): Next => ({ wait: { key, message, until } });

export function tell(t: AnyTurn, reason: string, message: string, more?: Partial<Note>): void {
  t.notes.push({ level: 'info', reason, message, ...more });
}

export function warn(t: AnyTurn, reason: string, message: string, more?: Partial<Note>): void {
  tell(t, reason, message, { level: 'warning', ...more });
}

export const limit = (t: AnyTurn, key: 'minReady' | 'drainTimeout' | 'readyTimeout' | 'proxyTimeout'): number =>
  ms(t.run.policy.rollout[key]);

export const withError = (t: AnyTurn, message: string): string =>
  t.obs.actionError ? `${message}: ${t.obs.actionError}` : message;

export const conflictOf = ({ obs, run }: AnyTurn): string | undefined =>
  run.skippedGates.includes('single-leader') ? undefined : obs.database?.conflict;

export function enterStage(t: AnyTurn, stage: Run['stage']): 'again' {
  t.run.stage = stage;
  t.run.stageSince = t.now;
  t.run.blockedSince = undefined;
  return 'again';
}

export function enterPhase(t: AnyTurn, step: Step, phase: Phase): void {
  if (step.phase === phase) return;
  step.times[step.phase] = spent(t, step, step.phase);
  step.phase = phase;
  step.since = t.now;
}

/** All the time in these phases, so that going back and forth does not stretch a time-out. */
export const spent = (t: AnyTurn, step: Step, ...phases: Phase[]): number =>
  phases.reduce((sum, phase) => sum + (step.times[phase] ?? 0) + (step.phase === phase ? t.now - step.since : 0), 0);

/** A time-out that ran out while no agent could act says nothing, so what it waits for gets a fair try first. */
export const due = (t: AnyTurn, since: number, allowed: number): number =>
  Math.max(since + allowed, (t.obs.attentiveSince ?? -Infinity) + Math.min(allowed, FAIR_TRY_MS));

/** When the step will have spent `allowed` in these phases. */
export const deadline = (t: AnyTurn, step: Step, allowed: number, ...phases: Phase[]): number =>
  due(t, t.now - spent(t, step, ...phases), allowed);

const OPENINGS = { replace: 'Replacing', check: 'Checking', add: 'Adding', remove: 'Removing' } as const;

export function startStep(t: Turn, kind: StepKind, index: number, why?: string): 'again' {
  const pod = slotName(t.obs.set, index);
  t.run.blockedSince = undefined;
  t.run.step = {
    kind,
    pod,
    index,
    uid: kind === 'check' ? undefined : podNamed(t.obs, pod)?.uid,
    clusterId: kind === 'check' ? undefined : t.obs.database?.clusterId,
    startedAt: t.now,
    phase: kind === 'check' ? 'start' : 'close',
    since: t.now,
    times: {},
    gaveUp: [],
  };
  tell(t, 'StepStarted', `${OPENINGS[kind]} ${pod}${why ? `: ${why}` : ''}`, { pod });
  return 'again';
}

export function endStep(t: AnyTurn, result: StepRecord['result']): 'again' {
  const { step, action, attempt, steps } = t.run;
  if (!step) return 'again';
  const times = { ...step.times, [step.phase]: spent(t, step, step.phase) };
  const { pod, kind, startedAt } = step;
  t.run.steps = [...steps, { pod, kind, action, attempt, startedAt, endedAt: t.now, result, times }].slice(
    -MAX_STEP_RECORDS,
  );
  const restarted = step.judged !== undefined || step.phase === 'shutdown' || step.phase === 'start';
  if (result !== 'done' && restarted && t.run.revision) t.run.unproven = { pod, revision: t.run.revision };
  t.run.step = undefined;
  return 'again';
}

/** A Ready pod whose member is unwell would otherwise shut the gates for ever, with no turn to be replaced. */
export function suspectUnproven({ obs, run }: AnyTurn): void {
  const { pod, judged } = run.step ?? {};
  if (pod && judged && memberIn(obs, pod)?.health === 'lagging') run.suspect = { pod, uid: judged.uid };
}

/** The same, for a pod that could not be asked when its step was cut short, or had yet to start. */
export function suspectLaggard({ obs, run }: Turn): void {
  const pod = run.unproven && podNamed(obs, run.unproven.pod);
  if (!pod?.ready || pod.revision !== run.unproven?.revision || pod.revision === run.revision) return;
  if (memberIn(obs, pod.name)?.health === 'lagging') run.suspect = { pod: pod.name, uid: pod.uid };
}

export function abandonStep(t: AnyTurn, why: string): 'again' {
  const pod = t.run.step?.pod;
  if (pod) tell(t, 'StepAbandoned', `Leaving ${pod} for now: ${why}`, { pod });
  return endStep(t, 'abandoned');
}
