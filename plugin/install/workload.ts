import { createHash } from 'node:crypto';
import { ALLOWED_URLS } from '../../shared/allowed-urls.js';
import type { Container, PodTemplate } from '../../shared/kube/api.js';
import { MESHES } from '../../shared/meshes.js';
import { AGENT, AGENT_LABELS, AUTHORITY_SECRET, PORTS } from '../../shared/names.js';
import { templateHash } from '../../shared/statefulset.js';
import { VERSION } from '../../shared/version.js';
import { LABELS } from './access.js';
import { LOADER, type Bundle } from './bundle.js';
import type { Manifest } from './manifest.js';
import { SETTINGS_ANNOTATION, VERSION_LABEL, type InstallSettings } from './settings.js';

export const DEFAULT_IMAGE = 'node:22-alpine';
export const CONTAINER = 'agent';
/** Marks the ConfigMaps that hold code. */
export const BUNDLE_LABEL = 'dbops.dev/bundle';
/** Tells the pods of this install from those of the last. */
export const TEMPLATE_ANNOTATION = 'dbops.dev/template';

/**
 * The agent mostly waits, so these flags save memory at some cost in speed. The semi-space must hold the garbage of one
 * poll of many sets, or that moves to the old space, which costs far more to collect.
 */
export const NODE_FLAGS = [
  '--no-opt',
  '--v8-pool-size=1',
  '--single-threaded-gc',
  '--heap-growing-percent=20',
  '--max-semi-space-size=8',
];
const NOBODY = 65534;

const shortHash = ({ sha256 }: Bundle): string => sha256.slice(0, 10);
const partName = (bundle: Bundle, index: number): string => `${AGENT}-${shortHash(bundle)}-${index}`;

