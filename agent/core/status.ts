import { ms } from '../../shared/duration.js';
import type { Condition, PodRow, SetStatus, Wait } from '../../shared/protocol/views.js';
import { runRecord } from '../../shared/run/record.js';
import { isActive, type LastRoll, type Run } from '../../shared/run/state.js';
import { quoted } from './failure.js';
import { livePods, memberIn, outdated, podNamed, slots, type Observation, type Seen } from './observation.js';
import { hasPassed } from './order.js';
import { isHalted } from './rest.js';

export interface Trouble {
  reason: string;
  message: string;
}

export interface StatusInput {
  obs: Observation;
  run?: Run;
  last?: LastRoll;
  engine?: string;
  auto: boolean;
  waiting?: Wait;
  /** What the agent cannot do for this set at present. */
  troubles: Trouble[];
  now: number;
}

function proxyState({ proxies }: Observation, pod: string): PodRow['proxy'] {
  const states = proxies
    .filter(({ canRoute }) => canRoute)
    .map(({ error, backends: { [pod]: backend } }): PodRow['proxy'] => {
      if (error) return 'unknown';
      return backend?.excluded ? 'excluded' : backend?.up ? 'up' : 'down';
    });
  return new Set(states).size > 1 ? 'mixed' : states[0];
}

function stepOf(obs: Seen, run: Run | undefined, name: string): PodRow['step'] {
  const pod = podNamed(obs, name);
  if (run?.step?.pod === name) return run.step.phase;
  if (pod && run?.suspect?.uid === pod.uid) return 'failed';
  if (!isActive(run)) return undefined;
  return hasPassed(run, pod) ? 'done' : run.action === 'scale' ? undefined : 'pending';
}

function row(obs: Seen, run: Run | undefined, name: string): PodRow {
  const pod = podNamed(obs, name);
  const member = memberIn(obs, name);
  const soak = run?.step?.pod === name && run.step.phase === 'soak' ? run.step.soak : undefined;
  return {
    name,
    state: !pod ? 'missing' : pod.terminating ? 'terminating' : pod.ready ? 'ready' : 'not-ready',
    revision: pod?.revision,
    updated: obs.set.observed && pod?.revision === obs.set.updateRevision,
    role: member?.role,
    health: member?.health,
    proxy: proxyState(obs, name),
    step: stepOf(obs, run, name),
    soak: run && soak && { since: soak.since, until: soak.since + ms(run.policy.rollout.minReady) },
  };
}

function stateOf(obs: Seen, { run, last, auto, waiting }: StatusInput): Pick<SetStatus, 'state' | 'message'> {
  const { set } = obs;
  const verb = (name: string): string => quoted(name, set.name);
  if (isActive(run)) {
    const message = waiting?.message ?? `${run.action} under way`;
    return { state: run.pause?.reached ? 'paused' : 'rolling', message };
  }
  if (isHalted(obs, last)) {
    const accept = last.result === 'rolled-back' ? ` To accept it as it is, run ${verb('rollout')}.` : '';
    return { state: 'failed', message: last.summary + accept };
  }
  if (!set.observed) return { state: 'pending', message: 'The StatefulSet controller has yet to see the change.' };

  const old = outdated(obs).length;
  if (old > 0 && obs.spent.includes(set.hash)) {
    return { state: 'failed', message: `This template has failed before, so only ${verb('rollout')} rolls it again.` };
  }
  if (old > 0) {
    const rolledByOthers = set.adopted ? auto : set.partition === 0;
    const advice = rolledByOthers ? '' : ` Roll them with ${verb('rollout')}.`;
    return { state: 'pending', message: `${old} of ${set.replicas} pods are not updated.${advice}` };
  }
  const unready = slots(set).filter((name) => !podNamed(obs, name)?.ready);
  if (unready.length > 0) return { state: 'pending', message: `Not Ready: ${unready.join(', ')}.` };
  return { state: 'current', message: `${set.replicas} of ${set.replicas} pods are updated and Ready.` };
}

