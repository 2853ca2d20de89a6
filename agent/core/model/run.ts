// A run takes one operation through its states. These shapes are stored in the journal.
import * as z from 'zod';
import { policySchema } from '../../../shared/policy/schema.js';
import type { GateName } from '../../../shared/run/gates.js';
import { runRecord, runResult, time, type RunRecord } from '../../../shared/run/record.js';
import { isRollout, operation, rolloutKind, type Rollout } from './operation.js';
import { step, type Step } from './step.js';

export const policyDocument = z.record(z.string(), z.unknown());

/** Takes the operation's steps. It is entered anew for each attempt and each rollback. */
const workingState = z.object({
  name: z.literal('working'),
  since: time,
  /** Those under way. There are several only in a batch, oldest first, and all but the last have replaced their pods. */
  steps: z.array(step),
  /** Disruptive steps that are done, and whether the run has had its pause after `pauseAfter` of them. */
  completed: z.int(),
  pausedForCanary: z.boolean().optional(),
  /** No pod was Ready, or quorum was lost, before the work had replaced a pod. So the outage is not its doing. */
  beganInOutage: z.boolean().optional(),
  blockedSince: time.optional(),
  conflictSince: time.optional(),
  /** The next step has a delay, which began at `since`. */
  delayed: z.object({ pod: z.string(), since: time }).optional(),
  /** By pod, until a step on it is done: how many were given up, when the first was, and why the last was. */
  abandoned: z.record(z.string(), z.object({ count: z.int(), since: time, why: z.string() })).optional(),
});

/** Each state holds only its own data, which ends with it. `since` is when it was entered. */
const runState = z.discriminatedUnion('name', [
  /** A part of a run over several sets, until the parts before it have succeeded. No pod moves. */
  z.object({ name: z.literal('queued'), since: time }),
  /** Runs the policy's `before` jobs, or its test jobs, one at a time. No pod moves. */
  z.object({
    name: z.enum(['preflight', 'testing']),
    since: time,
    job: z.object({ name: z.string(), since: time }).optional(),
  }),
  workingState,
  /** Deletes the set, or gives it the template with which the `next` work begins. */
  z.object({
    name: z.literal('remediating'),
    since: time,
    next: z.enum(['uninstall', ...rolloutKind.options]),
    waitsForSibling: z.boolean().optional(),
  }),
  z.object({ name: z.literal('backing-off'), since: time, next: rolloutKind }),
  /** The result is settled. Gives back the proxies, the budget and the update strategy. */
  z.object({ name: z.literal('finishing'), since: time, result: runResult, summary: z.string() }),
  z.object({ name: z.literal('done'), since: time }),
]);
export type RunState = z.infer<typeof runState>;
export type StateOf<N extends RunState['name']> = RunState & { name: N };

/** What people have asked of the run. */
const controls = z.object({
  pauseAfter: z.int().optional(),
  pauseBeforeLeader: z.boolean(),
  /** The leader whose hand-over the run has paused for already. */
  pausedForLeader: z.string().optional(),
  /** `why` completes "Paused …". */
  pause: z.object({ why: z.string(), reached: z.boolean() }).optional(),
  /** Completes "Aborted …". */
  abort: z.string().optional(),
  /** The abort came from `release --offline`, so the run must leave no pin behind. */
  released: z.boolean().optional(),
  /** The abort makes way for another run. */
  takenOver: z.boolean().optional(),
});

export const run = z.object({
  /** What `status` and `history` show of it, less the `action`, which is the operation's kind. */
  record: runRecord.omit({ action: true }),
  operation,
  state: runState,
  /** The steps for pods that someone else is taking away. They go on in any state, until the run is finishing. */
  eviction: workingState.optional(),
  /** The pods that led before the first restart, until leadership is spread again. `since` is when that began. */
  rebalance: z.object({ leaders: z.array(z.string()), since: time.optional() }).optional(),
  controls,
  setUid: z.string(),
  /** The number of the event before its first. */
  after: z.int(),
  policy: policySchema,
  /** The caller's own layer of the policy, for `retry`. */
  override: policyDocument.optional(),
  /** A Job that has served its purpose, until it is seen deleted. */
  obsoleteJob: z.string().optional(),
});
export type Run = z.infer<typeof run>;

export const isActive = (candidate: Run | undefined): candidate is Run & { record: { result: undefined } } =>
  candidate !== undefined && candidate.record.result === undefined;

/** From here on the run takes nothing more away, and only gives back. */
export const isEnding = ({ state }: Run): boolean => state.name === 'finishing' || state.name === 'done';

export const recordOf = ({ record, operation: { kind } }: Run): RunRecord =>
  runRecord.parse({ ...record, action: kind });

/** The run was started with `--skip-gate` for this gate. */
export const skipsGate = ({ record }: Run, gate: GateName): boolean => record.skippedGates.includes(gate);

export const rolloutOf = (candidate: Run | undefined): Rollout | undefined =>
  candidate && isRollout(candidate.operation) ? candidate.operation : undefined;

/** The revision that the run is bringing the pods onto, if it is. */
export const targetRevision = (candidate: Run): string | undefined => rolloutOf(candidate)?.revision;

/** The sets that go before this one, in a run over several. */
export function setsBefore({ record: { parts = [] } }: Run, name: string): string[] {
  const sets = parts.map(({ set }) => set);
  return sets.slice(0, sets.indexOf(name));
}

/** The steps of the run's operation. */
export const ownStepsOf = (candidate: Run | undefined): Step[] =>
  candidate?.state.name === 'working' ? candidate.state.steps : [];

export const evictionStepsOf = (candidate: Run | undefined): Step[] => candidate?.eviction?.steps ?? [];

export const stepsOf = (candidate: Run | undefined): Step[] => [
  ...ownStepsOf(candidate),
  ...evictionStepsOf(candidate),
];

export const stepOn = (candidate: Run | undefined, pod: string): Step | undefined =>
  stepsOf(candidate).find((each) => each.pod === pod);

/** The pods that the run is replacing beside this one. */
export const othersInBatch = (candidate: Run, pod: string): string[] =>
  candidate.policy.rollout.maxUnavailable > 1
    ? ownStepsOf(candidate).flatMap((each) => (each.kind === 'replace' && each.pod !== pod ? each.pod : []))
    : [];

/** The Job that the run waits for, to end or to be gone. */
export const jobOf = ({ state, obsoleteJob }: Run): string | undefined =>
  obsoleteJob ?? ('job' in state ? state.job?.name : undefined);

export const working = (since: number): StateOf<'working'> => ({ name: 'working', since, steps: [], completed: 0 });
