import { abandonStep, enterPhase } from '../model/transitions.js';
import { waitAtGate } from '../safety/gate-wait.js';
import { isBudgetChanging, shutGates } from '../safety/gates.js';
import type { TaskRules } from './task.js';

/** How long a pod stays excluded, and the budget closed, for a gate that shut in mid-step. */
const GATE_GRACE_MS = 10_000;

/** Every gate is open, and the budget is seen to leave room for the step. */
export const reserve: TaskRules<'reserve'> = {
  run(t, step) {
    const gates = shutGates(t, step);
    // Requests fail for as long as the pod stays excluded, so this gate gets no grace.
    const lastRoute = gates.find(({ gate }) => gate === 'last-route');
    if (lastRoute) return abandonStep(t, step, lastRoute.message);
    const [shut, ...later] = gates;
    if (!shut) {
      t.work.blockedSince = undefined;
      return undefined;
    }
    enterPhase(t, step, 'close');
    // An eviction's step may have begun on a budget that was changing, and that has turned out to have no room.
    const awaitsBudget = shut.gate === 'budget-closed' && (step.kind !== 'evict' || isBudgetChanging(t));
    const overdue = !awaitsBudget && t.now - step.since >= GATE_GRACE_MS;
    return overdue ? abandonStep(t, step, shut.message) : waitAtGate(t, step.pod, shut, later);
  },
};
