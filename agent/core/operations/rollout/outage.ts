// Whether a rollout has found an outage, and not caused it. Only then may it repair one pod while another is unproven.
import { outdated, type PodView } from '../../model/observation.js';
import { targetRevision } from '../../model/run.js';
import type { WorkingTurn } from '../../model/turn.js';
import { classify, isOutage } from '../../safety/pod-state.js';
import { canLose, hasLostQuorum } from '../../safety/quorum.js';
import { justCrashed } from '../../safety/restarts.js';
import { hasRequestedReplacement } from '../../tasks/replace.js';

const isOnFailedTemplate = ({ memory }: WorkingTurn, pod: PodView): boolean =>
  memory.revisions.some(({ verdict, revision }) => verdict === 'failed' && revision === pod.revision);

/** A pod of a template that has failed may be Ready between its crashes, so it does not count as serving. */
function servesNothing(t: WorkingTurn): boolean {
  const pods = t.obs.pods.map((pod) => ({ ...pod, ready: pod.ready && !isOnFailedTemplate(t, pod) }));
  return isOutage({ ...t.obs, pods });
}

/**
 * The quorum rests on old pods that are likely to crash again. One such pod may have had an accident, unless another is
 * broken beside it.
 */
function isBetweenCrashes(t: WorkingTurn): boolean {
  const { obs, run } = t;
  const old = outdated(obs, targetRevision(run));
  const crashed = justCrashed(t);
  const unsteady = old.filter((pod) => crashed.includes(pod.name) || isOnFailedTemplate(t, pod));
  const unwell = old.filter((pod) => unsteady.includes(pod) || classify(t, pod) === 'broken').map(({ name }) => name);
  return unsteady.length > 0 && unwell.length > 1 && !!obs.database && !canLose(obs.database, unwell).ok;
}

const hasCrashCostQuorum = ({ obs, run }: WorkingTurn): boolean =>
  hasLostQuorum(obs.database) && outdated(obs, targetRevision(run)).some(({ running, crash }) => !running && crash);

/** What the run finds at its start counts, and so do the old pods' crashes until it has replaced one. */
export function noteOutage(t: WorkingTurn): void {
  const { work } = t;
  work.beganInOutage ??= servesNothing(t) || hasLostQuorum(t.obs.database);
  const isUntouched = work.completed === 0 && !work.steps.some((step) => hasRequestedReplacement(t, step));
  work.beganInOutage ||= isUntouched && (hasCrashCostQuorum(t) || isBetweenCrashes(t));
}
