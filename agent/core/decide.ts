import type { Wait } from '../../shared/protocol/views.js';
import type { SetMemory } from './model/memory.js';
import type { Observation } from './model/observation.js';
import { isActive, type Run } from './model/run.js';
import { expiresAt, halt, hasOwnSet, isWait, timeoutOf, waitFor, withError } from './model/turn.js';
import type { Action, EngineCall, Note, Outcome, ProxyOrder, Turn, WorkingTurn } from './model/turn.js';
import { recordWait } from './model/waits.js';
import { rulesOf } from './operations/index.js';
import { forgetUndoneExclusions, proxyOrders } from './orders/exclusions.js';
import { callsToIntroduce } from './orders/introductions.js';
import { reclaimLateOrders, watchForLateCopy } from './orders/late.js';
import { callsToEndMaintenance } from './orders/maintenance.js';
import { forgetUnreadableProxies, recordProxies } from './orders/proxies.js';
import { learnVersions } from './safety/downgrade.js';
import { answerEvictions, advanceEvictions, type EvictionAnswer } from './states/evicting.js';
import { onAbort, onFail, onHalt } from './states/failure.js';
import { deleteObsoleteJob, finishRun } from './states/finishing.js';
import { work } from './states/working.js';
import { delaysAbort } from './tasks/index.js';
import { drainAgainAfter } from './tasks/routing.js';

/** What a decision starts from, and what it leaves. */
export interface Progress {
  run: Run;
  memory: SetMemory;
}

/** `run`, `memory` and `notes` are to be journalled before anything is done that takes something away. */
export interface Decision extends Progress {
  notes: Note[];
  /** Release the recorded hold, before all else. */
  release: boolean;
  /** For the proxies, beside the action: one that refuses must not stall the run. */
  orders: ProxyOrder[];
  /** For the engine, beside the action in the same way. */
  calls: EngineCall[];
  answers: EvictionAnswer[];
  action?: Action;
  wait?: Wait;
}

/** Far more than a run needs on one observation: it bounds a fault, and the next turn goes on. */
const MAX_MOVES = 500;

function asWorking(t: Turn): WorkingTurn | undefined {
  const { state } = t.run;
  return state.name === 'working' && hasOwnSet(t) ? { ...t, work: state } : undefined;
}

/** Setting the partition comes before all else, so a set that refuses it would otherwise keep the run for ever. */
function haltOnRefusedPin(t: Turn, outcome: Outcome): Outcome {
  const { failedAction } = t.obs;
  const pins = outcome !== 'again' && 'action' in outcome && outcome.action.kind === 'pin';
  if (!pins || failedAction?.kind !== 'pin' || t.now < expiresAt(t, failedAction.since, timeoutOf(t, 'readyTimeout')))
    return outcome;
  return halt({ reason: 'PinFailed', message: withError(t, 'the partition could not be set within readyTimeout') });
}

const setDeleted = (): Outcome =>
  halt(
    { reason: 'SetDeleted', message: 'the StatefulSet was deleted in mid-run' },
    () => 'To create it again, pass its manifest to a rollout with -f.',
  );

const mustGoOn = (t: Turn, atWork: WorkingTurn | undefined): boolean =>
  !!rulesOf(t.run.operation).delaysAbort?.(t, t.run.operation) ||
  !!atWork?.work.steps.some((step) => delaysAbort(atWork, step));

function move(t: Turn): Outcome {
  const { state, controls, operation } = t.run;
  const { hold } = t.memory.orders;
  const until = hold && expiresAt(t, hold.since, timeoutOf(t, 'proxyTimeout'));
  if (until && t.now < until) return waitFor('release', 'releasing the hold', until);
  if (state.name === 'finishing') return finishRun(t, state);

  const atWork = asWorking(t);
  if (controls.abort !== undefined && !mustGoOn(t, atWork)) return onAbort(t, controls.abort);
  const evicting = controls.abort === undefined ? advanceEvictions(t) : undefined;
  if (evicting && !isWait(evicting)) return evicting;
  const outcome =
    deleteObsoleteJob(t) ??
    rulesOf(operation).guard?.(t, operation) ??
    (atWork ? work(atWork, evicting) : setDeleted());
  return evicting && isWait(outcome) ? evicting : haltOnRefusedPin(t, outcome);
}

/** Moves the run on until it needs an action or must wait. */
function advance(t: Turn): Pick<Decision, 'action' | 'wait'> {
  for (let moves = 0; t.run.state.name !== 'done' && moves < MAX_MOVES; moves++) {
    let outcome = move(t);
    if (outcome !== 'again' && 'fail' in outcome) outcome = onFail(t, outcome);
    if (outcome !== 'again' && 'halt' in outcome) outcome = onHalt(t, outcome);
    if (outcome !== 'again' && ('action' in outcome || 'wait' in outcome)) return outcome;
  }
  return {};
}

/** What to do next, or what to wait for. Pure. After the run's end it still serves to undo what is left at the proxies. */
export function decide(obs: Observation, before: Progress, now: number): Decision {
  // The policy is large and never changes, so it is shared.
  const { policy, ...changing } = before.run;
  const copy = structuredClone({ run: changing, memory: before.memory });
  const t: Turn = { obs, run: { ...copy.run, policy }, memory: copy.memory, now, notes: [] };
  const { orders } = t.memory;
  if (obs.holdReleased && orders.hold) {
    watchForLateCopy(t, { holdAt: orders.hold.at });
    orders.hold = undefined;
  }
  reclaimLateOrders(t);
  forgetUnreadableProxies(t);
  // A release now would end the other set's hold too.
  const release = orders.hold !== undefined && !obs.heldFor;
  forgetUndoneExclusions(t);
  learnVersions(t);

  const next = advance(t);
  recordWait(t, next.wait);
  // A step that has just ended must not leave an exclusion that could be given again.
  forgetUndoneExclusions(t);
  const toProxies = proxyOrders(t);
  drainAgainAfter(t, toProxies);
  recordProxies(t);
  // An introduction takes time, and must not come between a fresh read and what was decided on it.
  const onlyWaits = !next.action && toProxies.length === 0;
  const calls = [...callsToEndMaintenance(t), ...(onlyWaits ? callsToIntroduce(t) : [])];
  const answers = isActive(t.run) && hasOwnSet(t) ? answerEvictions(t, next.wait?.message) : [];
  return { run: t.run, memory: t.memory, notes: t.notes, release, orders: toProxies, calls, answers, ...next };
}
