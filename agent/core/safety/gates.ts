// The named rules that a step must pass before it starts, and again until its pod goes.
import { GATE_NAMES, type GateName } from '../../../shared/run/gates.js';
import {
  describeMember,
  describeUnready,
  indexOf,
  isOwnPod,
  isUnobserved,
  memberIn,
  memberProblem,
  podNamed,
  slots,
  unreachable,
  type LiveObservation,
  type PodView,
} from '../model/observation.js';
import { othersInBatch, skipsGate, stepOn, targetRevision } from '../model/run.js';
import type { Step } from '../model/step.js';
import { electingGroups, isSeatOf, type Group, type Member } from '../model/topology.js';
import type { Turn, WorkingTurn } from '../model/turn.js';
import { notYetAvailable } from './availability.js';
import { whyNotTogether } from './batch.js';
import { wantedBudget } from './budget.js';
import { needsDryRun } from './new-pod.js';
import { awaitsPeers, classify, contributesNothing, isSuspect, hasNoSeatYet } from './pod-state.js';
import { afterLosing, canLose, describeShortfall } from './quorum.js';
import { strandedProxies } from './routes.js';
import { firstChoices, successions, whyNotSuccessor } from './succession.js';
import { closedWindow } from './windows.js';

export interface ShutGate {
  gate: GateName;
  message: string;
}

/** A step that is about to start, or about to act. */
interface Proposal extends WorkingTurn {
  kind: Step['kind'];
  pod: string;
  /** The step can cost the database nothing, so the gates that protect the database let it through. */
  isHarmless: boolean;
  /** The other pods of its batch. They need not be well, since `whyNotTogether` counts them as lost. */
  batch: string[];
}

/** A gate answers with why it is shut, or with nothing. */
type Gate = (proposal: Proposal) => string | undefined;

const unlessHarmless =
  (gate: Gate): Gate =>
  (proposal) =>
    proposal.isHarmless ? undefined : gate(proposal);

const otherSlots = ({ obs, pod, batch }: Proposal): string[] =>
  slots(obs.set).filter((name) => name !== pod && !batch.includes(name));
const list = (reasons: (string | undefined)[]): string | undefined => reasons.filter(Boolean).join('; ') || undefined;

/** Pods of other StatefulSets whose members answer now, and soon will not. The set's own have gates of their own. */
const leavingElsewhere = (obs: LiveObservation): string[] => obs.leaving.filter((pod) => !isOwnPod(obs, pod));

/** Starting the pod of a member that has none can only help. */
const bringsBackMember = ({ obs, kind, pod }: Omit<Proposal, 'isHarmless'>): boolean =>
  kind === 'add' && memberIn(obs, pod) !== undefined && indexOf(obs.set, pod) >= obs.set.replicas;

function costsNothing(proposal: Omit<Proposal, 'isHarmless'>): boolean {
  const { obs, kind, pod } = proposal;
  if (kind === 'add') return bringsBackMember(proposal);
  return contributesNothing(obs, pod) || (kind === 'remove' && hasNoSeatYet(obs, pod));
}

/** Pods beyond the set's count that the step must wait for. */
function mustGoFirst({ obs, kind, pod }: Proposal): PodView[] {
  const beyond = obs.pods.filter(({ index }) => index >= obs.set.replicas);
  // Under OrderedReady the controller would not delete such a pod while this one, no longer a member, is not Ready.
  if (kind === 'remove') return indexOf(obs.set, pod) < obs.set.replicas ? beyond : [];
  // Their members may look well, but the controller is about to take them too.
  return kind === 'replace' && podNamed(obs, pod)?.ready ? beyond.filter(({ name }) => memberIn(obs, name)) : [];
}

const podsReady: Gate = (proposal) => {
  const { obs, run, kind } = proposal;
  if (bringsBackMember(proposal)) return undefined;
  const own = kind === 'replace' ? podNamed(obs, proposal.pod) : undefined;
  if (own && classify(proposal, own) === 'starting' && !isSuspect(proposal, own)) return 'it is still starting';
  // Pods that are waiting for the same repair must not block each other.
  const awaitsRepair = (pod: PodView | undefined): boolean =>
    !pod || (!pod.terminating && (pod.revision !== targetRevision(run) || awaitsPeers(proposal, pod)));
  const isRepair = own?.ready === false;
  const reasons = otherSlots(proposal).map((name) => {
    const pod = podNamed(obs, name);
    if (pod?.ready) return isRepair ? undefined : notYetAvailable(proposal, pod);
    return isRepair && awaitsRepair(pod) ? undefined : describeUnready(obs, name);
  });
  reasons.push(...mustGoFirst(proposal).map(({ name }) => `${name} has yet to go`));
  // The controller would leave it running, and excluded, until it is Available itself.
  return list([...reasons, own?.ready && !isSuspect(proposal, own) ? notYetAvailable(proposal, own) : undefined]);
};

