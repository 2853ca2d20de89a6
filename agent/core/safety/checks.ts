// What is said before a run or an adoption changes anything.
import { mayUninstall } from '../../../shared/policy/resolve.js';
import type { Policy } from '../../../shared/policy/schema.js';
import type { Finding, Plan } from '../../../shared/protocol/views.js';
import { standaloneDatabase } from '../../../shared/standalone.js';
import { warning } from '../../../shared/warning.js';
import { indexOf, isOwnPod, livePods, podNamed, unreachable, type LiveObservation } from '../model/observation.js';
import { skipsGate } from '../model/run.js';
import { command, type LiveTurn } from '../model/turn.js';
import { checkEarlierLogins } from './login-checks.js';
import { fragileGroups } from './quorum.js';

/** The remedy for an operation that would put a pod on a template that has not been rolled out. */
export const pendingChangeRemedy = (set: string): string =>
  `Roll the pending change with ${command('rollout', set)}, or take it back with ${command('rollout undo', set)}.`;

export const blocker = (check: string, message: string, remedy: string): Finding => ({
  check,
  level: 'blocker',
  message,
  remedy,
});

export function checkOwner({ set }: LiveObservation): Finding[] {
  if (!set.controller) return [];
  const message = `${set.name} is controlled by ${set.controller}, which would undo what dbops does or act at the same time.`;
  return [blocker('operator', message, `Make the change through ${set.controller}.`)];
}

/** `unsteady` are the pods whose readiness is no sign that the database is up. */
export function checkDatabase(obs: LiveObservation, unsteady: string[] = []): Finding[] {
  const { database, set } = obs;
  if (!database) {
    const standalone = standaloneDatabase({ spec: set });
    if (standalone)
      return [warning('engine', `${set.name} is ${standalone.name}, so only readiness is checked. ${standalone.cost}`)];
    const remedy = 'If it is a database, name its engine in the policy.';
    return [warning('engine', `Only readiness is checked for ${set.name}: no leader or quorum is known.`, remedy)];
  }
  const remedy =
    'Check the engine settings, the credentials and any NetworkPolicy or mesh; engine: {type: none} rolls on readiness alone.';
  if (database.members.every(({ health }) => health === 'unknown')) {
    // A database that is down cannot answer, and must still be repairable.
    const finding = livePods(obs).some(({ name, ready }) => ready && !unsteady.includes(name)) ? blocker : warning;
    return [finding('engine', `For ${set.name}, ${unreachable(obs)}.`, remedy)];
  }
  return [
    ...(database.error ? [warning('engine', `Not every member could be asked: ${database.error}.`, remedy)] : []),
    ...checkEarlierLogins(database.earlierLogins ?? [], 'engine'),
  ];
}

/** The remedy for a group that cannot spare a member. In a larger set, that group is a shard or the like. */
export const moreMembers = ({ set }: LiveObservation): string =>
  set.replicas < 3 ? 'Run at least three members' : 'Add members or copies until one can be spared';

const fragile = (obs: LiveObservation): string[] =>
  (obs.database ? fragileGroups(obs.database) : []).map(
    ({ name, seats, need }) => `${obs.set.name} needs ${need} of its ${seats.length} ${name}`,
  );

export const checkQuorum = (obs: LiveObservation): Finding[] =>
  fragile(obs).map((fact) =>
    warning(
      'quorum',
      `${fact}, so quorum cannot survive while a pod is replaced: clients may see an outage.`,
      `${moreMembers(obs)}.`,
    ),
  );

export const checkDrains = (obs: LiveObservation): Finding[] =>
  (obs.database?.toleratesFragileGroups ? [] : fragile(obs)).map((fact) =>
    warning(
      'drains',
      `${fact}, so its budget blocks node drains by design. The eviction error will not say why.`,
      `${moreMembers(obs)}, or accept the outage with \`kubectl dbops pdb ${obs.set.name} --remove\`.`,
    ),
  );

/** Budgets that stop dbops from keeping its own. */
export const checkOverlap = ({ set, budgets }: LiveObservation): Finding[] =>
  budgets.foreign.map(({ name, covers }) =>
    blocker(
      'budget',
      covers
        ? `PodDisruptionBudget ${name} already covers the pods of ${set.name}, and a second one would make every eviction fail.`
        : `PodDisruptionBudget ${name} has the name that dbops would use, and dbops did not create it.`,
      `To let dbops keep the budget, turn this one off in its chart or run \`kubectl delete pdb ${name}\`, then try again. To keep this one, set pdb: {enable: false} in the policy.`,
    ),
  );

export function checkBudgets({ obs, run }: LiveTurn, steps: Plan['steps']): Finding[] {
  const disrupts = steps.some(
    ({ kind, pod }) => (kind === 'replace' || kind === 'remove') && podNamed(obs, pod)?.ready,
  );
  if (!disrupts) return [];
  const exposed = 'a node drain during a step could take a second member';
  const foreign = obs.budgets.foreign.map(({ name, covers, neverAllows }) => {
    if (covers && neverAllows && !skipsGate(run, 'foreign-budget')) {
      const message = `PodDisruptionBudget ${name} could never allow a disruption, so the run would wait for ever.`;
      return blocker('budget', message, 'Loosen it, or pass --skip-gate foreign-budget.');
    }
    const message = `dbops honours PodDisruptionBudget ${name} but cannot close it: ${exposed}.`;
    return warning('budget', message, `\`kubectl dbops pdb ${obs.set.name}\` says how to let dbops keep the budget.`);
  });
  if (foreign.length > 0 || !obs.database || obs.budgets.wanted !== 'never') return foreign;
  return [warning('budget', `The budget of ${obs.set.name} is turned off: ${exposed}.`)];
}

export function checkUninstall({ set }: LiveObservation, policy: Policy, action: 'install' | 'upgrade'): Finding[] {
  if (!mayUninstall(policy, action) || !set.deletesVolumes.whenDeleted) return [];
  const message = `The ${action} remediation would uninstall ${set.name}, and its retention policy would then delete its volumes.`;
  return [
    blocker(
      'volumes',
      message,
      'Set persistentVolumeClaimRetentionPolicy.whenDeleted to Retain, or drop that remediation.',
    ),
  ];
}

/** The pods beyond the count that the database still lists as members, as after a plain `kubectl scale`. Highest first. */
export const strayMembers = (obs: LiveObservation): string[] =>
  (obs.database?.members ?? [])
    .flatMap(({ pod }) => (isOwnPod(obs, pod) ? [pod] : []))
    .filter((pod) => indexOf(obs.set, pod) >= obs.set.replicas)
    .sort((a, b) => indexOf(obs.set, b) - indexOf(obs.set, a));

export function checkStrayMembers(obs: LiveObservation): Finding[] {
  const { name, replicas } = obs.set;
  const strays = strayMembers(obs);
  if (strays.length === 0) return [];
  const message = `${name} has ${replicas} replicas, and the database still counts ${strays.join(', ')} among its members.`;
  const remedy =
    obs.database?.canScale && !obs.database.cannotShrink
      ? `Remove them with \`kubectl dbops scale ${name} --replicas ${replicas}\`.`
      : "Remove them by the database's own procedure.";
  return [warning('members', message, remedy)];
}
