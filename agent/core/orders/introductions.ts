// Members that have restarted together may not find each other. They are told once, and no gate depends on the outcome.
import { isActive } from '../model/run.js';
import { hasSucceeded, type EngineCall, type Turn } from '../model/turn.js';

export function callsToIntroduce(t: Turn): EngineCall[] {
  const stale = t.obs.database?.staleAddresses ?? [];
  if (stale.length === 0 || !isActive(t.run)) return [];
  const call: EngineCall = { kind: 'introduce', key: `introduce/${stale.join()}`, engine: t.run.policy.engine };
  return hasSucceeded(t, call) ? [] : [call];
}
