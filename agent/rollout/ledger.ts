// How the journal changes. Pure.
import type { PodTemplate } from '../../shared/kube/api.js';
import { runRecord } from '../../shared/run/record.js';
import { JOURNAL_VERSION, type Journal, type Run } from '../../shared/run/state.js';
import { templateHash } from '../../shared/statefulset.js';
import type { Note } from '../core/turn.js';

/** A ConfigMap holds 1 MiB, and the templates need their share. The run under way keeps more of its events. */
const LIMITS = { history: 20, historyBytes: 200_000, eventBytes: 300_000, spent: 50 };

export const emptyJournal = (set: string): Journal => ({
  version: JOURNAL_VERSION,
  set,
  spent: [],
  templates: {},
  standing: {},
  history: [],
  seq: 0,
  events: [],
});

/** What was learnt about an earlier StatefulSet of this name says nothing about a new one. */
export const about = (journal: Journal, uid: string | undefined): Journal =>
  uid === undefined || journal.setUid === uid
    ? journal
    : { ...journal, setUid: uid, lastRoll: undefined, spent: [], standing: {} };

/** The newest items that fit. */
function newest<T>(items: T[], bytes: number): T[] {
  let left = bytes;
  return items.slice(items.findLastIndex((item) => (left -= Buffer.byteLength(JSON.stringify(item))) < 0) + 1);
}

/** Keeps the templates that a run still names, and no others. */
export function withTemplates(journal: Journal, offered: (PodTemplate | undefined)[]): Journal {
  const known = { ...journal.templates };
  for (const template of offered) if (template) known[templateHash(template)] = template;
  const named = [journal.reserved, journal.run, journal.lastRoll].flatMap((run) => [
    run?.goal,
    run?.target,
    run?.previous,
  ]);
  return { ...journal, templates: Object.fromEntries(Object.entries(known).filter(([hash]) => named.includes(hash))) };
}

export function withEvents(journal: Journal, run: string, notes: Note[], now: number): Journal {
  if (notes.length === 0) return journal;
  const events = notes.map(({ logsOf, ...note }, index) => ({ ...note, seq: journal.seq + index + 1, run, at: now }));
  return {
    ...journal,
    seq: journal.seq + events.length,
    events: newest([...journal.events, ...events], LIMITS.eventBytes),
  };
}

export function withProgress(journal: Journal, run: Run, notes: Note[], now: number): Journal {
  const next = { ...withEvents(journal, run.id, notes, now), run };
  const { result, summary = '' } = run;
  if (result === undefined || journal.run?.result !== undefined) return next;

  next.manifest = undefined;
  if (run.action === 'scale') return next;
  const { goal, target, previous, suspect, unproven, backedUp, override } = run;
  // A retry takes up what the caller wanted, not the remediation.
  const action = run.action === 'rollback' && run.remedy ? 'upgrade' : run.action;
  const spent = journal.spent.filter((hash) => hash !== goal);
  return {
    ...next,
    lastRoll: { action, goal, target, previous, suspect, unproven, backedUp, override, result, summary },
    spent: result === 'succeeded' ? spent : [...spent, goal].slice(-LIMITS.spent),
  };
}

/** Makes `run` the run under way. It takes over what the last one left at the proxies. */
export function withStart(journal: Journal, run: Run, notes: Note[], now: number): Journal {
  const last = journal.run;
  const history = last ? [...journal.history, runRecord.parse(last)].slice(-LIMITS.history) : journal.history;
  const { excluded = [], hold, late } = last ?? {};
  const started = { ...run, after: journal.seq, stageSince: now, excluded, hold, late };
  return withProgress(
    {
      ...journal,
      reserved: undefined,
      run: started,
      history: newest(history, LIMITS.historyBytes),
      // The last run's stay, for whoever is still catching up on it.
      events: journal.events.filter((event) => event.run === last?.id),
      spent: journal.spent.filter((hash) => run.action === 'scale' || hash !== run.goal),
    },
    started,
    notes,
    now,
  );
}
