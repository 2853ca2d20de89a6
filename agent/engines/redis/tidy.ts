import type { Subject } from '../../core/model/engine.js';
import type { Asked } from '../ask-pods.js';
import { until } from '../until.js';
import { RedisErrorReply, type RedisLink } from './client.js';
import { follow } from './commands.js';
import { disconnectClients } from './disconnect.js';
import { readWriteRule, restoreSettings } from './temporary-settings.js';
import { failingOver, listsAsReplica } from './members.js';
import { answered, type RedisClients, type RedisServer, type RedisSurvey } from './survey.js';

/** How long Sentinel may take to promote a replica. */
export const PROMOTION_MS = 8000;

const unpause = (link: RedisLink) => link.call('CLIENT', 'UNPAUSE');

/** Finishes or undoes a hand-over that was cut off at any point, from what the servers and Sentinels show. */
export async function tidy(clients: RedisClients, subject: Subject, timeoutMs = PROMOTION_MS): Promise<void> {
  let left = leftovers(await clients.survey(subject));
  // While a Sentinel may still promote a replica, any write that the old primary accepts could be lost.
  await until(timeoutMs, async () => {
    if (left.undecided.length > 0) left = leftovers(await clients.survey(subject));
    return left.undecided.length === 0;
  });
  const { servers, superseded, undecided, silent, group } = left;
  const restore = async (server: RedisServer) => {
    const mustFollow = group && superseded.includes(server);
    if (mustFollow) await clients.server(server.pod, (link) => follow(link, group.ip, group.port));
    // A hand-over lifts the fence once the clients have gone, so a replica that has one may still have them.
    if (mustFollow || (server.info.role === 'slave' && (await clients.server(server.pod, readWriteRule))?.fenced))
      await disconnectClients(clients, server.pod, await clients.checkingProxies());
    const resume = (link: RedisLink) =>
      unpause(link).catch((error: unknown) => {
        // No hand-over pauses a server that would refuse to end the pause.
        if (!(error instanceof RedisErrorReply && server.refusals?.asPrimary)) throw error;
      });
    await clients.server(server.pod, (link) => restoreSettings(link, server.info).finally(() => resume(link)));
  };
  // One that fails must not keep another paused.
  const results = await Promise.allSettled(servers.filter((server) => !undecided.includes(server)).map(restore));
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  if (undecided[0]) throw new Error(`Sentinel has not settled the failover, so ${undecided[0].name} stays fenced`);
  if (silent) throw new Error(`${silent.name} could not be asked, and may still be paused or fenced`);
}

/**
 * It gave no answer, but may still be running. A pod that is not Ready does not count, or a fence could stay for ever.
 */
const isSilent = ({ pod, answer }: Asked<unknown>): boolean =>
  !answer.ok &&
  answer.health === 'unknown' &&
  !pod?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status !== 'True');

function leftovers(survey: RedisSurvey) {
  const [servers, sentinels] = [answered(survey.servers), answered(survey.sentinels)];
  const primaries = servers.filter(({ info }) => info.role === 'master');
  const idleSentinels = sentinels.filter((sentinel) => !failingOver(sentinel));
  // A second primary with no fence was not caused by dbops, so leave it. Where CONFIG is disabled, assume that it was.
  const maybeFenced = primaries.filter(({ rule }) => rule?.fenced ?? true);
  const isListedAsReplica = ({ info }: RedisServer) =>
    idleSentinels.length > 0 && idleSentinels.every((one) => listsAsReplica(one, info.run_id));
  const superseded = primaries.every(isListedAsReplica) ? [] : maybeFenced.filter(isListedAsReplica);
  const [primary, secondPrimary] = primaries.filter((one) => !superseded.includes(one));
  const silent = survey.servers.find(isSilent);
  const allSentinelsIdle =
    idleSentinels.length > 0 && idleSentinels.length === sentinels.length && !survey.sentinels.some(isSilent);
  const isSettled = allSentinelsIdle && primary && !secondPrimary && !isListedAsReplica(primary) && !silent;
  const undecided = isSettled ? [] : maybeFenced.filter((suspect) => !superseded.includes(suspect));
  return { servers, superseded, undecided, silent, group: idleSentinels[0]?.group };
}
