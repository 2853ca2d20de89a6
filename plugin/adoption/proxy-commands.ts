// Shell commands that undo the holds and exclusions which a dead agent may have left. The plugin only prints them: it
// never talks to a proxy.
import * as z from 'zod';
import { addressesOf } from '../../shared/addresses.js';
import { DbopsError } from '../../shared/errors.js';
import { ignoreForbidden, type Kube, type Pod, type StatefulSet } from '../../shared/kube/api.js';
import { journalName } from '../../shared/names.js';
import { podServices } from '../../shared/pod-services.js';
import { PLACEHOLDER } from '../../shared/policy/calls.js';
import { HYPERBYTEDB_PORTS } from '../../shared/policy/http-proxy.js';
import { deadlineVariable, proxyPolicy, type ProxyPolicy } from '../../shared/policy/proxy.js';
import { resolvePolicy } from '../../shared/policy/resolve.js';
import { listPodsOf } from '../../shared/pods.js';
import { canonical, nameOf, podNames, selectorOf } from '../../shared/statefulset.js';
import { quote } from '../cli/suggested.js';
import { storedPolicy } from './adopt.js';

export interface BackendPod {
  pod: string;
  ip?: string;
}

/** The plugin cannot check the journal's signature, so every value that it takes from there is shell-quoted. */
const journal = z.object({
  run: z.object({
    policy: z.object({ proxies: z.array(proxyPolicy) }),
    excluded: z.array(z.object({ pod: z.string(), ip: z.string().optional() })),
  }),
  /** From format 2 on: also the proxies of earlier runs that still have an order to undo. */
  memory: z
    .object({
      orders: z.object({
        proxies: z.record(z.string(), z.object({ policy: proxyPolicy })),
        exclusions: z.array(z.object({ pod: z.string(), otherIps: z.array(z.string()).optional() })).optional(),
      }),
    })
    .optional(),
});

function readJournal(text: string | undefined): z.infer<typeof journal> | undefined {
  try {
    return journal.parse(JSON.parse(text ?? ''));
  } catch {
    return undefined;
  }
}

function storedProxies(set: StatefulSet): ProxyPolicy[] {
  try {
    return resolvePolicy(storedPolicy(set)).proxies;
  } catch (error) {
    if (error instanceof DbopsError) return [];
    throw error;
  }
}

const LOCAL_PORT = 17070;
const words = (...list: string[]): string => list.map(quote).join(' ');

function haproxy({ backend, holdVariable }: Extract<ProxyPolicy, { type: 'haproxy' }>): string[] {
  const socket = `socat -t 10 - TCP:127.0.0.1:${LOCAL_PORT},retry=30`;
  // Column 7 is srv_admin_state: 8 is a drain, and 1 a maintenance that is not dbops's to end.
  const drained = `$7 % 16 >= 8 && $7 % 2 == 0 && NR > 2 {printf "set server %s/%s state ready; ", $2, $4} END {print ""}`;
  const cleared =
    holdVariable && [holdVariable, deadlineVariable(holdVariable)].map((name) => `set var ${name} int(0)`);
  return [
    ...(cleared ? [`echo 'experimental-mode on; ${cleared.join('; ')}' | ${socket}`] : []),
    `echo 'show servers state ${backend}' | ${socket} | awk ${quote(drained)} | ${socket}`,
  ];
}

