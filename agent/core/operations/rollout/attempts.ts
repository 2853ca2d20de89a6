// How an attempt begins and ends, and what the policy makes of one that failed.
import { remediationFor, type Remediation } from '../../../../shared/policy/resolve.js';
import type { Policy } from '../../../../shared/policy/schema.js';
import type { Failure } from '../../../../shared/run/record.js';
import { clearVerdict, recordVerdict, withoutPasses } from '../../model/memory.js';
import type { PodView } from '../../model/observation.js';
import type { Rollout, RolloutKind } from '../../model/operation.js';
import { working, type RunState } from '../../model/run.js';
import { enterState, finish } from '../../model/transitions.js';
import { command, tell, warn, type LiveTurn, type Outcome, type Turn } from '../../model/turn.js';
import { whyNoDowngrade } from '../../safety/downgrade.js';

const sourceAdvice = ({ source }: Rollout): string =>
  source ? ` ${source} owns this template: revert it at its source too, or it will come back.` : '';

export const causeOf = ({ run }: Turn): string => run.record.failure?.message ?? 'a failure';

export const firstState = ({ kind, backedUp }: Rollout, policy: Policy, since: number): RunState =>
  kind === 'upgrade' && !backedUp && policy.before.jobs.length > 0 ? { name: 'preflight', since } : working(since);

/** Starts to bring the pods onto `target`, which the set has by now. Anything but a rollback is a new attempt. */
export function beginWork(t: Turn, operation: Rollout, kind: RolloutKind, target: string): 'again' {
  const { run, memory, now } = t;
  // First, so that steps which it cuts short are recorded as part of the work before.
  if (run.state.name !== 'queued') enterState(t, firstState({ ...operation, kind }, run.policy, now));
  operation.kind = kind;
  operation.target = target;
  operation.revision = undefined;
  memory.pods = withoutPasses(memory.pods);
  if (kind !== 'rollback') {
    run.record.attempt += 1;
    operation.remediation = undefined;
    operation.tested = undefined;
  }
  return 'again';
}

/** `retry` takes up the change that failed, so a rollback that was cut short is finished by `undo`. */
export function resumeCommand({ obs, run: { state } }: Turn, { remediation }: Rollout): string {
  if (!obs.set) return command('rollout -f', 'FILE');
  const rollingBack = remediation?.strategy === 'rollback' && !('next' in state && state.next === 'upgrade');
  return command(rollingBack ? 'rollout undo' : 'rollout retry', obs.name);
}

const whyNoReturn = (t: Turn, { previous = '' }: Rollout): string | undefined =>
  whyNoDowngrade(t, t.obs.templates[previous]);

export function haltAdvice(t: Turn, operation: Rollout): string {
  const undo = operation.kind === 'upgrade' && operation.previous && !whyNoReturn(t, operation);
  const [resume, goBack] = [resumeCommand(t, operation), command('rollout undo', t.obs.name)];
  return `Fix the cause and run ${resume}${undo && goBack !== resume ? `, or go back with ${goBack}` : ''}.`;
}

const hasRetry = ({ retriesUsed }: Rollout, { retries }: Remediation): boolean => retries < 0 || retriesUsed < retries;

export function retryAs(t: Turn, operation: Rollout, next: RolloutKind): 'again' {
  operation.retriesUsed += 1;
  return enterState(t, { name: 'backing-off', since: t.now, next });
}

export function succeed(t: LiveTurn, operation: Rollout): 'again' {
  const { replicas } = t.obs.set;
  const pods = replicas === 1 ? 'The pod is' : `All ${replicas} pods are`;
  const advice = operation.kind === 'rollback' ? sourceAdvice(operation) : '';
  clearVerdict(t.memory, operation.target);
  return finish(t, 'succeeded', `${pods} on revision ${operation.revision}.${advice}`);
}

/** Every pod is on the target and has passed. */
export function complete(t: LiveTurn, operation: Rollout): Outcome {
  const { policy } = t.run;
  if (operation.kind !== 'rollback' && policy.test.enable && policy.test.jobs.length > 0)
    return enterState(t, { name: 'testing', since: t.now });
  if (operation.kind !== 'rollback' || !operation.remediation) return succeed(t, operation);

  operation.remediated = 'rollback';
  clearVerdict(t.memory, operation.target);
  const rolledBack = `Rolled back to revision ${operation.revision}`;
  const remediation = remediationFor(policy, 'upgrade');
  if (!remediation || !hasRetry(operation, remediation)) {
    return finish(t, 'rolled-back', `${rolledBack}, because ${causeOf(t)}.${sourceAdvice(operation)}`);
  }
  tell(t, 'RolledBack', rolledBack);
  return retryAs(t, operation, 'upgrade');
}

/** The template that it returns to was good before, so it is not marked as failed: later rollbacks need somewhere to go. */
function afterFailedRollback(t: Turn, operation: Rollout, { message }: Failure): Outcome {
  const remediation = remediationFor(t.run.policy, 'upgrade');
  operation.remediated = 'failed';
  if (remediation && hasRetry(operation, remediation)) return retryAs(t, operation, 'rollback');
  const summary = `The rollback failed too, and no retry is left: ${message}. The set stays as it is.`;
  return finish(t, 'failed', `${summary} ${haltAdvice(t, operation)}`);
}

function servesUntouched({ memory }: Turn, pod: PodView, revision: string | undefined): boolean {
  const known = memory.pods[pod.name];
  return pod.ready && pod.revision === revision && (!known || (known.verdict === 'passed' && !known.replaced));
}

export function recover(t: Turn, operation: Rollout, failure: Failure): Outcome {
  const { run, now } = t;
  const { kind, target: template, revision } = operation;
  if (kind === 'rollback' && operation.remediation) return afterFailedRollback(t, operation, failure);
  // An undo may fail on a pod that the newer template has damaged. Pods that still serve on the old one show that it
  // works.
  const stillServes =
    kind === 'rollback' && t.obs.pods.some((pod) => pod.name !== failure.pod && servesUntouched(t, pod, revision));
  if (!stillServes) recordVerdict(t.memory, { template, revision, verdict: 'failed' });
  const stop = (why = ''): Outcome =>
    finish(t, 'failed', `Halted: ${failure.message}. ${why}${haltAdvice(t, operation)}`);

  // A remediation or a retry would take pods before the set's turn.
  const mayRemediate = kind !== 'rollback' && run.state.name !== 'queued';
  const remediation = mayRemediate ? remediationFor(run.policy, kind) : undefined;
  if (!remediation) return stop();
  const { strategy } = remediation;
  const last = !hasRetry(operation, remediation);
  if (last && remediation.skipLast) return stop('It is left as it is, for debugging. ');
  if (strategy === 'rollback' && !operation.previous) return stop('No earlier revision is known to roll back to. ');
  const downgrade = strategy === 'rollback' ? whyNoReturn(t, operation) : undefined;
  if (downgrade) return stop(`It is not rolled back: ${downgrade}. `);

  // A paused run remediates only once it is resumed, and must say so again.
  if (run.controls.pause) run.controls.pause.reached = false;
  operation.remediation = { strategy, last, rewrites: 0 };
  if (strategy === 'uninstall')
    warn(t, 'Uninstalling', 'Removing the StatefulSet, as the policy asks. Its volumes stay');
  else warn(t, 'RollingBack', 'Rolling back, as the policy asks');
  return enterState(t, { name: 'remediating', since: now, next: strategy });
}
