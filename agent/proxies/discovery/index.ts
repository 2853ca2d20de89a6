// Finds the proxies of a namespace that lead to a set, whether or not its policy names them.
import { isLoopback } from '../../../shared/addresses.js';
import { messageOf } from '../../../shared/errors.js';
import type { Kube, Pod, StatefulSet } from '../../../shared/kube/api.js';
import { isPodOf } from '../../../shared/pods.js';
import type { ProxyPolicy } from '../../../shared/policy/proxy.js';
import type { FoundProxy, Survey } from '../../../shared/protocol/survey.js';
import { nameOf, selects } from '../../../shared/statefulset.js';
import type { Access } from '../../cluster/access.js';
import { ContainerSpec } from '../../cluster/container-spec.js';
import { findHaproxy } from '../haproxy/find.js';
import { findPgbouncer } from '../pgbouncer/find.js';
import type { Finder } from './finder.js';
import { leadOf, type Lead, type SetAndServices } from './leads.js';
import { runs, workloadsOf } from './workloads.js';

/** HAProxy comes first, since a PgBouncer may reach the set through one. */
const FINDERS: [FoundProxy['type'], Finder][] = [
  ['haproxy', findHaproxy],
  ['pgbouncer', findPgbouncer],
];

const covers = (policy: ProxyPolicy, pod: Pod, { type, backend }: FoundProxy['entry']): boolean =>
  policy.type === type &&
  selects({ matchLabels: policy.selector }, pod.metadata?.labels) &&
  (policy.type !== 'haproxy' || policy.backend === backend);

/** It makes no request in a namespace where no pod runs a proxy. */
export async function findProxies(
  kube: Pick<Kube, 'get' | 'list'>,
  access: Access,
  set: StatefulSet,
  named: ProxyPolicy[],
): Promise<Pick<Survey, 'proxies' | 'unknown'>> {
  const own = access.pods().filter((pod) => isPodOf(nameOf(set), pod));
  const others = access.pods().filter((pod) => !own.includes(pod));
  const proxies: FoundProxy[] = [];
  const unknown: string[] = [];
  const proxyPods: Pod[] = [];
  let setAndServices: SetAndServices | undefined;

  for (const [type, find] of FINDERS) {
    for (const { pods, container: containerName, selector } of workloadsOf(type, others)) {
      const [pod] = pods;
      try {
        const { namespace } = access;
        const known = (setAndServices ??= { namespace, set, pods: own, services: (await kube.list('services')).items });
        // The watch keeps too little of a pod to tell what it mounts.
        const whole = (await kube.get('pods', nameOf(pod)))?.spec;
        const container = whole?.containers.find(({ name }) => name === containerName);
        if (!container) continue;
        const spec = await ContainerSpec.read(whole, container, access);
        const initSpecs = await Promise.all(
          (whole?.initContainers ?? []).map((each) => ContainerSpec.read(whole, each, access)),
        );
        // Already found as an HAProxy, this pod reaches the set through that container, on loopback.
        const hasSidecar = proxyPods.includes(pod);
        const lead = (host: string): Lead =>
          hasSidecar && isLoopback(host) ? 'service' : leadOf(host, known, proxyPods);
        const ways = await find({ pod, spec, initSpecs, leadOf: lead });
        if (ways.length > 0) proxyPods.push(...pods);
        for (const { servesOwnPod, ...way } of ways) {
          // A PgBouncer's sidecar is only a part of that one's route.
          if (servesOwnPod && pod.spec?.containers.some((each) => runs(each, 'pgbouncer'))) continue;
          const entry = { type, selector, ...way.entry };
          const inPolicy = named.some((policy) => covers(policy, pod, entry));
          proxies.push({ ...way, type, pods: pods.map(nameOf).sort(), entry, inPolicy });
        }
      } catch (error) {
        if (named.some(({ selector }) => selects({ matchLabels: selector }, pod.metadata?.labels))) continue;
        unknown.push(`It is not known whether ${type} in ${nameOf(pod)} leads to ${nameOf(set)}: ${messageOf(error)}.`);
      }
    }
  }
  return { proxies, unknown };
}
