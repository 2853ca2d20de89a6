import { formatDuration } from '../../../shared/duration.js';
import type { Pod } from '../../../shared/kube/api.js';
import type { Answer } from '../answer.js';
import { electing, seatsOf, type Member, type Topology } from '../../core/model/topology.js';
import {
  copying,
  keepingPossibleLeader,
  neverLeads,
  whyListIsUnreliable,
  HEALTHY,
  lagging,
  lagIn,
  membersWithRefusedLogin,
  majority,
  NO_POD,
  leaderConflict,
  TERMINATING,
  type MemberHealth,
} from '../members.js';
import {
  STATE,
  type ReplicaSetConfig,
  type Hello,
  type MemberConfig,
  type MemberStatus,
  type ReplicaSetStatus,
} from './replies.js';
import { isJoining } from './scaling.js';

/** A pod's answer to `isMaster`. `own` is true if the pod belongs to the StatefulSet. */
export interface PodHello {
  name: string;
  pod: Pod;
  port: number;
  own: boolean;
  answer: Answer<Hello>;
  version?: string;
}

/** The replica set as one member reports it. That member is the primary, if there is one. */
export interface ReplicaSetView {
  status: ReplicaSetStatus;
  config: ReplicaSetConfig;
}

export interface MongoSurvey {
  hellos: PodHello[];
  replicaSet: Answer<ReplicaSetView>;
  /** Pod names by the hosts of the configuration. */
  pods: Map<string, string>;
}

/** An idle primary writes a no-op this often, so a delayed member can seem that much later still. */
const NO_OP_MS = 10_000;

export const helloOf = (podHello: PodHello | undefined): Hello | undefined =>
  podHello?.answer.ok ? podHello.answer.value : undefined;

export function judge({ hellos, replicaSet, pods }: MongoSurvey, maxLagMs: number): Topology {
  const conflict = conflictAmong(hellos);
  const own = hellos.filter((one) => one.own);
  const names = own.map(({ name }) => name);
  if (!replicaSet.ok) {
    const members = replicaSet.loginRefused ? membersWithRefusedLogin(names, replicaSet.detail) : [];
    return { members, groups: [], conflict, error: replicaSet.detail };
  }

  const { status, config } = replicaSet.value;
  const rows = config.members.map((setting) => {
    const pod = pods.get(setting.host);
    const podHello = hellos.find(({ name }) => name === pod);
    const seen = status.members.find(({ name }) => name === setting.host);
    return { setting, pod, podHello, seen, role: roleOf(setting, podHello, seen, pod) };
  });
  const isListed = (name: string): boolean => rows.some(({ pod }) => pod === name);
  const silent = own.filter(({ answer }) => !answer.ok && answer.health === 'unknown').map(({ pod }) => pod);
  const unreliable = whyListIsUnreliable(names.filter(isListed), silent);
  if (unreliable) return { members: [], groups: [], conflict, error: unreliable };

  const primary = rows.find(({ role }) => role === 'leader');
  // The primary's `isMaster` was read before the others' status, so a write in between does not look like lag.
  const head = (helloOf(primary?.podHello)?.lastWrite?.lastWriteDate ?? primary?.seen?.optimeDate)?.getTime();

  const judged = rows.map((row) => {
    const state = stateProblemOf(row) ?? lagProblemOf(row, head, maxLagMs) ?? HEALTHY;
    const barred = whyNeverPrimary(row.setting);
    const candidacy = barred ? neverLeads(barred) : { canLead: state.health === 'healthy' };
    const note = delayOf(row.setting) > 0 ? `${barred}, so majority writes cannot count on it` : undefined;
    const { setting, pod, podHello, role, seen } = row;
    // MongoDB gives the start of 1970 for a member that has applied nothing, or does not answer.
    const behind = role !== 'leader' && seen?.optimeDate?.getTime() ? msBehind(row, head) : undefined;
    const lag = lagIn('seconds', behind && behind / 1000);
    const member: Member = {
      name: setting.host,
      pod,
      role,
      ...state,
      ...candidacy,
      note,
      lag,
      version: podHello?.version,
    };
    if (isJoining(setting)) member.joining = true;
    return { ...row.setting, member };
  });
  const byPod = (group: typeof judged): Member[] =>
    group.map(({ member }) => ({ ...member, name: member.pod ?? member.name }));
  const voters = judged.filter(({ votes }) => votes > 0);
  const writers = voters.filter((voter) => !voter.arbiterOnly && delayOf(voter) === 0);
  const main = majority('voters', byPod(voters));
  const members = judged.map(({ member }) => member);
  const groups = [electing(main, members)];
  // An arbiter or a delayed member keeps a primary elected, but acknowledges no majority write in time.
  if (writers.length < voters.length) {
    groups.push({ ...majority('voters with data', byPod(writers)), need: Math.min(main.need, writers.length) });
  }

  const outsider = own.find((one) => helloOf(one)?.setName && !isListed(one.name));
  return {
    clusterId: `mongodb/${config.settings?.replicaSetId ?? config._id}`,
    members,
    groups: keepingPossibleLeader(groups, seatsOf(byPod(voters).filter((voter) => !voter.neverLeads))),
    conflict: conflict ?? (outsider && `${outsider.name} is in a replica set of its own`),
    unsettled: primary ? undefined : 'no member is primary',
  };
}

