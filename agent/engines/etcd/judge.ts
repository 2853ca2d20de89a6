import {
  joinClauses,
  lagging,
  lagIn,
  majority,
  neverLeads,
  NO_POD,
  leaderConflict,
  type MemberProblem,
} from '../members.js';
import { electing, type Member, type Topology } from '../../core/model/topology.js';
import type { EtcdMember, EtcdStatus } from './gateway.js';

/** By pod name. */
export type Answers = Map<string, EtcdStatus | MemberProblem>;
export type PlacedMember = EtcdMember & { pod?: string };

export const isStatus = (answer: EtcdStatus | MemberProblem | undefined): answer is EtcdStatus =>
  !!answer && 'header' in answer;
export const isSilent = (answer: EtcdStatus | MemberProblem | undefined): boolean =>
  !isStatus(answer) && answer?.health === 'unknown';
export const leads = (status: EtcdStatus): boolean => status.leader === status.header.member_id;
const IN_OTHER_CLUSTER: MemberProblem = { health: 'down', detail: 'it is in a cluster of its own' };
const hex = (id: string): string => BigInt(id).toString(16);

const statuses = (answers: Answers): { pod: string; status: EtcdStatus }[] =>
  [...answers].flatMap(([pod, status]) => (isStatus(status) ? [{ pod, status }] : []));

/** The answers from the cluster that most pods are in. The leader of the latest term comes first, and learners last. */
export function mainCluster(answers: Answers, lastSeen?: string): { pod: string; status: EtcdStatus }[] {
  const all = statuses(answers);
  const inCluster = (id?: string) => all.filter(({ status }) => status.header.cluster_id === id);
  const ids = [lastSeen, ...all.map(({ status }) => status.header.cluster_id)];
  const rank = ({ status }: { status: EtcdStatus }) =>
    leads(status) ? Number(status.raftTerm) : status.isLearner ? -2 : -1;
  const [largest] = ids.sort((a, b) => inCluster(b).length - inCluster(a).length);
  return inCluster(largest).sort((a, b) => rank(b) - rank(a));
}

const ALARM_REMEDIES: Record<string, string> = {
  NOSPACE: 'compact and defragment, or raise --quota-backend-bytes',
  CORRUPT: "replace that member's data",
};

/** Every member reports every alarm of the cluster, as "memberID:1 alarm:NOSPACE". Empty if there is no error. */
function describeErrors(errors: string[], listed: PlacedMember[]): string {
  const raisers = new Map<string, string[]>();
  const others: string[] = [];
  for (const error of errors.filter((text) => !text.includes('no leader'))) {
    const alarm = /alarm:\s*(\w{1,20})/.exec(error)?.[1];
    const id = /memberID:\s*(\d+)/.exec(error)?.[1];
    const raiser = listed.find(({ ID }) => ID === id);
    if (alarm) raisers.set(alarm, [...(raisers.get(alarm) ?? []), ...(raiser ? [raiser.pod ?? raiser.name] : [])]);
    else others.push(error.slice(0, 200));
  }
  const alarms = [...raisers].map(([alarm, names]) => {
    const of = names.length > 0 ? ` of ${names.sort().join(' and ')}` : '';
    return `alarm ${alarm}${of} stops all writes: ${ALARM_REMEDIES[alarm] ?? 'remove its cause'}, then run etcdctl alarm disarm`;
  });
  return [...alarms, ...others.slice(0, 3)].join('; ');
}

/** `target` is an index that the leader had a moment ago: whoever has applied it is caught up. */
export function judge(answers: Answers, listed: PlacedMember[], clusterId: string, target: bigint): Topology {
  const all = statuses(answers);
  const inOtherClusters = all.filter(({ status }) => status.header.cluster_id !== clusterId);
  const leaders = all.filter(({ status }) => status.header.cluster_id === clusterId && leads(status));

  const problemWith = ({ ID, pod }: PlacedMember): MemberProblem | undefined => {
    if (!pod) return { health: 'unknown', detail: 'it has no pod in this namespace, so it cannot be asked' };
    const answer = answers.get(pod) ?? NO_POD;
    if (!isStatus(answer)) return answer;
    if (answer.header.cluster_id !== clusterId) return IN_OTHER_CLUSTER;
    if (answer.header.member_id !== ID) return { health: 'down', detail: 'its pod runs another member' };
    const alarms = describeErrors(answer.errors, listed);
    if (!answer.leader) return lagging(`it knows no leader${alarms && `; ${alarms}`}`);
    if (alarms) return { health: 'down', detail: alarms };
    if (!leaders.some(({ status }) => status.leader === answer.leader)) {
      return lagging('the member that it follows does not answer as leader');
    }
    const behind = target - answer.raftAppliedIndex;
    return behind > 0 ? lagging(`${behind.toLocaleString('en')} entries behind`) : undefined;
  };

  const members = listed.map((entry): Member => {
    const problem = problemWith(entry);
    const answer = answers.get(entry.pod ?? '');
    const own = isStatus(answer) && answer.header.cluster_id === clusterId && answer.header.member_id === entry.ID;
    const role = entry.isLearner ? 'learner' : !own ? 'unknown' : leads(answer) ? 'leader' : 'follower';
    const name = entry.name || (entry.pod ?? hex(entry.ID));
    const head = own && leaders.find(({ status }) => status !== answer && status.leader === answer.leader);
    const member: Member = {
      name,
      pod: entry.pod,
      role,
      health: 'healthy',
      ...problem,
      canLead: !problem,
      lag: head ? lagIn('entries', Number(head.status.raftIndex - answer.raftAppliedIndex)) : undefined,
      version: own ? answer.version : undefined,
    };
    return entry.isLearner ? { ...member, ...neverLeads('it is a learner'), joining: true } : member;
  });
  const unlisted = inOtherClusters
    .filter(({ pod }) => !listed.some((entry) => entry.pod === pod))
    .map(({ pod }): Member => ({ name: pod, pod, role: 'unknown', ...IN_OTHER_CLUSTER, canLead: false }));

  const conflicts = inOtherClusters.map(
    ({ pod, status }) => `${pod} is in cluster ${hex(status.header.cluster_id)}, not in ${hex(clusterId)}`,
  );
  const claimants = leaders.map(({ pod }) => pod);
  members.sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
  const voters = members.filter(({ role }) => role !== 'learner');
  return {
    clusterId: `etcd-${hex(clusterId)}`,
    members: [...members, ...unlisted],
    groups: [electing(majority('voters', voters), members)],
    conflict: joinClauses([...conflicts, leaderConflict(claimants, 'lead')]),
  };
}
