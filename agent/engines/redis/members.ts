import { urlHost } from '../../../shared/addresses.js';
import type { NoAnswer } from '../answer.js';
import type { Asked } from '../ask-pods.js';
import { electing, type Group, type Member, type Topology } from '../../core/model/topology.js';
import {
  copying,
  majorityOf,
  whyListIsUnreliable,
  HEALTHY,
  keepingPossibleLeader,
  lagging,
  lagIn,
  NO_POD,
  leaderConflict,
  TERMINATING,
  type MemberHealth,
} from '../members.js';
import { answersPings, bytesBehind, failedSave, isReachable, versionOf } from './replies.js';
import { candidacyOf, noteOn, chainedReplicas } from './standing.js';
import {
  answered,
  type Answered,
  type Sentinel,
  type SentinelView,
  type RedisServer,
  type RedisSurvey,
} from './survey.js';

const isUp = (judged: MemberHealth | undefined): boolean => judged?.health === 'healthy';

export const failingOver = ({ group }: SentinelView): boolean => group.flags.includes('failover_in_progress');

export const listsAsReplica = ({ replicas }: SentinelView, id: string): boolean =>
  replicas.some(({ runid }) => runid === id);

/**
 * Servers and Sentinels are matched by run ID. Addresses would not do: they may be pod IPs, host names or Services,
 * and they say nothing of whether a Sentinel has seen a server since its restart.
 */
export function judge(survey: RedisSurvey, maxLagBytes: number): Topology {
  const servers = answered(survey.servers);
  const sentinels = answered(survey.sentinels);
  const refused = [...survey.servers, ...survey.sentinels].find(({ answer }) => !answer.ok && answer.loginRefused);
  const primaries = servers.filter(({ info }) => info.role === 'master');
  const primary = primaries.length === 1 ? primaries[0] : undefined;

  const sentinelHealth = healthByPod(survey.sentinels, (one) => judgeSentinel(one, sentinels, primary));
  const healthySentinels = sentinels.filter(({ name }) => isUp(sentinelHealth.get(name)));
  const chained = chainedReplicas(servers, sentinels);
  const serverHealth = healthByPod(survey.servers, (one) =>
    judgeServer(one, primaries, chained.has(one.name) ? [] : healthySentinels, maxLagBytes),
  );
  const unreliable = primary && whyPrimaryIsUnreliable(primary, survey, healthySentinels);
  if (unreliable && isUp(serverHealth.get(primary.name)))
    serverHealth.set(primary.name, { health: 'unknown', detail: unreliable });

  const error =
    (refused && !refused.answer.ok ? refused.answer.detail : undefined) ??
    (servers.length === 0 ? whyNoAnswer('server', survey.servers) : undefined) ??
    (sentinels.length === 0 ? whyNoAnswer('Sentinel', survey.sentinels) : undefined);
  if (servers.length === 0 && sentinels.length === 0) return { members: [], groups: [], error };

  const voters = sentinels.length > 0 ? sentinelQuorum(sentinelHealth, sentinels) : undefined;
  const members = [...new Set([...serverHealth.keys(), ...sentinelHealth.keys()])].map((name): Member => {
    const server = servers.find((one) => one.name === name);
    const info = server?.info;
    const [data, sentinel] = [serverHealth.get(name), sentinelHealth.get(name)];
    const isNeeded = primary !== undefined && voters !== undefined && healthySentinels.length <= voters.need;
    const health = podHealth(data, sentinel, isNeeded);
    const role = info ? (info.role === 'master' ? 'leader' : 'follower') : data ? 'unknown' : 'arbiter';
    if (!server) return { name, pod: name, role, ...health, canLead: false };
    const candidacy = candidacyOf(server, primary, chained.get(name));
    const note = noteOn(server, chained.get(name));
    const canLead = candidacy.canLead && isUp(health);
    const lag = lagIn('bytes', bytesBehind(server.info, primary?.info));
    return { name, pod: name, role, ...health, ...candidacy, canLead, note, lag, version: versionOf(server.info) };
  });

  const minReplicasToWrite = primary?.rule && primary.rule.lag > 0 ? primary.rule.replicas : 0;
  // A replica of a replica goes stale with its source, and does not count for min-replicas-to-write.
  const seats = seatsOf(serverHealth).filter(({ name }) => !chained.has(name));
  const copies: Group = {
    name: 'data copies',
    need: Math.min(seats.length, 1 + Math.max(1, minReplicasToWrite)),
    seats,
  };
  const barred = servers.filter(({ info }) => info.role === 'slave' && info.slave_priority === 0);
  const possibleLeaders = seats.filter((seat) => !barred.some(({ name }) => name === seat.name));
  return {
    clusterId: clusterId(survey, sentinels),
    members,
    // Report both groups or neither: a budget made from only one would allow too many evictions.
    groups:
      voters && copies.need > 0 ? keepingPossibleLeader([voters, electing(copies, members)], possibleLeaders) : [],
    conflict: leaderConflict(
      primaries.map(({ name }) => name),
      'be primary',
    ),
    unsettled: unsettled(primaries, sentinels),
    error,
  };
}

