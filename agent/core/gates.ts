import { GATE_NAMES, type GateName } from '../../shared/run/gates.js';
import type { Run, Step } from '../../shared/run/state.js';
import { wantedBudget } from './budget.js';
import {
  describeMember,
  describeUnready,
  memberIn,
  memberTrouble,
  podNamed,
  setOfPod,
  slots,
  unreachable,
  type Observation,
  type Seen,
} from './observation.js';
import { awaitsPeers, isOutage, isStarved, mustHandOver, successors } from './order.js';

/** A step that is about to start, or about to act. */
export interface Proposal {
  obs: Seen;
  run: Pick<Run, 'revision' | 'passed' | 'suspect' | 'outage' | 'excluded' | 'skippedGates' | 'stage' | 'step'>;
  kind: Step['kind'];
  pod: string;
}

export interface Block {
  gate: GateName;
  message: string;
}

/** A gate answers with why it is shut, or with nothing. */
type Gate = (proposal: Proposal) => string | undefined;

const isElsewhere = (obs: Seen, pod: string | undefined): pod is string =>
  pod !== undefined && setOfPod(pod) !== obs.set.name;

/** The pod gives the database nothing now, so taking it away costs nothing. */
function costsNothing({ obs, kind, pod: name }: Proposal): boolean {
  if (kind === 'add') return false;
  const pod = podNamed(obs, name);
  const member = memberIn(obs, name);
  if (kind === 'remove' && member?.role === 'learner') return true;
  if (pod?.ready) return false;
  if (!obs.database) return true;
  // Under OrderedReady, the pods that could make a quorum are not even created until this one is repaired.
  const holdsUp = !obs.set.parallel && obs.pods.length < obs.set.replicas && obs.pods.at(-1) === pod;
  if (holdsUp && isStarved(obs)) return true;
  if (member && member.health !== 'unknown') return member.health === 'down';
  // A pod that is not Ready may still vote. With no word from it, only an outage or the others' list rules that out.
  const { members } = obs.database;
  // An outage of this set says nothing of a database that has members in another.
  const whole = !members.some((other) => isElsewhere(obs, other.pod));
  return (whole && (isOutage(obs) || obs.set.replicas === 1)) || (!member && members.length > 0);
}

const others = ({ obs, pod }: Proposal): string[] => slots(obs.set).filter((name) => name !== pod);
const list = (reasons: (string | undefined)[]): string | undefined => reasons.filter(Boolean).join('; ') || undefined;

/** A member in another StatefulSet that answers now, and soon will not. The set's own pods have gates of their own. */
const leavesElsewhere = (obs: Seen, pod: string | undefined): boolean =>
  isElsewhere(obs, pod) && obs.leaving.includes(pod);

const podsReady: Gate = (proposal) => {
  const { obs, run, kind } = proposal;
  const own = podNamed(obs, proposal.pod);
  const repair = kind === 'replace' && own !== undefined && !own.ready;
  const tolerated = (name: string): boolean => {
    const pod = podNamed(obs, name);
    if (pod?.ready) return true;
    if (!repair || pod?.terminating) return false;
    // Pods that are waiting for the same repair must not block each other.
    return !pod || pod.revision !== run.revision || awaitsPeers(obs, run, pod);
  };
  return list(
    others(proposal).map((name) => (tolerated(name) ? undefined : describeUnready(name, podNamed(obs, name)))),
  );
};

const membersHealthy: Gate = (proposal) => {
  const { obs, pod } = proposal;
  if (!obs.database || costsNothing(proposal)) return undefined;
  const { members, unsettled } = obs.database;
  if (members.length === 0) return unreachable(obs);
  // A member in an unknown state may be the leader, so the pod in hand counts too.
  const sick = members.filter((member) =>
    member.pod === pod ? member.health === 'unknown' : member.health !== 'healthy',
  );
  const strangers = others(proposal).filter((name) => !memberIn(obs, name));
  const joining = proposal.kind === 'add' ? pod : undefined;
  return (
    list([
      ...sick.filter((member) => !joining || member.pod !== joining).map(describeMember),
      ...strangers.map((name) => memberTrouble(obs, name)),
      ...members.map((member) => (leavesElsewhere(obs, member.pod) ? `${member.pod} is going away` : undefined)),
    ]) ?? unsettled
  );
};

