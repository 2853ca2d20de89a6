import { messageOf } from '../../shared/errors.js';
import type { Pod } from '../../shared/kube/api.js';
import { nameOf } from '../../shared/statefulset.js';
import { Unreachable } from '../net/reach.js';
import { seatsOf, type Group, type Member, type Seat } from '../core/model/topology.js';

export interface MemberProblem {
  health: Exclude<Member['health'], 'healthy'>;
  detail: string;
}

export type MemberHealth = Pick<Member, 'health' | 'detail' | 'veto'>;

export const HEALTHY: MemberHealth = { health: 'healthy' };
export const NO_POD: MemberProblem = { health: 'down', detail: 'its pod does not exist' };
export const TERMINATING: MemberProblem = { health: 'down', detail: 'its pod is terminating' };
export const lagging = (detail: string): MemberProblem => ({ health: 'lagging', detail });
/** A member that lags because it is copying or loading its data. A restart would not cure that. */
export const copying = (detail: string): MemberHealth => ({
  ...lagging(detail),
  veto: 'it is still copying or loading its data, and a restart would start that again',
});

/** Members are not asked at one instant, so a follower may seem to be ahead. */
export const lagIn = (unit: NonNullable<Member['lag']>['unit'], amount: number | undefined): Member['lag'] =>
  amount === undefined ? undefined : { amount: Math.max(0, amount), unit };

/** Joins those that apply. Undefined if none does. */
export const joinClauses = (clauses: (string | false | undefined)[]): string | undefined =>
  clauses.filter(Boolean).join('; ') || undefined;

export type Candidacy = Pick<Member, 'canLead' | 'whyNotLead' | 'neverLeads'>;

export const CAN_LEAD: Candidacy = { canLead: true };
export const cannotLead = (whyNotLead: string): Candidacy => ({ canLead: false, whyNotLead });
export const neverLeads = (whyNotLead: string): Candidacy => ({ ...cannotLead(whyNotLead), neverLeads: true });

/**
 * Adds a group for the seats that could ever lead, if `groups` alone would let all of those go at once: copies and
 * votes are of no use with nobody to promote.
 */
export function keepingPossibleLeader(groups: Group[], possibleLeaders: Seat[]): Group[] {
  const spare = Math.min(...groups.map(({ seats, need }) => seats.length - need));
  if (possibleLeaders.length === 0 || spare < possibleLeaders.length) return groups;
  return [...groups, { name: 'members that may lead', need: 1, seats: possibleLeaders }];
}

/** Why a member could not be asked. Only a closed port or a missing address proves it down. */
export function problemOf(error: unknown): MemberProblem {
  return { health: error instanceof Unreachable && error.gone ? 'down' : 'unknown', detail: messageOf(error) };
}

export const majorityOf = (count: number): number => Math.floor(count / 2) + 1;

export const majority = (name: string, members: Member[]): Group => ({
  name,
  need: majorityOf(members.length),
  seats: seatsOf(members),
});

/** The members of a database that refuses the login. */
export const membersWithRefusedLogin = (pods: string[], detail: string): Member[] =>
  pods.map((pod) => ({ name: pod, pod, role: 'unknown', health: 'unknown', detail, canLead: false }));

/** Describes the conflict if more than one member claims to lead. */
export const leaderConflict = (claimants: string[], claim: string): string | undefined =>
  claimants.length > 1 ? `${claimants.join(' and ')} each claim to ${claim}` : undefined;

/**
 * Why a member list cannot be trusted, if it cannot. A new pod that has started a cluster of its own looks complete and
 * healthy for as long as the real members do not answer. `silent` are the set's own pods that did not answer.
 */
export function whyListIsUnreliable(listed: string[], silent: Pod[]): string | undefined {
  const unlisted = silent.filter((pod) => !pod.metadata?.deletionTimestamp && !listed.includes(nameOf(pod)));
  if (unlisted.length === 0 || unlisted.length < listed.length) return undefined;
  return `no answer from ${unlisted.map(nameOf).join(' and ')}, and the pods that do answer may be a cluster of their own`;
}
