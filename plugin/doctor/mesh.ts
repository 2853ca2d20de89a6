// A service mesh stands between the agent and the pods that it calls.
import { ignoreForbidden, type Kube, type Pod, type Service } from '../../shared/kube/api.js';
import { AMBIENT, AMBIENT_LABEL, lastingContainers, meshOf, type Mesh } from '../../shared/meshes.js';
import { AGENT_LABELS } from '../../shared/names.js';
import type { Finding, Target } from '../../shared/protocol/views.js';
import { nameOf, selects } from '../../shared/statefulset.js';
import { warning } from '../../shared/warning.js';

export interface NamespaceContents {
  namespace: string;
  /** The Namespace's own. */
  labels: Record<string, string>;
  pods: Pod[];
  /** Undefined if the user may not list them. */
  services?: Service[];
}

export async function readNamespaceContents(kube: Kube): Promise<NamespaceContents> {
  const [namespace, pods, services] = await Promise.all([
    kube.get('namespaces', kube.namespace).catch(ignoreForbidden),
    kube.list('pods').catch(ignoreForbidden),
    kube.list('services').catch(ignoreForbidden),
  ]);
  const labels = namespace?.metadata?.labels ?? {};
  return { namespace: kube.namespace, labels, pods: pods?.items ?? [], services: services?.items };
}

const ok = (message: string): Finding => ({ check: 'mesh', level: 'ok', message });

/** The ambient mesh takes in every pod of a labelled namespace that does not opt out. */
function effectiveMesh(pod: Pod, { labels }: NamespaceContents): Mesh | undefined {
  const isAmbient = labels[AMBIENT_LABEL] === 'ambient' && pod.metadata?.labels?.[AMBIENT_LABEL] !== 'none';
  return meshOf(pod) ?? (isAmbient ? AMBIENT : undefined);
}

/** Istio's two modes are one mesh. */
const sameMesh = (a: Mesh | undefined, b: Mesh): boolean => a?.name.split(' ')[0] === b.name.split(' ')[0];

function declares({ spec }: Service, pod: Pod, port: number): boolean {
  const names = lastingContainers(pod).flatMap(({ ports = [] }) =>
    ports.filter(({ containerPort }) => containerPort === port).map(({ name }) => name),
  );
  // Nothing translates ports on the way to a pod's IP, so both of the Service's must be the pod's.
  const leadsThere = (target: string | number = port): boolean => target === port || names.includes(String(target));
  return (
    spec?.clusterIP === 'None' &&
    selects(spec.selector && { matchLabels: spec.selector }, pod.metadata?.labels) &&
    (spec.ports ?? []).some(
      (one) => one.port === port && (one.protocol ?? 'TCP') === 'TCP' && leadsThere(one.targetPort),
    )
  );
}

function agentInMesh(mesh: Mesh, subject: string, contents: NamespaceContents): Finding {
  const agents = contents.pods.filter(
    ({ metadata }) => selects({ matchLabels: AGENT_LABELS }, metadata?.labels) && !metadata?.deletionTimestamp,
  );
  if (agents.length > 0 && agents.every((agent) => sameMesh(effectiveMesh(agent, contents), mesh))) {
    return ok(`${subject} in the ${mesh.name} mesh, and so is the agent.`);
  }
  return warning(
    'mesh',
    `${subject} in the ${mesh.name} mesh, and the agent is outside it. Under strict mTLS its calls are turned away.`,
    `Put it in with \`kubectl dbops install -n ${contents.namespace} ${mesh.join}\`.`,
  );
}

function undeclaredPort(mesh: Mesh, { type, port }: Target, pods: Pod[], { services }: NamespaceContents): Finding[] {
  if (!services) {
    const message = `You may not list Services, so it is not known whether a headless one declares port ${port} (${type}).`;
    return mesh.needsService ? [warning('mesh', message, 'Ask for "list" on services.')] : [];
  }
  const missed = pods.filter((pod) => !services.some((service) => declares(service, pod, port)));
  if (missed.length === 0) return [];
  const fact = `No headless Service declares port ${port} (${type}) of ${missed.map(nameOf).join(', ')}`;
  if (!mesh.needsService) return [ok(`${fact}. ${mesh.name} needs none.`)];
  return [
    warning(
      'mesh',
      `${fact}. The agent calls pods by IP, which under strict mTLS works only on a declared port.`,
      `Add {name: tcp-${port}, port: ${port}} to a Service that selects them and has clusterIP: None and publishNotReadyAddresses: true.`,
    ),
  ];
}

/** `own` names the set's pods. `targets` are the ports that the agent calls, in those and in the proxies' pods. */
export function examineMesh(own: string[], targets: Target[], contents: NamespaceContents): Finding[] {
  const named = (names: string[]): Pod[] => contents.pods.filter((pod) => names.includes(nameOf(pod)));
  const called = named([...own, ...targets.flatMap(({ pods }) => pods)]);
  const meshes = new Set(called.flatMap((pod) => effectiveMesh(pod, contents) ?? []));
  return [...meshes].flatMap((mesh) => {
    const inside = (pods: Pod[]): Pod[] => pods.filter((pod) => effectiveMesh(pod, contents) === mesh);
    const subject = inside(named(own)).length > 0 ? 'The pods are' : "The proxy's pods are";
    return [
      agentInMesh(mesh, subject, contents),
      ...targets.flatMap((target) => {
        const pods = inside(named(target.pods));
        return pods.length > 0 ? undeclaredPort(mesh, target, pods, contents) : [];
      }),
    ];
  });
}
