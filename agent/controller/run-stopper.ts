import { formatDuration } from '../../shared/duration.js';
import { DbopsError } from '../../shared/errors.js';
import type { StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION } from '../../shared/names.js';
import { isOurs, ownersOf, PARTITION } from '../../shared/ownership.js';
import type { Params, Result } from '../../shared/protocol/ops.js';
import { isExposed } from '../../shared/set-write.js';
import { annotationOf, isAdopted, ownStrategy, templateHash } from '../../shared/statefulset.js';
import { isActive, isEnding, rolloutOf, stepsOf, type Run } from '../core/model/run.js';
import { timeoutOf, type Note } from '../core/model/turn.js';
import type { Lock } from '../journal/lock.js';
import type { Recorder } from '../journal/recorder.js';
import type { Context } from './context.js';

/** How long `release --offline` may take from its write of the set to its deletion of the lock. */
const RELEASE_MS = 10_000;
/** How often the lock is read meanwhile. */
const RELEASE_POLL_MS = 250;
/** A step keeps a pod excluded and the budget closed, so it waits less long for the journal than a run between steps. */
const STEP_WITHOUT_JOURNAL_MS = 60_000;

/**
 * The set is as `release --offline` leaves it: with no mark and no adoption. Someone else's write of the whole
 * set can look the same, and must be pinned again at once. Only the loss of the lock tells the two apart.
 */
const looksReleased = (run: Run, set: StatefulSet | undefined): boolean =>
  set?.metadata?.uid === run.setUid &&
  annotationOf(set, ANNOTATION.run) === undefined &&
  !isAdopted(set) &&
  ownersOf(set, PARTITION).every(isOurs);

/** A release leaves the pin if admission rewrites the template in its write. The run then aborts and leaves it too. */
const isPinned = (set: StatefulSet | undefined): boolean => set !== undefined && ownStrategy(set) !== undefined;

/** The agent starts a run by itself only on an adopted set. A release in that instant found no lock to delete. */
const wasReleasedAtStart = ({ record }: Run, set: StatefulSet | undefined): boolean =>
  record.command === 'auto' && set !== undefined && annotationOf(set, ANNOTATION.released) !== undefined;

/** The controller is about to act on a template that is neither a `known` one nor what admission has made of one. */
const mustPinAtOnce = (set: StatefulSet, known: string[], rewrittenFrom: string[]): boolean =>
  isExposed(set) && ![templateHash(set.spec?.template), ...rewrittenFrom].some((hash) => known.includes(hash));

