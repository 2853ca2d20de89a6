// Moves leadership as a rollout would, and restarts nothing.
import { formatDuration } from '../../../shared/duration.js';
import type { Finding, Plan } from '../../../shared/protocol/views.js';
import { standaloneDatabase } from '../../../shared/standalone.js';
import {
  describeUnready,
  indexOf,
  isOwnPod,
  isUnobserved,
  unreachable,
  memberIn,
  memberProblem,
  podNamed,
  setOfPod,
} from '../model/observation.js';
import type { LiveObservation } from '../model/observation.js';
import type { Switchover } from '../model/operation.js';
import type { StepPlan } from '../model/step.js';
import { electingGroups, groupsLedBy, hasSeat, leaderOf } from '../model/topology.js';
import { finish } from '../model/transitions.js';
import { command, halt, type Outcome, type Turn, type WorkingTurn } from '../model/turn.js';
import { blocker, checkDatabase, checkOwner } from '../safety/checks.js';
import { checkProxies } from '../safety/proxy-checks.js';
import { waitAtGate } from '../safety/gate-wait.js';
import { eligibleSuccessors, groupsToHandOver } from '../safety/succession.js';
import type { OperationRules } from './operation.js';

const MAX_STEPS = 3;
const SWITCH = ['reserve', 'hand-over', 'ready', 'catch-up'] as const;
/** A proxy that routes to the leader alone must also end its connections to the former one. */
const SWITCH_ROUTE = [
  'reserve',
  'hand-over',
  'exclude',
  'drain',
  'disconnect',
  'ready',
  'catch-up',
  'include',
] as const;

/** The pods that lead the groups in question: those in which `to` has a seat, or all. */
function leadersOf({ database }: LiveObservation, to: string | undefined): string[] {
  const groups = (database ? electingGroups(database) : []).filter((group) => to === undefined || hasSeat(group, to));
  return [...new Set(groups.flatMap((group) => leaderOf(group)?.pod ?? []))];
}

/** The pod that is to give up what it leads. Undefined if there is no such pod, or more than one. */
function sourceOf(obs: LiveObservation, { from, to }: Switchover): string | undefined {
  const leaders = leadersOf(obs, to).filter((pod) => pod !== to);
  return from ?? (leaders.length === 1 ? leaders[0] : undefined);
}

function nextStep({ obs, work }: WorkingTurn, operation: Switchover): StepPlan | undefined {
  const { to } = operation;
  // The database may move leadership by itself meanwhile, so what is still to do is read off the members.
  const from =
    to === undefined ? sourceOf(obs, operation) : (operation.from ?? leadersOf(obs, to).find((pod) => pod !== to));
  const allowed = (operation.from ?? to) === undefined ? 1 : MAX_STEPS;
  if (work.completed >= allowed || !isOwnPod(obs, from) || groupsToHandOver(obs, from).length === 0) return undefined;
  const rerouted = obs.proxies.some(({ routes, canRoute }) => canRoute && routes === 'leader');
  return { kind: 'switchover', index: indexOf(obs.set, from), tasks: rerouted ? SWITCH_ROUTE : SWITCH };
}

function whyCannotTakeOver(t: WorkingTurn, from: string, to: string): string | undefined {
  const { obs } = t;
  const [pod, member] = [podNamed(obs, to), memberIn(obs, to)];
  if (to === from) return `${to} cannot hand over to itself`;
  if (eligibleSuccessors(t, from).includes(to)) return undefined;
  if (isOwnPod(obs, to) && !pod?.ready) return describeUnready(obs, to);
  if (!member || member.health !== 'healthy') return memberProblem(obs, to);
  if (!member.canLead) return `${to} cannot lead: ${member.whyNotLead ?? `its role is ${member.role}`}`;
  const unshared = groupsToHandOver(obs, from).find((group) => !hasSeat(group, to));
  if (unshared) return `${to} is not one of the ${unshared.name}`;
  return `a proxy that routes to the leader does not use ${to}`;
}

