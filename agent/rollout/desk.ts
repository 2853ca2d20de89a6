import { DbopsError } from '../../shared/errors.js';
import { hasStatus, type JsonPatchOp, type StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION, PIN } from '../../shared/names.js';
import type { Params, Result, RunRequest } from '../../shared/protocol/ops.js';
import type { Finding } from '../../shared/protocol/views.js';
import { holderOf, isActive, type Run } from '../../shared/run/state.js';
import { annotationOf, partitionOf, pinOps } from '../../shared/statefulset.js';
import { describeMissing, isNone, missingGrants, NO_GRANTS } from '../cluster/rights.js';
import type { Context } from '../context.js';
import { restingPartition } from '../core/pin.js';
import type { Trouble } from '../core/status.js';
import type { Note } from '../core/turn.js';
import { about, withEvents, withStart, withTemplates } from './ledger.js';
import { lockedOut, type Lock } from './lock.js';
import { draftRun, uninstalls, type Draft } from './planner.js';
import type { Recorder } from './recorder.js';
import { reservedMark, startOps, templateOps, unmarkOps } from './writes.js';

/** How long a caller has between the reservation and its write. */
export const RESERVATION_MS = 20_000;

const proven = (): Promise<void> => Promise.resolve();
const firstBlocker = (findings: Finding[]): Finding | undefined => findings.find(({ level }) => level === 'blocker');

function changeOps({ run, obs, template }: Draft, set: Draft['set']): JsonPatchOp[] {
  if (run.goal !== obs.set.hash) return templateOps(set, template, false);
  const partition = partitionOf(set);
  if (run.action === 'scale' || run.action === 'install' || partition === undefined) return [];
  return pinOps(set, Math.max(partition, obs.set.observed ? restingPartition(obs, obs.set.updateRevision) : PIN));
}

function opening(run: Run): Note[] {
  const notes: Note[] = [
    {
      level: 'info',
      reason: 'RunStarted',
      message: `Run ${run.id}: ${run.action}, started by ${run.actor}`,
      lines: run.changes,
    },
  ];
  for (const gate of run.skippedGates)
    notes.push({ level: 'warning', reason: 'GateSkipped', message: `Gate ${gate} is skipped, as ${run.actor} asked` });
  return notes;
}

/** The caller's write may have landed before the mark was lost, and then the caller is waiting for a result. */
const lostMark = (set: string, { id }: Run): Note => ({
  level: 'warning',
  reason: 'RunAborted',
  message: `Run ${id} did not start, since its mark is gone from ${set}. Its change may be pending: see \`kubectl dbops rollout status ${set}\`.`,
  result: 'aborted',
});

