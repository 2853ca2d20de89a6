import type { BudgetReport, Finding } from '../../../shared/protocol/views.js';
import { standaloneDatabase } from '../../../shared/standalone.js';
import type { LiveObservation } from '../../core/model/observation.js';
import { stepsOf, type Run } from '../../core/model/run.js';
import { isSeatOf } from '../../core/model/topology.js';
import { closedFor, sizeBudget, type Allowance, type BudgetSize } from '../../core/safety/budget.js';
import {
  blocker,
  checkDatabase,
  checkDrains,
  checkOverlap,
  checkOwner,
  checkStrayMembers,
} from '../../core/safety/checks.js';

function explainAllowance({ group: { name, seats, need }, leaving, uncounted, givenTo }: Allowance): string[] {
  const lines = [
    `${need} of ${seats.length} ${name} ${need === 1 ? 'is' : 'are'} needed, which leaves ${seats.length - need} to spare.`,
  ];
  if (leaving.length > 0)
    lines.push(
      `${leaving.join(', ')} ${leaving.length > 1 ? 'are' : 'is'} being removed, so there is one fewer to spare.`,
    );
  if (uncounted.length > 0) {
    const [verb, them] = uncounted.length > 1 ? ['are', 'them'] : ['is', 'it'];
    lines.push(
      `${uncounted.join(', ')} ${verb} not healthy, and Kubernetes would not count ${them} as unavailable, so there ${verb} ${uncounted.length} fewer to spare.`,
    );
  }
  if (givenTo)
    lines.push(
      `${givenTo} holds more of the ${name}. Two budgets cannot share a count, so its budget has all that is spare, and this one none.`,
    );
  return lines;
}

function explain(size: BudgetSize, ready: number, closed: string | undefined, allowed: number): string[] {
  const { total, minAvailable, allowances } = size;
  const evictions =
    allowed > 0 ? `${allowed} ${allowed === 1 ? 'eviction is' : 'evictions are'} allowed now` : 'Evictions are blocked';
  const pods = minAvailable === 1 ? '1 pod' : `${minAvailable} pods`;
  return [
    ...allowances.flatMap(explainAllowance),
    `An eviction may take any pod, so minAvailable is ${minAvailable}: ${total} in total, less ${total - minAvailable} to spare.`,
    closed
      ? `The budget is closed while ${closed} is replaced.`
      : `${evictions}: ${pods} must be Ready, and ${ready} ${ready === 1 ? 'is' : 'are'}.`,
  ];
}

function whyNoQuorum({ set }: LiveObservation): Finding {
  const standalone = standaloneDatabase({ spec: set });
  if (standalone) {
    return blocker(
      'engine',
      `${set.name} is ${standalone.name}, so it has no quorum for a budget to keep. ${standalone.cost}`,
      'An eviction costs the same. To limit evictions, write a PodDisruptionBudget of your own.',
    );
  }
  return blocker(
    'engine',
    `No database is recognised in ${set.name}, so its quorum is not known.`,
    'If it is a database with a quorum, name its engine in a policy, and adopt it with that.',
  );
}

function findingsOf(obs: LiveObservation): Finding[] {
  const engine = obs.database ? checkDatabase(obs) : [whyNoQuorum(obs)];
  return [...checkOwner(obs), ...engine, ...checkStrayMembers(obs), ...checkOverlap(obs), ...checkDrains(obs)];
}

export function budgetReport(obs: LiveObservation, run: Run | undefined): Omit<BudgetReport, 'missing'> {
  const { members = [], groups: [main] = [] } = obs.database ?? {};
  const steps = stepsOf(run);
  const size = sizeBudget(obs, steps);
  const closed = closedFor(obs, steps);
  const ready = obs.pods.filter((pod) => pod.ready).length;
  const allowed = size && !closed ? Math.max(0, ready - size.minAvailable) : 0;
  return {
    set: obs.set.name,
    members: members.map((member) => {
      const { name, pod, role, health } = member;
      return { name, pod, role, health, voter: main?.seats.some((seat) => isSeatOf(seat, member)) ?? false };
    }),
    voters: main?.seats.length ?? 0,
    learners: members.filter(({ role }) => role === 'learner').length,
    quorum: main?.need ?? 0,
    total: size?.total ?? obs.set.replicas,
    minAvailable: size?.minAvailable,
    allowed,
    explanation: size
      ? explain(size, ready, closed, allowed)
      : ['No member is observed, so a budget that exists stays as it is, and none is created.'],
    kept: obs.budgets.wanted === 'always',
    applied: obs.budgets.own?.minAvailable,
    findings: findingsOf(obs),
  };
}
