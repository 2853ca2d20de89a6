// The states between a failed attempt and the work that follows it: `remediating` and `backing-off`.
import { formatDuration } from '../../../../shared/duration.js';
import type { Rollout, RolloutKind } from '../../model/operation.js';
import type { StateOf } from '../../model/run.js';
import { enterState, finish } from '../../model/transitions.js';
import {
  act,
  expiresAt,
  halt,
  hasOwnSet,
  isWait,
  timeoutOf,
  tell,
  waitFor,
  withError,
  type Outcome,
  type Turn,
} from '../../model/turn.js';
import { siblingAtWork } from '../../safety/gates.js';
import { waitIfPaused } from '../../safety/pause.js';
import { strategyOf } from '../../strategies/index.js';
import { beginWork, causeOf, retryAs } from './attempts.js';
import { isRewriteOf, useStoredTemplate } from './rewritten.js';

const BACKOFF_MS = { first: 5000, most: 300_000 };

export const templateFor = ({ previous, goal }: Rollout, next: RolloutKind): string =>
  next === 'rollback' ? (previous ?? goal) : goal;

/** A caller proves the right to resume by a write to the set, so with no set a pause could never end. */
const pauseWhileSetExists = (t: Turn): Outcome | undefined => t.obs.set && waitIfPaused(t);

function haltAfterTimeout(t: Turn, what: string): Outcome | undefined {
  if (t.now < expiresAt(t, t.run.state.since, timeoutOf(t, 'readyTimeout'))) return undefined;
  return halt({ reason: 'RemediationStuck', message: withError(t, `${what} within readyTimeout`) });
}

function backOff(t: Turn, { retriesUsed }: Rollout, { since, next }: StateOf<'backing-off'>): Outcome {
  const paused = next === 'install' ? undefined : waitIfPaused(t);
  if (paused) return paused;
  const delay = Math.min(BACKOFF_MS.most, BACKOFF_MS.first * 2 ** Math.max(0, retriesUsed - 1));
  const until = since + delay;
  if (t.now < until)
    return waitFor('backoff', `backing off for ${formatDuration(delay)} before the next ${next}`, until);
  const attempt = t.run.record.attempt + 1;
  tell(t, 'Retrying', next === 'rollback' ? 'Trying the rollback again' : `Starting attempt ${attempt}`);
  return enterState(t, { name: 'remediating', since: t.now, next });
}

/** Gives the set the template of the rollback or of the next attempt, and creates it again for an install. */
function writeTemplate(t: Turn, operation: Rollout, next: RolloutKind): Outcome {
  const { set } = t.obs;
  const { run, memory } = t;
  const template = templateFor(operation, next);
  if (next === 'install' && set) {
    if (set.mark !== run.record.id)
      return halt({ reason: 'SetRecreated', message: 'someone else has created the set again' });
    run.setUid = set.uid;
    // The new set has no earlier revision.
    operation.previous = undefined;
    memory.lastRollout = undefined;
  }
  if (set?.hash === template) return beginWork(t, operation, next, template);
  if (hasOwnSet(t) && t.obs.set.hash !== operation.target && isRewriteOf(t.obs.set, template)) {
    useStoredTemplate(t, operation, template, `the template of the ${next}`);
    return 'again';
  }
  return (
    pauseWhileSetExists(t) ??
    haltAfterTimeout(t, 'the template could not be written') ??
    act({ kind: set ? 'write-template' : 'create-set', template })
  );
}

function deleteSet(t: Turn, state: StateOf<'remediating'>): Outcome {
  if (t.obs.set?.deletesVolumes.whenDeleted) {
    return halt({ reason: 'VolumesAtRisk', message: 'an uninstall would now delete volumes, so it was not done' });
  }
  const paused = waitIfPaused(t);
  if (paused) return paused;
  // Its members vote in the other part's quorum too.
  const message = siblingAtWork(t);
  // That wait has no limit, so the time-out starts after it.
  if (state.waitsForSibling && !message) state.since = t.now;
  state.waitsForSibling = message ? true : undefined;
  if (message) {
    const gate = 'shared-quorum';
    return { wait: { key: `gate/${gate}`, gate, message: `the uninstall must wait: ${message}` } };
  }
  return haltAfterTimeout(t, 'the set could not be deleted') ?? act({ kind: 'delete-set' });
}

function uninstall(t: Turn, operation: Rollout, state: StateOf<'remediating'>): Outcome {
  if (t.obs.set?.uid === t.run.setUid) return deleteSet(t, state);
  const { set, pods } = t.obs;
  if (!set && pods.length > 0) {
    const message = `still shutting down: ${pods.map(({ name }) => name).join(', ')}`;
    return haltAfterTimeout(t, 'the pods did not end') ?? waitFor('uninstall', message);
  }
  operation.remediated = 'uninstall';
  t.memory.pods = {};
  if (operation.remediation?.last !== false) {
    const summary = `Uninstalled, because ${causeOf(t)}. The volumes are kept. To install it again, pass its manifest to a rollout with -f.`;
    return finish(t, 'uninstalled', summary);
  }
  tell(t, 'Uninstalled', 'The StatefulSet is gone, and its volumes are kept');
  retryAs(t, operation, 'install');
  // The install's remediation takes over, with a count of its own.
  if (operation.kind === 'upgrade') operation.retriesUsed = 0;
  return 'again';
}

export function remediate(
  t: Turn,
  operation: Rollout,
  state: StateOf<'remediating'> | StateOf<'backing-off'>,
): Outcome {
  const outcome =
    state.name === 'backing-off'
      ? backOff(t, operation, state)
      : state.next === 'uninstall'
        ? uninstall(t, operation, state)
        : writeTemplate(t, operation, state.next);
  if (!isWait(outcome) || !hasOwnSet(t)) return outcome;
  // While a remediation waits, someone may lower the partition, or apply the next attempt's template early.
  const { set } = t.obs;
  const { target, revision } = operation;
  const strategy = strategyOf(set);
  const pin = set.hash === target && revision ? strategy.holdBack(t.obs, revision) : strategy.holdAll(set);
  return pin ? act(pin) : outcome;
}