/** Members that lag and wait for their restart must not block each other. The quorum gate still counts them as lost. */
function bothAwaitRestart(proposal: Proposal, other: string | undefined): boolean {
  const { obs, run, kind, pod } = proposal;
  const lagsOnOldRevision = (name: string | undefined): boolean => {
    const view = name === undefined ? undefined : podNamed(obs, name);
    return view !== undefined && view.revision !== targetRevision(run) && classify(proposal, view) === 'lagging';
  };
  return kind === 'replace' && !!obs.database?.groups.length && lagsOnOldRevision(pod) && lagsOnOldRevision(other);
}

/** It has no vote and no pod here, so it can never be asked, and nothing depends on it. */
const isRemoteLearner = ({ role, pod, health }: Member): boolean => role === 'learner' && !pod && health === 'unknown';

const membersHealthy: Gate = (proposal) => {
  const { obs, kind, pod, batch } = proposal;
  if (!obs.database) return undefined;
  if (isUnobserved(obs)) return unreachable(obs);
  const { members, unsettled } = obs.database;
  const blocks = ({ pod: name, health }: Member): boolean =>
    // A member in an unknown state may be the leader, so the step's own counts too.
    name === pod ? health === 'unknown' && kind !== 'add' : health !== 'healthy' && !bothAwaitRestart(proposal, name);
  const unlisted = otherSlots(proposal).filter((name) => !memberIn(obs, name));
  const leaving = leavingElsewhere(obs).filter((name) => memberIn(obs, name));
  const own = podNamed(obs, pod);
  // A pod that never caught up after its step must still be replaceable, or no rollback could reach it.
  const neverCaughtUp = own && isSuspect(proposal, own) && memberIn(obs, pod)?.health !== 'healthy';
  const veto = kind === 'add' || neverCaughtUp ? undefined : memberIn(obs, pod)?.veto;
  return (
    list([
      ...members
        .filter((member) => !isRemoteLearner(member) && !batch.includes(member.pod ?? ''))
        .filter(blocks)
        .map(describeMember),
      ...unlisted.map((name) => memberProblem(obs, name)),
      ...[...new Set(leaving)].map((name) => `${name} is going away`),
    ]) ??
    veto ??
    (kind === 'add' ? undefined : unsettled)
  );
};

const withReasons = (verdict: string, reasons: (string | undefined)[]): string =>
  [verdict, list(reasons)].filter(Boolean).join(': ');

/** Why each seat of the group that is not up, is not. */
function whoIsOut(obs: LiveObservation, { seats }: Group, except?: string): string[] {
  return seats
    .filter((seat) => !seat.up && (except === undefined || seat.pod !== except))
    .map((seat) => {
      const member = obs.database?.members.find((each) => isSeatOf(seat, each));
      if (member && member.health !== 'healthy') return describeMember(member);
      return seat.pod && obs.leaving.includes(seat.pod)
        ? `${seat.pod} is going away`
        : `${seat.pod ?? seat.name} is not up`;
    });
}

const quorum: Gate = ({ obs, kind, pod }) => {
  if (!obs.database || kind === 'add') return undefined;
  if (isUnobserved(obs)) return unreachable(obs);
  const { shortfalls } = canLose(afterLosing(obs.database, leavingElsewhere(obs)), [pod]);
  // The plan has warned of a group that is too small to spare anyone.
  const avoidable = shortfalls.filter(({ unavoidable }) => !unavoidable);
  return list(
    avoidable.map((shortfall) =>
      withReasons(`without ${pod}, ${describeShortfall(shortfall)}`, whoIsOut(obs, shortfall.group, pod)),
    ),
  );
};

