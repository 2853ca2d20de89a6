import { describeEffect, failsNoRequest } from '../../shared/clients.js';
import type { ClientForecast } from '../../shared/protocol/views.js';
import { DbopsError, messageOf } from '../../shared/errors.js';
import { hasStatus, type JsonPatchOp, type StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION } from '../../shared/names.js';
import type { Result, RunRequest } from '../../shared/protocol/ops.js';
import { hasWork, type Finding, type Grants, type Plan } from '../../shared/protocol/views.js';
import { onLatest, recordedRewrite, sameSpec, writesTemplate } from '../../shared/set-write.js';
import { annotationOf, isAdopted, pinOps, templateHash, unchanged } from '../../shared/statefulset.js';
import { describeMissing, hasNoGrants, missingGrants, NO_GRANTS } from '../cluster/rights.js';
import { verdictOn } from '../core/model/memory.js';
import { isRollout } from '../core/model/operation.js';
import { rolloutOf, type Run } from '../core/model/run.js';
import type { Note } from '../core/model/turn.js';
import { claimsToResize } from '../core/operations/resize/resize.js';
import type { Degradation } from '../core/status.js';
import { startingPartition } from '../core/strategies/partition.js';
import type { Journal } from '../journal/format.js';
import { lockRefusal, type Lock } from '../journal/lock.js';
import type { Recorder } from '../journal/recorder.js';
import { withTemplates } from '../journal/templates.js';
import { forSetUid, withEvents, withStart } from '../journal/updates.js';
import { markOps, reservedMark, startOps, templateOps, unmarkOps } from './act/writes.js';
import type { Context } from './context.js';
import { draftRun, uninstalls, type Draft } from './plan/planner.js';
import { followBetweenRuns } from './rewrites.js';

/** How long a caller has between the reservation and its write. */
const RESERVATION_MS = 20_000;

export const expiryOf = (reserved: Run): number => reserved.state.since + RESERVATION_MS;

export const alreadyProved = (): Promise<void> => Promise.resolve();
const firstBlocker = (findings: Finding[]): Finding | undefined => findings.find(({ level }) => level === 'blocker');

export function refuseOnBlocker({ findings }: Plan): void {
  const blocker = firstBlocker(findings);
  if (blocker) throw new DbopsError('refused', blocker.message, blocker.remedy ?? '');
}

/** What the caller writes to the set, beside the run's mark. */
function changeOps({ run, obs, template }: Draft, set: StatefulSet): JsonPatchOp[] {
  const rollout = rolloutOf(run);
  if (!rollout || !template) return [];
  if (rollout.goal !== obs.set.hash) return templateOps(set, template, false);
  // Admission has rewritten the template along with the mark, and the pin that came with that must stay.
  if (templateHash(set.spec?.template) !== obs.set.hash) return [];
  const partition = rollout.kind === 'install' ? undefined : startingPartition(obs);
  return partition === undefined ? [] : pinOps(set, partition);
}

/** The agent can be given only a right that the giver has, so this grant is the proof of the caller's right. */
function grantsForRun({ run, obs }: Draft): Grants {
  const { operation } = run;
  if (operation.kind !== 'resize') return { ...NO_GRANTS, uninstall: uninstalls(run) ? [obs.name] : [] };
  return { ...NO_GRANTS, uninstall: [obs.name], claims: claimsToResize(obs, operation).map(({ name }) => name) };
}

function openingNotes({ record, operation }: Run): Note[] {
  const { id, actor, changes, skippedGates } = record;
  return [
    {
      level: 'info',
      reason: 'RunStarted',
      message: `Run ${id}: ${operation.kind}, started by ${actor}`,
      lines: changes,
    },
    ...skippedGates.map((gate): Note => ({
      level: 'warning',
      reason: 'GateSkipped',
      message: `Gate ${gate} is skipped, as ${actor} asked`,
    })),
  ];
}

/** The caller's write may have landed before the mark was lost, and then the caller is waiting for a result. */
const lostMark = (set: string, id: string): Note => ({
  level: 'warning',
  reason: 'RunAborted',
  message: `Run ${id} did not start, since its mark is gone from ${set}. Its change may be pending: see \`kubectl dbops rollout status ${set}\`.`,
  result: 'aborted',
});

const forecastNote = (forecast: ClientForecast): Note => ({
  level: failsNoRequest(forecast) ? 'info' : 'warning',
  reason: 'ClientForecast',
  message: `Clients ${describeEffect(forecast)} ${forecast.remedy ?? ''}`.trimEnd(),
});

/** Rolling it would make a restart of every pod the side effect of a command that promises none. */
const heldRewrite = (set: string): Degradation => ({
  reason: 'RolloutBlocked',
  message: `The change stays pending. An admission webhook made it, in a write by dbops, so nobody has asked for it. Roll it with \`kubectl dbops rollout ${set}\`.`,
});

