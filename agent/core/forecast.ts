// What a run would do, by the loop's own choices. It is the plan that `--dry-run` and `doctor` show.
import type { Plan } from '../../shared/protocol/views.js';
import type { GateName } from '../../shared/run/gates.js';
import type { Progress } from './decide.js';
import { withoutPasses } from './model/memory.js';
import { memberIn, podNamed, slotName, type LiveObservation, type PodView } from './model/observation.js';
import { targetRevision, working } from './model/run.js';
import { isDisruptive, type StepPlan } from './model/step.js';
import type { Group, Member, Topology } from './model/topology.js';
import type { WorkingTurn } from './model/turn.js';
import { rulesOf } from './operations/index.js';
import { checkMemberNotes, checkSuccession } from './safety/database-checks.js';
import { shutGates, type ShutGate } from './safety/gates.js';
import { hasLostQuorum } from './safety/quorum.js';
import { firstChoices, successions, type Succession } from './safety/succession.js';

export type Forecast = Pick<Plan, 'steps' | 'work' | 'waits' | 'findings'>;

function topologyAfter(topology: Topology, pod: string, { tasks }: StepPlan, moves: Succession[]): Topology {
  const nextLeaders = firstChoices(moves);
  const leaves = tasks.includes('leave');
  const memberAfter = (member: Member): Member => {
    if (member.pod !== pod)
      return nextLeaders.some((nextLeader) => nextLeader === member.pod) ? { ...member, role: 'leader' } : member;
    const joins = member.joining === true && tasks.includes('finish-join');
    const role = nextLeaders.length > 0 || joins ? 'follower' : member.role;
    const canLead = joins || member.canLead || (role === 'follower' && !member.neverLeads);
    return { ...member, role, health: 'healthy', joining: member.joining && !joins, canLead };
  };
  const groupAfter = (group: Group): Group => {
    const [nextLeader] = moves.find((move) => move.group.name === group.name)?.candidates ?? [];
    const leader = nextLeader ? group.seats.find((seat) => seat.pod === nextLeader)?.name : group.leader;
    const seats = group.seats.flatMap((seat) => (seat.pod !== pod ? seat : leaves ? [] : { ...seat, up: true }));
    return { ...group, leader, seats };
  };
  const stays = (member: Member): boolean => member.pod !== pod || !leaves;
  return {
    ...topology,
    members: topology.members.filter(stays).map(memberAfter),
    groups: topology.groups.map(groupAfter),
  };
}

/** The turn as it would be after a step that went well. */
function after(t: WorkingTurn, plan: StepPlan, moves: Succession[]): WorkingTurn {
  const { obs, run, memory } = t;
  const { index, tasks } = plan;
  const name = slotName(obs.set, index);
  const shrinks = tasks.includes('shrink') && index === obs.set.replicas - 1;
  const replicas = tasks.includes('grow') ? index + 1 : shrinks ? index : obs.set.replicas;
  const old = podNamed(obs, name);
  const revision = targetRevision(run) ?? old?.revision ?? '';
  const started: PodView = { ...FRESH_POD, name, index, uid: name, revision };
  const podAfter = tasks.includes('start') ? started : tasks.includes('shutdown') ? undefined : old;
  const pods = [...obs.pods.filter((other) => other !== old), ...(podAfter ? [podAfter] : [])];
  return {
    ...t,
    work: { ...t.work, completed: t.work.completed + 1 },
    memory: {
      ...memory,
      pods: { ...memory.pods, [name]: { verdict: 'passed', uid: name, restarts: 0, replaced: true } },
    },
    obs: {
      ...obs,
      set: { ...obs.set, replicas },
      pods: pods.sort((a, b) => a.index - b.index),
      database: obs.database && { ...obs.database, ...topologyAfter(obs.database, name, plan, moves) },
    },
  };
}

const FRESH_POD = { running: true, ready: true, readySince: 0, createdAt: 0, restarts: 0 };

/** Each step, and the turn in which it would begin. */
function plannedSteps(start: WorkingTurn): { step: Forecast['steps'][number]; t: WorkingTurn }[] {
  const { operation } = start.run;
  const planned: ReturnType<typeof plannedSteps> = [];
  for (let t = start, plan; (plan = rulesOf(operation).nextStep(t, operation));) {
    const pod = slotName(t.obs.set, plan.index);
    if (planned.some(({ step }) => step.pod === pod)) break;
    const moves = plan.tasks.includes('hand-over') && podNamed(t.obs, pod) ? successions(t, pod) : [];
    planned.push({
      t,
      step: { pod, kind: plan.kind, role: memberIn(t.obs, pod)?.role, handoverTo: firstChoices(moves)[0] },
    });
    t = after(t, plan, moves);
  }
  return planned;
}

/** These go by the members alone, so what the steps before will have changed for them can be foreseen. */
const FORESEEABLE: GateName[] = ['members-healthy', 'quorum', 'successor'];

/** The gates at which a later step of a rollout would wait, though all before it go well. */
function laterWaits(start: WorkingTurn, later: ReturnType<typeof plannedSteps>): ShutGate[] {
  const { database } = start.obs;
  // The members' state after an outage cannot be foreseen.
  const isKnown = database?.groups.length && database.members.every(({ health }) => health !== 'unknown');
  if (!isKnown || hasLostQuorum(database)) return [];
  for (const { step, t } of later.filter(({ step }) => step.kind === 'replace')) {
    // An engine's objections pass by themselves.
    const members = (t.obs.database?.members ?? []).map((member) => ({ ...member, veto: undefined }));
    const settled = { ...database, ...t.obs.database, members, unsettled: undefined };
    const shut = shutGates({ ...t, obs: { ...t.obs, leaving: [], database: settled } }, step).filter(({ gate }) =>
      FORESEEABLE.includes(gate),
    );
    if (shut.length > 0)
      return shut.map(({ gate, message }) => ({ gate, message: `at ${step.pod}'s turn, ${message}` }));
  }
  return [];
}

/** `waits` are the gates of the first change that would be held up. */
export function forecast(obs: LiveObservation, { run, memory }: Progress, now: number): Forecast {
  const work = working(now);
  const t: WorkingTurn = {
    obs,
    run: { ...run, state: work, eviction: undefined },
    memory: { ...memory, pods: withoutPasses(memory.pods) },
    work,
    now,
    notes: [],
  };
  const planned = plannedSteps(t);
  const steps = planned.map(({ step }) => step);
  const [first, ...later] = planned.filter(({ step }) => isDisruptive(step));
  const atOnce = first ? shutGates(t, first.step) : [];
  const findings = [
    ...rulesOf(run.operation).check(t, run.operation, steps),
    ...checkSuccession(t, steps),
    ...(first ? checkMemberNotes(obs) : []),
  ];
  const isRefused = findings.some(({ level }) => level === 'blocker');
  const shut = atOnce.length > 0 || isRefused ? atOnce : laterWaits(t, later);
  return {
    steps,
    work: rulesOf(run.operation).otherWork?.(t, run.operation),
    waits: shut.map(({ gate, message }) => ({ key: `gate/${gate}`, gate, message })),
    findings,
  };
}
