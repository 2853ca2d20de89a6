import { addressesOf, canonicalAddress } from '../../../shared/addresses.js';
import type { Pod, Service, StatefulSet } from '../../../shared/kube/api.js';
import { podServices } from '../../../shared/pod-services.js';
import { isKeptByDatabase, selectsAny } from '../../../shared/set-services.js';
import { nameOf, podNames } from '../../../shared/statefulset.js';

/** Where a host name or address leads: to one pod of the set, to any of them, to each by DNS, or elsewhere. */
export type Lead = 'one-pod' | 'service' | 'headless-service' | undefined;

export interface SetAndServices {
  namespace: string;
  set: StatefulSet;
  pods: Pod[];
  services: Service[];
}

/** `proxyPods` are the pods of proxies that are known to lead to the set. No name is looked up. */
export function leadOf(host: string, { namespace, set, pods, services }: SetAndServices, proxyPods: Pod[] = []): Lead {
  const address = canonicalAddress(host);
  const [first = '', ...domain] = host.toLowerCase().replace(/\.$/, '').split('.');
  const isHere = ([space = namespace, zone = 'svc']: string[]): boolean => space === namespace && zone === 'svc';
  const names = podNames(set);
  if (pods.some((pod) => addressesOf(pod).includes(address))) return 'one-pod';
  if (names.includes(first) && domain[0] === set.spec?.serviceName && isHere(domain.slice(1))) return 'one-pod';

  const service = services.find(
    (each) => each.spec?.clusterIPs?.includes(address) === true || (nameOf(each) === first && isHere(domain)),
  );
  if (!service) return undefined;
  if (podServices([service], set, names, pods).some(({ pod }) => pod !== undefined)) return 'one-pod';
  if (!selectsAny(service, [...pods, ...proxyPods]) && !isKeptByDatabase(service, set)) return undefined;
  return service.spec?.clusterIP === 'None' ? 'headless-service' : 'service';
}
