// Changes the count one member at a time, until the set and the database's own member list agree.
import type { Finding } from '../../../shared/protocol/views.js';
import { warning } from '../../../shared/warning.js';
import { describeVerdict, type RevisionVerdict } from '../model/memory.js';
import {
  describeMember,
  indexOf,
  isOwnPod,
  isUnobserved,
  memberIn,
  podNamed,
  slotName,
  slots,
  unreachable,
  type LiveObservation,
} from '../model/observation.js';
import type { Scale } from '../model/operation.js';
import { ownStepsOf, skipsGate } from '../model/run.js';
import type { Step, StepPlan } from '../model/step.js';
import type { CountLimit } from '../model/topology.js';
import { finish } from '../model/transitions.js';
import { command, halt, type LiveTurn, type Outcome, type WorkingTurn } from '../model/turn.js';
import { blocker, checkBudgets, checkDatabase, checkOwner, strayMembers } from '../safety/checks.js';
import { hasFailed } from '../safety/pod-state.js';
import { checkProxies } from '../safety/proxy-checks.js';
import { waitAtGate } from '../safety/gate-wait.js';
import { staleClaims } from '../safety/gates.js';
import { strategyOf } from '../strategies/index.js';
import { VERIFY, PREPARE } from '../tasks/index.js';
import type { OperationRules } from './operation.js';

export const ADD = ['reserve', 'exclude', 'join', 'grow', 'start', 'finish-join', ...VERIFY] as const;
export const REMOVE = [...PREPARE, 'leave', 'shrink', 'shutdown'] as const;

/** For members that join by starting, and can be forgotten only once their pods are gone. */
const START = ['reserve', 'exclude', 'grow', 'start', ...VERIFY] as const;
const STOP = [...PREPARE, 'shrink', 'shutdown', 'leave'] as const;

/** While a member is unwell, what looks like a leftover may be its own entry. */
function leftoverIn({ database }: LiveObservation): string | undefined {
  return database?.members.every(({ health }) => health === 'healthy') ? database.leftovers?.[0] : undefined;
}

function nextStep({ obs, memory, work }: WorkingTurn, { replicas: goal }: Scale): StepPlan | undefined {
  const { set } = obs;
  const { replicas } = set;
  const followsPods = obs.database?.scaling?.followsPods;
  const add = (index: number): StepPlan => ({ kind: 'add', index, tasks: followsPods ? START : ADD });
  const remove = (index: number, why?: string): StepPlan => ({
    kind: 'remove',
    index,
    tasks: followsPods ? STOP : REMOVE,
    why,
  });
  // Members that are to stay get their pods back first, since the others' removal may need their votes.
  if (goal > replicas && memberIn(obs, slotName(set, replicas))) return add(replicas);
  const stray = strayMembers(obs)
    .map((pod) => indexOf(set, pod))
    .find((index) => index >= goal);
  if (stray !== undefined) return remove(stray, 'it is still a member, and the set no longer has its pod');
  // As after a plain `kubectl scale`, or a run that was cut short. Each later removal clears up after itself.
  const leftover = goal <= replicas && work.completed === 0 ? leftoverIn(obs) : undefined;
  if (leftover) return remove(replicas, leftover);
  if (goal < replicas) return remove(replicas - 1);
  const last = slotName(set, replicas - 1);
  if (hasFailed(memory, podNamed(obs, last)) || memberIn(obs, last)?.joining) return add(replicas - 1);
  return goal > replicas ? add(replicas) : undefined;
}

/** Before the run, every pod must be there and Ready. In mid-run the gates see to that, and wait for one that is not. */
function allRun(obs: LiveObservation, revision: string, when: 'before' | 'mid-run'): boolean {
  const pods = slots(obs.set).map((name) => podNamed(obs, name));
  if (when === 'before' && !pods.every((pod) => pod?.ready)) return false;
  return pods.length > 0 && pods.every((pod) => !pod || pod.revision === revision);
}

/** Why no pod may be created in this place: it would start on a template that a rollout has stopped at. */
function rejectedTemplate({ obs, memory }: LiveTurn, index: number, when: 'before' | 'mid-run'): string | undefined {
  const { set } = obs;
  if (index < set.replicas) return undefined;
  const revision = strategyOf(set).revisionOfNewPod(set, index);
  const verdicts = memory.revisions.filter(
    (entry) => entry.revision === revision || (entry.template === set.hash && revision === set.updateRevision),
  );
  // A rollout that was cut short only in its last soak has left every pod on the template, and serving.
  const isRolledOut = (entry: RevisionVerdict): boolean =>
    entry.verdict === 'interrupted' && (set.observed || entry.revision === revision) && allRun(obs, revision, when);
  const known = verdicts.find((entry) => !isRolledOut(entry));
  // Until the controller has seen the template, the set's status names the revision before it.
  const what = set.observed || known?.revision === revision ? `revision ${revision}` : "the set's template";
  return known && `${slotName(set, index)} would start on ${what}, which ${describeVerdict(known.verdict)}`;
}

