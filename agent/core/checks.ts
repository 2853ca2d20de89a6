// What is said before a run or an adoption changes anything.
import { mayUninstall } from '../../shared/policy/resolve.js';
import type { Policy } from '../../shared/policy/schema.js';
import type { Finding, Plan } from '../../shared/protocol/views.js';
import type { Run } from '../../shared/run/state.js';
import { staleClaims } from './gates.js';
import { knowsLeader, livePods, memberIn, podNamed, unreachable, type Seen } from './observation.js';

export const blocker = (check: string, message: string, remedy: string): Finding => ({
  check,
  level: 'blocker',
  message,
  remedy,
});
export const warning = (check: string, message: string, remedy?: string): Finding => ({
  check,
  level: 'warning',
  message,
  remedy,
});

export function checkOwner({ set }: Seen): Finding[] {
  if (!set.controller) return [];
  const message = `${set.name} is controlled by ${set.controller}, which would undo what dbops does or act at the same time.`;
  return [blocker('operator', message, `Make the change through ${set.controller}.`)];
}

export function checkDatabase(obs: Seen): Finding[] {
  const { database, set } = obs;
  if (!database) {
    const remedy = 'If it is a database, name its engine in the policy.';
    return [warning('engine', `Only readiness is checked for ${set.name}: no leader or quorum is known.`, remedy)];
  }
  const remedy =
    'Check the engine settings, the credentials and any NetworkPolicy; engine: {type: none} rolls on readiness alone.';
  if (database.members.every(({ health }) => health === 'unknown')) {
    // A database that is down cannot answer, and must still be repairable.
    const finding = obs.pods.some(({ ready }) => ready) ? blocker : warning;
    return [finding('engine', `For ${set.name}, ${unreachable(obs)}.`, remedy)];
  }
  return database.error ? [warning('engine', `Not every member could be asked: ${database.error}.`, remedy)] : [];
}

const fragile = (obs: Seen): string[] =>
  (obs.database?.quorums ?? [])
    .filter(({ seats, need }) => seats.length <= need)
    .map(({ name, seats, need }) => `${obs.set.name} needs ${need} of its ${seats.length} ${name}`);

export const checkQuorum = (obs: Seen): Finding[] =>
  fragile(obs).map((fact) =>
    warning(
      'quorum',
      `${fact}, so quorum cannot survive while a pod is replaced: clients may see an outage.`,
      'Run at least three members.',
    ),
  );

export const checkDrains = (obs: Seen): Finding[] =>
  fragile(obs).map((fact) =>
    warning(
      'drains',
      `${fact}, so its budget blocks node drains by design. The eviction error will not say why.`,
      `Run at least three members, or accept the outage with \`kubectl dbops pdb ${obs.set.name} --remove\`.`,
    ),
  );

export function checkProxies(obs: Seen, policy: Policy): Finding[] {
  const unreached = policy.rollout.onProxyTimeout === 'halt' ? blocker : warning;
  return obs.proxies.flatMap(({ label, error, canRoute, routes, backends }) => {
    if (canRoute && routes === 'leader' && !knowsLeader(obs)) {
      const message = `${label} routes to the leader, and the engine does not tell who that is, so no pod is drained there.`;
      return [warning('proxy', message, 'Name an engine that does.')];
    }
    const remedy =
      'Check its selector, port and backend in the policy, and any NetworkPolicy between it and the agent.';
    if (error) return [unreached('proxy', `${label} cannot be asked: ${error}.`, remedy)];
    const unlisted = livePods(obs).filter(
      ({ name, ready }) => canRoute && ready && !backends[name] && memberIn(obs, name)?.role !== 'arbiter',
    );
    if (unlisted.length === 0) return [];
    return [warning('proxy', `${label} does not list ${unlisted.map(({ name }) => name).join(', ')}.`, remedy)];
  });
}