/** A new pod that finds no primary may make itself one, and its own Sentinel will confirm that. */
function whyPrimaryIsUnreliable(
  { name, info }: RedisServer,
  survey: RedisSurvey,
  healthySentinels: Sentinel[],
): string | undefined {
  if (info.connected_slaves > 0 || healthySentinels.length > survey.sentinels.length / 2) return undefined;
  const silent = survey.servers.flatMap(({ pod, answer }) =>
    pod && !answer.ok && answer.health === 'unknown' ? pod : [],
  );
  return whyListIsUnreliable([name], silent);
}

/**
 * Combines the health of a pod's server and its Sentinel. A pod that is `down` is replaced without the gates, so it is
 * only `lagging` while one of the two still works and is needed.
 */
function podHealth(
  data: MemberHealth | undefined,
  sentinel: MemberHealth | undefined,
  sentinelIsNeeded: boolean,
): MemberHealth {
  if (data && !isUp(data)) {
    const halfUp = data.health === 'down' && sentinelIsNeeded && isUp(sentinel);
    return halfUp ? { ...data, health: 'lagging' } : data;
  }
  if (!sentinel || isUp(sentinel)) return HEALTHY;
  return {
    health: data && sentinel.health === 'down' ? 'lagging' : sentinel.health,
    detail: `Sentinel: ${sentinel.detail}`,
  };
}

function healthByPod<T>(answers: Asked<T>[], judgeOne: (one: Answered<T>) => MemberHealth): Map<string, MemberHealth> {
  return new Map(
    answers.map(({ name, pod, answer }): [string, MemberHealth] => {
      if (!pod || pod.metadata?.deletionTimestamp) return [name, pod ? TERMINATING : NO_POD];
      if (!answer.ok) return [name, { health: answer.health, detail: answer.detail }];
      return [name, judgeOne({ ...answer.value, name, pod })];
    }),
  );
}

function whyNoAnswer(what: string, answers: Asked<unknown>[]): string {
  const failure = answers.map(({ answer }) => answer).find((answer): answer is NoAnswer => !answer.ok);
  return failure ? `no ${what} could be asked: ${failure.detail}` : `no ${what} pod matches the policy's selector`;
}

const sees = (one: Sentinel, other: Sentinel): boolean =>
  one.peers.some((peer) => peer.runid === other.id && answersPings(peer));

function judgeSentinel(one: Sentinel, all: Sentinel[], primary: RedisServer | undefined): MemberHealth {
  if (one.tilt) return lagging('it is in TILT mode, and will not act for up to 30s');
  // For up to ten seconds after a switch, a Sentinel knows its new primary by address only.
  const takesForPrimary = (id: string) =>
    one.group.runid ? one.group.runid === id : isReachable(one.group) && !listsAsReplica(one, id);
  if (primary && !takesForPrimary(primary.info.run_id)) {
    return lagging(
      `it has not confirmed ${primary.name} as primary; it monitors ${urlHost(one.group.ip)}:${one.group.port}`,
    );
  }
  const outOfTouchWith = (of: Sentinel) =>
    all.filter((other) => other.name !== of.name && !(sees(of, other) && sees(other, of)));
  const missing = outOfTouchWith(one);
  // When two cannot see each other, blame the one with fewer peers, so that one new pod does not make all look
  // unhealthy.
  const atFault =
    missing.length === all.length - 1 || all.some((other) => outOfTouchWith(other).length < missing.length);
  if (missing.length === 0 || !atFault) return HEALTHY;
  return lagging(`it is not in touch with ${missing.map(({ name }) => name).join(', ')} yet`);
}