const rejectedTemplateRemedy = (set: string): string =>
  `First go back with ${command('rollout undo', set)}, or finish that rollout with ${command('rollout', set)}.`;

function superviseStep(t: WorkingTurn, { kind, index }: Pick<Step, 'kind' | 'index'>): Outcome | undefined {
  const { set } = t.obs;
  const isStray = kind === 'remove' && index > set.replicas;
  if (!isStray && set.replicas !== index && set.replicas !== index + 1) {
    return halt({ reason: 'CountChanged', message: `someone else has set replicas to ${set.replicas}` });
  }
  if (kind === 'remove' && index < set.replicas && set.deletesVolumes.whenScaled) {
    return halt({ reason: 'VolumesAtRisk', message: 'the retention policy would now delete volumes on a shrink' });
  }
  const message = kind === 'add' ? rejectedTemplate(t, index, 'mid-run') : undefined;
  return message ? halt({ reason: 'TemplateRejected', message }, () => rejectedTemplateRemedy(set.name)) : undefined;
}

const setCountByHand = (set: string, replicas: number): string =>
  `Set the count with \`kubectl scale sts ${set} --replicas ${replicas}\`.`;

function checkSupport({ obs: { database, name }, run }: WorkingTurn, { replicas }: Scale): Finding[] {
  if (!database) return [];
  const findings: Finding[] = [];
  if (!database.canScale) {
    const { reason, remedy = "Change the membership by the database's own procedure." } = database.cannotScale ?? {};
    const message = `scale does not support the ${run.policy.engine.type} engine${reason ? `: ${reason}` : ''}.`;
    findings.push(blocker('scale', message, `${remedy} ${setCountByHand(name, replicas)}`));
  }
  if (replicas === 0) {
    const remedy = `To stop the database and keep its members, release it if it is adopted, and run \`kubectl scale sts ${name} --replicas 0\`.`;
    findings.push(blocker('scale', 'The last member cannot be removed.', remedy));
  } else if (replicas < 3) {
    const message = `With ${replicas} ${replicas === 1 ? 'member' : 'members'}, the loss of any one costs quorum, and node drains will block.`;
    findings.push(warning('quorum', message));
  }
  return findings;
}

/** For an engine that only adds members. Growth too removes any that are listed beyond the new count. */
function checkRemovals({ obs: { database, set } }: WorkingTurn, { replicas }: Scale, removed: string[]): Finding[] {
  if (!database?.cannotShrink || removed.length === 0) return [];
  const { reason, remedy } = database.cannotShrink;
  if (replicas >= set.replicas) {
    const message = `The database still lists ${removed.join(', ')}, which dbops cannot remove: ${reason}.`;
    return [blocker('scale', message, remedy)];
  }
  return [
    blocker(
      'scale',
      `${set.name} cannot shrink to ${replicas}: ${reason}.`,
      `${remedy} ${setCountByHand(set.name, replicas)}`,
    ),
  ];
}

function checkGrowth({ obs }: WorkingTurn, added: string[]): Finding[] {
  const caveat = obs.database?.scaling?.afterGrowth;
  const joining = added.filter((pod) => !memberIn(obs, pod));
  if (!caveat || joining.length === 0) return [];
  return [warning('scale', `${joining.join(', ')} will join, but ${caveat.reason}.`, caveat.remedy)];
}

function checkLimits({ obs: { database, set } }: WorkingTurn, { replicas }: Scale): Finding[] {
  const grows = replicas > set.replicas;
  const isExceeded = ({ min = 0, max = Infinity }: CountLimit): boolean => (grows ? replicas > max : replicas < min);
  const change = `${grows ? 'grow' : 'shrink'} to ${replicas}`;
  return (replicas === set.replicas ? [] : (database?.limits ?? []))
    .filter(isExceeded)
    .map(({ reason, remedy, warnsOnly }) =>
      warnsOnly
        ? warning('scale', `${set.name} may be unable to ${change}: ${reason}.`, remedy)
        : blocker('scale', `${set.name} cannot ${change}: ${reason}.`, remedy),
    );
}

function checkPods(t: WorkingTurn, { replicas }: Scale, added: string[]): Finding[] {
  const { obs, run } = t;
  const { set } = obs;
  const findings: Finding[] = [];
  if (set.deletesVolumes.whenScaled && replicas < set.replicas) {
    const message = `The retention policy of ${set.name} would delete the volumes of the pods that leave.`;
    findings.push(blocker('volumes', message, 'Set persistentVolumeClaimRetentionPolicy.whenScaled to Retain.'));
  }
  const stale = added.flatMap((pod) => staleClaims(obs, pod));
  if (stale.length > 0 && !skipsGate(run, 'stale-volume')) {
    const harm = obs.database?.scaling?.formerData
      ? 'goes on from where that member stopped, and may never catch up'
      : 'comes back as that removed member, and cannot join';
    findings.push(
      blocker(
        'stale-volume',
        `A former member's data is left in ${stale.join(', ')}. A pod that starts on it ${harm}.`,
        `dbops never deletes a volume. If the data is not needed, run \`kubectl delete pvc ${stale.join(' ')}\`; if it is empty, pass --skip-gate stale-volume.`,
      ),
    );
  }
  const rejected = added.map((pod) => rejectedTemplate(t, indexOf(set, pod), 'before')).find(Boolean);
  if (rejected) findings.push(blocker('template', `${rejected}.`, rejectedTemplateRemedy(set.name)));
  return findings;
}

