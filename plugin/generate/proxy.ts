import { DbopsError } from '../../shared/errors.js';
import type { Pod, Service } from '../../shared/kube/api.js';
import { lookUp, type Open } from '../../shared/protocol/received.js';
import type { Survey } from '../../shared/protocol/survey.js';
import { nameOf } from '../../shared/statefulset.js';
import { haproxyForEtcd, haproxyForRedis } from './haproxy.js';
import { pgbouncerForPatroni } from './pgbouncer.js';
import type { ProxyRequest } from './workload.js';

/** By engine. `pods` are the set's own. */
const GENERATORS: Record<string, (request: ProxyRequest, services: Service[], pods: Pod[]) => string> = {
  etcd: haproxyForEtcd,
  patroni: pgbouncerForPatroni,
  'redis-sentinel': haproxyForRedis,
};

/** A Service's name has at most 63 characters, and the longest one here ends in "-pods". */
const MAX_NAME = 58;

export function generateProxy(
  { engine, found, endpoint, routingDrivers, clusterDomain }: Open<Survey>,
  request: Omit<ProxyRequest, 'endpoint' | 'port' | 'clusterDomain'> & { port?: number },
  services: Service[],
  pods: Pod[],
): string {
  const set = nameOf(request.set);
  const generate = lookUp(GENERATORS, engine);
  if (!generate && routingDrivers) {
    throw new DbopsError(
      'refused',
      `${set} needs no proxy: ${routingDrivers} find the leader by themselves, and a proxy would hide the members from them.`,
      `Give clients the name of every member. \`kubectl dbops doctor ${set}\` says what they will then see.`,
    );
  }
  if (!generate || !endpoint) {
    throw new DbopsError(
      'refused',
      `dbops has no proxy for ${set}. It found: ${found}.`,
      'It has one for etcd, for Patroni, and for the servers of Redis or Valkey with Sentinel. If this is one of them, adopt it with a policy that names the engine.',
    );
  }
  if (request.name.length > MAX_NAME) {
    const message = `${request.name} is too long for the names of the proxy's Services.`;
    throw new DbopsError('refused', message, `Pass --name with at most ${MAX_NAME} characters.`);
  }
  return generate({ port: endpoint.port, ...request, endpoint, clusterDomain }, services, pods);
}
