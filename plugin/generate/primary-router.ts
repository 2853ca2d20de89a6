// An HAProxy beside PgBouncer, which finds a new primary up to a second sooner than a Service does.
import type { Service } from '../../shared/kube/api.js';
import { HAPROXY_IMAGE, hasPodNames, RESOLVED, section, servers } from './haproxy-parts.js';
import { lines } from './text.js';
import { NAMESPACE_VARIABLE, type ProxyContainer, type ProxyRequest } from './workload.js';

export interface HostAndPort {
  host: string;
  port: number;
}

const LOCAL: HostAndPort = { host: '127.0.0.1', port: 5433 };

/** Undefined if the members cannot be asked by name. `service` follows the primary. */
export function primaryRouter(request: ProxyRequest, services: Service[], service: HostAndPort, folder: string) {
  const { primaryCheck } = request.endpoint;
  if (!primaryCheck || !hasPodNames(request, services)) return undefined;
  const { port, path, tls } = primaryCheck;
  const configuration = lines(
    section('global', 'maxconn 1000', 'nbthread 1', 'hard-stop-after 5s'),
    section('resolvers kubernetes', 'parse-resolv-conf', 'timeout resolve 1s', 'hold valid 1s'),
    section(
      'listen primary',
      'mode tcp',
      `bind ${LOCAL.host}:${LOCAL.port}`,
      '# The Service may drop a connection attempt while the primary changes. Give up soon, since clients are waiting.',
      'timeout connect 200ms',
      'timeout check 1s',
      '# PgBouncer ends idle connections itself, and a query may run for long.',
      'timeout client 24d',
      'timeout server 24d',
      'option srvtcpka',
      '# PgBouncer tries again sooner than HAProxy would.',
      'retries 0',
      `option httpchk OPTIONS ${path}`,
      '# Unless exactly one member passes, the Service decides. A failed check closes no connection.',
      'use-server service if { nbsrv(primary) gt 1 }',
      `default-server check port ${port}${tls ? ' check-ssl verify none' : ''} inter 250ms rise 1 fall 1 ${RESOLVED}`,
      servers(request, services),
      `server service "${service.host}.\${NAMESPACE}.svc.${request.clusterDomain}:${service.port}" backup no-check`,
    ),
  ).trimEnd();
  const container: Omit<ProxyContainer, 'preStop'> = {
    name: 'router',
    image: request.routerImage ?? HAPROXY_IMAGE,
    command: ['haproxy', '-W', '-db', '-f', `${folder}/haproxy.cfg`],
    env: [NAMESPACE_VARIABLE],
  };
  return { route: LOCAL, files: { 'haproxy.cfg': configuration }, container };
}