const delayOf = ({ secondaryDelaySecs, slaveDelay }: MemberConfig): number =>
  (secondaryDelaySecs ?? slaveDelay ?? 0) * 1000;

/** MongoDB gives each of these priority 0, so the most telling reason comes first. */
function whyNeverPrimary(setting: MemberConfig): string | undefined {
  if (setting.arbiterOnly) return 'it is an arbiter';
  if (isJoining(setting)) return 'it is still joining';
  if (delayOf(setting) > 0) return `it is delayed by ${formatDuration(delayOf(setting))}`;
  if (setting.hidden) return 'it is hidden';
  if (setting.votes === 0) return 'it has no vote';
  return setting.priority > 0 ? undefined : 'it has priority 0';
}

/** MongoDB's own words on a member, to follow a message. */
function ownWords(seen: MemberStatus | undefined): string {
  const words = [seen?.lastHeartbeatMessage, seen?.infoMessage].find(Boolean);
  return words ? `: ${words.slice(0, 200)}` : '';
}

interface MemberFacts {
  setting: MemberConfig;
  pod?: string;
  podHello?: PodHello;
  seen?: MemberStatus;
}

/** A member's own answer is more recent than the heartbeat that another member reports. */
function roleOf(setting: MemberConfig, podHello?: PodHello, seen?: MemberStatus, pod?: string): Member['role'] {
  if (setting.arbiterOnly) return 'arbiter';
  const hello = helloOf(podHello);
  const gone = pod !== undefined && (!podHello || (!podHello.answer.ok && podHello.answer.health === 'down'));
  if (hello ? hello.ismaster && hello.setName : !gone && seen?.state === STATE.primary) return 'leader';
  return setting.votes > 0 ? 'follower' : 'learner';
}

function stateProblemOf({ pod, podHello, seen }: MemberFacts): MemberHealth | undefined {
  if (pod !== undefined && !podHello) return NO_POD;
  if (podHello?.pod.metadata?.deletionTimestamp) return TERMINATING;
  // The agent may be kept out of another StatefulSet's pods. For those, the heartbeats are enough.
  if (podHello && !podHello.answer.ok && (podHello.own || podHello.answer.health === 'down')) {
    return { health: podHello.answer.health, detail: podHello.answer.detail };
  }
  const hello = helloOf(podHello);
  if (hello && !hello.setName) return lagging(`it has not joined the replica set yet${ownWords(seen)}`);
  if (!seen || seen.health === 0) return { health: 'down', detail: `it misses its heartbeats${ownWords(seen)}` };
  if (!Object.values(STATE).includes(seen.state)) {
    const state = `it is in state ${seen.stateStr}`;
    if (seen.stateStr === 'STARTUP2') return copying(`${state}, its first sync${ownWords(seen)}`);
    return lagging(state + ownWords(seen));
  }
  if (hello && !hello.ismaster && !hello.secondary && !hello.arbiterOnly) {
    return lagging('it is starting or recovering');
  }
  return undefined;
}

function msBehind({ setting, podHello, seen }: MemberFacts, head: number | undefined): number | undefined {
  if (setting.arbiterOnly || head === undefined) return undefined;
  const dates = [helloOf(podHello)?.lastWrite?.lastWriteDate, seen?.optimeDate];
  return head - Math.max(...dates.map((date) => date?.getTime() ?? 0));
}

function lagProblemOf(facts: MemberFacts, head: number | undefined, maxLagMs: number): MemberHealth | undefined {
  const { setting, seen } = facts;
  const [delay, behind] = [delayOf(setting), msBehind(facts, head)];
  if (behind === undefined || behind <= maxLagMs + (delay && delay + NO_OP_MS)) return undefined;
  const beyond = delay > 0 ? `, with a delay of ${formatDuration(delay)}` : '';
  const from = seen?.syncSourceHost;
  const source = from === undefined ? '' : from ? `, syncing from ${from}` : ', with no member to sync from';
  return lagging(`${formatDuration(behind)} behind${beyond}${source}${ownWords(seen)}`);
}

function conflictAmong(hellos: PodHello[]): string | undefined {
  const said = hellos.flatMap((podHello) => {
    const hello = helloOf(podHello);
    return hello ? [{ pod: podHello.name, ...hello }] : [];
  });
  const joined = said.filter(({ setName }) => setName !== undefined);
  const alone = said.find(({ setName, ismaster }) => setName === undefined && ismaster);
  const inOtherSet = joined.find(({ setName }) => setName !== joined[0]?.setName);
  const primaries = joined.filter(({ ismaster }) => ismaster).map(({ pod }) => pod);
  if (primaries.length > 1) return leaderConflict(primaries, 'be primary');
  if (inOtherSet) return `${inOtherSet.pod} is in replica set ${inOtherSet.setName}, and ${joined[0]?.pod} in another`;
  return alone && joined.length > 0 ? `${alone.pod} runs standalone, outside the replica set` : undefined;
}
