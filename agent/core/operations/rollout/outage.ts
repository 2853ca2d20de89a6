// Whether a rollout has found an outage, and not caused it. Only then may it repair one pod while another is unproven.
import { outdated, type PodView } from '../../model/observation.js';
import { targetRevision } from '../../model/run.js';
import type { WorkingTurn } from '../../model/turn.js';
import { isOutage } from '../../safety/pod-state.js';
import { canLose, hasLostQuorum } from '../../safety/quorum.js';
import { justCrashed } from '../../safety/restarts.js';
import { isBeingReplaced } from '../../tasks/replace.js';

const isOnFailedTemplate = ({ memory }: WorkingTurn, pod: PodView): boolean =>
  memory.revisions.some(({ verdict, revision }) => verdict === 'failed' && revision === pod.revision);

/** A pod of a template that has failed may be Ready between its crashes, so it does not count as serving. */
function servesNothing(t: WorkingTurn): boolean {
  const pods = t.obs.pods.map((pod) => ({ ...pod, ready: pod.ready && !isOnFailedTemplate(t, pod) }));
  return isOutage({ ...t.obs, pods });
}

/** The quorum rests on old pods that are likely to crash again. One such pod alone may have had an accident. */
function isBetweenCrashes(t: WorkingTurn): boolean {
  const { obs, run } = t;
  const crashed = justCrashed(t);
  const unsteady = outdated(obs, targetRevision(run))
    .filter((pod) => crashed.includes(pod.name) || isOnFailedTemplate(t, pod))
    .map(({ name }) => name);
  return unsteady.length > 1 && !!obs.database && !canLose(obs.database, unsteady).ok;
}

/** An old pod's crash has cost the quorum, before the run has replaced any pod. */
function hasGoneDownUntouched(t: WorkingTurn): boolean {
  const { obs, run, work } = t;
  if (work.completed > 0 || work.steps.some((step) => isBeingReplaced(t, step))) return false;
  return (
    hasLostQuorum(obs.database) && outdated(obs, targetRevision(run)).some(({ running, crash }) => !running && crash)
  );
}

export function noteOutage(t: WorkingTurn): void {
  t.work.beganInOutage ??= servesNothing(t) || hasLostQuorum(t.obs.database) || isBetweenCrashes(t);
  t.work.beganInOutage ||= hasGoneDownUntouched(t);
}
