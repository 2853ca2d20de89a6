import type { StatefulSet } from '../../shared/kube/api.js';
import type { Journal, Run } from '../../shared/run/state.js';
import { announce } from '../cluster/events.js';
import { logTail } from '../cluster/logs.js';
import type { Context } from '../context.js';
import type { Note } from '../core/turn.js';
import type { JournalStore } from './journal-store.js';
import { about, withProgress, withTemplates } from './ledger.js';
import { manifestOf } from './writes.js';

/** Writes the journal, and makes a Kubernetes Event of each event that it has stored. */
export class Recorder {
  /** Kept apart from the journal, whose write may land though its answer is lost. */
  private announced?: number;

  constructor(
    private readonly ctx: Context,
    private readonly store: JournalStore,
  ) {}

  get journal(): Journal {
    return this.store.current;
  }

  async load(): Promise<void> {
    await this.store.load();
    this.announceNew();
  }

  async save(journal: Journal): Promise<void> {
    await this.store.save(journal);
    this.announceNew();
  }

  /** Stores a decision, unless it changes nothing. `set` is what it was made on. */
  async progress(decided: Run, decidedNotes: Note[], set?: StatefulSet): Promise<void> {
    if (decidedNotes.length === 0 && JSON.stringify(decided) === JSON.stringify(this.journal.run)) return;
    let run = decided;
    const notes: Note[] = [];
    for (const note of decidedNotes) {
      const { logsOf } = note;
      const lines = logsOf ? await logTail(this.ctx.kube, logsOf.pod, logsOf.container, logsOf.previous) : note.lines;
      if (logsOf && run.failure) run = { ...run, failure: { ...run.failure, log: lines } };
      notes.push({ ...note, lines: lines?.length ? lines : undefined });
    }
    // A run that has ended may be about an earlier set of this name.
    const journal = withProgress(
      this.journal.run?.result ? this.journal : about(this.journal, run.setUid),
      run,
      notes,
      this.ctx.clock.now(),
    );
    if (run.stage === 'uninstall' && set?.metadata?.uid === run.setUid) journal.manifest = manifestOf(set);
    await this.save(withTemplates(journal, [set?.spec?.template]));
  }

  /** What an earlier agent stored, it has announced too. */
  private announceNew(): void {
    const { set: name, setUid: uid, seq, events } = this.journal;
    const after = this.announced ?? seq;
    this.announced = seq;
    if (seq === after) return;
    const set = this.ctx.cache.sets.get(name) ?? { metadata: { name, uid } };
    void this.announceAll(
      set,
      events.filter((event) => event.seq > after),
    );
  }

  /** One after another, so that they are listed in order. */
  private async announceAll(set: StatefulSet, events: Note[]): Promise<void> {
    for (const event of events) await announce(this.ctx, set, event);
  }
}