const singleLeader: Gate = ({ obs, isHarmless }) => {
  const { database } = obs;
  if (!database || database.conflict || isHarmless) return database?.conflict;
  const groups = electingGroups(database);
  const answering = database.members.filter(({ role }) => role === 'follower' || role === 'leader');
  const unled = groups.filter(
    ({ leader, seats }) => !leader && seats.some((seat) => answering.some((member) => isSeatOf(seat, member))),
  );
  const unfit = ({ seats }: Group): string[] =>
    database.members
      .filter(
        (member) => member.health === 'healthy' && member.whyNotLead && seats.some((seat) => isSeatOf(seat, member)),
      )
      .map(({ pod, name, whyNotLead }) => `${pod ?? name} cannot lead (${whyNotLead})`);
  const verdict = ({ name }: Group): string => (groups.length > 1 ? `no member leads the ${name}` : 'no member leads');
  return list(unled.map((group) => withReasons(verdict(group), [...whoIsOut(obs, group), ...unfit(group)])));
};

const successor: Gate = (proposal) => {
  const { kind, pod } = proposal;
  const stuck = kind === 'add' ? [] : successions(proposal, pod).filter(({ candidates }) => candidates.length === 0);
  if (stuck.length === 0) return undefined;
  const others = stuck.flatMap(({ group }) => group.seats).filter((seat) => seat.pod !== pod);
  const reasons = new Set(others.map((seat) => whyNotSuccessor(proposal, pod, seat)));
  return withReasons(`${pod} leads, and no other member can take over`, [...reasons]);
};

const lastRoute: Gate = (proposal) => {
  const { obs, kind, pod } = proposal;
  // A broken pod may pass a proxy's checks, and the others may be waiting for its repair.
  if (kind === 'add' || !podNamed(obs, pod)?.ready || memberIn(obs, pod)?.health === 'down') return undefined;
  const nextLeaders = firstChoices(successions(proposal, pod));
  return list(
    (nextLeaders.length > 0 ? nextLeaders : [undefined]).flatMap((nextLeader) =>
      strandedProxies(proposal, pod, nextLeader),
    ),
  );
};

const newPod: Gate = (proposal) =>
  needsDryRun(proposal, proposal) ? proposal.obs.refusedPods?.[proposal.pod] : undefined;

const budgetClosed: Gate = ({ obs, run, kind, pod }) => {
  const { own, error, openAt } = obs.budgets;
  // It is the step that closes the budget, so this gate is open until the step exists.
  const wanted = stepOn(run, pod) && wantedBudget(obs, run);
  if (wanted === undefined) return undefined;
  if (own?.minAvailable !== wanted)
    return `the budget is not yet at minAvailable ${wanted}${error ? `: ${error}` : ''}`;
  if (openAt) return `the budget of ${openAt}, a part of the same database, is still open`;
  if (own.evicting.length > 0) return list(own.evicting.map((name) => `${name} is being evicted`));
  const open = kind === 'replace' && own.allowed > 0;
  return !own.settled || open ? 'the disruption controller has yet to see the budget' : undefined;
};

const foreignBudget: Gate = ({ obs, kind, pod, batch }) => {
  if (kind === 'add' || !podNamed(obs, pod)?.ready) return undefined;
  // Its status may not yet show that the other pods of the batch have gone.
  const shut = obs.budgets.foreign.filter(
    ({ covers, allowed, settled }) => covers && (!settled || allowed <= batch.length),
  );
  const further = batch.length > 0 ? 'further ' : '';
  return list(shut.map(({ name }) => `PodDisruptionBudget ${name} allows no ${further}disruption`));
};

/** The budget is not yet as the run wants it, or its status is out of date. */
export const isBudgetChanging = ({ obs, run }: WorkingTurn): boolean =>
  !obs.budgets.own?.settled || obs.budgets.own.minAvailable !== wantedBudget(obs, run);

/** The eviction itself takes from the budget, so there is no use in preparing a pod until that has room. */
const budgetHasRoom: Gate = (proposal) => {
  const { obs, run, pod } = proposal;
  const { own, error } = obs.budgets;
  if (!own || own.evicting.includes(pod) || (own.settled && own.allowed > 0)) return undefined;
  // The step waits for a budget that is being reopened, or a rollout's next step would always close it first.
  if (isBudgetChanging(proposal) && !error && !stepOn(run, pod)) return undefined;
  const away = slots(obs.set).flatMap((name) => (podNamed(obs, name)?.ready ? [] : describeUnready(obs, name)));
  return withReasons(`PodDisruptionBudget ${own.name} allows no disruption`, away);
};

