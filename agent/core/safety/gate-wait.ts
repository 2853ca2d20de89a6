// How long a run waits at a shut gate, and what it says meanwhile.
import type { GateName } from '../../../shared/run/gates.js';
import { stepOn } from '../model/run.js';
import { expiresAt, halt, type Outcome, type WorkingTurn } from '../model/turn.js';
import { controllerPatience } from './availability.js';
import { isBudgetChanging, siblingAtWork, type ShutGate } from './gates.js';

/** Every step waits a moment for this, so it is not worded as trouble. */
const isClosingBudget = (t: WorkingTurn, pod: string, gate: GateName): boolean =>
  gate === 'budget-closed' && stepOn(t.run, pod)?.kind !== 'evict' && !t.obs.budgets.error && isBudgetChanging(t);

/**
 * Waits at a shut gate. Only gates that someone else is expected to open have no time limit. A halt also names the `later`
 * gates that are shut, since the first may have shut only just now.
 */
export function waitAtGate(t: WorkingTurn, pod: string, { gate, message }: ShutGate, later: ShutGate[] = []): Outcome {
  const { work, now } = t;
  // A step in another part of the database shuts other gates too, while its pod is away.
  const unlimited = gate === 'foreign-budget' || gate === 'window' || siblingAtWork(t) !== undefined;
  work.blockedSince = unlimited ? undefined : (work.blockedSince ?? now);
  const until = work.blockedSince === undefined ? undefined : expiresAt(t, work.blockedSince, controllerPatience(t));
  if (until === undefined || now < until) {
    const opening = isClosingBudget(t, pod, gate) ? `closing the budget before ${pod} goes` : `${pod} must wait`;
    return { wait: { key: `gate/${gate}/${pod}`, gate, message: `${opening}: ${message}`, until } };
  }
  const others = later.map((other) => `; gate ${other.gate} is shut too: ${other.message}`).join('');
  return halt(
    { reason: 'GateShut', message: `gate ${gate} stayed shut for ${pod}: ${message}${others}` },
    (resume) => `Fix that and run ${resume}, with --skip-gate ${gate} if you accept the risk.`,
  );
}
