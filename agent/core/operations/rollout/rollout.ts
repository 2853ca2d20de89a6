// Installs, upgrades and rollbacks: every pod is brought onto one template, and judged on it.
import { formatDuration } from '../../../../shared/duration.js';
import type { Finding, Plan } from '../../../../shared/protocol/views.js';
import type { RunResult } from '../../../../shared/run/record.js';
import { warning } from '../../../../shared/warning.js';
import { recordVerdict, verdictOn } from '../../model/memory.js';
import { livePods, memberIn, memberProblem, outdated, podNamed, slotName } from '../../model/observation.js';
import type { Rollout } from '../../model/operation.js';
import { stepOn } from '../../model/run.js';
import type { Step } from '../../model/step.js';
import { abandonStep } from '../../model/transitions.js';
import { act, expiresAt, halt, hasOwnSet, timeoutOf, waitFor } from '../../model/turn.js';
import type { Action, LiveTurn, Outcome, Turn, WorkingTurn } from '../../model/turn.js';
import * as checks from '../../safety/checks.js';
import { haltOnUnfitTemplate } from '../../safety/downgrade.js';
import { classify, hasFailed, isSuspect } from '../../safety/pod-state.js';
import { checkProxies } from '../../safety/proxy-checks.js';
import { checkStartupRestarts, failOnRestart, unsteadyPods } from '../../safety/restarts.js';
import { strategyOf, workingStrategy } from '../../strategies/index.js';
import { canBeCalledOff, hasRequestedReplacement } from '../../tasks/replace.js';
import type { OperationRules } from '../operation.js';
import { complete, haltAdvice, recover, resumeCommand } from './attempts.js';
import { checkBatches, checkStrategySwitch, describeBatches } from './batch-plan.js';
import { nextInBatch } from './batch.js';
import { preflight, runTests } from './jobs.js';
import { lagPatience, nextStep } from './order.js';
import { noteOutage } from './outage.js';
import { awaitTurn } from './queue.js';
import { remediate } from './remediation.js';
import { warnIfRewritten } from './rewritten.js';
import { hasTemplateChanged, planAgain } from './template-change.js';

function guard(t: Turn, operation: Rollout): Outcome | undefined {
  const { state } = t.run;
  const remediating = state.name === 'remediating' || state.name === 'backing-off';
  if (remediating && (state.next === 'install' || (state.next === 'uninstall' && !hasOwnSet(t))))
    return remediate(t, operation, state);
  if (!hasOwnSet(t)) return undefined;
  if (hasTemplateChanged(t, operation)) return planAgain(t, operation);
  if (remediating) return remediate(t, operation, state);
  if (state.name === 'queued') return awaitTurn(t, operation);
  if (state.name === 'preflight') return preflight(t, operation, state);
  return state.name === 'testing' ? runTests(t, operation, state) : undefined;
}

function awaitController(t: WorkingTurn): Outcome {
  const until = expiresAt(t, t.work.since, timeoutOf(t, 'readyTimeout'));
  const message = 'the StatefulSet controller has yet to see the change';
  return t.now < until ? waitFor('controller', message, until) : halt({ reason: 'ControllerSilent', message });
}

/** Its old pod is going or gone, and the new one does not exist yet. */
function awaitsNewPod(t: WorkingTurn, step: Step): boolean {
  const pod = podNamed(t.obs, step.pod);
  return hasRequestedReplacement(t, step) && (!pod || pod.uid === step.uid);
}

function supervise(t: WorkingTurn, operation: Rollout): Outcome | undefined {
  const { obs, work, memory } = t;
  if (obs.set.observed) operation.revision = obs.set.updateRevision;
  if (operation.revision === undefined) return awaitController(t);
  noteOutage(t);
  const replaced = work.steps.find((step) => awaitsNewPod(t, step))?.pod;
  const strategy = workingStrategy(t);
  const pin = strategy.holdBack(obs, operation.revision, replaced) ?? strategy.letCreate(obs, operation.revision);
  if (pin) return act(pin);
  const unfit = haltOnUnfitTemplate(t);
  if (unfit) return unfit;

  const beyond = work.steps.find(({ index }) => index >= obs.set.replicas);
  if (beyond) return abandonStep(t, beyond, 'the set has shrunk');
  const preparing = work.steps.find((step) => step.kind !== 'check' && canBeCalledOff(t, step));
  if (work.steps.length > 0 && !preparing) return undefined;

  // A crash just after the soak is still this revision's, and must stop the next pod from going.
  const crashed = livePods(obs).find(({ name, uid, restarts }) => {
    const known = memory.pods[name];
    return known?.verdict === 'passed' && known.replaced && known.uid === uid && restarts > known.restarts;
  });
  if (crashed) return failOnRestart(crashed);

  const next = preparing && nextStep(t, operation);
  if (!preparing || next?.kind !== 'check' || next.index === preparing.index) return undefined;
  return abandonStep(t, preparing, `${slotName(obs.set, next.index)} must be checked first`);
}

