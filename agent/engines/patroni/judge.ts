import { electing, seatsOf, type Group, type Member, type Topology } from '../../core/model/topology.js';
import { copying, HEALTHY, joinClauses, keepingPossibleLeader, lagging, lagIn, leaderConflict } from '../members.js';
import { isLeading } from './answers.js';
import { isStreaming, lagOf, noFailoverTag, upstreamOf, type PatroniNode, type PatroniSurvey } from './node.js';
import { candidacyOf, isSynchronous, needsSynchronous, whyBehindByDesign, whyNeverSynchronous } from './succession.js';

type RoleAndHealth = Pick<Member, 'role' | 'health' | 'detail' | 'veto' | 'note'>;

const runsAsLeader = ({ status }: PatroniNode): boolean => status?.state === 'running' && isLeading(status.role);
const identityOf = ({ status }: PatroniNode): string | undefined =>
  status?.database_system_identifier && `${status.patroni.scope}/${status.database_system_identifier}`;
const bytes = (count: number): string => `${count.toLocaleString('en-US')} bytes`;

const isPaused = ({ cluster, nodes }: PatroniSurvey): boolean =>
  cluster.pause || nodes.some(({ status }) => status?.pause);

/** Builds the topology. Patroni's store says who leads, and PostgreSQL says who is caught up. */
export function judge(survey: PatroniSurvey, maxLagBytes: number): Topology {
  const { nodes } = survey;
  const lockHolder = nodes.find(({ listed }) => isLeading(listed?.role));
  const members = nodes.map((node): Member => {
    const judged = judgeNode(node, lockHolder, survey, maxLagBytes);
    const candidacy = judged.role === 'follower' ? candidacyOf(node, lockHolder, survey) : { canLead: false };
    const canLead = candidacy.canLead && judged.health === 'healthy';
    const note = joinClauses([judged.note, pendingRestart(node)]);
    const follows = judged.role === 'follower' && lockHolder && !isFromOtherCluster(node, lockHolder);
    const lag = follows ? lagIn('bytes', lagOf(node, lockHolder)) : undefined;
    return { name: node.name, pod: node.pod, ...judged, ...candidacy, canLead, note, lag, version: versionOf(node) };
  });
  return {
    clusterId: [lockHolder, ...nodes].map((node) => node && identityOf(node)).find(Boolean),
    members,
    groups: groupsOf(members, survey, lockHolder),
    conflict: conflictIn(nodes, lockHolder),
    unsettled: unsettled(survey, lockHolder),
    error: nodes.find(({ problem }) => problem?.login)?.problem?.detail,
  };
}

function versionOf({ status }: PatroniNode): string | undefined {
  const number = status?.server_version;
  if (!number) return undefined;
  const [major, minor] = [Math.floor(number / 10_000), number % 10_000];
  // Before PostgreSQL 10, a version had three parts.
  return major >= 10 ? `${major}.${minor}` : `${major}.${Math.floor(minor / 100)}.${minor % 100}`;
}

function pendingRestart({ status }: PatroniNode): string | undefined {
  if (!status?.pending_restart) return undefined;
  return `it has a restart pending, to apply ${status.pending_restart_reason?.slice(0, 5).join(', ') || 'a setting'}`;
}

function groupsOf(members: Member[], { nodes, settings }: PatroniSurvey, lockHolder?: PatroniNode): Group[] {
  const isNoCopy = (node: PatroniNode): boolean =>
    whyBehindByDesign(node, lockHolder, nodes) !== undefined ||
    (needsSynchronous(lockHolder, settings) && whyNeverSynchronous(node, lockHolder, nodes) !== undefined);
  const uncounted = nodes.filter((node) => node !== lockHolder && isNoCopy(node)).map(({ name }) => name);
  const counted = members.filter(({ name }) => !uncounted.includes(name));
  // A primary that is alone in its group would be stopped with no switchover, and nobody would be asked first.
  const seated = counted.length > 1 ? counted : members;
  const need = Math.min(settings.synchronous_mode ? 1 + settings.synchronous_node_count : 2, seated.length);
  const copies = electing({ name: 'data copies', need, seats: seatsOf(seated) }, members);
  return keepingPossibleLeader([copies], seatsOf(counted.filter(({ neverLeads }) => !neverLeads)));
}

function judgeNode(
  node: PatroniNode,
  lockHolder: PatroniNode | undefined,
  survey: PatroniSurvey,
  maxLagBytes: number,
): RoleAndHealth {
  const { status, listed, problem } = node;
  const role = node === lockHolder || runsAsLeader(node) ? 'leader' : listed ? 'follower' : 'unknown';
  // The lock moves before the promotion ends. Until then the member takes no writes, and a hold must go on.
  if (node === lockHolder && status && !isLeading(status.role)) {
    return { role: 'unknown', health: 'lagging', detail: 'holds the leader lock, but does not run as primary' };
  }
  if (problem) return { role, health: problem.health, detail: problem.detail };

  const state = (status ?? listed)?.state;
  if (state === 'creating replica') return { role, ...copying('is taking its first copy of the data') };
  if (state !== 'running' && state !== 'streaming' && state !== 'in archive recovery') {
    return { role, health: state === 'unknown' ? 'unknown' : 'down', detail: describeState(state, survey) };
  }
  if (node === lockHolder) return { role, health: 'healthy' };
  if (role === 'leader') return { role, health: 'unknown', detail: 'runs as primary without the leader lock' };
  if (!listed) return { role, ...lagging('has not joined the cluster') };
  if (!lockHolder) return { role, ...lagging('has no leader to follow') };
  if (isFromOtherCluster(node, lockHolder))
    return { role, health: 'unknown', detail: 'has the data of another cluster' };

  return { role, ...judgeReplica(node, lockHolder, survey.nodes, maxLagBytes) };
}

