// Whether a rollout has found an outage, and not caused it. Only then may it repair one pod while another is unproven.
import { outdated } from '../../model/observation.js';
import { targetRevision } from '../../model/run.js';
import type { WorkingTurn } from '../../model/turn.js';
import { isOutage } from '../../safety/pod-state.js';
import { canLose, hasLostQuorum } from '../../safety/quorum.js';
import { justCrashed } from '../../safety/restarts.js';
import { isBeingReplaced } from '../../tasks/replace.js';

/** Pods of a template that has failed may be Ready between their crashes. */
function isDown(t: WorkingTurn): boolean {
  const { obs, memory } = t;
  const failed = memory.revisions.flatMap(({ verdict, revision }) => (verdict === 'failed' ? [revision] : []));
  const pods = obs.pods.map((pod) => ({ ...pod, ready: pod.ready && !failed.includes(pod.revision) }));
  // So may pods that have just crashed. One alone may have had an accident.
  const onFailed = outdated(obs, targetRevision(t.run)).filter(({ revision }) => failed.includes(revision));
  const unsteady = [...new Set([...justCrashed(t), ...onFailed.map(({ name }) => name)])];
  const isBetweenCrashes = unsteady.length > 1 && !!obs.database && !canLose(obs.database, unsteady).ok;
  return isOutage({ ...obs, pods }) || hasLostQuorum(obs.database) || isBetweenCrashes;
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
  t.work.beganInOutage ??= isDown(t);
  t.work.beganInOutage ||= hasGoneDownUntouched(t);
}