const checkLagging = (t: WorkingTurn, { revision }: Rollout): Finding[] =>
  outdated(t.obs, revision)
    .filter((pod) => classify(t, pod) === 'lagging' && !isSuspect(t, pod) && !memberIn(t.obs, pod.name)?.veto)
    .map(({ name }) =>
      warning(
        'members',
        `${memberProblem(t.obs, name)}. Unless it recovers within ${formatDuration(lagPatience(t))}, a rollout restarts it before the healthy pods.`,
      ),
    );

function check(t: WorkingTurn, operation: Rollout, steps: Plan['steps']): Finding[] {
  const { obs, run } = t;
  const { kind } = operation;
  if (steps.length === 0) return [];
  const always = [
    ...checks.checkOwner(obs),
    ...(kind === 'rollback' ? [] : checks.checkUninstall(obs, run.policy, kind)),
  ];
  // The pods of an install have yet to start, so there is nobody to ask.
  if (kind === 'install') return obs.database ? always : [...always, ...checks.checkDatabase(obs)];
  return [
    ...always,
    ...checks.checkDatabase(obs, unsteadyPods(t)),
    ...checks.checkStrayMembers(obs),
    ...checkLagging(t, operation),
    ...checkStartupRestarts(t),
    ...checks.checkQuorum(obs),
    ...checkProxies(obs, run.policy),
    ...checks.checkBudgets(t, steps),
    ...checkBatches(t),
    ...checkStrategySwitch(t, operation),
  ];
}

/** A halt keeps the partition for the run that follows. A set that is fully rolled gets its strategy or its pin back. */
function restoreStrategy(t: LiveTurn, operation: Rollout, result: RunResult): Action | undefined {
  const { obs, memory } = t;
  const { set } = obs;
  if (!set.pinned) return undefined;
  // The run may have pinned the set again before it could tell the release from someone else's write.
  if (t.run.controls.released && !set.adopted) return { kind: 'unpin' };
  const revision = set.observed ? set.updateRevision : operation.revision;
  if (set.hash !== operation.target || revision === undefined) return strategyOf(set).holdAll(set);
  const inDoubt = obs.pods.some((pod) => hasFailed(memory, pod) || (pod.ready && isSuspect(t, pod)));
  const rolled = result !== 'failed' && outdated(obs, revision).length === 0 && !inDoubt;
  return rolled && !set.adopted ? { kind: 'unpin' } : strategyOf(set).holdBack(obs, revision);
}

export const rollout: OperationRules<Rollout> = {
  nextStep,
  nextInBatch,
  complete,
  check,
  otherWork: describeBatches,
  guard,
  supervise,
  recover,
  resumeCommand,
  haltAdvice,
  stepsLeft: ({ obs, run }) => outdated(obs).filter(({ name }) => !stepOn(run, name)).length,

  beforeEnd(t, operation, result) {
    const { set } = t.obs;
    // Pinning before `currentRevision` has moved would bring an evicted pod back on the old revision.
    const awaitsPin = set.adopted && strategyOf(set).keepsOldRevision(set);
    return {
      action: restoreStrategy(t, operation, result),
      waitingFor: result === 'succeeded' && awaitsPin ? 'the controller has yet to record the new revision' : undefined,
    };
  },

  onEnd(t, operation, result, summary) {
    const { run, memory } = t;
    if (hasOwnSet(t)) warnIfRewritten(t, operation, result);
    const { goal, target, previous, revision, backedUp, remediation } = operation;
    if (remediation && result === 'failed') operation.remediated = 'failed';
    // A retry takes up what the caller wanted, not the remediation.
    const kind = operation.kind === 'rollback' && remediation ? 'upgrade' : operation.kind;
    memory.lastRollout = { kind, goal, target, previous, backedUp, override: run.override, result, summary };
    // An undo returns to a template that has served before. Cutting it short says nothing against that template.
    if (result !== 'succeeded' && kind !== 'rollback' && !verdictOn(memory, goal))
      recordVerdict(memory, {
        template: goal,
        revision: target === goal ? revision : undefined,
        verdict: 'interrupted',
      });
  },
};
