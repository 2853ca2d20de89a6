// Replaces some pods, on the revision that they have. The template and the update strategy stay as they are.
import type { Finding, Plan } from '../../../shared/protocol/views.js';
import { indexOf, leads, podNamed, type LiveObservation } from '../model/observation.js';
import type { RestartPods } from '../model/operation.js';
import { stepOn } from '../model/run.js';
import type { StepPlan } from '../model/step.js';
import { finish } from '../model/transitions.js';
import { halt, type WorkingTurn } from '../model/turn.js';
import * as checks from '../safety/checks.js';
import { classify, hasPassed } from '../safety/pod-state.js';
import { checkProxies } from '../safety/proxy-checks.js';
import { checkStartupRestarts, unsteadyPods } from '../safety/restarts.js';
import { strategyOf } from '../strategies/index.js';
import { CHECK, REPLACE } from '../tasks/index.js';
import type { OperationRules } from './operation.js';

const stillThere = (obs: LiveObservation, { pods }: RestartPods) =>
  pods.flatMap(({ name, uid }) => obs.pods.filter((pod) => pod.name === name && pod.uid === uid && !pod.terminating));

/** A pod that has gone is checked before the next one goes. Then come the unwell, the followers and the leader. */
function nextStep(t: WorkingTurn, operation: RestartPods): StepPlan | undefined {
  const { obs, memory } = t;
  const left = stillThere(obs, operation).sort((a, b) => b.index - a.index);
  const unproven = operation.pods.find(
    ({ name }) => !left.some((pod) => pod.name === name) && !hasPassed(memory, podNamed(obs, name)),
  );
  if (unproven) {
    return { kind: 'check', index: indexOf(obs.set, unproven.name), tasks: CHECK, why: 'it has been replaced already' };
  }
  const pod =
    left.findLast((each) => classify(t, each) !== 'serving') ?? left.find(({ name }) => !leads(obs, name)) ?? left[0];
  return pod && { kind: 'replace', index: pod.index, tasks: REPLACE, wasLagging: classify(t, pod) === 'lagging' };
}

/** Why a pod that is still to go would not come back as it is. */
function otherRevision(obs: LiveObservation, operation: RestartPods): string | undefined {
  const { set } = obs;
  const comesBackOn = (index: number): string => strategyOf(set).revisionOfNewPod(set, index);
  const pod = stillThere(obs, operation).find(
    ({ index, revision }) => !set.observed || comesBackOn(index) !== revision,
  );
  if (!pod) return undefined;
  return set.observed
    ? `${pod.name} runs revision ${pod.revision}, and would come back on ${comesBackOn(pod.index)}`
    : `${set.name} has just been changed, so ${pod.name} may come back on another revision`;
}

function check(t: WorkingTurn, operation: RestartPods, steps: Plan['steps']): Finding[] {
  const { obs, run } = t;
  const changed = otherRevision(obs, operation);
  return [
    ...checks.checkOwner(obs),
    ...(changed ? [checks.blocker('revision', `${changed}.`, checks.pendingChangeRemedy(obs.name))] : []),
    ...checks.checkDatabase(obs, unsteadyPods(t)),
    ...checkStartupRestarts(t),
    ...checks.checkQuorum(obs),
    ...checkProxies(obs, run.policy),
    ...checks.checkBudgets(t, steps),
  ];
}

export const restartPods: OperationRules<RestartPods> = {
  nextStep,
  check,
  stepsLeft: ({ obs, run }, operation) => stillThere(obs, operation).filter(({ name }) => !stepOn(run, name)).length,
  complete: (t, { pods }) => finish(t, 'succeeded', `Restarted ${pods.map(({ name }) => name).join(', ')}.`),

  supervise({ obs }, operation) {
    const gone = operation.pods.find(({ name }) => indexOf(obs.set, name) >= obs.set.replicas);
    if (gone) return halt({ reason: 'CountChanged', message: `someone else has set replicas to ${obs.set.replicas}` });
    // Until the controller has seen a write, the deletion waits by itself.
    const message = obs.set.observed ? otherRevision(obs, operation) : undefined;
    return message
      ? halt({ reason: 'RevisionChanged', message }, () => checks.pendingChangeRemedy(obs.name))
      : undefined;
  },
};
