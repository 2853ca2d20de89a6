// What the cache keeps of each object. A namespace may hold thousands that have nothing to do with dbops.
import type { Container, DisruptionBudget, Pod, StatefulSet } from '../../shared/kube/api.js';
import { owningSet } from '../../shared/pods.js';
import { runsHaproxy } from './runs-haproxy.js';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

// Both build a new object, where `delete` would turn the old one into a larger hash table.
function pick<T extends object, K extends keyof T>(object: T, ...keys: K[]): Pick<T, K> {
  const picked = {} as Pick<T, K>;
  for (const key of keys) if (object[key] !== undefined) picked[key] = object[key];
  return picked;
}

const omit = <T extends object, K extends keyof T>(object: T, ...keys: K[]): Omit<T, K> =>
  pick(object, ...(Object.keys(object) as K[]).filter((key) => !keys.includes(key))) as unknown as Omit<T, K>;

function withoutApplyRecords(metadata: Pod['metadata'] = {}): Pod['metadata'] {
  const { annotations } = metadata;
  return { ...omit(metadata, 'managedFields'), ...(annotations && { annotations: omit(annotations, LAST_APPLIED) }) };
}

/** Enough to recognise what it runs, and to connect to it. */
function containerOutline(container: Container): Container {
  const probes = (['readinessProbe', 'livenessProbe', 'startupProbe'] as const).filter((key) => container[key]?.exec);
  return pick(container, 'name', 'image', 'ports', 'command', 'args', 'restartPolicy', ...probes);
}

/** Any pod may be a proxy, a member of a database, or counted by a budget. */
function podOutline({ metadata = {}, spec, status }: Pod): Pod {
  type Statuses = NonNullable<Pod['status']>['containerStatuses'];
  const states = (containers: Statuses): Statuses =>
    containers?.map((each) => ({ ...pick(each, 'name', 'ready', 'restartCount', 'state'), image: '', imageID: '' }));
  const times = ['creationTimestamp', 'deletionTimestamp'] as const;
  return {
    metadata: pick(metadata, 'name', 'uid', 'resourceVersion', 'labels', 'ownerReferences', ...times),
    spec: spec && {
      ...pick(spec, 'hostname', 'subdomain', 'nodeName'),
      containers: spec.containers.map(containerOutline),
      initContainers: spec.initContainers?.map(containerOutline),
      // Its configuration says how soon it notices a new primary.
      ...(runsHaproxy({ spec }) && { volumes: spec.volumes?.filter(({ configMap }) => configMap) }),
    },
    status: status && {
      ...pick(status, 'phase', 'podIP', 'podIPs'),
      conditions: status.conditions?.filter(({ type }) => type === 'Ready'),
      containerStatuses: states(status.containerStatuses),
      initContainerStatuses: states(status.initContainerStatuses),
    },
  };
}

/** All that tells how a pod is doing. Its configuration is read from the template. */
function podInDetail({ metadata, spec, status }: Pod): Pod {
  const brief = (container: Container): Container => ({
    ...containerOutline(container),
    ...pick(container, 'resources', 'lifecycle'),
  });
  return {
    metadata: withoutApplyRecords(metadata),
    spec: spec && {
      ...omit(spec, 'tolerations', 'topologySpreadConstraints'),
      containers: spec.containers.map(brief),
      initContainers: spec.initContainers?.map(brief),
      volumes: spec.volumes?.filter(
        (volume) => volume.persistentVolumeClaim ?? (volume.configMap && runsHaproxy({ spec })),
      ),
    },
    status,
  };
}

/** The agent explains why the pod of a set or of a Job is not Ready. */
export function trimPod(pod: Pod): Pod {
  const explained = owningSet(pod) !== undefined || pod.metadata?.ownerReferences?.some(({ kind }) => kind === 'Job');
  return explained ? podInDetail(pod) : podOutline(pod);
}

export const trimBudget = (budget: DisruptionBudget): DisruptionBudget => ({
  ...budget,
  metadata: budget.metadata && omit(budget.metadata, 'managedFields'),
});

/** Enough for its line in `rollout status` and its metrics, and to tell which pods it selects. */
export function setOutline({ metadata, spec, status }: StatefulSet): StatefulSet {
  return {
    metadata: withoutApplyRecords(metadata),
    spec: spec && {
      ...omit(spec, 'volumeClaimTemplates'),
      template: { metadata: pick(spec.template.metadata ?? {}, 'labels') },
    },
    status,
  };
}