/** Why the member list would not agree with the set once the scale is done. */
function checkListed({ obs, run }: WorkingTurn, { replicas }: Scale): Finding[] {
  if (!obs.database?.canScale || isUnobserved(obs)) return [];
  const staying = slots(obs.set).slice(0, replicas);
  // As after a plain `kubectl scale` upwards.
  const unlisted = staying.filter((pod) => !memberIn(obs, pod));
  if (unlisted.length > 0) {
    const shrink = `kubectl scale sts ${obs.name} --replicas ${staying.findIndex((pod) => !memberIn(obs, pod))}`;
    const remedy = `Add them by the database's own procedure. Or take them away with \`${shrink}\`, and scale out again with dbops.`;
    return [blocker('members', `The database does not list ${unlisted.join(', ')} among its members.`, remedy)];
  }
  // These may be dead, or alive in another cluster, as during a migration by `ordinals.start`. dbops cannot tell.
  const unplaced = obs.database.members.filter(
    ({ pod, health }) =>
      health !== 'healthy' && (pod === undefined || (isOwnPod(obs, pod) && indexOf(obs.set, pod) < 0)),
  );
  if (unplaced.length === 0 || skipsGate(run, 'members-healthy')) return [];
  const message = `The database counts ${unplaced.map(({ name }) => name).join(', ')} among its members, and the set has no such pod.`;
  const remedy =
    "If they are gone for good, remove them by the database's own procedure. If they run elsewhere, pass --skip-gate members-healthy.";
  return [blocker('members', message, remedy)];
}

/** A count that is right already is no success until the member list is seen to agree. */
function checkMemberList(t: WorkingTurn, operation: Scale): Finding[] {
  const { obs } = t;
  if (obs.set.replicas === 0 || !obs.database?.canScale) return [];
  const remedy = `See ${command('doctor', obs.name)}.`;
  if (obs.database.groups.length === 0) return [blocker('engine', `For ${obs.name}, ${unreachable(obs)}.`, remedy)];
  const unwell = obs.database.members.filter(({ health }) => health !== 'healthy').map(describeMember);
  const warnings =
    unwell.length > 0 ? [warning('members', `The count is right, but ${unwell.join('; ')}.`, remedy)] : [];
  return [...checkListed(t, operation), ...warnings];
}

export const scale: OperationRules<Scale> = {
  needsVolumeClaims: true,
  nextStep,

  complete(t, operation) {
    // A member that cannot be asked may still be joining.
    const last = memberIn(t.obs, slotName(t.obs.set, t.obs.set.replicas - 1));
    if (last?.health === 'unknown' && !skipsGate(t.run, 'members-healthy'))
      return waitAtGate(t, t.obs.name, { gate: 'members-healthy', message: describeMember(last) });
    const [problem] = checkListed(t, operation);
    if (!problem) return finish(t, 'succeeded', `Scaled to ${t.obs.set.replicas}.`);
    return halt({ reason: 'MembershipUnchanged', message: problem.message.slice(0, -1) }, () => problem.remedy ?? '');
  },

  supervise(t) {
    const { obs, work } = t;
    if (work.steps.length > 0) return work.steps.map((step) => superviseStep(t, step)).find(Boolean);
    // Without the member list, a scale would look complete when it is not.
    return isUnobserved(obs)
      ? waitAtGate(t, obs.name, { gate: 'members-healthy', message: unreachable(obs) })
      : undefined;
  },

  check(t, operation, steps) {
    if (steps.length === 0) return checkMemberList(t, operation);
    const added = steps.flatMap(({ kind, pod }) => (kind === 'add' ? [pod] : []));
    const removed = steps.flatMap(({ kind, pod }) => (kind === 'remove' ? [pod] : []));
    return [
      ...checkOwner(t.obs),
      ...checkDatabase(t.obs),
      ...checkSupport(t, operation),
      ...checkRemovals(t, operation, removed),
      ...checkGrowth(t, added),
      ...checkLimits(t, operation),
      ...checkListed(t, operation),
      ...checkPods(t, operation, added),
      ...checkProxies(t.obs, t.run.policy),
      ...checkBudgets(t, steps),
    ];
  },

  stepsLeft({ obs, run }, { replicas }) {
    const [step] = ownStepsOf(run);
    const afterStep = step?.kind === 'add' ? step.index + 1 : Math.min(obs.set.replicas, step?.index ?? Infinity);
    return Math.abs(replicas - afterStep);
  },
};