function progress(percent: string | undefined): string {
  const share = Math.round(Number(percent));
  return share > 0 && share <= 100 ? `, ${share}% done` : '';
}

/** `sentinels` are those that must have seen it. */
function judgeServer(
  { info, misconf }: RedisServer,
  primaries: RedisServer[],
  sentinels: Sentinel[],
  maxLagBytes: number,
): MemberHealth {
  if (info.loading) return copying(`it is loading its data${progress(info.loading_loaded_perc)}`);
  if (misconf)
    return lagging(`it answers MISCONF, since it cannot write ${failedSave(info)}; check its disk and its log`);
  if (info.role === 'master') return HEALTHY;
  if (info.master_sync_in_progress) return copying(`it is receiving a full copy${progress(info.master_sync_perc)}`);
  if (info.master_link_status !== 'up') {
    const link = info.master_host ? `: its link to ${urlHost(info.master_host)}:${info.master_port} is down` : '';
    return lagging(`it has not synchronised with a primary${link}`);
  }
  const primary = primaries.find((one) => one.info.master_replid === info.master_replid)?.info;
  if (primary?.role !== 'master') return lagging('its primary is not among the servers that answered');
  const behind = primary.master_repl_offset - info.slave_repl_offset;
  if (behind > maxLagBytes) return lagging(`${behind.toLocaleString('en')} bytes behind`);
  const unaware = sentinels.filter(
    ({ replicas }) => !replicas.some((one) => one.runid === info.run_id && isReachable(one)),
  );
  if (unaware.length === 0 || info.replica_announced === 0) return HEALTHY;
  return lagging(`not yet seen by the Sentinel in ${unaware.map(({ name }) => name).join(', ')}`);
}

const seatsOf = (judged: Map<string, MemberHealth>): Group['seats'] =>
  [...judged].map(([name, health]) => ({ name, pod: name, up: isUp(health) }));

/** A failover needs the configured quorum, and a majority of every Sentinel ever seen, dead ones included. */
function sentinelQuorum(judged: Map<string, MemberHealth>, sentinels: Sentinel[]): Group {
  const ours = new Set(sentinels.map(({ id }) => id));
  const [others = []] = sentinels
    .map(({ peers }) => peers.filter(({ runid }) => !ours.has(runid)))
    .sort((a, b) => b.length - a.length);
  // Our own Sentinels that did not answer are in this list too, perhaps still shown as reachable. They have a seat
  // already.
  const outsiders = others
    .sort((a, b) => Number(isReachable(a)) - Number(isReachable(b)))
    .slice(judged.size - sentinels.length);
  const seats = [
    ...seatsOf(judged),
    ...outsiders.map((peer) => ({
      name: `${urlHost(peer.ip)}:${peer.port}${isReachable(peer) ? '' : ' (gone; SENTINEL RESET forgets it)'}`,
      up: isReachable(peer) && judged.size === sentinels.length,
    })),
  ];
  const need = Math.max(majorityOf(seats.length), ...sentinels.map(({ group }) => group.quorum));
  return { name: 'Sentinels', need, seats };
}

/** The group's name is `mymaster` nearly everywhere, so the Sentinels' owner is part of it. */
function clusterId(survey: RedisSurvey, [first]: Sentinel[]): string | undefined {
  const [owner] = survey.sentinels.map(({ name }) => name.replace(/-\w+$/, '')).sort();
  return first && `sentinel/${owner}/${first.group.name}`;
}

function unsettled(primaries: RedisServer[], sentinels: Sentinel[]): string | undefined {
  const busy = sentinels.find(failingOver);
  if (busy) return `the Sentinel in ${busy.name} has a failover under way`;
  const [primary] = primaries;
  if (!primary) return 'no server is primary';
  // It would refuse writes as soon as a replica's pod goes.
  return primary.rule?.fenced
    ? `${primary.name} is still fenced by a hand-over; set its min-replicas-to-write to ${primary.rule.replicas} ` +
        `and its min-replicas-max-lag to ${primary.rule.lag}`
    : undefined;
}
