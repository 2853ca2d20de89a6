// Which pod a rollout deals with next.
import { formatDuration } from '../../../../shared/duration.js';
import {
  leads,
  livePods,
  lowestUnready,
  memberIn,
  memberProblem,
  outdated,
  slots,
  type PodView,
} from '../../model/observation.js';
import type { Rollout } from '../../model/operation.js';
import type { StepPlan } from '../../model/step.js';
import { electingGroups } from '../../model/topology.js';
import { timeoutOf, type WorkingTurn } from '../../model/turn.js';
import { exclusionOf } from '../../orders/exclusions.js';
import { soakTime } from '../../safety/availability.js';
import { awaitsPeers, classify, hasFailed, hasPassed, isSuspect, quorumNeedsRepairs } from '../../safety/pod-state.js';
import { hasLostQuorum } from '../../safety/quorum.js';
import { justCrashed } from '../../safety/restarts.js';
import { workingStrategy } from '../../strategies/index.js';
import { CHECK, REPLACE } from '../../tasks/index.js';
import { canBeCalledOff } from '../../tasks/replace.js';

const LAG_PATIENCE_MS = 60_000;

const check = (index: number, why: string): StepPlan => ({ kind: 'check', index, tasks: CHECK, why });
const checkUpdated = ({ index }: PodView): StepPlan => check(index, 'it is on the target revision already');
const replace = ({ index }: PodView, why?: string): StepPlan => ({ kind: 'replace', index, tasks: REPLACE, why });

/** How long a member may lag before a restart is taken to be its cure. One that is only catching up would lose by it. */
export const lagPatience = (t: WorkingTurn): number =>
  Math.min(LAG_PATIENCE_MS, Math.round(timeoutOf(t, 'readyTimeout') / 3));

/** Why a pod that is not broken at this moment should still go before the others. */
function whySuspect(t: WorkingTurn, pod: PodView): string | undefined {
  // One that a failed step has left excluded stays so until its turn, and a proxy may have no other route meanwhile.
  if (isSuspect(t, pod) || (pod.ready && exclusionOf(t, pod.name)?.failed)) return 'it did not pass its last step';
  return t.work.beganInOutage && justCrashed(t).includes(pod.name) ? 'it has just crashed' : undefined;
}

/** An outdated pod that is broken or has failed. Lowest first, since under OrderedReady a deleted pod comes back only once those below it are Ready. */
function nextRepair(t: WorkingTurn, old: PodView[]): StepPlan | undefined {
  const { obs } = t;
  const isServing = (pod: PodView): boolean => classify(t, pod) === 'serving';
  // A suspect that serves again could only wait at the gates for a sick member, and keep that from its turn.
  const allServe = old.every(isServing);
  const due = old.filter(
    (pod) => classify(t, pod) === 'broken' || (whySuspect(t, pod) && (allServe || !isServing(pod))),
  );
  const firstThatIs = (health: string, pods: PodView[]): PodView | undefined =>
    pods.find(({ name }) => memberIn(obs, name)?.health === health);
  const wouldComeBack = due.filter(({ index }) => obs.set.parallel || !lowestUnready(obs, index));
  // A member that is unwell would keep the gates shut for one that still votes. With quorum lost, one that runs may lack
  // only its peers.
  const dead = firstThatIs('down', hasLostQuorum(obs.database) ? due : wouldComeBack);
  const pod = dead ?? firstThatIs('lagging', wouldComeBack) ?? due[0];
  if (!pod) return undefined;
  // Its step waits at the gates, until the pod is Ready or has turned out to need the repair first.
  const starting = old.find((lower) => lower.index < pod.index && !due.includes(lower) && !lower.ready);
  if (starting && !obs.set.parallel) return replace(starting);
  const why = classify(t, pod) === 'broken' ? 'it is broken' : whySuspect(t, pod);
  return replace(pod, `${why}, so it goes first`);
}

/** It would keep the gates shut for every other pod, and so never get the restart that may cure it. */
function nextLagging(t: WorkingTurn, old: PodView[]): StepPlan | undefined {
  const lagging = old.filter((candidate) => classify(t, candidate) === 'lagging');
  // One that the engine will not have stopped is taken only to wait at the gates, with the engine's reason.
  const pod = lagging.findLast(({ name }) => !memberIn(t.obs, name)?.veto) ?? lagging.at(-1);
  if (!pod) return undefined;
  const ms = lagPatience(t);
  const message = `${memberProblem(t.obs, pod.name)}. Unless it recovers within ${formatDuration(ms)}, it is restarted next`;
  return { ...replace(pod, 'its member is not healthy, so it goes first'), delay: { ms, message }, wasLagging: true };
}

