import type { BudgetReport, Finding } from '../../shared/protocol/views.js';
import type { Run } from '../../shared/run/state.js';
import { closedFor, priceBudget, type Allowance, type Price } from '../core/budget.js';
import { blocker, checkDatabase, checkDrains, checkOverlap, checkOwner } from '../core/checks.js';
import type { Seen } from '../core/observation.js';

function explainAllowance({ quorum: { name, seats, need }, spare, unseen, lentTo }: Allowance): string[] {
  const lines = [`${need} of ${seats.length} ${name} are needed, which leaves ${seats.length - need} to spare.`];
  if (spare < seats.length - need) lines.push(`Once the member in hand has left, it is ${spare}.`);
  if (unseen.length > 0)
    lines.push(
      `${unseen.join(', ')} cannot be counted on, which the budget alone would not see: that uses up ${unseen.length}.`,
    );
  if (lentTo)
    lines.push(
      `${lentTo} holds more of the ${name}. Two budgets cannot share a count, so its budget has all that is spare, and this one none.`,
    );
  return lines;
}

function explain(obs: Seen, price: Price, closed: string | undefined, allowed: number): string[] {
  const { total, minAvailable, allowances } = price;
  const ready = obs.pods.filter((pod) => pod.ready).length;
  return [
    ...allowances.flatMap(explainAllowance),
    `Any eviction may hit one of them, so minAvailable = ${total} in total − ${total - minAvailable} to spare = ${minAvailable}.`,
    closed
      ? `The budget is closed while ${closed} is replaced.`
      : `${ready} Ready − ${minAvailable} allows ${allowed} ${allowed === 1 ? 'eviction' : 'evictions'} now.`,
  ];
}

function findingsOf(obs: Seen): Finding[] {
  const engine = obs.database
    ? checkDatabase(obs)
    : [
        blocker(
          'engine',
          `No database is recognised in ${obs.set.name}, so its quorum is not known.`,
          'Name the engine in its policy, with `kubectl dbops adopt --policy`.',
        ),
      ];
  return [...checkOwner(obs), ...engine, ...checkOverlap(obs), ...checkDrains(obs)];
}

export function budgetReport(obs: Seen, run: Run | undefined): Omit<BudgetReport, 'missing'> {
  const { members = [], quorums: [main] = [] } = obs.database ?? {};
  const step = run?.step;
  const price = priceBudget(obs, step);
  const closed = closedFor(obs, step);
  const ready = obs.pods.filter((pod) => pod.ready).length;
  const allowed = price && !closed ? Math.max(0, ready - price.minAvailable) : 0;
  return {
    set: obs.set.name,
    members: members.map(({ name, pod, role, health }) => ({
      name,
      pod,
      role,
      health,
      voter: main?.seats.some((seat) => seat.name === name || (pod !== undefined && seat.pod === pod)) ?? false,
    })),
    voters: main?.seats.length ?? 0,
    learners: members.filter(({ role }) => role === 'learner').length,
    quorum: main?.need ?? 0,
    total: price?.total ?? obs.set.replicas,
    minAvailable: price?.minAvailable,
    allowed,
    explanation: price
      ? explain(obs, price, closed, allowed)
      : ['No member is observed, so a budget that exists stays as it is, and none is created.'],
    kept: obs.budgets.wanted === 'always',
    applied: obs.budgets.own?.minAvailable,
    findings: findingsOf(obs),
  };
}
