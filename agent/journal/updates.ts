// How the journal changes. Pure.
import type { StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION } from '../../shared/names.js';
import { isSameJson } from '../../shared/same-json.js';
import { annotationOf, firstOrdinal, isAdopted, ownStrategy, replicasOf } from '../../shared/statefulset.js';
import type { Progress } from '../core/decide.js';
import { emptyMemory, verdictOn, withoutPasses, type HaltedRun } from '../core/model/memory.js';
import { isActive, recordOf, rolloutOf, type Run } from '../core/model/run.js';
import type { Note } from '../core/model/turn.js';
import type { FormerSet, Journal } from './format.js';
import { copyToKeep } from './manifest.js';
import { noticesFor } from './notices.js';

/** A ConfigMap holds 1 MiB, and the templates need their share. */
const LIMITS = { history: 20, historyBytes: 200_000, eventBytes: 300_000, earlierEventBytes: 60_000, notices: 50 };

/** Undefined if the journal's set leaves nothing that another could inherit. */
function formerSetIn({ setUid, memory, adoption, lastSeen, run }: Journal): FormerSet | undefined {
  const { orders, ...verdicts } = memory;
  const isRolling = run !== undefined && run.setUid === setUid && rolloutOf(run) !== undefined;
  const cutShort = isRolling && (isActive(run) || run.record.failure?.reason === 'SetDeleted');
  if (!lastSeen && !cutShort && !verdicts.lastRollout) return undefined;
  return { verdicts, adoption, lastSeen, pinned: (cutShort && !run.controls.released) || lastSeen?.pinned === true };
}

/**
 * What was learnt about an earlier StatefulSet of this name says nothing about a new one, unless that runs the same
 * pods. It is set aside in `former` until that is known.
 */
export function forSetUid(journal: Journal, uid: string | undefined): Journal {
  if (uid === undefined || journal.setUid === uid) return journal;
  return {
    ...journal,
    setUid: uid,
    memory: { ...emptyMemory(), orders: journal.memory.orders },
    adoption: {},
    lastSeen: undefined,
    former: journal.former ?? formerSetIn(journal),
  };
}

/** Gives the journal's set all that was known of the former one. What has been learnt since outranks it. */
export function withInheritance({ former, ...journal }: Journal): Journal {
  if (!former) return journal;
  const { memory, run, setUid } = journal;
  const { revisions, pods, lastRollout, haltedBeforeEvictions, imageVersions, leftToBudget } = former.verdicts;
  return {
    ...journal,
    // `retry` finds a halted rollout in the memory, and a halted scale by its set.
    run: run && setUid && !rolloutOf(run) ? { ...run, setUid } : run,
    memory: {
      orders: memory.orders,
      revisions: [...revisions.filter(({ template }) => !verdictOn(memory, template)), ...memory.revisions],
      pods: { ...pods, ...memory.pods },
      lastRollout: memory.lastRollout ?? lastRollout,
      haltedBeforeEvictions: memory.haltedBeforeEvictions ?? haltedBeforeEvictions,
      imageVersions: imageVersions ? { ...imageVersions, ...memory.imageVersions } : memory.imageVersions,
      leftToBudget: leftToBudget ? { ...leftToBudget, ...memory.leftToBudget } : memory.leftToBudget,
    },
    adoption: former.adoption,
    lastSeen: former.lastSeen,
  };
}

/** Notes what only the set's own annotations and spec say, for the day that it is deleted without its pods. */
export function withLastSeen(journal: Journal, set: StatefulSet, now: number): Journal {
  const marks = {
    hasPolicy: annotationOf(set, ANNOTATION.policy) !== undefined,
    // An adopted set is pinned in any case.
    pinned: !isAdopted(set) && ownStrategy(set) !== undefined,
    released: annotationOf(set, ANNOTATION.released),
    budget: annotationOf(set, ANNOTATION.budget),
  };
  if (!Object.values(marks).some(Boolean)) return journal.lastSeen ? { ...journal, lastSeen: undefined } : journal;
  const seen = { ...marks, replicas: replicasOf(set), firstOrdinal: firstOrdinal(set) };
  const isKnown = isSameJson({ ...journal.lastSeen, at: undefined }, seen);
  return isKnown ? journal : { ...journal, lastSeen: { ...seen, at: now } };
}

/** The newest items that fit. */
function newest<T>(items: T[], bytes: number): T[] {
  let left = bytes;
  return items.slice(items.findLastIndex((item) => (left -= Buffer.byteLength(JSON.stringify(item))) < 0) + 1);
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

/** `set` is what the decision was made on. */
export function withProgress(journal: Journal, { run, memory }: Progress, set: StatefulSet | undefined): Journal {
  // A run that had ended already may be about an earlier set of this name.
  if (!isActive(journal.run)) return { ...journal, run, memory };
  const manifest = (set && copyToKeep(run, set)) ?? journal.manifest;
  return { ...forSetUid(journal, run.setUid), run, memory, manifest: isActive(run) ? manifest : undefined };
}

/**
 * All of the last run's events, for whoever is still catching up on it, and those of as many whole runs before it as
 * fit.
 */
function eventsToKeep({ events, run }: Journal): Journal['events'] {
  const last = events.filter((event) => event.run === run?.record.id);
  const earlier = events.filter((event) => event.seq < (last[0]?.seq ?? 0));
  const fitting = newest(earlier, LIMITS.earlierEventBytes);
  const cut = earlier.at(-fitting.length - 1)?.run;
  return [...fitting.filter((event) => event.run !== cut), ...last];
}

/** Call it before the notes become events. */
export function withNotices(journal: Journal, run: Run, notes: Note[], now: number): Journal {
  const notices = noticesFor(run, notes, journal.seq, now);
  if (notices.length === 0) return journal;
  return { ...journal, notices: [...(journal.notices ?? []), ...notices].slice(-LIMITS.notices) };
}

/** The halted run that `retry` takes up, unless that is a rollout. A node drain since then makes no difference. */
export function haltedRunIn({ run, memory }: Journal, setUid: string): HaltedRun | undefined {
  if (run?.operation.kind === 'evict') return memory.haltedBeforeEvictions;
  if (run?.setUid !== setUid || run.record.result === 'succeeded' || rolloutOf(run)) return undefined;
  return { operation: run.operation, override: run.override, changes: run.record.changes };
}

/** Makes `run` the run under way. */
export function withStart(before: Journal, run: Run, notes: Note[], now: number): Journal {
  const journal = forSetUid(before, run.setUid);
  const last = journal.run;
  const history = last ? [...journal.history, recordOf(last)].slice(-LIMITS.history) : journal.history;
  const haltedBeforeEvictions = run.operation.kind === 'evict' ? haltedRunIn(journal, run.setUid) : undefined;
  const started: Journal = {
    ...journal,
    reserved: undefined,
    run: { ...run, after: journal.seq, state: { ...run.state, since: now } },
    memory: { ...journal.memory, pods: withoutPasses(journal.memory.pods), haltedBeforeEvictions },
    history: newest(history, LIMITS.historyBytes),
    events: eventsToKeep(journal),
  };
  return withEvents(started, run.record.id, notes, now);
}