/** Where runs begin. Its caller has proved the right, and makes one call at a time. */
export class RunStarter {
  /** The generation that the set will have once the caller has written the run's template. */
  private awaited?: { run: string; generation: number };

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly lock: Lock,
  ) {}

  refuseIfLocked(): void {
    const refusal = lockRefusal(this.ctx, this.recorder.journal.set);
    if (refusal) throw refusal;
  }

  /** Checks and takes the lock. The run starts when the caller's write shows on the set. */
  async reserve(request: RunRequest): Promise<Result<'reserve'>> {
    this.refuseIfLocked();
    // Only a plan may go by a manifest: a run needs the set to exist.
    const intent = request.intent.kind === 'install' ? { kind: 'install' as const } : request.intent;
    const draft = await draftRun(this.ctx, this.recorder.journal, { ...request, intent }, alreadyProved);
    const { plan, run } = draft;
    const { id, command, parts } = run.record;
    refuseOnBlocker(plan);
    if (plan.steps.length === 0 && command === 'rollout') await this.acceptRollback();
    if (!hasWork(plan) || !hasNoGrants(plan.missing)) return { plan };

    await this.lock.take(run);
    // Without its grant, a resize could not create the set that it has deleted.
    const lock = run.operation.kind === 'resize' ? await this.lock.createGrantOwner() : this.lock.reference;
    const journal = forSetUid(this.recorder.journal, run.setUid);
    await this.saveFirst(
      { ...journal, reserved: { ...run, state: { ...run.state, since: this.ctx.clock.now() } } },
      draft,
    );
    const { marked, generation } = await this.markReserved(draft.set, run);
    const patch = [...startOps(id, generation), ...changeOps(draft, marked)];
    const isNew = writesTemplate(patch) && rolloutOf(run)?.goal !== templateHash(marked.spec?.template);
    this.awaited = isNew ? { run: id, generation: generation + 1 } : undefined;
    const grants = grantsForRun(draft);
    return { plan, reservation: { run: id, parts, plan, after: journal.seq, patch, grants, lock } };
  }

  /** Starts the reserved run if its caller has written, and frees the lock if it is too late for that. */
  async settle(cancel = false): Promise<void> {
    const { cache, clock } = this.ctx;
    const { reserved: run, set: name } = this.recorder.journal;
    if (!run) return;
    const { id } = run.record;
    const over = cancel || clock.now() >= expiryOf(run);
    const unmarked = over && (await this.unmark(reservedMark(id)));
    const set = cache.sets.get(name);
    if (set && annotationOf(set, ANNOTATION.run) === id) {
      this.noteStored(run, set);
      await this.recorder.saveOrKeep(withStart(this.recorder.journal, run, openingNotes(run), clock.now()));
    } else if (over) {
      const journal = withEvents(
        this.recorder.journal,
        id,
        unmarked || cancel ? [] : [lostMark(name, id)],
        clock.now(),
      );
      await this.recorder.saveOrKeep(withTemplates({ ...journal, reserved: undefined }));
      await this.lock.release();
    }
  }

  /** Rolls a change that someone else has made. Returns what stands in the way, if anything does. */
  async startByItself(writer: string | undefined): Promise<Degradation | undefined> {
    const { set, memory } = this.recorder.journal;
    const known = this.ctx.cache.sets.get(set);
    if (known && recordedRewrite(known)) return heldRewrite(set);
    const actor = `dbops, for a change by ${writer ?? 'someone else'}`;
    const request = { set, intent: { kind: 'rollout' } as const, skipGates: [], pauseBeforeLeader: false, actor };
    const draft = await draftRun(this.ctx, this.recorder.journal, request, alreadyProved);
    const { plan, obs } = draft;
    if (await followBetweenRuns(this.ctx, this.recorder)) return undefined;
    const run: Run = { ...draft.run, record: { ...draft.run.record, command: 'auto' } };
    const { uninstall } = await missingGrants(this.ctx.kube, { ...NO_GRANTS, uninstall: uninstalls(run) ? [set] : [] });
    const missing = { ...plan.missing, uninstall };
    if (!hasNoGrants(missing)) return { reason: 'GrantMissing', message: describeMissing(set, missing) };
    const blocker = firstBlocker(plan.findings);
    if (blocker)
      return { reason: 'RolloutBlocked', message: `The change stays pending. ${blocker.message} ${blocker.remedy}` };
    // The fresh read may show a set that has moved on since the decision to roll it.
    const stopped = this.recorder.journal.setUid === run.setUid && verdictOn(memory, obs.set.hash);
    if (plan.steps.length === 0 || !obs.set.adopted || stopped) return undefined;

    await this.lock.take(run);
    const notices = plan.findings.map(({ message, remedy }): Note => ({
      level: 'warning',
      reason: 'Notice',
      message: remedy ? `${message} ${remedy}` : message,
    }));
    const notes = [...openingNotes(run), ...notices, ...(plan.clients ? [forecastNote(plan.clients)] : [])];
    await this.saveFirst(withStart(this.recorder.journal, run, notes, this.ctx.clock.now()), draft);
    await this.markIfAdopted(draft.set, run);
    return undefined;
  }

  /** Restarts pods for a change in `titles`. Returns what stands in the way. `before` gets the run's id first. */
  async restartByItself(
    pods: string[],
    titles: string[],
    before: (id: string) => Promise<void>,
  ): Promise<string | undefined> {
    const { set } = this.recorder.journal;
    const actor = `dbops, for a change in ${titles.join(', ')}`;
    const intent = { kind: 'restart-pods', pods } as const;
    const request = { set, intent, skipGates: [], pauseBeforeLeader: false, actor };
    const { plan, run } = await draftRun(this.ctx, this.recorder.journal, request, alreadyProved);
    if (!hasNoGrants(plan.missing)) return describeMissing(set, plan.missing);
    const blocker = firstBlocker(plan.findings);
    if (blocker) return `${blocker.message} ${blocker.remedy}`;
    await before(run.record.id);
    await this.startUnmarked({ ...run, record: { ...run.record, command: 'auto' } });
    return undefined;
  }

  /** Starts a run that writes nothing to the set. */
  async startUnmarked(run: Run): Promise<void> {
    await this.lock.take(run);
    await this.saveFirst(withStart(this.recorder.journal, run, openingNotes(run), this.ctx.clock.now()), {});
  }

  /** A run's first write. Without it, the run does not begin. */
  private async saveFirst(journal: Journal, { template, previous }: Partial<Draft>): Promise<void> {
    try {
      await this.recorder.load();
      await this.recorder.save(withTemplates(journal, [template, previous]));
    } catch (error) {
      if (!hasStatus(error, 403, 413, 422)) throw error;
      throw new DbopsError(
        'refused',
        `No run can start on ${journal.set}, since its journal cannot be written: ${messageOf(error)}.`,
        "Lift the quota or the policy that refuses the ConfigMap, or restore the agent's Role with `kubectl dbops install`.",
      );
    }
  }

  /** A person who asks for the template that a rollback has left makes it the wanted one, which ends the failed state. */
  private async acceptRollback(): Promise<void> {
    const { journal } = this.recorder;
    if (journal.memory.lastRollout?.result !== 'rolled-back') return;
    await this.recorder.save({ ...journal, memory: { ...journal.memory, lastRollout: undefined } });
  }

  /** The template that the caller's write has left is the run's, whatever admission has made of it. */
  private noteStored(run: Run, set: StatefulSet): void {
    const goal = rolloutOf(run)?.goal;
    const isThatWrite = this.awaited?.run === run.record.id && this.awaited.generation === set.metadata?.generation;
    if (isThatWrite && goal && goal !== templateHash(set.spec?.template)) this.ctx.cache.writer.noteRewrite(set, goal);
  }

  /** `generation` is that of the spec which was `checked`, or of what this write has made of it. */
  private markReserved(checked: StatefulSet, run: Run): Promise<{ marked: StatefulSet; generation: number }> {
    const { kube, cache } = this.ctx;
    return onLatest(kube, checked, async (set) => {
      const mark = markOps(set, reservedMark(run.record.id), isRollout(run.operation));
      const { stored: marked } = await cache.writer.write(set, [sameSpec(set), ...mark]);
      const isAsChecked = set.metadata?.generation === checked.metadata?.generation;
      return { marked, generation: (isAsChecked ? marked : checked).metadata?.generation ?? 0 };
    });
  }

  /** Only for tools that see nothing but the set, such as a health check of Argo CD. A set just released is left alone. */
  private markIfAdopted(checked: StatefulSet, { record, operation }: Run): Promise<void> {
    const { kube, cache } = this.ctx;
    return onLatest(kube, checked, async (set) => {
      if (isAdopted(set))
        await cache.writer.write(set, [unchanged(set), ...markOps(set, record.id, isRollout(operation))]);
    });
  }

  /** False if the set no longer has that mark. The caller's write tests for it too, so exactly one of the two lands. */
  private async unmark(mark: string): Promise<boolean> {
    const { kube, cache } = this.ctx;
    const { set: name } = this.recorder.journal;
    const found = await cache.sets.read(name);
    if (!found) return false;
    try {
      return await onLatest(kube, found, async (set) => {
        cache.sets.put(set);
        if (annotationOf(set, ANNOTATION.run) !== mark) return false;
        await cache.writer.write(set, [sameSpec(set), ...unmarkOps(mark)]);
        return true;
      });
    } catch (error) {
      if (!hasStatus(error, 404, 422)) throw error;
      await cache.sets.read(name);
      return false;
    }
  }
}