/** Where runs begin and people steer them. Its caller has proved the right, and makes one call at a time. */
export class Desk {
  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly lock: Lock,
  ) {}

  refuseIfLocked(): void {
    const { journal } = this.recorder;
    const holder = holderOf(journal);
    if (holder) throw lockedOut(journal.set, holder, this.ctx.clock.now());
  }

  /** Checks and takes the lock. The run starts when the caller's write shows on the set. */
  async reserve(request: RunRequest): Promise<Result<'reserve'>> {
    this.refuseIfLocked();
    // Only a plan may go by a manifest: a run needs the set to exist.
    const intent = request.intent.kind === 'install' ? { kind: 'install' as const } : request.intent;
    const draft = await draftRun(this.ctx, this.recorder.journal, { ...request, intent }, proven);
    const { plan, run } = draft;
    const blocker = firstBlocker(plan.findings);
    if (blocker) throw new DbopsError('refused', blocker.message, blocker.remedy ?? '');
    if (plan.steps.length === 0 && run.command === 'rollout') await this.acceptRollback();
    if (plan.steps.length === 0 || !isNone(plan.missing)) return { plan };

    await this.lock.take(run);
    const journal = about(this.recorder.journal, run.setUid);
    await this.recorder.save(
      withTemplates({ ...journal, reserved: { ...run, stageSince: this.ctx.clock.now() } }, [
        draft.template,
        draft.previous,
      ]),
    );
    const marked = await this.mark(reservedMark(run.id));
    const patch = [...startOps(run.id, draft.set.metadata?.generation), ...changeOps(draft, marked)];
    // The agent can be given only a right that the giver has, so this grant is the proof of the right to delete.
    const grants = { ...NO_GRANTS, uninstall: uninstalls(run) ? [request.set] : [] };
    return { plan, reservation: { run: run.id, plan, after: journal.seq, patch, grants, lock: this.lock.reference } };
  }

  /** A person who asks for the template that a rollback has left makes it the wanted one, which ends the failed state. */
  private async acceptRollback(): Promise<void> {
    const { journal } = this.recorder;
    if (journal.lastRoll?.result === 'rolled-back') await this.recorder.save({ ...journal, lastRoll: undefined });
  }

  /** Starts the reserved run if its caller has written, and frees the lock if it is too late for that. */
  async settle(cancel = false): Promise<void> {
    const { kube, cache, clock } = this.ctx;
    const { reserved: run, set: name } = this.recorder.journal;
    if (!run) return;
    const over = cancel || clock.now() >= run.stageSince + RESERVATION_MS;
    let unmarked = false;
    if (over) {
      // The caller's write tests for the same mark, so exactly one of the two lands.
      try {
        await kube.patch('statefulsets', name, { type: 'json', body: unmarkOps(reservedMark(run.id)) });
        unmarked = true;
      } catch (error) {
        if (!hasStatus(error, 404, 422)) throw error;
      }
      await cache.sets.read(name);
    }
    const set = cache.sets.get(name);
    if (set && annotationOf(set, ANNOTATION.run) === run.id) {
      await this.recorder.save(withStart(this.recorder.journal, run, opening(run), clock.now()));
    } else if (over) {
      const journal = withEvents(
        this.recorder.journal,
        run.id,
        unmarked || cancel ? [] : [lostMark(name, run)],
        clock.now(),
      );
      await this.recorder.save(withTemplates({ ...journal, reserved: undefined }, []));
      await this.lock.release();
    }
  }

  /** Rolls a change that someone else has made. Returns what stands in the way, if anything does. */
  async startByItself(writer: string | undefined): Promise<Trouble | undefined> {
    const { set } = this.recorder.journal;
    const actor = `dbops, for a change by ${writer ?? 'someone else'}`;
    const request = { set, intent: { kind: 'rollout' } as const, skipGates: [], pauseBeforeLeader: false, actor };
    const {
      plan,
      run: planned,
      template,
      previous,
      obs,
    } = await draftRun(this.ctx, this.recorder.journal, request, proven);
    const run = { ...planned, command: 'auto' as const };
    const { uninstall } = await missingGrants(this.ctx.kube, { ...NO_GRANTS, uninstall: uninstalls(run) ? [set] : [] });
    const missing = { ...plan.missing, uninstall };
    if (!isNone(missing)) return { reason: 'GrantMissing', message: describeMissing(set, missing) };
    const blocker = firstBlocker(plan.findings);
    if (blocker)
      return { reason: 'RolloutBlocked', message: `The change stays pending. ${blocker.message} ${blocker.remedy}` };
    // The fresh read may show a set that has moved on since the decision to roll it.
    if (plan.steps.length === 0 || !obs.set.adopted || obs.spent.includes(run.goal)) return undefined;

    await this.lock.take(run);
    const notices = plan.findings.map(({ message, remedy }): Note => ({
      level: 'warning',
      reason: 'Notice',
      message: remedy ? `${message} ${remedy}` : message,
    }));
    const journal = withStart(
      about(this.recorder.journal, run.setUid),
      run,
      [...opening(run), ...notices],
      this.ctx.clock.now(),
    );
    await this.recorder.save(withTemplates(journal, [template, previous]));
    // Only for tools that see nothing but the set, such as a health check of Argo CD.
    await this.mark(run.id);
    return undefined;
  }

  private async mark(value: string): Promise<StatefulSet> {
    const { kube, cache } = this.ctx;
    const body = { metadata: { annotations: { [ANNOTATION.run]: value } } };
    return cache.sets.put(await kube.patch('statefulsets', this.recorder.journal.set, { type: 'merge', body }));
  }

  async control({ set, verb, actor }: Params<'control'>): Promise<Result<'control'>> {
    const { run, seq: after } = this.recorder.journal;
    if (!isActive(run)) {
      throw new DbopsError(
        'refused',
        `${set} has no run under way.`,
        `See how the last one ended with \`kubectl dbops rollout history ${set}\`.`,
      );
    }
    const answer = (message: string): Result<'control'> => ({ run: run.id, after, message });
    if (verb === 'resume' && !run.pause) return answer(`Run ${run.id} is not paused.`);
    if (verb === 'pause' && run.pause) return answer(`Run ${run.id} is paused already.`);
    // The stage's time-out has not been running, but a back-off has.
    const stageSince = run.stage === 'backoff' ? run.stageSince : this.ctx.clock.now();
    const [change, reason, message] = (
      {
        pause: [
          { pause: { why: `by ${actor}`, reached: false } },
          'PauseRequested',
          'pauses once the pod in hand is done',
        ],
        resume: [{ pause: undefined, stageSince }, 'Resumed', 'goes on'],
        abort: [{ abort: `by ${actor}` }, 'AbortRequested', 'stops at the next safe point'],
      } as const
    )[verb];
    await this.recorder.progress({ ...run, ...change }, [
      { level: 'info', reason, message: `The run ${message}, as ${actor} asked` },
    ]);
    return answer(`Run ${run.id} ${message}.`);
  }
}