function checkChoice(t: WorkingTurn, operation: Switchover): Finding[] {
  const { obs } = t;
  const { to } = operation;
  const from = sourceOf(obs, operation);
  const refuse = (message: string, remedy: string): Finding[] => [blocker('switchover', message, remedy)];
  const doctor = `See ${command('doctor', obs.name)}.`;
  const standalone = obs.database ? undefined : standaloneDatabase({ spec: obs.set });
  if (standalone) return refuse(`${obs.name} is ${standalone.name}, so dbops has no way to move its primary.`, doctor);
  if (!obs.database || (obs.database.members.length > 0 && electingGroups(obs.database).length === 0))
    return refuse(`${obs.name} has no leader that dbops knows of.`, 'If it has one, name its engine in the policy.');
  const members = obs.database.members.flatMap(({ pod }) => pod ?? []);
  const stranger = [operation.from, to].find((pod) => pod !== undefined && !members.includes(pod));
  if (stranger) return refuse(`${stranger} is not a member of ${obs.name}.`, `Its members are ${members.join(', ')}.`);

  const leaders = leadersOf(obs, to);
  if (from === undefined) {
    if (leaders.length > 1)
      return refuse(`${leaders.join(', ')} each lead a part of ${obs.name}.`, 'Name one with --from.');
    if (leaders.length === 1) return [];
    const unfit = to !== undefined && leadersOf(obs, undefined).length > 0;
    return refuse(unfit ? `${to} cannot lead: it has no vote.` : `No member of ${obs.name} leads.`, doctor);
  }
  if (setOfPod(from) !== obs.name) {
    return refuse(`The leader, ${from}, is in another StatefulSet.`, `Run ${command('switchover', setOfPod(from))}.`);
  }
  if (groupsToHandOver(obs, from).length === 0) {
    if (groupsLedBy(obs.database, from).some(({ electsOnStop }) => electsOnStop)) {
      const restart = command('rollout restart', `${obs.name} --pod ${from}`);
      return refuse(`dbops has no way to move leadership from ${from}.`, `A restart causes an election: ${restart}.`);
    }
    if (leaders.includes(from)) return refuse(`${from} leads, and no other member could.`, 'Add a member first.');
    return to === undefined || leaders.includes(to) ? [] : refuse(`${from} does not lead.`, 'Leave out --from.');
  }
  const fit = eligibleSuccessors({ ...t, run: { ...t.run, operation: { kind: 'switchover' } } }, from);
  const remedy = fit.length > 0 ? `These can take over: ${fit.join(', ')}.` : doctor;
  if (to === undefined) return fit.length > 0 ? [] : refuse(`No other member can take over from ${from}.`, remedy);
  const unfit = whyCannotTakeOver(t, from, to);
  return unfit ? refuse(`Leadership cannot move to ${to}: ${unfit}.`, remedy) : [];
}

function check(t: WorkingTurn, operation: Switchover, steps: Plan['steps']): Finding[] {
  const { obs, run } = t;
  const unasked = obs.database ? checkDatabase(obs) : [];
  if (unasked.some(({ level }) => level === 'blocker')) return unasked;
  const proxies = steps.length > 0 ? checkProxies(obs, run.policy) : [];
  return [...checkOwner(obs), ...unasked, ...checkChoice(t, operation), ...proxies];
}

function complete(t: WorkingTurn, { from, to }: Switchover): Outcome {
  const { handOver } = t.run.record.steps.findLast(({ kind }) => kind === 'switchover') ?? {};
  const leaders = leadersOf(t.obs, to);
  if (leaders.length === 0) {
    const message = isUnobserved(t.obs) ? unreachable(t.obs) : 'no member leads';
    return waitAtGate(t, t.obs.name, { gate: 'single-leader', message });
  }
  const leading = `${leaders.join(' and ')} ${leaders.length > 1 ? 'lead' : 'leads'}`;
  const missed = to === undefined ? groupsToHandOver(t.obs, from ?? '').length > 0 : !leaders.includes(to);
  if (missed) return halt({ reason: 'HandoverFailed', message: `leadership has moved again, and ${leading}` });
  if (!handOver) return finish(t, 'succeeded', `Now ${leading}.`);
  const took = formatDuration(handOver.ms);
  const waited = handOver.held
    ? `Clients waited ${took}, at the proxies.`
    : `Clients waited up to ${took}: no proxy held their requests.`;
  return finish(t, 'succeeded', `Now ${leading}. ${waited}`);
}

function resumeCommand({ obs }: Turn, { from, to }: Switchover): string {
  return command(
    'switchover',
    [obs.name, to && `--to ${to}`, !to && from && `--from ${from}`].filter(Boolean).join(' '),
  );
}

export const switchover: OperationRules<Switchover> = {
  nextStep,
  check,
  complete,
  resumeCommand,
  stepsLeft: () => 0,

  // Settled at the first look, so that a step which is planned again does not move leadership a second time.
  supervise(t, operation) {
    if (operation.to !== undefined) return undefined;
    const source = sourceOf(t.obs, operation);
    // If leadership has just gone to another set by itself, nothing is left to do.
    if (isOwnPod(t.obs, source)) operation.from = source;
    return undefined;
  },
};
