// Sentinel learns of a new server or Sentinel by itself, and forgets one only when it is reset.
import { urlHost } from '../../../shared/addresses.js';
import { nameOf, replicasOf } from '../../../shared/statefulset.js';
import type { Subject } from '../../core/model/engine.js';
import { describeMember, setOfPod } from '../../core/model/observation.js';
import type { CountLimit } from '../../core/model/topology.js';
import { isAt } from '../../net/reach.js';
import type { Asked } from '../ask-pods.js';
import { until } from '../until.js';
import { judge } from './members.js';
import { answersPings, SILENCE_MS, type Peer } from './replies.js';
import { answered, type RedisClients, type RedisSurvey, type Sentinel } from './survey.js';

/** The replicas and Sentinels that each Sentinel lists, and that are none of those which have answered. */
function strangersIn({ servers, sentinels }: RedisSurvey): { sentinel: Sentinel; entry: Peer }[] {
  const ours = [...answered(servers).map(({ info }) => info.run_id), ...answered(sentinels).map(({ id }) => id)];
  return answered(sentinels).flatMap((sentinel) =>
    [...sentinel.peers, ...sentinel.replicas]
      .filter(({ runid }) => !ours.includes(runid))
      .map((entry) => ({ sentinel, entry })),
  );
}

/** The strangers that have gone. One that answers pings runs outside the namespace. */
const ghostsIn = (survey: RedisSurvey) => strangersIn(survey).filter(({ entry }) => !answersPings(entry));

export const leftoversIn = (survey: RedisSurvey): string[] =>
  ghostsIn(survey).map(
    ({ sentinel, entry }) => `the Sentinel in ${sentinel.name} still lists ${urlHost(entry.ip)}:${entry.port}`,
  );

/**
 * Resets one Sentinel that lists a ghost. It can lead no failover until it has found the others again, so the next is
 * reset only once every member is healthy.
 */
export async function resetNextSentinel(clients: RedisClients, subject: Subject, maxLagBytes: number): Promise<void> {
  let survey = await clients.survey(subject);
  // One that has only just stopped looks like one that runs outside the namespace.
  const isClear = (): boolean => strangersIn(survey).length === 0 || ghostsIn(survey).length > 0;
  const lookAgain = async (): Promise<boolean> => {
    survey = await clients.survey(subject);
    return isClear();
  };
  if (!isClear()) await until(SILENCE_MS + 1000, lookAgain, 250);

  const { members, conflict, unsettled, error } = judge(survey, maxLagBytes);
  const [ghost] = ghostsIn(survey);
  if (!ghost && !error) return;
  const [unwell] = members.filter(({ health }) => health !== 'healthy').map(describeMember);
  const obstacle = error ?? conflict ?? unsettled ?? unwell;
  if (obstacle || !ghost) throw new Error(`no Sentinel is reset while ${obstacle}`);
  const { pod, group } = ghost.sentinel;
  // RESET takes a pattern.
  await clients.sentinel(pod, (link) => link.call('SENTINEL', 'RESET', group.name.replace(/[*?[\]\\]/g, '\\$&')));
}

export function limitsOf(survey: RedisSurvey, { set }: Subject): CountLimit[] {
  const isOwn = ({ name }: { name: string }): boolean => setOfPod(name) === nameOf(set);
  /** The replicas that the set needs for there to be `total` of these. */
  const shareOf = (total: number, all: Asked<unknown>[]): number =>
    all.some(isOwn) ? total - all.filter((one) => !isOwn(one)).length : 0;
  const [servers, sentinels] = [answered(survey.servers), answered(survey.sentinels)];
  const limits: CountLimit[] = [];

  const [strictest] = sentinels.map(({ group }) => group).sort((a, b) => b.quorum - a.quorum);
  if (strictest) {
    limits.push({
      min: shareOf(strictest.quorum, survey.sentinels),
      reason: `a failover needs a quorum of ${strictest.quorum} Sentinels, and fewer would be left`,
      remedy: `Lower it first: in the Sentinels' configuration, and with \`SENTINEL SET ${strictest.name} quorum N\` on each.`,
    });
  }
  const rule = servers.find(({ info }) => info.role === 'master')?.rule;
  if (rule && rule.lag > 0 && rule.replicas > 0) {
    limits.push({
      min: shareOf(1 + rule.replicas, survey.servers),
      reason: `min-replicas-to-write is ${rule.replicas}, so the primary would refuse writes`,
      remedy: 'Lower it first, on every server and in their configuration.',
    });
  }
  const entries = sentinels.flatMap(({ group, replicas }) => [group, ...replicas]);
  const behindService = servers.filter(isOwn).find(({ info, pod }) => {
    const { ip } = entries.find(({ runid }) => runid === info.run_id) ?? {};
    return ip !== undefined && !isAt(pod, ip) && !ip.startsWith(`${nameOf(pod)}.${set.spec?.serviceName}`);
  });
  if (behindService) {
    limits.push({
      max: replicasOf(set),
      warnsOnly: true,
      reason: `Sentinel knows ${behindService.name} by an address that is not its pod's, as with a Service for each pod`,
      remedy: 'Each new pod needs the same before it starts.',
    });
  }
  return limits;
}
