// A step is the work on one pod: a list of tasks, each with its own state. These shapes are stored in the journal.
import * as z from 'zod';
import { handOverTime, PHASES, phaseTimes, stepKind, time } from '../../../shared/run/record.js';
import { podNamed, type LiveObservation } from './observation.js';

const task = z.discriminatedUnion('kind', [
  z.object({
    kind: z.enum(['reserve', 'exclude', 'shutdown', 'join', 'grow', 'shrink', 'finish-join', 'catch-up', 'include']),
  }),
  z.object({
    kind: z.literal('drain'),
    /** How often it has begun again, and the time that it had taken by then. */
    restarted: z.object({ count: z.int(), afterMs: z.number() }).optional(),
    done: z.boolean().optional(),
  }),
  /** Answers from before `since` do not count. */
  z.object({ kind: z.literal('checks'), since: time.optional() }),
  z.object({ kind: z.literal('maintenance'), done: z.boolean().optional() }),
  z.object({ kind: z.literal('disconnect'), done: z.boolean().optional() }),
  z.object({
    kind: z.literal('hand-over'),
    /** The latest try. `groups` and `to`, its first choices, are absent from one that an older agent made. */
    tried: z
      .object({ count: z.int(), at: time, groups: z.array(z.string()).optional(), to: z.array(z.string()).optional() })
      .optional(),
    /** What tries that made clients wait have failed at: the candidates `to`, and the hold. `error` is the latest one's. */
    stalled: z.object({ to: z.array(z.string()), hold: z.boolean(), error: z.string() }).optional(),
    confirmed: z.boolean().optional(),
    took: handOverTime.optional(),
    /** How long requests were held in each try, whether or not it succeeded. `at` is when the try began. */
    holds: z.array(z.object({ at: time, ms: z.number() })).optional(),
  }),
  z.object({ kind: z.literal('evict'), admitted: z.boolean().optional(), done: z.boolean().optional() }),
  z.object({
    kind: z.literal('replace'),
    /** From here on, a pod that goes was replaced by this step, even if a gate has shut since. */
    requested: z.boolean().optional(),
    /** When the pod was last left to the StatefulSet controller. */
    releasedAt: time.optional(),
    /** How often the old pod had restarted as it started. */
    startupRestarts: z.int().optional(),
    done: z.boolean().optional(),
  }),
  z.object({ kind: z.literal('leave'), requested: z.boolean().optional(), done: z.boolean().optional() }),
  z.object({
    kind: z.literal('start'),
    /** The pod that is being judged, and the restarts that are not held against it. */
    judged: z.object({ uid: z.string(), restarts: z.int(), wasReady: z.boolean().optional() }).optional(),
  }),
  /** `runningSince` counts only in an outage. */
  z.object({ kind: z.literal('ready'), runningSince: time.optional() }),
  z.object({
    kind: z.literal('soak'),
    /** `readySince` is the pod's own time of turning Ready. A later one shows that it lost Ready between two looks. */
    started: z.object({ at: time, readySince: time }).optional(),
  }),
]);

export const step = z.object({
  kind: stepKind,
  pod: z.string(),
  /** The pod's place in the set, counted from `ordinals.start`. */
  index: z.int(),
  /** The pod that was there when the step began, and its revision. */
  uid: z.string().optional(),
  revision: z.string().optional(),
  clusterId: z.string().optional(),
  startedAt: time,
  /** Its member was unwell before the step, for no reason that a rollout gave it. */
  wasLagging: z.boolean().optional(),
  tasks: z.array(task),
  /** Where its time is going now, since when, and where it has gone. Each task's deadline counts its own phases. */
  phase: z.enum(PHASES),
  since: time,
  times: phaseTimes,
  /** The keys of proxy pods that this step has stopped waiting for. */
  abandonedProxies: z.array(z.string()),
});

export type Step = z.infer<typeof step>;
export type Task = z.infer<typeof task>;
export type TaskKind = Task['kind'];
export type TaskOf<K extends TaskKind> = Task & { kind: K };

/** A step that has not begun. */
export interface StepPlan extends Pick<Step, 'kind' | 'index' | 'wasLagging'> {
  tasks: readonly TaskKind[];
  /** Why this pod is next, where the order alone does not say. */
  why?: string;
  /** The step begins only once it has stayed the next one, with its gates open, for this long. */
  delay?: { ms: number; message: string };
}

export const taskOf = <K extends TaskKind>({ tasks }: Step, kind: K): TaskOf<K> | undefined =>
  tasks.find((candidate): candidate is TaskOf<K> => candidate.kind === kind);

/** Someone else has taken the pod away, and the controller has given the new one a template that was pending. */
export function isBackOnPendingTemplate(obs: LiveObservation, { kind, pod, revision }: Step): boolean {
  const current = podNamed(obs, pod)?.revision;
  return kind === 'evict' && current === obs.set.updateRevision && current !== revision;
}

/** A pod that comes back from an eviction as it was has no template to prove. */
export const mustProveTemplate = (obs: LiveObservation, subject: Step): boolean =>
  subject.kind !== 'evict' || isBackOnPendingTemplate(obs, subject);

/** Any step but a check may take a pod or a member away, or add one. */
export const isDisruptive = ({ kind }: Pick<Step, 'kind'>): boolean => kind !== 'check';
