// After its last restart, a run has leadership spread again. The pods are well by then, so a failure is only a warning.
import { act, expiresAt, hasSucceeded, tell, warn, withError } from '../model/turn.js';
import type { EngineCall, Outcome, WorkingTurn } from '../model/turn.js';

const GIVE_UP_MS = 60_000;

/** Undefined once there is nothing left to spread. */
export function rebalance(t: WorkingTurn): Outcome | undefined {
  const { run, now } = t;
  // A switchover says itself where leadership is to be.
  if (!run.rebalance || run.operation.kind === 'switchover') return undefined;
  const since = (run.rebalance.since ??= now);
  const { leaders } = run.rebalance;
  const call: EngineCall = { kind: 'rebalance', key: `rebalance/${since}`, leaders, engine: run.policy.engine };
  if (hasSucceeded(t, call)) tell(t, 'Rebalanced', 'The leaders are spread over the pods again');
  else if (now < expiresAt(t, since, GIVE_UP_MS)) return act(call);
  else warn(t, 'RebalanceFailed', withError(t, 'The leaders could not be spread over the pods again'));
  run.rebalance = undefined;
  return undefined;
}
