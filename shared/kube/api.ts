import type * as k8s from '@kubernetes/client-node';

/** A model as it is on the wire. Objects stay raw JSON, so fields that the models do not know survive. */
export type Raw<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Raw<T[K]> } : T;

export interface Objects {
  configmaps: Raw<k8s.V1ConfigMap>;
  controllerrevisions: Raw<k8s.V1ControllerRevision>;
  deployments: Raw<k8s.V1Deployment>;
  events: Raw<k8s.CoreV1Event>;
  jobs: Raw<k8s.V1Job>;
  leases: Raw<k8s.V1Lease>;
  mutatingwebhookconfigurations: Raw<k8s.V1MutatingWebhookConfiguration>;
  namespaces: Raw<k8s.V1Namespace>;
  persistentvolumeclaims: Raw<k8s.V1PersistentVolumeClaim>;
  poddisruptionbudgets: Raw<k8s.V1PodDisruptionBudget>;
  pods: Raw<k8s.V1Pod>;
  resourcequotas: Raw<k8s.V1ResourceQuota>;
  rolebindings: Raw<k8s.V1RoleBinding>;
  roles: Raw<k8s.V1Role>;
  secrets: Raw<k8s.V1Secret>;
  selfsubjectaccessreviews: Raw<k8s.V1SelfSubjectAccessReview>;
  selfsubjectreviews: Raw<k8s.V1SelfSubjectReview>;
  serviceaccounts: Raw<k8s.V1ServiceAccount>;
  services: Raw<k8s.V1Service>;
  statefulsets: Raw<k8s.V1StatefulSet>;
}

export type Kind = keyof Objects;
export type StatefulSet = Objects['statefulsets'];
export type Pod = Objects['pods'];
export type Service = Objects['services'];
export type DisruptionBudget = Objects['poddisruptionbudgets'];
export type PodTemplate = Raw<k8s.V1PodTemplateSpec>;
export type Container = Raw<k8s.V1Container>;
export type LabelSelector = Raw<k8s.V1LabelSelector>;
export type UpdateStrategy = Raw<k8s.V1StatefulSetUpdateStrategy>;

/** An object of any kind, as a file has it. */
export interface AnyObject {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string | null; annotations?: Record<string, unknown> | null };
}

export interface JsonPatchOp {
  op: 'test' | 'add' | 'replace' | 'remove';
  path: string;
  value?: unknown;
}

/** `apply` is server-side apply, forced. */
export type Patch = { type: 'merge' | 'strategic' | 'apply'; body: object } | { type: 'json'; body: JsonPatchOp[] };

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

export interface ListOptions<T> {
  /** How many objects one request asks for. */
  pageSize?: number;
  fieldSelector?: string;
  allNamespaces?: boolean;
  /** What to keep of each object. It is applied as each page arrives, so a long list is never in memory whole. */
  trim?: (object: T) => T;
}

export interface List<T> {
  items: T[];
  resourceVersion: string;
}

export interface WriteOptions {
  dryRun?: boolean;
  /** Refuse a field that the server does not know, where it would otherwise be dropped. */
  strict?: boolean;
  /** The field manager, for a dry run that stands for someone else's write. */
  manager?: string;
}

export interface DeleteOptions extends WriteOptions {
  uid?: string;
  resourceVersion?: string;
  /** Its dependents stay. */
  orphan?: boolean;
}

/** One namespace of one cluster. Every call has a time-out, writes as manager `dbops`, and throws KubeError. */
export interface Kube {
  readonly namespace: string;
  /** Undefined when the object does not exist. */
  get<K extends Kind>(kind: K, name: string): Promise<Objects[K] | undefined>;
  /** Read page by page, and all as of one moment. */
  list<K extends Kind>(kind: K, labelSelector?: string, options?: ListOptions<Objects[K]>): Promise<List<Objects[K]>>;
  create<K extends Kind>(kind: K, object: Objects[K], options?: WriteOptions): Promise<Objects[K]>;
  replace<K extends Kind>(kind: K, object: Objects[K]): Promise<Objects[K]>;
  patch<K extends Kind>(kind: K, name: string, patch: Patch, options?: WriteOptions): Promise<Objects[K]>;
  /** Dependents go in the background. An object that is already gone is no error. */
  delete(kind: Kind, name: string, options?: DeleteOptions): Promise<void>;
  /** Asks for the pod's eviction in a dry run, which only admission and the budgets see. */
  tryEviction(pod: string, annotations: Record<string, string>): Promise<void>;
  /** One request, with bookmarks. Ends when the server ends it; throws on a stall, and with status 410 on expiry. */
  watch<K extends Kind>(kind: K, resourceVersion: string, signal: AbortSignal): AsyncIterable<WatchEvent<Objects[K]>>;
  logs(pod: string, options: { container: string; previous?: boolean; tailLines: number }): Promise<string>;
}

export class KubeError extends Error {
  /** `status` is the HTTP status, or 0 when no answer came: a write may then have landed. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): error is KubeError =>
  error instanceof KubeError && statuses.includes(error.status);

/** For `.catch`, on a read that the caller can do without. */
export function ignoreForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
  return undefined;
}
