import { remediationFor, type Remediation } from '../../shared/policy/resolve.js';
import type { Failure, RunResult } from '../../shared/run/record.js';
import { siblingAtWork, type Block } from './gates.js';
import { podNamed } from './observation.js';
import { due, endStep, enterStage, limit, suspectUnproven, warn, type AnyTurn, type Next, type Note } from './turn.js';

export const quoted = (verb: string, set: string): string => `\`kubectl dbops ${verb} ${set}\``;

export const command = ({ obs }: AnyTurn, verb: string): string => quoted(verb, obs.name);

export function finish(t: AnyTurn, result: RunResult, summary: string): 'again' {
  suspectUnproven(t);
  endStep(t, 'abandoned');
  t.run.ending = { result, summary };
  t.run.pause = undefined;
  return enterStage(t, 'tidy');
}

function record(t: AnyTurn, failure: Failure, logsOf?: Note['logsOf']): void {
  const { run } = t;
  run.failure = failure;
  warn(t, failure.reason, failure.message, { pod: failure.pod, lines: failure.log, logsOf });
  const pod = failure.pod === undefined ? undefined : podNamed(t.obs, failure.pod);
  if (pod) run.suspect = { pod: pod.name, uid: pod.uid };
  for (const exclusion of run.excluded) if (exclusion.pod === failure.pod) exclusion.failed = true;
  endStep(t, failure.pod === undefined || failure.pod === run.step?.pod ? 'failed' : 'abandoned');
}

/** `retry` takes up the change that failed, so a rollback that was cut short is finished by `undo`. */
export function takeUp(t: AnyTurn): string {
  const { remedy, next } = t.run;
  if (!t.obs.set) return quoted('rollout -f', 'FILE');
  return command(t, remedy?.strategy === 'rollback' && next !== 'upgrade' ? 'rollout undo' : 'rollout retry');
}

function nextSteps(t: AnyTurn): string {
  const undo = t.run.action === 'upgrade' && t.run.previous ? `, or go back with ${command(t, 'rollout undo')}` : '';
  return `Fix the cause and run ${takeUp(t)}${undo}.`;
}

/** The run could not go on. That says nothing against the revision, so nothing is remediated. */
export function halt(t: AnyTurn, failure: Failure, advice = nextSteps(t)): 'again' {
  record(t, failure);
  if (t.run.remedy) t.run.remediated = 'failed';
  return finish(t, 'failed', `Halted: ${failure.message}. ${advice}`);
}

export const hasRetry = (t: AnyTurn, { retries }: Remediation): boolean => retries < 0 || t.run.retriesUsed < retries;

export function retryAs(t: AnyTurn, next: 'install' | 'upgrade' | 'rollback'): 'again' {
  t.run.retriesUsed += 1;
  t.run.next = next;
  return enterStage(t, 'backoff');
}

function failRollback(t: AnyTurn, failure: Failure): 'again' {
  const remediation = remediationFor(t.run.policy, 'upgrade');
  t.run.remediated = 'failed';
  if (remediation && hasRetry(t, remediation)) return retryAs(t, 'rollback');
  return finish(
    t,
    'failed',
    `The rollback failed too, and no retry is left: ${failure.message}. The set stays as it is. ${nextSteps(t)}`,
  );
}

/** The attempt was made and failed. The policy says what follows. */
export function fail(t: AnyTurn, failure: Failure, logsOf?: Note['logsOf']): 'again' {
  const { run } = t;
  record(t, failure, logsOf);
  if (run.action === 'rollback' && run.remedy) return failRollback(t, failure);
  const stop = (why = ''): 'again' => finish(t, 'failed', `Halted: ${failure.message}. ${why}${nextSteps(t)}`);

  const remediation =
    run.action === 'install' || run.action === 'upgrade' ? remediationFor(run.policy, run.action) : undefined;
  if (!remediation) return stop();
  const last = !hasRetry(t, remediation);
  if (last && remediation.skipLast) return stop('It is left as it is, for debugging. ');
  if (remediation.strategy === 'rollback' && !run.previous)
    return stop('No earlier revision is known to roll back to. ');

  // A paused run remediates only once it is resumed, and must say so again.
  if (run.pause) run.pause.reached = false;
  run.remedy = { strategy: remediation.strategy, last, rewrites: 0 };
  if (remediation.strategy === 'uninstall') {
    warn(t, 'Uninstalling', 'Removing the StatefulSet, as the policy asks. Its volumes stay');
    return enterStage(t, 'uninstall');
  }
  warn(t, 'RollingBack', 'Rolling back, as the policy asks');
  run.next = 'rollback';
  return enterStage(t, 'write');
}

/** Waits at a shut gate. Only gates that someone else is expected to open have no time limit. */
export function blocked(t: AnyTurn, pod: string, { gate, message }: Block): Next {
  // A step in another part of the database shuts other gates too, while its pod is away.
  const patient = gate === 'foreign-budget' || siblingAtWork(t) !== undefined;
  t.run.blockedSince = patient ? undefined : (t.run.blockedSince ?? t.now);
  const until = t.run.blockedSince === undefined ? undefined : due(t, t.run.blockedSince, limit(t, 'readyTimeout'));
  if (until === undefined || t.now < until) {
    return { wait: { key: `gate/${gate}/${pod}`, gate, message: `${pod} must wait: ${message}`, until } };
  }
  return halt(
    t,
    { reason: 'GateShut', message: `gate ${gate} stayed shut for ${pod}: ${message}` },
    `Fix that and run ${takeUp(t)}, with --skip-gate ${gate} if you accept the risk.`,
  );
}
