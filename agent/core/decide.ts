import type { Wait } from '../../shared/protocol/views.js';
import type { Run } from '../../shared/run/state.js';
import { finish, halt, takeUp } from './failure.js';
import { before, clearJob, test } from './jobs.js';
import { lookOutFor, reclaimLateOrders } from './late.js';
import type { Observation } from './observation.js';
import { pause } from './pause.js';
import { holdBack, pinAll } from './pin.js';
import { backoff, nextTarget, replan, uninstall, write } from './remediation.js';
import { isInFlight } from './replace.js';
import { roll } from './roll.js';
import { proxyOrders, sweepExclusions } from './routing.js';
import { scale } from './scale.js';
import { sawSet, tidy } from './tidy.js';
import {
  act,
  conflictOf,
  due,
  limit,
  waitFor,
  withError,
  type Action,
  type AnyTurn,
  type Next,
  type Note,
  type ProxyOrder,
  type Turn,
} from './turn.js';

export interface Decision {
  /** To journal, with `notes`, before anything below is done. */
  run: Run;
  notes: Note[];
  /** Release the journalled hold, before all else. */
  release: boolean;
  /** For the proxies, beside the action: one that refuses must not stall the run. */
  orders: ProxyOrder[];
  action?: Action;
  wait?: Wait;
}

/** An election looks like a conflict for a moment. */
const CONFLICT_MS = 10_000;
/** Far more than a sound run needs on one observation: it bounds a fault, and the next turn goes on. */
const MAX_MOVES = 500;

function haltOnConflict(t: Turn): Next | undefined {
  const { run } = t;
  const conflict = conflictOf(t);
  run.conflictSince = conflict ? (run.conflictSince ?? t.now) : undefined;
  if (!conflict || t.now - (run.conflictSince ?? t.now) < CONFLICT_MS) return undefined;
  const newcomer = run.step?.judged ? run.step.pod : undefined;
  return halt(
    t,
    { reason: 'Conflict', message: conflict, pod: newcomer },
    `dbops picks no winner. Make the members one cluster again, then run ${takeUp(t)}.`,
  );
}

/** A pod that is about to go, or a member that has left and still has its pod, is no point at which to stop. */
const mayStop = (t: AnyTurn): boolean => !sawSet(t) || !(isInFlight(t) || t.run.step?.phase === 'leave');

function onSet(t: Turn): Next {
  const { run, obs } = t;
  if (run.action === 'scale') return haltOnConflict(t) ?? scale(t);
  const expected = [run.target, ...(run.stage === 'write' || run.stage === 'backoff' ? [nextTarget(t)] : [])];
  if (!expected.includes(obs.set.hash)) return replan(t);
  if (run.stage === 'roll') return haltOnConflict(t) ?? roll(t);
  if (run.stage === 'test') return test(t);
  if (run.stage === 'before') {
    // No pod may move while a backup runs.
    const pin = pinAll(obs);
    return pin ? act(pin) : before(t);
  }
  const next = run.stage === 'uninstall' ? uninstall(t) : run.stage === 'write' ? write(t) : (pause(t) ?? backoff(t));
  if (next === 'again' || 'action' in next) return next;
  // While a remediation waits, someone may lower the partition, or apply the next attempt's template early.
  const pin = obs.set.hash === run.target && run.revision ? holdBack(obs, run.revision) : pinAll(obs);
  return pin ? act(pin) : next;
}

/** Setting the partition comes before all else, so a set that refuses it would otherwise keep the run for ever. */
function haltOnRefusedPin(t: Turn, next: Next): Next {
  const refused = next !== 'again' && 'action' in next && next.action.kind === 'pin' && t.obs.actionError !== undefined;
  t.run.refusedSince = refused ? (t.run.refusedSince ?? t.now) : undefined;
  if (t.run.refusedSince === undefined || t.now < due(t, t.run.refusedSince, limit(t, 'readyTimeout'))) return next;
  return halt(t, { reason: 'PinFailed', message: withError(t, 'the partition could not be set within readyTimeout') });
}

function move(t: AnyTurn): Next {
  const { run } = t;
  const until = run.hold && due(t, run.hold.since, limit(t, 'proxyTimeout'));
  if (until && t.now < until) return waitFor('release', 'releasing the hold', until);
  if (run.stage === 'tidy') return tidy(t);
  if (run.abort !== undefined && mayStop(t)) {
    return finish(t, 'aborted', `Aborted ${run.abort}. Take it up again with ${takeUp(t)}.`);
  }
  const cleanUp = run.job?.over ? clearJob(t) : undefined;
  if (cleanUp) return cleanUp;
  if (run.stage === 'uninstall' && !sawSet(t)) return uninstall(t);
  if (run.next === 'install') return run.stage === 'backoff' ? backoff(t) : write(t);
  if (sawSet(t)) return haltOnRefusedPin(t, onSet(t));
  const message = 'the StatefulSet was deleted in mid-run';
  return halt(t, { reason: 'SetDeleted', message }, 'Create it again with `kubectl dbops rollout -f FILE`.');
}

/** What to do next, or what to wait for. Pure. It also serves a run that has ended, for what that left at the proxies. */
export function decide(obs: Observation, run: Run, now: number): Decision {
  const t: AnyTurn = {
    obs,
    run: { ...structuredClone({ ...run, policy: undefined }), policy: run.policy },
    now,
    notes: [],
  };
  if (obs.released) {
    lookOutFor(t, { hold: t.run.hold !== undefined });
    t.run.hold = undefined;
  }
  reclaimLateOrders(t);
  // It would end the other set's hold too.
  const release = t.run.hold !== undefined && !obs.heldFor;
  sweepExclusions(t);

  let next: Next = 'again';
  for (let moves = 0; next === 'again' && t.run.stage !== 'done' && moves < MAX_MOVES; moves++) next = move(t);
  return { run: t.run, notes: t.notes, release, orders: proxyOrders(t), ...(next === 'again' ? {} : next) };
}
