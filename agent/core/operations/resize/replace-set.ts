// Kubernetes refuses to change a claim template, so the set is deleted without its pods and created again. The journal
// holds a copy of it from before the deletion until the run ends.
import { journalName } from '../../../../shared/names.js';
import { amountOf } from '../../../../shared/quantity.js';
import { outdated, type LiveObservation, type SetView } from '../../model/observation.js';
import type { Resize } from '../../model/operation.js';
import { finish } from '../../model/transitions.js';
import { act, expiresAt, halt, hasOwnSet, hasSucceeded, tell, waitFor, warn, withError } from '../../model/turn.js';
import type { LiveTurn, Outcome, Turn } from '../../model/turn.js';
import { pendingChangeRemedy } from '../../safety/checks.js';

type Replacing = NonNullable<Resize['replacing']>;

/** How long a write is tried again. A right that was granted for the run takes a moment to count. */
export const REFUSAL_MS = 60_000;

/** The old set may be gone at any moment, and the new one is not yet as it was. */
export const isReplacing = (_: Turn, { replacing }: Resize): boolean => replacing !== undefined;

/** A new set knows no earlier revision, so it would bring a lost pod back on a template that nobody has rolled. */
export const pendingChange = (obs: LiveObservation): string | undefined =>
  obs.set.observed && outdated(obs).length > 0 ? `${obs.name} has a template change that is pending` : undefined;

function deleteOld(t: Turn, set: SetView, replacing: Replacing): Outcome {
  replacing.version = set.version;
  if (set.terminating) return waitFor('orphan', `Kubernetes is deleting ${set.name} and leaving its pods`);
  const pending = pendingChange({ ...t.obs, set });
  if (pending) {
    const message = `the claims have grown, but ${pending}`;
    return halt(
      { reason: 'RevisionChanged', message },
      (resume) => `${pendingChangeRemedy(set.name)} Then run ${resume}.`,
    );
  }
  const until = expiresAt(t, replacing.since, REFUSAL_MS);
  // Only after a refusal: a deletion that got no answer may still arrive, and then the run must be there.
  if (t.now >= until && (t.obs.failedAction?.refused || !set.observed)) {
    const message = withError(t, `the claims have grown, but ${set.name} could not be deleted to be created again`);
    return halt({ reason: 'ResizeRefused', message });
  }
  if (set.deletesVolumes.whenDeleted) return act({ kind: 'set-retention', whenDeleted: 'Retain' });
  // A controller that has not seen Retain could make the set the owner of a claim again, just as the set goes.
  if (!set.observed) return waitFor('controller', 'the StatefulSet controller has yet to see the change', until);
  return act({ kind: 'orphan-set' });
}

/** It has no time-out, since giving up would leave the pods without a set. */
function createNew(t: Turn, replacing: Replacing): Outcome {
  const { name, failedAction } = t.obs;
  const isStuck =
    failedAction?.kind === 'recreate-set' &&
    (failedAction.refused || t.now >= expiresAt(t, failedAction.since, REFUSAL_MS));
  if (isStuck && !replacing.toldOfCopy) {
    replacing.toldOfCopy = true;
    const copy = `kubectl get configmap ${journalName(name)} -o jsonpath='{.data.journal}' | jq .manifest`;
    const remedy =
      'Its pods are running, and the agent keeps trying. To create it yourself, pipe this to kubectl create';
    warn(t, 'SetNotRecreated', `${withError(t, `${name} could not be created again`)}. ${remedy}`, { lines: [copy] });
  }
  return act({ kind: 'recreate-set' });
}

function chartAdvice({ volume, size, source }: Resize): string {
  const where = source === 'Helm' ? "the chart's values, where it is often persistence.size" : 'its manifest or chart';
  return `Now give claim template ${volume} the size ${size} in ${where}: until then, Kubernetes refuses ${source ? `each upgrade by ${source}` : 'to apply that'}.`;
}

/** The new set is created pinned, in case admission changes its template. */
function restoreNew(t: LiveTurn, resize: Resize, replacing: Replacing, createdAt: number): Outcome {
  const { obs, run, now } = t;
  const restore = { kind: 'restore-managers', key: `managers/${run.record.id}` } as const;
  const until = expiresAt(t, createdAt, REFUSAL_MS);
  if (now < until) {
    if (!obs.set.observed) return waitFor('controller', 'the StatefulSet controller has yet to take the pods', until);
    if (replacing.deletesVolumes && !obs.set.deletesVolumes.whenDeleted)
      return act({ kind: 'set-retention', whenDeleted: 'Delete' });
    const { pinned, adopted } = obs.set;
    if (pinned && !adopted && !replacing.wasPinned && outdated(obs).length === 0) return act({ kind: 'unpin' });
    // The managers come last, since any other write takes a field from them.
    if (!hasSucceeded(t, restore)) return act(restore);
  } else if (!hasSucceeded(t, restore)) {
    warn(t, 'ManagersNotRestored', withError(t, 'A server-side apply of the new set may meet conflicts with dbops'));
  }
  return finish(t, 'succeeded', `Volume ${resize.volume} has ${resize.size}. ${chartAdvice(resize)}`);
}

export function replaceSet(t: Turn, resize: Resize, replacing: Replacing): Outcome | undefined {
  const { obs, run, now } = t;
  const { set } = obs;
  if (replacing.createdAt !== undefined)
    return hasOwnSet(t) ? restoreNew(t, resize, replacing, replacing.createdAt) : undefined;
  if (!set) return createNew(t, replacing);
  if (set.uid === replacing.oldUid) return deleteOld(t, set, replacing);

  if (set.mark !== run.record.id) {
    const size = set.claimSizes[resize.volume];
    if (amountOf(size) >= amountOf(resize.size))
      return finish(t, 'succeeded', `Volume ${resize.volume} has ${resize.size}. Someone else created the set again.`);
    const message = `the claims have grown, but someone else has created ${set.name} again with ${size ?? 'no volume'}`;
    return halt({ reason: 'SetRecreated', message }, () => `${chartAdvice(resize)} Then resize it again.`);
  }
  run.setUid = set.uid;
  replacing.createdAt = now;
  tell(t, 'SetReplaced', `${set.name} is created again, and takes its pods back`);
  return 'again';
}
