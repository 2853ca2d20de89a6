import { isDeepStrictEqual } from 'node:util';
import { KubeError, type DeleteOptions, type Patch, type WriteOptions } from '../../../shared/kube/api.js';
import { selects } from './selectors.js';
import { stamp, type Timeline } from './timeline.js';

export type Json = ReturnType<typeof JSON.parse>;

/** One write. Stored objects are never changed in place. */
export interface Change {
  by: string;
  kind: string;
  name: string;
  version: number;
  before?: Json;
  after?: Json;
}

export const copy = (value: unknown): Json => JSON.parse(JSON.stringify(value));

function merge(base: Json, patch: Json) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const merged = { ...base };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = merge(merged[key], value);
  }
  return merged;
}

function applyOp(node: Json, [key, ...rest]: string[], { op, path, value }: Json) {
  const needed = rest.length > 0 || op !== 'add';
  if ((needed && node[key] === undefined) || (op === 'test' && rest.length === 0 && node[key] !== value))
    throw new KubeError(422, `the ${op} of ${path} failed`);
  const next = { ...node, [key]: rest.length > 0 ? applyOp(node[key], rest, { op, path, value }) : value };
  if (op === 'remove' && rest.length === 0) delete next[key];
  return next;
}

const keysOf = (path: string) =>
  path
    .split('/')
    .slice(1)
    .map((key) => key.replaceAll('~1', '/'));

/** Versions, generations, preconditions, patches and graceful deletion. */
export class ApiServer {
  version = 1;
  readonly changes: Change[] = [];
  readonly listeners: ((change: Change) => void)[] = [];
  /** May change or refuse what is written. `before` is undefined for a creation. */
  admit = ({ after }: Omit<Change, 'name' | 'version'>): Json => after;
  private readonly kinds = new Map<string, Map<string, Json>>();

  constructor(private readonly time: Timeline) {}

  get(kind: string, name: string) {
    return this.of(kind).get(name);
  }

  list(kind: string, selector?: Json): Json[] {
    const all = [...this.of(kind).values()];
    return selector ? all.filter((object) => selects(selector, object)) : all;
  }

  create(by: string, kind: string, given: Json, { dryRun }: WriteOptions = {}) {
    const { name = `${given.metadata.generateName}${this.version}` } = given.metadata;
    const object = this.admit({ by, kind, after: { ...given, metadata: { ...given.metadata, name } } });
    if (this.get(kind, name)) throw new KubeError(409, `${kind} "${name}" already exists`);
    const creationTimestamp = stamp(this.time.now);
    const metadata = { ...object.metadata, uid: `uid-${this.version}`, generation: 1, creationTimestamp };
    return dryRun ? { ...object, metadata } : this.store(by, kind, name, { ...object, metadata });
  }

  replace(by: string, kind: string, object: Json, { dryRun }: WriteOptions = {}) {
    const { name, resourceVersion } = object.metadata;
    const before = this.existing(kind, name);
    if (resourceVersion && resourceVersion !== before.metadata.resourceVersion)
      throw new KubeError(409, `${kind} "${name}" has been modified`);
    const after = this.admit({ by, kind, before, after: object });
    const { type, rollingUpdate } = after.spec?.updateStrategy ?? {};
    if (type === 'OnDelete' && rollingUpdate) throw new KubeError(422, 'rollingUpdate is only for RollingUpdate');
    if (!isDeepStrictEqual(after.spec?.volumeClaimTemplates, before.spec?.volumeClaimTemplates))
      throw new KubeError(422, 'a claim template cannot be changed');
    const same = after.spec === before.spec || isDeepStrictEqual(after.spec, before.spec);
    const { uid, generation } = before.metadata;
    const metadata = { ...after.metadata, uid, generation: generation + (same ? 0 : 1) };
    if (after.spec?.replicas !== before.spec?.replicas) {
      const manager = by === 'helm' ? by : 'dbops';
      metadata.managedFields = [{ manager, operation: 'Update', fieldsV1: { 'f:spec': { 'f:replicas': {} } } }];
    }
    const result = { ...after, metadata, status: before.status };
    return dryRun ? result : this.store(by, kind, name, result);
  }

  patch(by: string, kind: string, name: string, { type, body }: Patch, options?: WriteOptions) {
    if (type === 'apply' && !this.get(kind, name)) return this.create(by, kind, body, options);
    const before = this.existing(kind, name);
    const after =
      type === 'json' ? body.reduce((node, op) => applyOp(node, keysOf(op.path), op), before) : merge(before, body);
    return this.replace(by, kind, after, options);
  }

  setStatus(by: string, kind: string, name: string, status: Json) {
    const before = this.get(kind, name);
    if (before && JSON.stringify(before.status) !== JSON.stringify(status))
      this.store(by, kind, name, { ...before, metadata: { ...before.metadata }, status });
  }

  /** A pod is only marked. Its kubelet then calls `erase`. */
  delete(by: string, kind: string, name: string, { uid, resourceVersion, dryRun }: DeleteOptions = {}) {
    const before = this.get(kind, name);
    if (!before) return;
    const { metadata } = before;
    if ((uid && uid !== metadata.uid) || (resourceVersion && resourceVersion !== metadata.resourceVersion))
      throw new KubeError(409, `a precondition on ${kind} "${name}" failed`);
    if (dryRun) return;
    if (kind !== 'pods') return this.erase(by, kind, name);
    if (metadata.deletionTimestamp) return;
    // The end of the default grace period.
    const deletionTimestamp = new Date(this.time.now + 30_000).toISOString();
    this.store(by, kind, name, { ...before, metadata: { ...metadata, deletionTimestamp } });
  }

  erase(by: string, kind: string, name: string) {
    if (this.get(kind, name)) this.store(by, kind, name, undefined);
  }

  private existing(kind: string, name: string) {
    const object = this.get(kind, name);
    if (!object) throw new KubeError(404, `${kind} "${name}" not found`);
    return object;
  }

  private of(kind: string) {
    if (!this.kinds.has(kind)) this.kinds.set(kind, new Map());
    return this.kinds.get(kind)!;
  }

  /** Writes with no admission and no checks. */
  store(by: string, kind: string, name: string, after: Json) {
    const change = { by, kind, name, version: ++this.version, before: this.get(kind, name), after };
    if (after) {
      after.metadata.resourceVersion = String(this.version);
      this.of(kind).set(name, after);
    } else {
      this.of(kind).delete(name);
    }
    this.changes.push(change);
    for (const listener of this.listeners) listener(change);
    return after;
  }
}
