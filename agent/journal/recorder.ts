import { hasStatus, type StatefulSet } from '../../shared/kube/api.js';
import type { ClusterContext } from '../cluster/context.js';
import { announce } from '../cluster/events.js';
import { logTail } from '../cluster/logs.js';
import type { Progress } from '../core/decide.js';
import type { Run } from '../core/model/run.js';
import type { Note } from '../core/model/turn.js';
import type { Claims } from './claims.js';
import { lockHolder, type Journal } from './format.js';
import type { JournalStore } from './store.js';
import { withTemplates } from './templates.js';
import { withEvents, withNotices, withProgress } from './updates.js';

/** A write that fails for less than this is taken for a passing fault, and simply tried again. */
export const LASTING_FAILURE_MS = 5000;

/** Writes the journal, and makes a Kubernetes Event of each event in it. */
export class Recorder {
  /** Kept apart from the journal, whose write may land though its answer is lost. */
  private announced?: number;

  constructor(
    private readonly ctx: ClusterContext & { claims: Claims },
    readonly store: JournalStore,
  ) {}

  get journal(): Journal {
    return this.store.current;
  }

  async load(): Promise<void> {
    await this.store.load();
    this.publish();
  }

  async save(journal: Journal): Promise<void> {
    await this.store.save(journal);
    this.publish();
  }

  /**
   * For a change that takes nothing away from the database. Once writes have failed for `patienceMs`, the agent goes on
   * from memory, so that a journal which cannot be written keeps nothing from being stopped or given back. By default, an
   * agent that is going on from memory already does not wait again.
   */
  async saveOrKeep(journal: Journal, patienceMs?: number): Promise<void> {
    const { store } = this;
    await store.load();
    try {
      await store.save(journal);
    } catch (error) {
      const patience = patienceMs ?? (store.unsaved ? 0 : LASTING_FAILURE_MS);
      if (hasStatus(error, 409) || (store.failure?.lasted ?? 0) < patience) throw error;
      store.keepUnsaved(journal);
    }
    this.publish();
  }

  /** The journal with another state of its run, and these events. */
  withRun(run: Run, notes: Note[]): Journal {
    return withEvents({ ...this.journal, run }, run.record.id, notes, this.ctx.clock.now());
  }

  /** The journal after a decision, or undefined if that changes nothing. `set` is what it was made on. */
  async after(decision: Progress & { notes: Note[] }, set: StatefulSet | undefined): Promise<Journal | undefined> {
    const { journal } = this;
    const { memory } = decision;
    let { run } = decision;
    if (decision.notes.length === 0 && JSON.stringify([run, memory]) === JSON.stringify([journal.run, journal.memory]))
      return undefined;
    const notes: Note[] = [];
    for (const note of decision.notes) {
      const { logsOf } = note;
      const lines = logsOf ? await logTail(this.ctx.kube, logsOf.pod, logsOf.container, logsOf.previous) : note.lines;
      const { failure } = run.record;
      if (logsOf && failure) run = { ...run, record: { ...run.record, failure: { ...failure, log: lines } } };
      notes.push({ ...note, lines: lines?.length ? lines : undefined });
    }
    const now = this.ctx.clock.now();
    const progressed = withNotices(withProgress(journal, { run, memory }, set), run, notes, now);
    const next = withEvents(progressed, run.record.id, notes, now);
    return withTemplates(next, [set?.spec?.template]);
  }

  private publish(): void {
    const { set: name, setUid: uid, seq, events } = this.journal;
    const holder = lockHolder(this.journal);
    this.ctx.claims.claim('run', name, holder ? [name] : [], holder);
    this.ctx.claims.report(this.journal);
    // What an earlier agent stored, it has announced too.
    const after = this.announced ?? seq;
    this.announced = seq;
    if (seq === after) return;
    const fresh = events.filter((event) => event.seq > after);
    void this.announceAll(this.ctx.cache.sets.get(name) ?? { metadata: { name, uid } }, fresh);
  }

  /** One after another, so that they are listed in order. */
  private async announceAll(set: StatefulSet, events: Note[]): Promise<void> {
    for (const event of events) await announce(this.ctx, set, event);
  }
}
