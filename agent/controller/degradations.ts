// What makes a set Degraded, in words. Pure.
import { haltedRollout } from '../core/idle.js';
import { describeVerdict, verdictOn } from '../core/model/memory.js';
import { outdated, unreachable, type LiveObservation } from '../core/model/observation.js';
import { checkOverlap } from '../core/safety/checks.js';
import { unusedMembers } from '../core/safety/proxy-checks.js';
import type { Degradation } from '../core/status.js';
import type { Journal } from '../journal/format.js';
import type { Adoption } from '../protection/adoption.js';

export function budgetDegradations(obs: LiveObservation): Degradation[] {
  if (obs.budgets.wanted !== 'always' || !obs.database) return [];
  const degradations = checkOverlap(obs).map(({ message, remedy }) => ({
    reason: 'BudgetOverlap',
    message: `${message} ${remedy}`,
  }));
  const { members, error, conflict } = obs.database;
  if (conflict) degradations.push({ reason: 'Conflict', message: `In ${obs.set.name}, ${conflict}.` });
  if (obs.pods.some(({ ready }) => ready) && (members.length === 0 || error)) {
    degradations.push({ reason: 'MembersUnknown', message: `For ${obs.set.name}, ${unreachable(obs)}.` });
  }
  return degradations;
}

export const proxyDegradations = (obs: LiveObservation, { memory }: Journal, now: number): Degradation[] =>
  unusedMembers(obs, memory, now).map((message) => ({ reason: 'MemberUnused', message }));

/** A change that waits for a person, and that no halt has explained. */
export function pendingDegradations(obs: LiveObservation, { memory, reserved }: Journal): Degradation[] {
  const { name, adopted, pinned, observed, hash } = obs.set;
  if (haltedRollout(obs, memory) || outdated(obs).length === 0) return [];
  const roll = `\`kubectl dbops rollout ${name}\``;
  const verdict = verdictOn(memory, hash);
  if (adopted && verdict) {
    const message = `A template that ${describeVerdict(verdict)} was applied again, and is not rolled. Revert it, or run ${roll}.`;
    return [{ reason: 'RevisionSpent', message }];
  }
  if (adopted || !pinned || !observed || reserved) return [];
  const remedy = `Roll it with ${roll}, or leave it to Kubernetes with \`kubectl dbops release ${name}\`.`;
  return [
    { reason: 'ChangePinned', message: `${name} is pinned and not adopted, so its change is pending. ${remedy}` },
  ];
}

export function policyDegradations({ error }: Adoption): Degradation[] {
  if (!error) return [];
  const message = `${error.message} ${error.remedy} The last good policy stands in, and nothing is rolled by itself.`;
  return [{ reason: 'PolicyInvalid', message }];
}
