// The `finishing` state: gives back what the run has taken, and then reports its result.
import type { RunResult } from '../../../shared/run/record.js';
import type { StateOf } from '../model/run.js';
import { enterState } from '../model/transitions.js';
import { act, expiresAt, hasOwnSet, tell, waitFor, warn, withError, type Outcome, type Turn } from '../model/turn.js';
import { rulesOf } from '../operations/index.js';
import { forgetUndoneExclusions } from '../orders/exclusions.js';
import { wantedBudget } from '../safety/budget.js';
import { isSwitchedToOnDelete } from '../strategies/index.js';

/** The end waits this long for the controller, the proxies and the budget. The agent undoes the rest afterwards. */
const FINISH_MS = 15_000;

const RETENTION_REMEDY = 'set persistentVolumeClaimRetentionPolicy.whenDeleted back to Delete yourself';

const END_REASONS: Partial<Record<RunResult, string>> = { succeeded: 'RunSucceeded', aborted: 'RunAborted' };

/** Undefined once the run has no Job left to delete. */
export function deleteObsoleteJob({ run, obs }: Turn): Outcome | undefined {
  const name = run.obsoleteJob;
  if (name === undefined) return undefined;
  if (obs.job?.name !== name || obs.job.state !== 'absent') return act({ kind: 'delete-job', name });
  run.obsoleteJob = undefined;
  return undefined;
}

function notGivenBack(t: Turn): string | undefined {
  const [returning] = forgetUndoneExclusions(t);
  if (returning) return `${returning} is not yet included at every proxy`;
  const [prepared] = t.memory.orders.maintenance ?? [];
  if (prepared) return withError(t, `the database is still prepared for a restart of ${prepared.pod}`);
  // The run is over, so only a budget that the set has between runs is still wanted.
  const reopened = !hasOwnSet(t) || wantedBudget(t.obs, t.run) === t.obs.budgets.own?.minAvailable;
  return reopened ? undefined : 'the budget is not yet reopened';
}

export function finishRun(t: Turn, { since, result, summary }: StateOf<'finishing'>): Outcome {
  const { obs, run, now } = t;
  const { operation, record } = run;
  const rules = rulesOf(operation);
  const { action, waitingFor } = (hasOwnSet(t) ? rules.beforeEnd?.(t, operation, result) : undefined) ?? {};
  const until = expiresAt(t, since, FINISH_MS);
  // A write that keeps being refused must not keep the lock. But a switch to OnDelete must be undone now:
  // after the run it would be taken for the owner's choice.
  const refused = now >= until && obs.failedAction !== undefined;
  if (action && (!refused || (obs.set && isSwitchedToOnDelete(obs.set)))) return act(action);

  const setting = action?.kind === 'set-retention' ? 'retention policy' : 'update strategy';
  const pending = action ? withError(t, `the ${setting} could not be set`) : (notGivenBack(t) ?? waitingFor);
  if (now < until) {
    const outcome = deleteObsoleteJob(t) ?? (pending ? waitFor('tidy', pending, until) : undefined);
    if (outcome) return outcome;
  }
  if (obs.set?.mark === record.id && !refused) return act({ kind: 'unmark' });

  const sequel = action?.kind === 'set-retention' ? RETENTION_REMEDY : 'the agent keeps trying';
  if (pending) warn(t, 'TidyIncomplete', `${pending}; ${sequel}`);
  else
    for (const { pod } of t.memory.orders.exclusions)
      tell(t, 'StillExcluded', `${pod} stays excluded at the proxies until it is healthy`);
  run.record = { ...record, result, summary, endedAt: now };
  // The lock owns the Job, and takes it along.
  run.obsoleteJob = undefined;
  rules.onEnd?.(t, operation, result, summary);
  (result === 'succeeded' ? tell : warn)(t, END_REASONS[result] ?? 'RunFailed', summary, { result });
  return enterState(t, { name: 'done', since: now });
}