function pgbouncer({ databases }: Extract<ProxyPolicy, { type: 'pgbouncer' }>): string[] {
  const psql = `psql -h 127.0.0.1 -p ${LOCAL_PORT} -U ADMIN_USER pgbouncer`;
  if (databases) return databases.map((name) => `${psql} -c ${quote(`RESUME "${name.replaceAll('"', '""')}"`)}`);
  // Each database was paused by name, which a bare RESUME does not undo.
  return [`${psql} -Atc 'SHOW DATABASES' | cut -d'|' -f1 | grep -vx pgbouncer | sed 's/.*/RESUME "&";/' | ${psql}`];
}

function http(
  proxy: Extract<ProxyPolicy, { type: 'http' | 'hyperbytedb' }>,
  namespace: string,
  { pod, ip }: BackendPod,
): string {
  const call = proxy.type === 'http' ? proxy.include : { path: '/admin/backends/{{ip}}/include' };
  const values: Record<string, string | undefined> = { namespace, pod, ip, ordinal: /\d+$/.exec(pod)?.[0] };
  const fill = (text: string): string =>
    text.replace(PLACEHOLDER, (_, name: string) => values[name] ?? name.toUpperCase());
  const headers = Object.entries(proxy.headers ?? {}).flatMap(([name, value]) => [
    '-H',
    `${name}: ${typeof value === 'string' ? value : `${value.prefix}<${value.secret.key} of Secret ${value.secret.name}>`}`,
  ]);
  const body = call.body ? ['--json', fill(JSON.stringify(call.body))] : [];
  const url = `${proxy.tls ? 'https' : 'http'}://127.0.0.1:${LOCAL_PORT}${fill(call.path)}`;
  return words('curl', '-X', call.method ?? 'POST', ...headers, ...body, url);
}

/** HyperbyteDB may have its admin API on the clients' port, unless the pod shows that it has a port for it. */
function portsOf(proxy: ProxyPolicy, { spec }: Pod): number[] {
  const { admin, clients } = HYPERBYTEDB_PORTS;
  const declared = spec?.containers.flatMap(({ ports = [] }) => ports.map(({ containerPort }) => containerPort));
  const mayBeOlder = proxy.type === 'hyperbytedb' && proxy.port === admin && !declared?.includes(admin);
  return mayBeOlder ? [admin, clients] : [proxy.port];
}

/** The addresses of each pod's own Services. None for a caller who may not list them. */
async function serviceAddresses(kube: Kube, set: StatefulSet, pods: Pod[]): Promise<BackendPod[]> {
  const listed = await kube.list('services').catch(ignoreForbidden);
  const services = podServices(listed?.items ?? [], set, podNames(set), pods);
  return services.flatMap(({ pod, addresses }) => (pod ? addresses.map((ip) => ({ pod, ip })) : []));
}

/** For one proxy pod. `kubectl` is the command with the flags that reach this cluster. */
export function freeingCommands(kubectl: string, proxy: ProxyPolicy, at: Pod, backends: BackendPod[]): string[] {
  const commands =
    proxy.type === 'haproxy'
      ? haproxy(proxy)
      : proxy.type === 'pgbouncer'
        ? pgbouncer(proxy)
        : backends.map((backend) => http(proxy, at.metadata?.namespace ?? '', backend));
  return portsOf(proxy, at).flatMap((port) => [
    `${kubectl} port-forward pod/${nameOf(at)} ${LOCAL_PORT}:${port} & sleep 2`,
    ...new Set(commands),
    'kill $!; wait $!',
  ]);
}

/**
 * Commands for every pod of each proxy that may need them: those of the last run (or else of the set's policy), and any
 * that has an order to undo.
 */
export async function proxyCommands(kube: Kube, set: StatefulSet, kubectl: string): Promise<string[]> {
  const { run, memory } = readJournal((await kube.get('configmaps', journalName(nameOf(set))))?.data?.journal) ?? {};
  const used = run?.policy.proxies.length ? run.policy.proxies : storedProxies(set);
  const withOrders = Object.values(memory?.orders.proxies ?? {}).map(({ policy }) => policy);
  const proxies = [...new Map([...used, ...withOrders].map((proxy) => [canonical(proxy), proxy])).values()];
  if (proxies.length === 0) return [];
  const pods = await listPodsOf(kube, set);
  const present = podNames(set).flatMap((pod): BackendPod[] => {
    const ips = pods.filter((each) => nameOf(each) === pod).flatMap(addressesOf);
    return ips.length > 0 ? ips.map((ip) => ({ pod, ip })) : [{ pod }];
  });
  // A replaced pod may be excluded under its former addresses too.
  const former = [
    ...(run?.excluded ?? []),
    ...(memory?.orders.exclusions ?? []).flatMap(({ pod, otherIps = [] }) => otherIps.map((ip) => ({ pod, ip }))),
  ];
  const byService = proxies.some(({ type }) => type === 'http') ? await serviceAddresses(kube, set, pods) : [];
  const commands = proxies.map(async (proxy) => {
    const { items } = await kube.list('pods', selectorOf(proxy.selector));
    return items.flatMap((at) => freeingCommands(kubectl, proxy, at, [...present, ...former, ...byService]));
  });
  return (await Promise.all(commands)).flat();
}