function describeState(state: string | undefined, survey: PatroniSurvey): string {
  const fact = `PostgreSQL is in state "${state}"`;
  if (isPaused(survey)) return `${fact}, and Patroni is paused, so it will not start it (patronictl resume ends that)`;
  return /failed|crashed/.test(state ?? '') ? `${fact}; its log says why` : fact;
}

const DECLARE_DELAY = 'if that is recovery_min_apply_delay, list it in engine.delayedMembers';

function judgeReplica(
  node: PatroniNode,
  lockHolder: PatroniNode,
  nodes: PatroniNode[],
  maxLagBytes: number,
): Omit<RoleAndHealth, 'role'> {
  const { status, listed } = node;
  const lag = lagOf(node, lockHolder);
  const behind = lag ? `, ${bytes(lag)} behind` : '';
  if (status?.xlog?.paused) {
    const veto = 'someone has paused its replay, and a restart would resume it';
    return { ...lagging(`has its replay paused${behind}`), veto };
  }
  const design = whyBehindByDesign(node, lockHolder, nodes);
  if (design) return { health: 'healthy', note: `${design}, so dbops neither waits for it nor counts on it` };

  // A replica is "running", and its pod Ready, before it has reached any server.
  const [source = lockHolder] = upstreamOf(node, lockHolder, nodes);
  const state = status ? status.replication_state : listed?.state === 'in archive recovery' ? listed.state : undefined;
  if ((source.status && !isStreaming(node, nodes)) || (state ?? 'streaming') !== 'streaming') {
    const from = source === lockHolder ? '' : ` from ${source.name}`;
    const hint = noFailoverTag(node) ? `; it may be applying old log first: ${DECLARE_DELAY}` : '';
    return lagging(`is not streaming${from} yet${behind}${hint}`);
  }
  if (lag === undefined) return lagging('is behind by an unknown amount');
  if (lag <= maxLagBytes) return HEALTHY;
  const { received_location: received, replayed_location: replayed } = status?.xlog ?? {};
  const hasReceived = received && replayed && lag - (received - replayed) <= maxLagBytes;
  return lagging(`${bytes(lag)} behind${hasReceived ? `, received but not applied; ${DECLARE_DELAY}` : ''}`);
}

function isFromOtherCluster(node: PatroniNode, other: PatroniNode): boolean {
  const [own, theirs] = [identityOf(node), identityOf(other)];
  return Boolean(own && theirs && own !== theirs);
}

function conflictIn(nodes: PatroniNode[], lockHolder: PatroniNode | undefined): string | undefined {
  const known = [lockHolder, ...nodes].find((node) => node && identityOf(node));
  const outsider = known && nodes.find((node) => isFromOtherCluster(node, known));
  if (outsider) {
    return `${outsider.name} is in cluster ${identityOf(outsider)}, but ${known.name} is in ${identityOf(known)}`;
  }
  const claimants = nodes.filter((node) => node === lockHolder || runsAsLeader(node)).map(({ name }) => name);
  return leaderConflict(claimants, 'be the primary');
}

function unsettled(survey: PatroniSurvey, lockHolder: PatroniNode | undefined): string | undefined {
  const { nodes, cluster, settings } = survey;
  if (isPaused(survey)) {
    return 'Patroni is paused, so a new pod would not start PostgreSQL (patronictl resume ends that)';
  }
  if (nodes.some(({ status }) => status?.failsafe_mode_is_active)) return 'Patroni cannot reach its store';
  if (cluster.scheduled_switchover) {
    return `a switchover is scheduled for ${cluster.scheduled_switchover.at} (patronictl flush cancels it)`;
  }
  if (!lockHolder) return 'no member holds the leader lock';
  if (!needsSynchronous(lockHolder, settings)) return undefined;
  const standbys = nodes.filter((node) => node !== lockHolder);
  const eligible = standbys.filter((node) => !whyNeverSynchronous(node, lockHolder, nodes));
  // A standby sets nosync on itself while it shuts down, which must not pass for "none is wanted".
  const wanted = Math.min(settings.synchronous_node_count, Math.max(eligible.length, Math.min(1, nodes.length - 1)));
  const present = eligible.filter((node) => isSynchronous(node, lockHolder)).length;
  if (present >= wanted) return undefined;
  if (eligible.length === 0) {
    const reasons = standbys.map((node) => `${node.name} ${whyNeverSynchronous(node, lockHolder, nodes)}`);
    return `no synchronous standby yet: ${reasons.join(', ')}`;
  }
  return present === 0 ? 'no synchronous standby yet' : `only ${present} of ${wanted} synchronous standbys yet`;
}