/** Budgets that stop dbops from keeping its own. */
export const checkOverlap = ({ set, budgets }: Seen): Finding[] =>
  budgets.foreign.map(({ name, covers }) =>
    blocker(
      'budget',
      covers
        ? `PodDisruptionBudget ${name} already covers the pods of ${set.name}, and a second one would make every eviction fail.`
        : `PodDisruptionBudget ${name} has the name that dbops would use, and dbops did not create it.`,
      `To hand over, turn it off in its chart or run \`kubectl delete pdb ${name}\`, then try again. To keep it, set pdb: {enable: false} in the policy.`,
    ),
  );

function checkBudgets(obs: Seen, run: Run, steps: Plan['steps']): Finding[] {
  const disrupts = steps.some(
    ({ kind, pod }) => (kind === 'replace' || kind === 'remove') && podNamed(obs, pod)?.ready,
  );
  if (!disrupts) return [];
  const exposed = 'a node drain during a step could take a second member';
  const foreign = obs.budgets.foreign.map(({ name, covers, neverAllows }) => {
    if (covers && neverAllows && !run.skippedGates.includes('foreign-budget')) {
      const message = `PodDisruptionBudget ${name} could never allow a disruption, so the run would wait for ever.`;
      return blocker('budget', message, 'Loosen it, or pass --skip-gate foreign-budget.');
    }
    const message = `dbops honours PodDisruptionBudget ${name} but cannot close it: ${exposed}.`;
    return warning('budget', message, `\`kubectl dbops pdb ${obs.set.name}\` says how to hand over.`);
  });
  if (foreign.length > 0 || !obs.database || obs.budgets.wanted !== 'never') return foreign;
  return [warning('budget', `The budget of ${obs.set.name} is turned off: ${exposed}.`)];
}

export function checkUninstall({ set }: Seen, policy: Policy, action: 'install' | 'upgrade'): Finding[] {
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

function checkScale(obs: Seen, run: Run, steps: Plan['steps']): Finding[] {
  const { set, database } = obs;
  const findings: Finding[] = [];
  if (database && !database.canScale) {
    const message = `scale does not support the ${run.policy.engine.type} engine.`;
    findings.push(
      blocker('scale', message, "Change the membership by the database's own procedure, then use `kubectl scale`."),
    );
  }
  if (database && run.replicas === 0) {
    findings.push(
      blocker(
        'scale',
        'The last member cannot be removed.',
        'To stop the database and keep its members, release it if it is adopted, and use `kubectl scale --replicas 0`.',
      ),
    );
  }
  if (set.deletesVolumes.whenScaled && steps.some(({ kind }) => kind === 'remove')) {
    const message = `The retention policy of ${set.name} would delete the volumes of the pods that leave.`;
    findings.push(blocker('volumes', message, 'Set persistentVolumeClaimRetentionPolicy.whenScaled to Retain.'));
  }
  const stale = steps.flatMap(({ kind, pod }) => (kind === 'add' ? staleClaims(obs, pod) : []));
  if (stale.length > 0 && !run.skippedGates.includes('stale-volume')) {
    findings.push(
      blocker(
        'stale-volume',
        `A former member's data is left in ${stale.join(', ')}. A pod that starts on it comes back as that removed member, and cannot join.`,
        `dbops never deletes a volume. If the data is not needed, run \`kubectl delete pvc ${stale.join(' ')}\`; if it is empty, pass --skip-gate stale-volume.`,
      ),
    );
  }
  if (database && run.replicas !== undefined && run.replicas > 0 && run.replicas < 3) {
    findings.push(
      warning(
        'quorum',
        `With ${run.replicas} of them, the loss of any member costs quorum, and node drains will block.`,
      ),
    );
  }
  return findings;
}

export function checkRun(obs: Seen, run: Run, steps: Plan['steps']): Finding[] {
  const always = [
    ...checkOwner(obs),
    ...(run.action === 'install' || run.action === 'upgrade' ? checkUninstall(obs, run.policy, run.action) : []),
  ];
  // The pods of an install have yet to start, so there is nobody to ask.
  if (run.action === 'install') return obs.database ? always : [...always, ...checkDatabase(obs)];
  return [
    ...always,
    ...checkDatabase(obs),
    ...(run.action === 'scale' ? checkScale(obs, run, steps) : checkQuorum(obs)),
    ...checkProxies(obs, run.policy),
    ...checkBudgets(obs, run, steps),
  ];
}
