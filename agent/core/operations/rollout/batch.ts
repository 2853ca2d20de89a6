// Which pod a rollout adds to the steps under way. Pods are still taken away one by one, so there is one drain, one
// hand-over and one dry run at a time. What overlaps is the new pods' start, catch-up, soak and checks.
import { podNamed, slotName } from '../../model/observation.js';
import type { Rollout } from '../../model/operation.js';
import { taskOf, type Step, type StepPlan } from '../../model/step.js';
import type { WorkingTurn } from '../../model/turn.js';
import { whyTemplateIsUnfit } from '../../safety/downgrade.js';
import { shutGates } from '../../safety/gates.js';
import { isPauseAhead, mustPauseForLeader } from '../../safety/pause.js';
import { classify } from '../../safety/pod-state.js';
import { batchSize } from '../../strategies/index.js';
import { routineSteps } from './order.js';

/** Until its new pod exists, a dry run of the next could count on the same room in a quota. */
function isComingBack(t: WorkingTurn, step: Step): boolean {
  const pod = podNamed(t.obs, step.pod);
  if (!taskOf(step, 'replace')?.done || !pod || pod.uid === step.uid || pod.terminating) return false;
  return classify(t, pod) !== 'broken';
}

function hasRoom(t: WorkingTurn): boolean {
  const { obs, work, memory } = t;
  // The first pod of each attempt goes alone.
  if (work.completed === 0 || work.steps.length >= batchSize(t)) return false;
  // An eviction, like a pause, gets its turn only once no step is under way.
  if (obs.evictions.length > 0 || isPauseAhead(t)) return false;
  // The notice of a restart may be one setting of the whole database, which the end of either step would undo.
  if (memory.orders.maintenance) return false;
  // What refuses one new pod is likely to refuse the others.
  if (Object.keys(obs.refusedPods ?? {}).length > 0) return false;
  return work.steps.every((step) => isComingBack(t, step)) && whyTemplateIsUnfit(t) === undefined;
}

/** A pod that cannot go now waits for no gate: it is considered again at each turn, and may end up going alone. */
export function nextInBatch(t: WorkingTurn, operation: Rollout): StepPlan | undefined {
  if (!hasRoom(t)) return undefined;
  return routineSteps(t, operation).find(({ kind, index }) => {
    const pod = slotName(t.obs.set, index);
    return !t.work.abandoned?.[pod] && !mustPauseForLeader(t, pod) && shutGates(t, { kind, pod }).length === 0;
  });
}