/** Everything that pauses or stops a run from outside: a person, the loss of its lock, a journal that cannot be written. */
export class RunStopper {
  private lookedReleased?: { run: string; at: number; still: boolean; keptPin: boolean };
  /** The template at the last look. The run's target lags behind it while the journal cannot be written. */
  private lastTemplate?: { run: string; hash: string };

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly lock: Lock,
  ) {}

  /** Its caller has proved the right. */
  async control({ set, verb, actor }: Params<'control'>): Promise<Result<'control'>> {
    const { run, seq: after } = this.recorder.journal;
    if (!isActive(run)) {
      throw new DbopsError(
        'refused',
        `${set} has no run under way.`,
        `See how the last one ended with \`kubectl dbops rollout history ${set}\`.`,
      );
    }
    const { controls, state } = run;
    const answer = (effect: string): Result<'control'> => ({
      run: run.record.id,
      after,
      message: `Run ${run.record.id} ${effect}.`,
    });
    const note = (reason: string, effect: string): Note[] => [
      { level: 'info', reason, message: `The run ${effect}, as ${actor} asked` },
    ];
    if (verb === 'abort') {
      const effect = 'stops at the next safe point';
      await this.abort(run, { abort: `by ${actor}` }, note('AbortRequested', effect));
      return answer(effect);
    }
    if (verb === 'pause') {
      if (controls.pause) return answer('is paused already');
      const effect = 'pauses once the current pod is done';
      const paused = { ...run, controls: { ...controls, pause: { why: `by ${actor}`, reached: false } } };
      await this.recorder.save(this.recorder.withRun(paused, note('PauseRequested', effect)));
      return answer(effect);
    }
    if (!controls.pause) return answer('is not paused');
    // The state's time-out has not been running, but a back-off has.
    const since = state.name === 'backing-off' ? state.since : this.ctx.clock.now();
    const resumed = { ...run, state: { ...state, since }, controls: { ...controls, pause: undefined } };
    await this.recorder.save(this.recorder.withRun(resumed, note('Resumed', 'goes on')));
    return answer('goes on');
  }

  /** Aborts the run, for the one that `actor` is about to start. */
  makeWay(run: Run, actor: string): Promise<void> {
    return this.abort(run, { abort: `to make way for a run by ${actor}`, takenOver: true });
  }

  /** Renews the run's lock. True if the run has had to be aborted, for want of its lock or its journal. */
  async checkLockAndJournal(run: Run): Promise<boolean> {
    const { clock, cache } = this.ctx;
    const { lookedReleased: seen } = this;
    const lately = seen?.run === run.record.id && clock.now() < seen.at + RELEASE_MS;
    // A run in the journal is not enough without its lock: someone may have written an old journal back.
    const locked = await this.lock.keep(run, lately ? RELEASE_POLL_MS : undefined);
    const set = cache.sets.get(this.recorder.journal.set);
    const isUnpinned = lately ? !seen.keptPin : looksReleased(run, set) && !isPinned(set);
    const released = wasReleasedAtStart(run, set) || (!locked && isUnpinned);
    const { failure } = this.recorder.store;
    const patience = Math.min(
      timeoutOf({ run }, 'readyTimeout'),
      stepsOf(run).length > 0 ? STEP_WITHOUT_JOURNAL_MS : Infinity,
    );
    if (released && !run.controls.released) {
      await this.abort(run, { abort: 'since the set was released', released });
    } else if (run.controls.abort !== undefined || isEnding(run)) {
      return false;
    } else if (!locked) {
      await this.abort(run, { abort: 'since its lock was removed' });
    } else if (failure && failure.lasted >= patience) {
      const abort = `since its journal could not be written for ${formatDuration(patience)}: ${failure.message}`;
      await this.abort(run, { abort });
    } else {
      return false;
    }
    return true;
  }

  /** True if the set has just come to look released, and the lock must be read before the run acts again. */
  noticeRelease(run: Run, set: StatefulSet | undefined): boolean {
    const { id } = run.record;
    const known = this.lookedReleased?.run === id ? this.lookedReleased : undefined;
    const still = !isEnding(run) && !run.controls.released && looksReleased(run, set);
    const isNew = still && !known?.still;
    this.lookedReleased = isNew
      ? { run: id, at: this.ctx.clock.now(), still, keptPin: isPinned(set) }
      : known && { ...known, still };
    if (isNew) this.lock.recheck();
    if (!set) return false;
    const last = this.lastTemplate?.run === id ? [this.lastTemplate.hash] : [];
    this.lastTemplate = { run: id, hash: templateHash(set.spec?.template) };
    const target = rolloutOf(run)?.target;
    // Other runs have no target template to compare with.
    if (target === undefined) return isNew;
    return isNew && !mustPinAtOnce(set, [target, ...last], this.ctx.cache.writer.originsOf(set));
  }

  private async abort(
    run: Run,
    controls: Pick<Run['controls'], 'abort' | 'released' | 'takenOver'>,
    notes: Note[] = [],
  ): Promise<void> {
    const { recorder } = this;
    await recorder.saveOrKeep(recorder.withRun({ ...run, controls: { ...run.controls, ...controls } }, notes), 0);
    // One failure may be a passing one.
    if (recorder.store.unsaved) await recorder.saveOrKeep(recorder.journal);
    // The next agent may never read of this abort, but it also aborts a run that has no lock.
    if (recorder.store.unsaved) await this.lock.giveUp();
  }
}