const quorum: Gate = (proposal) => {
  const { obs, kind, pod } = proposal;
  if (!obs.database || kind === 'add' || costsNothing(proposal)) return undefined;
  if (obs.database.members.length === 0) return unreachable(obs);
  return list(
    obs.database.quorums.map(({ name, need, seats }) => {
      const rest = seats.filter((seat) => seat.pod !== pod);
      const up = rest.filter((seat) => seat.up && !leavesElsewhere(obs, seat.pod)).length;
      // Where the rest can never be enough, which the run has said, all of them must be up.
      if (rest.length === seats.length || up >= Math.min(need, rest.length)) return undefined;
      return `without ${pod}, ${up} of ${seats.length} ${name} would be up, and ${need} are needed`;
    }),
  );
};

const singleLeader: Gate = (proposal) => {
  const { members = [], conflict, leaderless } = proposal.obs.database ?? {};
  if (leaderless) return conflict;
  const has = (role: string): boolean => members.some((member) => member.role === role);
  return conflict ?? (has('follower') && !has('leader') && !costsNothing(proposal) ? 'no member leads' : undefined);
};

const successor: Gate = ({ obs, run, kind, pod }) =>
  kind !== 'add' && mustHandOver(obs, pod) && successors(obs, run, pod).length === 0
    ? `${pod} leads, and no other member can take over`
    : undefined;

const budgetClosed: Gate = (proposal) => {
  const { obs, run } = proposal;
  const { own, error, openAt } = obs.budgets;
  // It is the step that closes the budget, so it cannot be asked for before.
  const wanted = run.step && wantedBudget(obs, run);
  if (wanted === undefined || costsNothing(proposal)) return undefined;
  if (own?.minAvailable !== wanted)
    return `the budget is not yet at minAvailable ${wanted}${error ? `: ${error}` : ''}`;
  if (openAt) return `the budget of ${openAt}, a part of the same database, is still open`;
  if (own.evicting.length > 0) return `${own.evicting.join(', ')} is being evicted`;
  const open = proposal.kind === 'replace' && own.allowed > 0;
  return !own.settled || open ? 'the disruption controller has yet to see the budget' : undefined;
};

const foreignBudget: Gate = ({ obs, kind, pod }) => {
  if (kind === 'add' || !podNamed(obs, pod)?.ready) return undefined;
  const shut = obs.budgets.foreign.filter(({ covers, allowed, settled }) => covers && (!settled || allowed < 1));
  return list(shut.map(({ name }) => `PodDisruptionBudget ${name} allows no disruption`));
};

export const staleClaims = (obs: Seen, pod: string): string[] =>
  obs.database && !memberIn(obs, pod)
    ? obs.set.claimTemplates.map((claim) => `${claim}-${pod}`).filter((claim) => obs.claims.includes(claim))
    : [];

/** Undefined too if the run skips that gate. */
export const siblingAtWork = ({ obs, run }: { obs: Observation; run: Proposal['run'] }): string | undefined =>
  obs.sibling && !run.skippedGates.includes('shared-quorum')
    ? `${obs.sibling}, a part of the same database, has a step under way`
    : undefined;

const RULES: Record<GateName, Gate> = {
  'pods-ready': podsReady,
  'members-healthy': membersHealthy,
  quorum,
  'single-leader': singleLeader,
  successor,
  'shared-quorum': siblingAtWork,
  'replica-count': ({ obs: { set } }) =>
    set.replicas === set.intended
      ? undefined
      : `replicas is ${set.replicas}, but was set to ${set.intended} on purpose`,
  'budget-closed': budgetClosed,
  'foreign-budget': foreignBudget,
  'stale-volume': ({ obs, kind, pod }) =>
    kind === 'add' ? list(staleClaims(obs, pod).map((claim) => `${claim} holds a former member's data`)) : undefined,
};

export const shutGates = (proposal: Proposal): Block[] =>
  GATE_NAMES.filter((gate) => !proposal.run.skippedGates.includes(gate)).flatMap((gate) => {
    const message = RULES[gate](proposal);
    return message ? [{ gate, message }] : [];
  });