const condition = (type: Condition['type'], holds: boolean | undefined, reason: string, message = ''): Condition => ({
  type,
  status: holds === undefined ? 'Unknown' : holds ? 'True' : 'False',
  reason,
  message,
});

const STATE_REASONS = {
  current: 'Current',
  rolling: 'Rolling',
  paused: 'Paused',
  pending: 'Pending',
  failed: 'Failed',
  missing: 'Missing',
};
const TESTED_REASONS = { passed: 'TestsPassed', failed: 'TestFailed', ignored: 'TestFailureIgnored' };
const REMEDIATED_REASONS = { rollback: 'RolledBack', uninstall: 'Uninstalled', failed: 'RemediationFailed' };

function conditionsOf(
  { run, troubles }: StatusInput,
  { state, message }: Pick<SetStatus, 'state' | 'message'>,
): Condition[] {
  const active = isActive(run);
  const reason = (state === 'failed' && run?.failure?.reason) || STATE_REASONS[state];
  const { tested, remediated } = run ?? {};
  const failedTest = run?.jobs.findLast(({ stage, passed }) => stage === 'test' && !passed);
  return [
    condition('Ready', active ? undefined : state === 'current', reason, message),
    condition('Progressing', state === 'rolling', active ? STATE_REASONS[state] : 'Idle', active ? message : ''),
    tested
      ? condition('Tested', tested === 'passed', TESTED_REASONS[tested], tested === 'passed' ? '' : failedTest?.message)
      : condition('Tested', undefined, 'NotTested'),
    remediated
      ? condition('Remediated', remediated !== 'failed', REMEDIATED_REASONS[remediated], run?.failure?.message)
      : condition('Remediated', false, 'NotRemediated'),
    condition(
      'Degraded',
      troubles.length > 0,
      troubles[0]?.reason ?? 'Sound',
      troubles.map((t) => t.message).join(' '),
    ),
  ];
}

function expectedEnd(obs: Seen, run: Run, now: number): number | undefined {
  if (run.stage !== 'roll' || run.pause) return undefined;
  const done = run.steps.filter(({ kind, result }) => kind !== 'check' && result === 'done');
  if (done.length === 0) return undefined;
  const each = done.reduce((sum, { startedAt, endedAt }) => sum + endedAt - startedAt, 0) / done.length;
  const { step } = run;
  const left =
    run.replicas === undefined
      ? outdated(obs).filter(({ name }) => name !== step?.pod).length
      : Math.abs(run.replicas - (step ? step.index + (step.kind === 'add' ? 1 : 0) : obs.set.replicas));
  return Math.round(Math.max(now, step && step.kind !== 'check' ? step.startedAt + each : now) + left * each);
}

export function statusOf(input: StatusInput): SetStatus {
  const { run, engine, now } = input;
  const { name } = input.obs;
  const obs = input.obs.set && { ...input.obs, set: input.obs.set };
  const active = isActive(run);
  const gone = active
    ? ({ state: 'rolling', message: input.waiting?.message ?? 'The StatefulSet is uninstalled for now.' } as const)
    : ({ state: 'missing', message: `There is no StatefulSet ${name}.` } as const);
  const state = obs ? stateOf(obs, input) : gone;
  const names = obs ? new Set([...slots(obs.set), ...obs.pods.map((pod) => pod.name)]) : [];
  const pods = obs ? [...names].map((pod) => row(obs, run, pod)) : [];
  return {
    name,
    now,
    ...state,
    adopted: obs?.set.adopted ?? false,
    engine,
    replicas: obs?.set.replicas ?? 0,
    updated: pods.filter((pod) => pod.updated && pod.state !== 'terminating').length,
    ready: obs ? livePods(obs).filter(({ ready }) => ready).length : 0,
    targetRevision: obs?.set.observed ? obs.set.updateRevision : undefined,
    conditions: conditionsOf(input, state),
    pods,
    run: run && runRecord.parse(run),
    waiting: active ? input.waiting : undefined,
    expectedEnd: obs && active ? expectedEnd(obs, run, now) : undefined,
  };
}
