import type { Step } from '../../shared/run/state.js';
import { blocked, halt } from './failure.js';
import { shutGates } from './gates.js';
import { leads } from './observation.js';
import { successors } from './order.js';
import { awaitsPerson } from './pause.js';
import { drain, exclude, holders, reachHolders } from './routing.js';
import { abandonStep, act, enterPhase, tell, waitFor, withError, type Next, type Turn } from './turn.js';

/** How long a pod stays excluded, and the budget closed, for a gate that shut in mid-step. */
const GATE_GRACE_MS = 10_000;
const HANDOVER_TRIES = 3;
const HANDOVER_PAUSE_MS = 3000;

/** Undefined while every gate is open. */
export function passGates(t: Turn, step: Step): Next | undefined {
  const blocks = shutGates({ obs: t.obs, run: t.run, kind: step.kind, pod: step.pod });
  const [block] = blocks;
  if (!block) {
    t.run.blockedSince = undefined;
    return undefined;
  }
  enterPhase(t, step, 'close');
  if (block.gate !== 'budget-closed' && t.now - step.since >= GATE_GRACE_MS) return abandonStep(t, block.message);
  return blocked(t, step.pod, block);
}

function handOver(t: Turn, step: Step): Next | undefined {
  const { obs, run, now } = t;
  const { pod } = step;
  const candidates = successors(obs, run, pod);
  if (!leads(obs, pod) || candidates.length === 0) {
    const leader = obs.database?.members.find(({ role }) => role === 'leader');
    if (step.handover && leader && leader.pod !== pod && !step.handover.confirmed) {
      tell(t, 'HandedOver', `${leader.pod ?? leader.name} has taken over from ${pod}`, { pod });
      // Tries still count up if leadership comes back, so a member that keeps taking it cannot loop the step.
      step.handover.confirmed = true;
    }
    return undefined;
  }
  if (awaitsPerson(t, pod)) return abandonStep(t, 'it has become the leader');
  const silent = reachHolders(t, step);
  if (silent) return silent;

  enterPhase(t, step, 'handover');
  const { tries, at } = step.handover ?? { tries: 0, at: -Infinity };
  if (now < at + HANDOVER_PAUSE_MS) {
    return waitFor(`handover/${pod}`, withError(t, `${pod} still leads`), at + HANDOVER_PAUSE_MS);
  }
  if (tries >= HANDOVER_TRIES) {
    const message = withError(t, `${pod} still leads after ${tries} hand-overs, and is left running`);
    return halt(t, { reason: 'HandoverFailed', message });
  }
  if (obs.heldFor) return waitFor(`hold/${pod}`, `${pod} must wait: ${obs.heldFor} is handing over at the same proxy`);
  step.handover = { tries: tries + 1, at: now };
  run.hold = { since: now };
  tell(t, 'HandingOver', `${pod} leads: handing over to ${candidates[0]}`, { pod });
  const mustHold = tries + 1 < HANDOVER_TRIES || run.policy.rollout.onProxyTimeout === 'halt';
  return act({ kind: 'handover', from: pod, candidates, holdAt: holders(t, step).map(({ key }) => key), mustHold });
}

/**
 * Undefined when the pod may go. Each condition is judged anew at every turn, and the step falls back to the first that
 * no longer holds: a proxy may reload, and leadership may come back.
 */
export const prepare = (t: Turn, step: Step): Next | undefined =>
  passGates(t, step) ?? exclude(t, step) ?? drain(t, step) ?? handOver(t, step);
