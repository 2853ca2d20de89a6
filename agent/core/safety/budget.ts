// The `minAvailable` that keeps evictions from costing any group its quorum.
import { isOwnPod, podNamed, setOfPod, type LiveObservation } from '../model/observation.js';
import { isEnding, stepsOf, type Run } from '../model/run.js';
import type { Step } from '../model/step.js';
import type { Group, Seat } from '../model/topology.js';
import { contributesNothing } from './pod-state.js';
import { assuming, margin } from './quorum.js';

/** What one group can spare. */
export interface Allowance {
  group: Group;
  /** Its members that a step is removing. */
  leaving: string[];
  /** Its seats that are not up, and that Kubernetes would not count as unavailable in this budget. */
  uncounted: string[];
  /** The StatefulSet whose budget has this group's allowance, if it is another. */
  givenTo?: string;
  evictions: number;
}

export interface BudgetSize {
  total: number;
  minAvailable: number;
  allowances: Allowance[];
}

/** Two budgets cannot share a count, so one set gets it all: the one with the most seats. */
function largestSet(group: Group): string | undefined {
  const sets = group.seats.flatMap(({ pod }) => (pod ? [setOfPod(pod)] : [])).sort();
  const seats = (set: string): number => sets.filter((other) => other === set).length;
  return [...new Set(sets)].sort((a, b) => seats(b) - seats(a))[0];
}

function allowanceOf(obs: LiveObservation, group: Group, steps: Step[]): Allowance {
  // Kubernetes takes the set's own pods that are not Ready off the allowance by itself.
  const isCounted = ({ pod, up }: Seat): boolean => up || (isOwnPod(obs, pod) && !podNamed(obs, pod)?.ready);
  const leaving = steps
    .filter(({ kind, pod }) => kind === 'remove' && group.seats.some((seat) => seat.pod === pod))
    .map(({ pod }) => pod);
  const uncounted = group.seats.filter((seat) => !isCounted(seat)).map(({ pod, name }) => pod ?? name);
  const largest = largestSet(group);
  const givenTo = largest === obs.name ? undefined : largest;
  const isTolerated = obs.database?.toleratesFragileGroups && margin(assuming(group, () => true)) === 0;
  const spare = margin(assuming(group, isCounted), leaving) + (isTolerated ? 1 : 0);
  const evictions = givenTo ? 0 : Math.max(0, spare);
  return { group, leaving, uncounted, givenTo, evictions };
}

function totalOf(obs: LiveObservation, steps: Step[]): number {
  const members = (obs.database?.members ?? []).flatMap(({ pod }) => (isOwnPod(obs, pod) ? [pod] : []));
  // Without these, a Ready pod that is no member would stand in for a member whose pod is gone.
  const podless = members.filter((pod) => !podNamed(obs, pod)).length;
  const joining = steps.flatMap(({ kind, index }) => (kind === 'add' ? [index + 1] : []));
  return Math.max(members.length, obs.budgets.matching + podless, obs.set.replicas, obs.set.intended, ...joining);
}

/** A selector cannot tell one pod from another, so every eviction counts against the group that can spare least. */
export function sizeBudget(obs: LiveObservation, steps: Step[]): BudgetSize | undefined {
  const allowances = (obs.database?.groups ?? [])
    .filter(({ seats }) => seats.some(({ pod }) => isOwnPod(obs, pod)))
    .map((group) => allowanceOf(obs, group, steps));
  if (allowances.length === 0) return undefined;
  const total = totalOf(obs, steps);
  return { total, minAvailable: total - Math.min(...allowances.map(({ evictions }) => evictions)), allowances };
}

function keepsBudget({ budgets, database }: LiveObservation, run?: Run): boolean {
  const wanted = budgets.wanted === 'always' || (budgets.wanted === 'in-runs' && run !== undefined && !isEnding(run));
  // A run on readiness alone must not take away the budget that the set has between runs.
  const permanent = run !== undefined && budgets.wanted === 'always' && budgets.own !== undefined;
  return wanted && (database !== undefined || permanent) && budgets.foreign.length === 0;
}

/** The pod whose step closes the budget, in words. */
export const closedFor = ({ sibling }: LiveObservation, steps: Step[]): string | undefined =>
  steps.find(({ kind }) => kind === 'replace')?.pod ?? (sibling && `a pod of ${sibling}`);

/**
 * Whether pods that are not Ready may be evicted whatever the count. Kubernetes cannot tell them apart, so none of them
 * may still be a working member.
 */
function letsBrokenPodsGo(obs: LiveObservation): boolean {
  const unready = obs.pods.filter(({ ready, terminating }) => !ready && !terminating);
  return (
    unready.some(({ starting }) => starting?.crashes !== 0) &&
    unready.every(({ name }) => contributesNothing(obs, name))
  );
}

/** The `minAvailable` that dbops's budget should have now. Undefined: there should be none. */
export function wantedBudget(obs: LiveObservation, run?: Run): number | undefined {
  if (!keepsBudget(obs, run)) return undefined;
  const steps = stepsOf(run);
  // With no member observed there is nothing to work it out from, and the budget stays as it is.
  const open = sizeBudget(obs, steps)?.minAvailable ?? obs.budgets.own?.minAvailable;
  return open !== undefined && closedFor(obs, steps) ? Math.max(open, totalOf(obs, steps)) : open;
}

export interface BudgetTerms {
  /** Undefined: there should be no budget. */
  minAvailable: number | undefined;
  freesUnready: boolean;
  /** False while the database cannot be asked. `minAvailable` then stays, and each further pod would allow an eviction. */
  coversNewPods: boolean;
}

export const budgetTerms = (obs: LiveObservation, run?: Run): BudgetTerms => ({
  minAvailable: wantedBudget(obs, run),
  freesUnready: letsBrokenPodsGo(obs),
  coversNewPods: !!obs.database?.groups.length,
});