/** A closed window holds up neither a step that has begun nor a repair. */
const window: Gate = (proposal) => {
  const { obs, run, kind, pod } = proposal;
  const own = kind === 'replace' ? podNamed(obs, pod) : undefined;
  const isRepair = bringsBackMember(proposal) || (own && (!own.ready || memberIn(obs, pod)?.health === 'down'));
  return stepOn(run, pod) || isRepair ? undefined : closedWindow(proposal)?.message;
};

/** Volume claims that a former member has left under the name of a pod that is to join. */
export const staleClaims = (obs: LiveObservation, pod: string): string[] =>
  obs.database && obs.database.scaling?.formerData !== 'replaces' && !memberIn(obs, pod)
    ? obs.set.claimTemplates.map((claim) => `${claim}-${pod}`).filter((claim) => obs.volumeClaims.includes(claim))
    : [];

/** Undefined too if the run skips that gate. */
export const siblingAtWork = (t: Turn): string | undefined =>
  t.obs.sibling && !skipsGate(t.run, 'shared-quorum')
    ? `${t.obs.sibling}, a part of the same database, has a step under way`
    : undefined;

/** Undefined too if the run skips that gate. */
export const conflictOf = (t: Turn): string | undefined =>
  skipsGate(t.run, 'single-leader') ? undefined : t.obs.database?.conflict;

const GATES: Record<GateName, Gate> = {
  window,
  'pods-ready': podsReady,
  'members-healthy': unlessHarmless(membersHealthy),
  quorum: unlessHarmless(quorum),
  'single-leader': singleLeader,
  successor: unlessHarmless(successor),
  'last-route': lastRoute,
  'shared-quorum': siblingAtWork,
  'replica-count': ({ obs: { set } }) =>
    set.replicas === set.intended
      ? undefined
      : `replicas is ${set.replicas}, but was set to ${set.intended} on purpose`,
  'new-pod': newPod,
  'budget-closed': unlessHarmless(budgetClosed),
  'foreign-budget': foreignBudget,
  'stale-volume': ({ obs, kind, pod }) =>
    kind === 'add' ? list(staleClaims(obs, pod).map((claim) => `${claim} holds a former member's data`)) : undefined,
};

/** A member that cannot be asked may be the leader. */
const roleIsKnown: Gate = ({ obs, pod }) =>
  isUnobserved(obs) || memberIn(obs, pod)?.health === 'unknown' ? memberProblem(obs, pod) : undefined;

/** A switchover takes no member away. */
const SWITCHOVER_GATES = {
  'members-healthy': roleIsKnown,
  'single-leader': singleLeader,
  successor,
  'last-route': lastRoute,
  'shared-quorum': siblingAtWork,
};

const engineAllows: Gate = ({ obs, pod }) =>
  obs.database?.holdsEvictions ? (memberIn(obs, pod)?.veto ?? obs.database.unsettled) : undefined;

/** The pod goes in the end, prepared or not, so only what would do harm holds an eviction up. */
const EVICTION_GATES = {
  ...SWITCHOVER_GATES,
  'members-healthy': (proposal: Proposal) => roleIsKnown(proposal) ?? engineAllows(proposal),
  quorum: GATES.quorum,
  'budget-closed': budgetHasRoom,
  'foreign-budget': foreignBudget,
};

function gatesFor({ obs, kind, pod }: Proposal): Partial<Record<GateName, Gate>> {
  if (kind === 'evict') return podNamed(obs, pod)?.terminating ? {} : EVICTION_GATES;
  return kind === 'switchover' ? SWITCHOVER_GATES : GATES;
}

export function shutGates(t: WorkingTurn, { kind, pod }: Pick<Step, 'kind' | 'pod'>): ShutGate[] {
  const batch = kind === 'replace' ? othersInBatch(t.run, pod) : [];
  const proposal = { ...t, kind, pod, batch, isHarmless: costsNothing({ ...t, kind, pod, batch }) };
  const gates = gatesFor(proposal);
  // What a person has skipped is for their own operation.
  const shut = GATE_NAMES.filter((gate) => kind === 'evict' || !skipsGate(t.run, gate)).flatMap((gate) => {
    const message = gates[gate]?.(proposal);
    return message ? [{ gate, message }] : [];
  });
  const apart = whyNotTogether(t.obs, pod, batch);
  return apart ? [...shut, { gate: 'quorum', message: apart }] : shut;
}
