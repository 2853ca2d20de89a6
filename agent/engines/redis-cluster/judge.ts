// Turns what the nodes say into members and groups. Nodes are known by their ids, since addresses change.
import { nameOf } from '../../../shared/statefulset.js';
import { seatsOf, type Group, type Member, type Topology } from '../../core/model/topology.js';
import { groupBy, nobodyAnswers, silentMember, someOf, unobserved } from '../ask-pods.js';
import { copying, HEALTHY, lagging, lagIn, majority, type MemberHealth } from '../members.js';
import { bytesBehind, versionOf } from '../redis/replies.js';
import { isSuspected, type ClusterNode, type NodeReport } from './node.js';
import { staleAddresses } from './stale-addresses.js';
import { reportsIn, type RedisClusterSurvey, type Report } from './survey.js';
import { whyNoElection } from './votes.js';

const knows = ({ nodes }: NodeReport, id: string): boolean => nodes.some((node) => node.id === id);

function healthOf({ self, info, isClusterUp }: Report, reports: Report[], maxLagBytes: number): MemberHealth {
  if (!isClusterUp) return lagging('it sees the cluster as down');
  const doubter = reports.find(({ nodes }) => nodes.some((node) => node.id === self.id && isSuspected(node)));
  if (doubter) return lagging(`${doubter.name} cannot reach it`);
  if (info.role === 'master') return HEALTHY;
  if (info.master_sync_in_progress) return copying('it is copying the data of its primary');
  if (info.master_link_status !== 'up') return lagging('its link to its primary is down');
  const primary = reports.find((other) => other.self.id === self.follows)?.info;
  const behind = primary?.role === 'master' ? primary.master_repl_offset - info.slave_repl_offset : 0;
  return behind > maxLagBytes ? lagging(`${behind.toLocaleString('en')} bytes behind`) : HEALTHY;
}

const ownersIn = (nodes: ClusterNode[]): string =>
  nodes
    .flatMap(({ id, firstSlot }) => (firstSlot === undefined ? [] : `${firstSlot}/${id}`))
    .sort()
    .join();

function whyUnsettled(reports: Report[]): string | undefined {
  const slots = [...new Set(reports.flatMap(({ self }) => self.movingSlots))];
  if (slots.length > 0) return `a slot migration is under way (slot ${someOf(slots)})`;
  const mover = reports.find(({ movesRanges }) => movesRanges);
  if (mover) return `a slot migration is under way at ${mover.name}`;
  const views = groupBy(reports, ({ nodes }) => ownersIn(nodes)).map(([{ name }]) => name);
  return views.length > 1 ? `${views.join(' and ')} disagree on who owns the slots` : undefined;
}

/** What is remembered of a node, by its id: its pod, and what it last said of itself. */
type LastSeen = ReadonlyMap<string, { pod: string; self?: ClusterNode }>;

export function judge(survey: RedisClusterSurvey, lastSeen: LastSeen, maxLagBytes: number): Topology {
  const all = reportsIn(survey);
  const [widest] = [...all].sort((a, b) => b.nodes.length - a.nodes.length);
  if (!widest) return nobodyAnswers(survey);
  const reports = all.filter(({ self }) => knows(widest, self.id));
  const reportOf = (id: string) => reports.find(({ self }) => self.id === id);
  // A node has the last word on itself.
  const nodes = widest.nodes
    .filter(({ flags }) => !flags.includes('handshake'))
    .map((node) => reportOf(node.id)?.self ?? node);
  // In a failover, two claim the same slots for a moment. The higher epoch wins.
  const primaries = groupBy(
    nodes.filter(({ firstSlot }) => firstSlot !== undefined).sort((a, b) => b.epoch - a.epoch),
    ({ firstSlot }) => String(firstSlot),
  ).sort(([a], [b]) => (a.firstSlot ?? 0) - (b.firstSlot ?? 0));
  if (primaries.length === 0) return unobserved('no node owns a slot: the cluster has yet to be created');

  const memberOf = (node: ClusterNode): Member => {
    const report = reportOf(node.id);
    const pod = report?.name ?? lastSeen.get(node.id)?.pod;
    const role = primaries.some(([{ id }]) => id === node.id) ? 'leader' : 'follower';
    const base = { name: node.id, pod, role, canLead: false } as const;
    if (report) {
      const health = healthOf(report, reports, maxLagBytes);
      const version = versionOf(report.info);
      const lag = lagIn('bytes', bytesBehind(report.info, reportOf(node.follows ?? '')?.info));
      const whyNotLead = whyNoElection(report);
      return { ...base, ...health, version, lag, whyNotLead, canLead: health.health === 'healthy' && !whyNotLead };
    }
    const { answer } = survey.find(({ name }) => name === pod) ?? {};
    if (answer && !answer.ok) return { ...base, health: answer.health, detail: answer.detail };
    if (answer && 'loading' in answer.value) return { ...base, ...copying('it is loading its data') };
    // Its pod, if it had one, now runs another node.
    const failed = answer !== undefined || isSuspected(node) || !node.connected;
    return {
      ...base,
      pod: undefined,
      ...(failed ? { health: 'down', detail: 'the cluster cannot reach it' } : HEALTHY),
    };
  };
  const listed = new Map(nodes.map((node) => [node.id, memberOf(node)]));
  const membersOf = (some: ClusterNode[]): Member[] => some.flatMap(({ id }) => listed.get(id) ?? []);
  const unlisted = survey
    .filter(({ name }) => ![...listed.values()].some(({ pod }) => pod === name))
    .map(({ name, answer }): Member => {
      if (!answer.ok) return silentMember(name, answer);
      const health =
        'loading' in answer.value ? copying('it is loading its data') : lagging('it has not joined the cluster');
      return { name, pod: name, role: 'unknown', canLead: false, ...health };
    });

  const shardOf = ({ firstSlot, follows }: ClusterNode) =>
    primaries.find((claimants) => claimants.some((each) => each.firstSlot === firstSlot || each.id === follows));
  // A node that falls silent around a failover has not told the others whom it follows now.
  const lastShardOf = ({ id }: ClusterNode) => {
    const self = lastSeen.get(id)?.self;
    return self && shardOf(self);
  };
  const shards = primaries.map((claimants): Group => {
    const copies = nodes.filter((node) => (shardOf(node) ?? lastShardOf(node)) === claimants);
    const [{ id: leader, firstSlot }] = claimants;
    return {
      name: `copies of the shard at slot ${firstSlot}`,
      need: 1,
      seats: seatsOf(membersOf(copies)),
      elects: true,
      leader,
    };
  });
  // With fewer than three there is no majority to keep, and each hands over before it stops.
  const voters = shards.length >= 3 ? [majority('primaries', membersOf(primaries.map(([primary]) => primary)))] : [];
  const outsider = all.find((report) => !reports.includes(report) && report.self.firstSlot !== undefined);
  // A replica that has gone for good stays listed until someone forgets it, and must not hold up every run.
  const isGhost = ({ pod, role, health }: Member): boolean => !pod && role !== 'leader' && health === 'down';
  return {
    clusterId: nodes.map(({ id }) => id).sort()[0],
    members: [...[...listed.values()].filter((member) => !isGhost(member)), ...unlisted],
    groups: [...shards, ...voters],
    conflict: outsider && `${outsider.name} owns slots in a cluster of its own`,
    unsettled: whyUnsettled(reports),
    holdsEvictions: true,
    staleAddresses: staleAddresses(survey).map(
      ({ pod, movedPod, current }) => `${nameOf(pod)} does not know that ${nameOf(movedPod)} is at ${current.ip}`,
    ),
  };
}
