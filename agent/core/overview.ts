// A database as it is now, and what is wrong with it, for `status`.
import type { Policy } from '../../shared/policy/schema.js';
import { HEALTHS, type Overview } from '../../shared/protocol/overview.js';
import type { SetStatus } from '../../shared/protocol/views.js';
import { describeMember, isUnobserved, memberIn, podNamed, unreachable } from './model/observation.js';
import type { LiveObservation, Observation } from './model/observation.js';
import { anyMemberAnswers, electingGroups, leaderOf, type Member } from './model/topology.js';
import { margin, seatsUp } from './safety/quorum.js';
import { nextOpening } from './safety/windows.js';
import { describeStuckPods } from './status.js';

type HealthProblem = [health: Overview['health'], message: string];

function memberFacts(member: Member | undefined): Omit<Overview['members'][number], 'name'> {
  const { role, health, detail, lag, version } = member ?? {};
  return { role, health, detail, lag, version };
}

/** The set's pods, and then the members that are elsewhere. */
export function membersOf(obs: Observation, { pods }: SetStatus): Overview['members'] {
  const others = (obs.database?.members ?? []).filter(({ pod }) => !pods.some(({ name }) => name === pod));
  return [
    ...pods.map(({ name, state, proxy }) => ({
      name,
      state,
      node: podNamed(obs, name)?.node,
      proxy,
      ...memberFacts(memberIn(obs, name)),
    })),
    ...others.map((member) => ({ name: member.pod ?? member.name, ...memberFacts(member) })),
  ];
}

export const groupsOf = ({ database }: Observation): Overview['groups'] =>
  (database?.groups ?? []).map((group) => ({
    name: group.name,
    seats: group.seats.length,
    up: seatsUp(group),
    need: group.need,
    margin: margin(group),
    elects: group.elects ?? false,
    leader: leaderOf(group)?.pod ?? group.leader,
  }));

function databaseProblems(obs: LiveObservation): HealthProblem[] {
  const { database } = obs;
  if (!database) return [];
  // Members that refuse the login may well have a leader.
  const isUnknown = !anyMemberAnswers(database) && database.members.every(({ health }) => health !== 'down');
  if (isUnknown || isUnobserved(obs)) return [['unknown', unreachable(obs).replace(/^the/, 'The')]];

  const electing = electingGroups(database);
  const unled = database.conflict ? [] : electing.filter(({ leader }) => leader === undefined);
  const caveat = database.members.some(({ health }) => health === 'unknown') ? ' among the members that answer' : '';
  const counts = groupsOf(obs).flatMap(({ name, seats, up, need, margin }): HealthProblem[] => {
    const count = `${up} of ${seats} ${name} are up`;
    // A group may need more seats than it takes to serve, such as a second copy of the data.
    const isLed = electing.length > 0 && unled.length === 0;
    if (margin < 0)
      return [[isLed ? 'no-margin' : 'down', `Only ${count}, and ${need} ${need === 1 ? 'is' : 'are'} needed`]];
    return margin === 0 && up < seats ? [['no-margin', `${count}, so no other may go`]] : [];
  });
  return [
    ...(database.conflict ? [['down', database.conflict] satisfies HealthProblem] : []),
    ...unled.map(({ name }): HealthProblem => [
      'no-leader',
      `No leader${electing.length > 1 ? ` of the ${name}` : ''}${caveat}`,
    ]),
    ...counts,
    ...database.members
      .filter(({ health, pod = '' }) => health !== 'healthy' && (podNamed(obs, pod)?.ready ?? true))
      .map((member): HealthProblem => ['degraded', describeMember(member)]),
    ...[database.unsettled ?? [], database.leftovers ?? []]
      .flat()
      .map((message): HealthProblem => ['degraded', message]),
  ];
}

function problemsOf(obs: LiveObservation, status: SetStatus): HealthProblem[] {
  const { replicas, ready, state, message, conditions } = status;
  const degraded = conditions.filter(({ type, status }) => type === 'Degraded' && status === 'True');
  return [
    ...(replicas > 0 && ready === 0 ? [['down', 'No pod is Ready'] satisfies HealthProblem] : []),
    ...databaseProblems(obs),
    ...(state === 'failed'
      ? [['failed', message] satisfies HealthProblem]
      : describeStuckPods(obs).map((cause): HealthProblem => ['degraded', cause])),
    ...degraded.map((condition): HealthProblem => ['degraded', condition.message]),
  ];
}

function windowOf({ rollout: { windows } }: Policy, now: number): Overview['window'] {
  if (windows.length === 0) return undefined;
  const { at, message = 'a maintenance window is open' } = nextOpening(windows, now) ?? {};
  return { opensAt: at, message };
}

/** `notes` say why less is known than could be. */
export function overviewOf(obs: LiveObservation, status: SetStatus, policy: Policy, notes: string[]): Overview {
  const problems = [...problemsOf(obs, status), ...notes.map((note): HealthProblem => ['unknown', note])];
  problems.sort(([a], [b]) => HEALTHS.indexOf(a) - HEALTHS.indexOf(b));
  const { own, foreign } = obs.budgets;
  const members = membersOf(obs, status);
  return {
    status,
    health: problems[0]?.[0] ?? (status.state === 'current' ? 'ok' : 'changing'),
    problems: problems.map(([, message]) => message.replace(/\.?$/, '.')),
    leaders: members.flatMap(({ name, role }) => (role === 'leader' ? name : [])),
    members,
    groups: groupsOf(obs),
    budgets: [...(own ? [own] : []), ...foreign.filter(({ covers }) => covers)].map((budget) => ({
      name: budget.name,
      own: budget === own,
      allowed: budget.allowed,
    })),
    window: windowOf(policy, status.now),
  };
}
