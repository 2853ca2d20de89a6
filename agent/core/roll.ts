import type { Step } from '../../shared/run/state.js';
import { blocked, halt } from './failure.js';
import { shutGates } from './gates.js';
import { failOnRestart, judge } from './judge.js';
import { livePods, podNamed, slotName } from './observation.js';
import { isOutage, nextPod } from './order.js';
import { pause, pauseAsFlagged } from './pause.js';
import { holdBack } from './pin.js';

import { rolled } from './remediation.js';
import { hasLetGo, replaceStep } from './replace.js';
import { abandonStep, act, due, limit, startStep, suspectLaggard, waitFor, type Next, type Turn } from './turn.js';

/** Starts a step that changes something, once a person and every gate allow it. */
export function beginStep(t: Turn, kind: Step['kind'], index: number, why?: string): Next {
  const { obs, run } = t;
  const pod = slotName(obs.set, index);
  pauseAsFlagged(t, kind, pod);
  const [block] = shutGates({ obs, run, kind, pod });
  return pause(t) ?? (block ? blocked(t, pod, block) : startStep(t, kind, index, why));
}

/** Keeps the controller from taking any pod but the step's. */
function guardPartition(t: Turn, revision: string): Next | undefined {
  const { step } = t.run;
  const letGo = step && hasLetGo(step) ? step : undefined;
  const pod = letGo && podNamed(t.obs, letGo.pod);
  const coming = letGo && (!pod || pod.uid === letGo.uid);
  // A repair keeps OnDelete until the new pod exists, or a raised partition would bring back the old revision.
  if (coming && t.obs.set.partition === undefined) return undefined;
  const action = holdBack(t.obs, revision, coming ? letGo.pod : undefined);
  return action && act(action);
}

function awaitController(t: Turn): Next {
  const until = due(t, t.run.stageSince, limit(t, 'readyTimeout'));
  const message = 'the StatefulSet controller has yet to see the change';
  return t.now < until ? waitFor('controller', message, until) : halt(t, { reason: 'ControllerSilent', message });
}

/** The loop that upgrades, rollbacks and installs share. */
export function roll(t: Turn): Next {
  const { obs, run } = t;
  if (obs.set.observed) run.revision = obs.set.updateRevision;
  if (run.revision === undefined) return awaitController(t);
  run.outage ??= isOutage(obs);
  const held = guardPartition(t, run.revision);
  if (held) return held;

  const { step } = run;
  if (step && step.index >= obs.set.replicas) return abandonStep(t, 'the set has shrunk');
  if (step?.kind === 'check') return judge(t, step);
  if (step && hasLetGo(step)) return replaceStep(t, step);

  // A crash just after the soak is still this revision's, and must stop the next pod from going.
  const crashed = livePods(obs).find(({ name, uid, restarts }) => {
    const passed = run.passed[name];
    return passed?.replaced && passed.uid === uid && restarts > passed.restarts;
  });
  if (crashed) return failOnRestart(t, crashed);

  suspectLaggard(t);
  const next = nextPod(obs, run);
  if (step) {
    const doubt = next?.kind === 'check' && next.index !== step.index;
    return doubt ? abandonStep(t, `${slotName(obs.set, next.index)} must be checked first`) : replaceStep(t, step);
  }
  if (!next) return rolled(t);
  if (next.kind === 'check') return pause(t) ?? startStep(t, 'check', next.index, next.why);
  return beginStep(t, 'replace', next.index, next.why);
}