/** Under RollingUpdate this order needs deletions. It is used if the policy asks, or if each stop of the leader is an election. */
function leaderGoesLast(t: WorkingTurn): boolean {
  const { obs } = t;
  const [group, ...others] = obs.database ? electingGroups(obs.database) : [];
  const cannotHandOver = group?.electsOnStop === true && others.length === 0;
  return !workingStrategy(t).highestFirst || cannotHandOver;
}

/** A step has taken the pod, or may do so at any moment. */
const isTakenByStep = (t: WorkingTurn, name: string): boolean =>
  t.work.steps.some((step) => step.pod === name && !canBeCalledOff(t, step));

const stillToReplace = (t: WorkingTurn, { revision }: Rollout): PodView[] =>
  outdated(t.obs, revision).filter(({ name }) => !isTakenByStep(t, name));

/** An updated pod that is unwell, and not merely for want of the peers that the run has yet to repair. */
function isInDoubt(t: WorkingTurn, pod: PodView): boolean {
  if (!pod.ready) return !awaitsPeers(t, pod);
  return hasFailed(t.memory, pod) || (isSuspect(t, pod) && !quorumNeedsRepairs(t));
}

/** A pod that serves again is a loss once it goes, so its repair waits for an updated pod that has yet to soak. */
function soakFirst(t: WorkingTurn, repair: StepPlan, unjudged: PodView[]): StepPlan | undefined {
  const serving = livePods(t.obs).filter((pod) => classify(t, pod) === 'serving');
  // In an outage, the updated pod may stay Ready only once the others are repaired.
  if (t.work.beganInOutage || !serving.some(({ index }) => index === repair.index)) return undefined;
  // The time of turning Ready is in whole seconds.
  const young = unjudged.findLast((pod) => serving.includes(pod) && t.now < pod.readySince + 1000 + soakTime(t));
  return young && checkUpdated(young);
}

/** A check or a repair. It comes before the order, and joins no batch. */
function urgentStep(t: WorkingTurn, operation: Rollout): StepPlan | undefined {
  const { obs, memory } = t;
  const live = livePods(obs);
  const old = stillToReplace(t, operation);
  const unjudged = live.filter(
    (pod) => pod.revision === operation.revision && !hasPassed(memory, pod) && !isTakenByStep(t, pod.name),
  );

  // Updated is not done: while such a pod is in doubt, no other is touched.
  const doubtful = unjudged.find((pod) => isInDoubt(t, pod));
  if (doubtful) return check(doubtful.index, 'it is updated, but has not passed its checks');

  const repair = nextRepair(t, old);
  if (repair) return soakFirst(t, repair, unjudged) ?? repair;

  const present = new Set(live.map(({ name }) => name));
  const absent = slots(obs.set).findIndex((name) => !present.has(name) && !isTakenByStep(t, name));
  // Under OrderedReady it is not created until this one is Ready. If that never comes, this one needs the repair.
  const ahead = obs.set.parallel ? undefined : old.find(({ index, ready }) => index < absent && !ready);
  if (ahead) return replace(ahead);
  if (absent >= 0) return check(absent, 'it has yet to start');

  const updated = unjudged.at(-1);
  return updated ? checkUpdated(updated) : nextLagging(t, old);
}

/** The pods whose turn it is, best first. */
function inOrder(t: WorkingTurn, operation: Rollout): StepPlan[] {
  const old = stillToReplace(t, operation).reverse();
  const followers = leaderGoesLast(t) ? old.filter(({ name }) => !leads(t.obs, name)) : [];
  return (followers.length > 0 ? followers : old).map((pod) => replace(pod));
}

/** Undefined when every pod is on the target and has passed. */
export const nextStep = (t: WorkingTurn, operation: Rollout): StepPlan | undefined =>
  urgentStep(t, operation) ?? inOrder(t, operation)[0];

/** The steps that could come next, best first. Empty while a pod needs a check or a repair. */
export const routineSteps = (t: WorkingTurn, operation: Rollout): StepPlan[] =>
  urgentStep(t, operation) ? [] : inOrder(t, operation);