/** The agent's code and its Deployment. A baked image brings the code itself. `authority` is the guard's certificate. */
export function workloadManifests(settings: InstallSettings, readBundle: () => Bundle, authority?: string): Manifest[] {
  const bundle = settings.baked ? undefined : readBundle();
  const plain = podSpec(settings, bundle);
  const spec = authority === undefined ? plain : withGuard(plain, authority);
  const labels = { ...settings.podLabels, ...LABELS };
  const chosen = {
    'kubectl.kubernetes.io/default-container': CONTAINER,
    // The emptyDir holds only unpacked code, and would keep the autoscaler from removing the node.
    ...(bundle && { 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes': 'app' }),
    'prometheus.io/scrape': 'true',
    'prometheus.io/port': String(PORTS.health),
    ...settings.podAnnotations,
    ...(settings.guard && webhookBypass(settings.podAnnotations)),
  };
  const annotations = {
    ...chosen,
    [TEMPLATE_ANNOTATION]: templateHash({ metadata: { labels, annotations: chosen }, spec }),
  };
  const deployment = {
    metadata: {
      name: AGENT,
      labels: { ...LABELS, [VERSION_LABEL]: VERSION },
      annotations: { [SETTINGS_ANNOTATION]: JSON.stringify(settings) },
    },
    spec: {
      replicas: 1,
      // Older revisions could not start: their ConfigMaps are removed.
      revisionHistoryLimit: 0,
      selector: { matchLabels: AGENT_LABELS },
      // The old agent stays in charge until the new one is Ready to take over.
      strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
      template: { metadata: { labels, annotations }, spec },
    },
  };
  return [...(bundle ? codeManifests(bundle) : []), { kind: 'deployments', object: deployment }];
}

/** The API server is in no mesh, so a sidecar that demands mutual TLS would turn its calls to the webhook away. */
function webhookBypass(given: Record<string, string> = {}): Record<string, string> {
  const withWebhook = (ports = ''): string =>
    ports === '*' ? ports : [...new Set([...ports.split(/\s*,\s*/), `${PORTS.admission}`])].filter(Boolean).join();
  return Object.fromEntries(MESHES.flatMap(({ bypassInbound: key }) => (key ? [[key, withWebhook(given[key])]] : [])));
}

const codeManifests = (bundle: Bundle): Manifest[] =>
  bundle.parts.map((part, index) => {
    const metadata = { name: partName(bundle, index), labels: { ...LABELS, [BUNDLE_LABEL]: shortHash(bundle) } };
    return {
      kind: 'configmaps',
      object: { metadata, immutable: true, binaryData: { [index]: part.toString('base64') } },
    };
  });

type PodSpec = NonNullable<PodTemplate['spec']>;

/** The folder is named after the authority, so that a new one brings a new pod. */
function withGuard(spec: PodSpec, authority: string): PodSpec {
  const mountPath = `/authority-${createHash('sha256').update(authority).digest('hex').slice(0, 10)}`;
  return {
    ...spec,
    volumes: [...(spec.volumes ?? []), { name: 'authority', secret: { secretName: AUTHORITY_SECRET } }],
    containers: spec.containers.map(({ env = [], ports = [], volumeMounts = [], ...rest }) => ({
      ...rest,
      env: [...env, { name: 'AUTHORITY_FOLDER', value: mountPath }],
      ports: [...ports, { name: 'admission', containerPort: PORTS.admission }],
      volumeMounts: [...volumeMounts, { name: 'authority', mountPath, readOnly: true }],
    })),
  };
}

function unpacking(bundle: Bundle): { volumes: PodSpec['volumes']; unpack: Partial<Container> } {
  const sources = bundle.parts.map((_, index) => ({ configMap: { name: partName(bundle, index) } }));
  const volumes = [
    { name: 'bundle', projected: { sources } },
    { name: 'app', emptyDir: { sizeLimit: '32Mi' } },
  ];
  const unpack = {
    command: ['node', ...NODE_FLAGS, '-e', LOADER, '/bundle', '/app', bundle.sha256],
    volumeMounts: [
      { name: 'bundle', mountPath: '/bundle', readOnly: true },
      { name: 'app', mountPath: '/app' },
    ],
  };
  return { volumes, unpack };
}

function podSpec(settings: InstallSettings, bundle: Bundle | undefined): PodSpec {
  const code = bundle && unpacking(bundle);
  const user = settings.runAsUser === 'assigned' ? undefined : settings.runAsUser || NOBODY;
  return {
    serviceAccountName: AGENT,
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: user,
      runAsGroup: user,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    nodeSelector: settings.nodeSelector,
    tolerations: settings.tolerations,
    imagePullSecrets: settings.pullSecrets?.map((name) => ({ name })),
    containers: [{ ...container(settings), ...code?.unpack }],
    volumes: code?.volumes,
  };
}

function container(settings: InstallSettings): Container {
  const fromPod = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
  const probe = (path: string) => ({ httpGet: { path, port: 'health' }, timeoutSeconds: 5 });
  return {
    name: CONTAINER,
    image: settings.image || DEFAULT_IMAGE,
    env: [
      fromPod('POD_NAME', 'metadata.name'),
      fromPod('POD_UID', 'metadata.uid'),
      ...(settings.allowedUrls?.length ? [{ name: ALLOWED_URLS, value: settings.allowedUrls.join(' ') }] : []),
    ],
    ports: [{ name: 'health', containerPort: PORTS.health }],
    readinessProbe: { ...probe('/readyz'), periodSeconds: 1, failureThreshold: 5 },
    startupProbe: { ...probe('/healthz'), periodSeconds: 1, failureThreshold: 120 },
    // Quick, since a frozen agent may be keeping clients waiting at a proxy. It would not act on SIGTERM either.
    livenessProbe: {
      ...probe('/healthz'),
      timeoutSeconds: 2,
      periodSeconds: 2,
      failureThreshold: 4,
      terminationGracePeriodSeconds: 1,
    },
    resources: {
      requests: { cpu: '20m', memory: '96Mi', ...settings.requests },
      // No CPU limit: a throttled agent holds requests for longer.
      limits: { memory: '256Mi', ...settings.limits },
    },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    terminationMessagePolicy: 'FallbackToLogsOnError',
  };
}
