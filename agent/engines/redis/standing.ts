// What is true of a server apart from its health: whether it may lead, and what else it reports.
import { sameAddress } from '../../../shared/addresses.js';
import { isAt } from '../../net/reach.js';
import { CAN_LEAD, joinClauses, neverLeads, type Candidacy } from '../members.js';
import { failedSave } from './replies.js';
import type { RedisServer, Sentinel } from './survey.js';

/**
 * The replicas of replicas that no Sentinel knows, each with the name of its source. Sentinel learns of replicas from
 * the primary alone. One that it does know, it will soon point at the primary.
 */
export function chainedReplicas(servers: RedisServer[], sentinels: Sentinel[]): Map<string, string> {
  const known = sentinels.flatMap(({ replicas }) => replicas);
  const relays = servers.filter(({ info }) => info.role === 'slave' && info.connected_slaves > 0);
  return new Map(
    servers.flatMap(({ name, info }) => {
      if (info.role !== 'slave' || known.some(({ runid }) => runid === info.run_id)) return [];
      const host = info.master_host ?? '';
      const announced = known.find(({ ip, port }) => sameAddress(ip, host) && port === info.master_port);
      const source = relays.find(
        (relay) => isAt(relay.pod, host) || host.split('.')[0] === relay.name || announced?.runid === relay.info.run_id,
      );
      return source ? [[name, source.name] as const] : [];
    }),
  );
}

/** Of a server, whatever its health. `source` is the replica that it follows unknown to Sentinel. */
export function candidacyOf({ info, refusals }: RedisServer, primary?: RedisServer, source?: string): Candidacy {
  if (info.role === 'master') return CAN_LEAD;
  if (info.slave_priority === 0) return neverLeads('it has replica-priority 0');
  if (source) return neverLeads(`it replicates from ${source}, so Sentinel does not know it`);
  if (refusals?.asReplica) return neverLeads(refusals.asReplica);
  return primary?.refusals?.asPrimary ? neverLeads(`${primary.name} ${primary.refusals.asPrimary}`) : CAN_LEAD;
}

export function noteOn({ info, misconf }: RedisServer, source?: string): string | undefined {
  const used = (info.used_memory ?? 0) - (info.mem_not_counted_for_evict ?? 0);
  // A replica ignores the limit. A full primary still rolls, since a rollout may be what raises it.
  const isFull =
    info.role === 'master' && info.maxmemory_policy === 'noeviction' && used >= (info.maxmemory || Infinity);
  const notes = [
    isFull && 'it has reached maxmemory and may evict nothing, so it answers writes with OOM',
    !misconf && failedSave(info) && `it has failed to write ${failedSave(info)}`,
    source && `it replicates from ${source}, so it is not counted as a copy`,
  ];
  return joinClauses(notes);
}
