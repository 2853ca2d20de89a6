import type { Run, Step } from '../../shared/run/state.js';
import type { Quorum } from '../engines/engine.js';
import { podNamed, setOfPod, type Seen } from './observation.js';

export interface Allowance {
  quorum: Quorum;
  /** Seats beyond those needed, after the scale step in hand. */
  spare: number;
  /** Seats that are not up, and that Kubernetes does not count as unavailable in this budget. */
  unseen: string[];
  /** The StatefulSet whose budget has this quorum's allowance, if it is another. */
  lentTo?: string;
  evictions: number;
}

export interface Price {
  total: number;
  minAvailable: number;
  allowances: Allowance[];
}

const spareOf = (voters: number): number => voters - (Math.floor(voters / 2) + 1);

/** Two budgets cannot share a count, so one set gets it all: the one with the most seats. */
function largestSet(quorum: Quorum): string | undefined {
  const sets = quorum.seats.flatMap(({ pod }) => (pod ? [setOfPod(pod)] : [])).sort();
  const seats = (set: string): number => sets.filter((other) => other === set).length;
  return [...new Set(sets)].sort((a, b) => seats(b) - seats(a))[0];
}

function allowanceOf(obs: Seen, quorum: Quorum, step: Step | undefined): Allowance {
  const { seats, need } = quorum;
  const leaving = step?.kind === 'remove' && seats.some(({ pod }) => pod === step.pod);
  const spare = Math.min(seats.length - need, leaving ? spareOf(seats.length - 1) : Infinity);
  const unseen = seats
    .filter(({ pod, up }) => !up && (!isOwn(obs, pod) || podNamed(obs, pod)?.ready))
    .map(({ pod, name }) => pod ?? name);
  const largest = largestSet(quorum);
  const lentTo = largest === obs.set.name ? undefined : largest;
  return { quorum, spare, unseen, lentTo, evictions: lentTo ? 0 : Math.max(0, spare - unseen.length) };
}

const isOwn = (obs: Seen, pod: string | undefined): pod is string =>
  pod !== undefined && setOfPod(pod) === obs.set.name;

function totalOf(obs: Seen, step: Step | undefined): number {
  const members = (obs.database?.members ?? []).flatMap(({ pod }) => (isOwn(obs, pod) ? [pod] : []));
  // Or a Ready pod that is no member would stand in for a member whose pod is gone.
  const podless = members.filter((pod) => !podNamed(obs, pod)).length;
  const joining = step?.kind === 'add' ? step.index + 1 : 0;
  return Math.max(members.length, obs.budgets.matching + podless, obs.set.replicas, obs.set.intended, joining);
}

/** A selector cannot tell a voter from any other pod, so every eviction is priced as the loss of a voter. */
export function priceBudget(obs: Seen, step?: Step): Price | undefined {
  const allowances = (obs.database?.quorums ?? [])
    .filter(({ seats }) => seats.some(({ pod }) => isOwn(obs, pod)))
    .map((quorum) => allowanceOf(obs, quorum, step));
  if (allowances.length === 0) return undefined;
  const total = totalOf(obs, step);
  return { total, minAvailable: total - Math.min(...allowances.map(({ evictions }) => evictions)), allowances };
}

type Progress = Pick<Run, 'stage' | 'step'>;

function keepsBudget({ budgets, database }: Seen, run?: Progress): boolean {
  const inRun = run !== undefined && run.stage !== 'tidy' && run.stage !== 'done';
  const wanted = budgets.wanted === 'always' || (budgets.wanted === 'in-runs' && inRun);
  // A run on readiness alone must not take a standing budget away.
  const standing = run !== undefined && budgets.wanted === 'always' && budgets.own !== undefined;
  return wanted && (database !== undefined || standing) && budgets.foreign.length === 0;
}

/** The pod whose step closes the budget, in words. */
export const closedFor = ({ sibling }: Seen, step?: Step): string | undefined =>
  step?.kind === 'replace' ? step.pod : sibling && `a pod of ${sibling}`;

/** The `minAvailable` that dbops's budget should have now. Undefined: there should be none. */
export function wantedBudget(obs: Seen, run?: Progress): number | undefined {
  if (!keepsBudget(obs, run)) return undefined;
  const step = run?.step;
  // With no member observed there is nothing to price, and the budget stays as it is.
  const open = priceBudget(obs, step)?.minAvailable ?? obs.budgets.own?.minAvailable;
  return open !== undefined && closedFor(obs, step) ? Math.max(open, totalOf(obs, step)) : open;
}
