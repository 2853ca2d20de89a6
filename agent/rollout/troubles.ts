// What makes a set Degraded, in words. Pure.
import type { Journal } from '../../shared/run/state.js';
import { checkOverlap } from '../core/checks.js';
import { outdated, unreachable, type Seen } from '../core/observation.js';
import { isHalted } from '../core/rest.js';
import type { Trouble } from '../core/status.js';
import type { Standing } from './standing.js';

export function budgetTroubles(obs: Seen): Trouble[] {
  if (obs.budgets.wanted !== 'always' || !obs.database) return [];
  const troubles = checkOverlap(obs).map(({ message, remedy }) => ({
    reason: 'BudgetOverlap',
    message: `${message} ${remedy}`,
  }));
  const { members, error, conflict } = obs.database;
  if (conflict) troubles.push({ reason: 'Conflict', message: `In ${obs.set.name}, ${conflict}.` });
  if (obs.pods.some(({ ready }) => ready) && (members.length === 0 || error)) {
    troubles.push({ reason: 'MembersUnknown', message: `For ${obs.set.name}, ${unreachable(obs)}.` });
  }
  return troubles;
}

/** A change that waits for a person, and that no halt has explained. */
export function pendingTroubles(obs: Seen, { lastRoll, reserved }: Journal): Trouble[] {
  const { name, adopted, pinned, observed, hash } = obs.set;
  if (isHalted(obs, lastRoll) || outdated(obs).length === 0) return [];
  const roll = `\`kubectl dbops rollout ${name}\``;
  if (adopted && obs.spent.includes(hash)) {
    const message = `A template that has failed before was applied again, and is not rolled. Revert it, or run ${roll}.`;
    return [{ reason: 'RevisionSpent', message }];
  }
  if (adopted || !pinned || !observed || reserved) return [];
  const remedy = `Roll it with ${roll}, or leave it to Kubernetes with \`kubectl dbops release ${name}\`.`;
  return [
    { reason: 'ChangePinned', message: `${name} is pinned and not adopted, so its change is pending. ${remedy}` },
  ];
}

export function policyTroubles({ error }: Standing): Trouble[] {
  if (!error) return [];
  const message = `${error.message} ${error.remedy} The last good policy stands in, and nothing is rolled by itself.`;
  return [{ reason: 'PolicyInvalid', message }];
}
