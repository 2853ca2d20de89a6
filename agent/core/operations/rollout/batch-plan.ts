// What a plan says of `rollout.maxUnavailable`, and of the switch to OnDelete.
import type { Finding } from '../../../../shared/protocol/views.js';
import { warning } from '../../../../shared/warning.js';
import { outdated, slots } from '../../model/observation.js';
import type { Rollout } from '../../model/operation.js';
import { hasSeat } from '../../model/topology.js';
import type { WorkingTurn } from '../../model/turn.js';
import { switchesToDeletion } from '../../strategies/index.js';

function whyOneAtATime({ obs: { set, database } }: WorkingTurn): string | undefined {
  if (!set.parallel) return 'under podManagementPolicy OrderedReady, Kubernetes creates them one by one';
  if (database?.groups.length === 0) return 'the database does not say which members depend on each other';
  const whole = database?.groups.find((group) => slots(set).every((pod) => hasSeat(group, pod)));
  return whole && `all are among the ${whole.name}, and two of one group never go together`;
}

export function checkBatches(t: WorkingTurn): Finding[] {
  const { maxUnavailable } = t.run.policy.rollout;
  if (maxUnavailable === 1) return [];
  const why = whyOneAtATime(t);
  if (why) return [warning('batch', `rollout.maxUnavailable is ${maxUnavailable}, but pods go one at a time: ${why}.`)];
  const message = `With no engine, dbops cannot tell whether the rest can do without ${maxUnavailable} pods at once.`;
  return t.obs.database ? [] : [warning('batch', message)];
}

export function checkStrategySwitch(t: WorkingTurn, { source }: Rollout): Finding[] {
  if (!source || !switchesToDeletion(t)) return [];
  const message = `If ${source} puts RollingUpdate back in mid-run, only dbops's webhook keeps Kubernetes from restarting a pod.`;
  return [warning('strategy', message, 'Without the webhook, do not apply the set until the run has ended.')];
}

export function describeBatches(t: WorkingTurn, { revision }: Rollout): string[] | undefined {
  const { maxUnavailable } = t.run.policy.rollout;
  const count = outdated(t.obs, revision).length;
  const lines: string[] = [];
  if (count > 0 && switchesToDeletion(t)) lines.push('switch the set to OnDelete until the run ends');
  if (count > 2 && maxUnavailable > 1 && !whyOneAtATime(t)) {
    const groups = t.obs.database ? ', never two of one group' : '';
    lines.push(`replace the first pod alone, and then up to ${maxUnavailable} at once${groups}`);
  }
  return lines.length > 0 ? lines : undefined;
}
