// What every generated haproxy.cfg is made of.
import { DbopsError } from '../../shared/errors.js';
import type { Service } from '../../shared/kube/api.js';
import { nameOf, podNames, replicasOf } from '../../shared/statefulset.js';
import { indent, lines } from './text.js';
import type { ProxyRequest } from './workload.js';

export const HAPROXY_IMAGE = 'haproxy:3.0-alpine';
/** Servers with no pod yet, so that a scale-out needs no new configuration. */
const SPARE_SERVERS = 4;
export const RESOLVED = 'resolvers kubernetes resolve-prefer ipv4 init-addr none';

export const section = (heading: string, ...body: (string | false | undefined)[]): string =>
  `${heading}\n${indent(lines(...body), 2)}\n`;

export const hasPodNames = ({ set }: ProxyRequest, services: Service[]): boolean =>
  services.some((service) => nameOf(service) === set.spec?.serviceName && service.spec?.clusterIP === 'None');

export function servers(request: ProxyRequest, services: Service[]): string {
  const { set, endpoint, clusterDomain } = request;
  const headless = set.spec?.serviceName;
  if (!hasPodNames(request, services)) {
    throw new DbopsError(
      'refused',
      `The pods of ${nameOf(set)} have no names in DNS, since its serviceName (${headless || 'none'}) is no headless Service.`,
      'Create a Service of that name with clusterIP: None that selects the pods, and run this again.',
    );
  }
  return lines(
    '# Each server is named after its pod. One with no pod stays in maintenance until a scale-out.',
    ...podNames(set, replicasOf(set) + SPARE_SERVERS).map(
      (pod) => `server ${pod} "${pod}.${headless}.\${NAMESPACE}.svc.${clusterDomain}:${endpoint.port}"`,
    ),
  );
}
