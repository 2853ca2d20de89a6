// The task that gives the database notice of a restart. ../orders/maintenance.ts undoes it.
import { memberIn, podNamed } from '../model/observation.js';
import { enterPhase } from '../model/transitions.js';
import { act, expiresAt, halt, hasSucceeded, timeoutOf, tell, withError } from '../model/turn.js';
import { maintenanceCall } from '../orders/maintenance.js';
import type { TaskRules } from './task.js';

const GIVE_UP_MS = 60_000;

export const maintenance: TaskRules<'maintenance'> = {
  run(t, step, task) {
    const { obs, run, memory, now } = t;
    const { pod } = step;
    if (task.done || !obs.database?.hasMaintenance || podNamed(obs, pod)?.terminating) return undefined;
    const orders = memory.orders.maintenance ?? [];
    const given = orders.find((order) => order.pod === pod && order.since >= step.startedAt);
    // A member that does not serve has nothing to give up.
    if (!given && !['healthy', 'lagging'].includes(memberIn(obs, pod)?.health ?? '')) return undefined;

    const order = given ?? { pod, since: now, engine: run.policy.engine };
    // It takes the place of an earlier step's order for the pod, since one call undoes both.
    memory.orders.maintenance = [...orders.filter((other) => other.pod !== pod), order];
    const call = maintenanceCall('begin', order);
    if (hasSucceeded(t, call)) {
      task.done = true;
      tell(t, 'MaintenanceBegun', `The database is prepared for the restart of ${pod}`, { pod });
      return undefined;
    }
    enterPhase(t, step, 'handover');
    if (now < expiresAt(t, order.since, Math.min(GIVE_UP_MS, timeoutOf(t, 'readyTimeout')))) return act(call);
    const message = withError(t, `${pod} is left running, since the database could not be prepared for its restart`);
    return halt({ reason: 'MaintenanceFailed', message });
  },
};
