import { PassThrough, type Writable } from 'node:stream';
import { Exec, PatchStrategy, PortForward, Watch, type V1APIResourceList } from '@kubernetes/client-node';
import { formatDuration } from '../duration.js';
import { messageOf } from '../errors.js';
import { MANAGER } from '../names.js';
import { hasStatus, KubeError } from './api.js';
import type {
  AnyObject,
  DeleteOptions,
  Kind,
  Kube,
  List,
  ListOptions,
  Objects,
  Patch,
  WatchEvent,
  WriteOptions,
} from './api.js';
import { groupPath, pathOf, resourcePath, RESOURCES } from './paths.js';
import { Transport, type ApiAccess, type Query, type Request, type TransportOptions } from './transport.js';

export interface ClientOptions extends TransportOptions {
  /** How long the server is asked to keep a watch. One that stays silent for a time-out longer has stalled. */
  watchSeconds?: number;
}

/** A cluster whose pods can also be reached through the API server. */
export type KubeSockets = Kube & Pick<KubeClient, 'exec' | 'portForward'>;

type AfterNamespace<F> = F extends (namespace: string, ...rest: infer Rest) => unknown ? Rest : never;
type WatchLine<T> = WatchEvent<T> | { type: 'ERROR'; object: { code: number; message: string } };
type Page<T> = { items: T[] | null; metadata: { resourceVersion: string; continue?: string } };

/** About a megabyte of pods. */
const PAGE_SIZE = 100;
const LIST_TRIES = 3;

const PATCH_TYPES = {
  merge: PatchStrategy.MergePatch,
  strategic: PatchStrategy.StrategicMergePatch,
  apply: PatchStrategy.ServerSideApply,
  json: PatchStrategy.JsonPatch,
};

const writing = ({ dryRun, strict, manager = MANAGER }: WriteOptions = {}): Query => ({
  fieldManager: manager,
  dryRun: dryRun ? 'All' : undefined,
  fieldValidation: strict ? 'Strict' : undefined,
});

function typed<T extends object>(kind: Kind, object: T): T {
  return { apiVersion: RESOURCES[kind].apiVersion, kind: RESOURCES[kind].kind, ...object };
}

function parse<T>(body: string): T {
  try {
    return JSON.parse(body) as T;
  } catch {
    throw new KubeError(0, `the API server's answer is not JSON: ${body.trim().slice(0, 80)}`);
  }
}

/** Objects travel as raw JSON, and not through KubernetesObjectApi, whose models drop the fields that they do not know. */
export class KubeClient implements Kube {
  private readonly transport: Transport;
  private readonly watchSeconds: number;

  constructor(
    endpoint: ApiAccess,
    readonly namespace: string,
    options: ClientOptions = {},
  ) {
    this.transport = new Transport(endpoint, options);
    this.watchSeconds = options.watchSeconds ?? 60;
  }

  async get<K extends Kind>(kind: K, name: string): Promise<Objects[K] | undefined> {
    try {
      return await this.json({ method: 'GET', path: this.path(kind, name) });
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async list<K extends Kind>(
    kind: K,
    labelSelector?: string,
    options: ListOptions<Objects[K]> = {},
  ): Promise<List<Objects[K]>> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.readPages(kind, labelSelector, options);
      } catch (error) {
        // The list's version has expired between two pages. To go on with the token that the server then offers would
        // mix two moments, and a watch from there would miss changes.
        if (!hasStatus(error, 410) || tries === LIST_TRIES) throw error;
      }
    }
  }

  async create<K extends Kind>(kind: K, object: Objects[K], options?: WriteOptions): Promise<Objects[K]> {
    return this.json({ method: 'POST', path: this.path(kind), query: writing(options), body: typed(kind, object) });
  }

  async tryEviction(pod: string, annotations: Record<string, string>): Promise<void> {
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: pod, annotations } };
    await this.json({
      method: 'POST',
      path: this.path('pods', pod, 'eviction'),
      query: writing({ dryRun: true }),
      body,
    });
  }

  async replace<K extends Kind>(kind: K, object: Objects[K]): Promise<Objects[K]> {
    const path = this.path(kind, object.metadata?.name ?? '');
    return this.json({ method: 'PUT', path, query: writing(), body: typed(kind, object) });
  }

  async patch<K extends Kind>(kind: K, name: string, patch: Patch, options?: WriteOptions): Promise<Objects[K]> {
    const apply = patch.type === 'apply';
    return this.json({
      method: 'PATCH',
      path: this.path(kind, name),
      query: { ...writing(options), force: apply || undefined },
      contentType: PATCH_TYPES[patch.type],
      body: apply ? typed(kind, patch.body) : patch.body,
    });
  }

  /** A forced server-side apply of an object of any kind that the cluster serves. */
  async applyAny(object: AnyObject, options?: WriteOptions): Promise<void> {
    const { apiVersion, kind, metadata } = object;
    const { resources } = await this.json<V1APIResourceList>({ method: 'GET', path: groupPath(apiVersion) });
    const resource = resources.find((each) => each.kind === kind && !each.name.includes('/'));
    if (!resource) throw new KubeError(404, `${apiVersion} has no kind ${kind}`);
    await this.json({
      method: 'PATCH',
      path: resourcePath(apiVersion, resource.namespaced ? this.namespace : undefined, resource.name, metadata.name),
      query: { ...writing(options), force: true },
      contentType: PATCH_TYPES.apply,
      body: object,
    });
  }

  async delete(kind: Kind, name: string, { dryRun, uid, resourceVersion, orphan }: DeleteOptions = {}): Promise<void> {
    const body = {
      propagationPolicy: orphan ? 'Orphan' : 'Background',
      preconditions: { uid, resourceVersion },
      dryRun: dryRun ? ['All'] : undefined,
    };
    try {
      await this.json({ method: 'DELETE', path: this.path(kind, name), body });
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  }

  /** Ends without an error when the signal fires. */
  async *watch<K extends Kind>(
    kind: K,
    resourceVersion: string,
    signal: AbortSignal,
  ): AsyncIterable<WatchEvent<Objects[K]>> {
    const lines = new PassThrough({ objectMode: true, signal });
    const limit = this.watchSeconds * 1000 + this.transport.timeoutMs;
    const stall = setTimeout(() => lines.destroy(new Error(`it was silent for ${formatDuration(limit)}`)), limit);
    const query = { allowWatchBookmarks: true, resourceVersion, timeoutSeconds: this.watchSeconds };
    const opening = this.openWatch(kind, query, lines).catch((error: Error) => void lines.destroy(error));
    try {
      for await (const line of lines as AsyncIterable<WatchLine<Objects[K]>>) {
        if (line.type === 'ERROR') throw new KubeError(line.object.code, line.object.message);
        stall.refresh();
        yield line;
      }
    } catch (error) {
      if (signal.aborted) return;
      throw error instanceof KubeError ? error : new KubeError(0, `the watch on ${kind} broke: ${messageOf(error)}`);
    } finally {
      clearTimeout(stall);
      void opening.then((request) => request?.abort());
    }
  }

  async logs(pod: string, options: { container: string; previous?: boolean; tailLines: number }): Promise<string> {
    const query = { ...options, limitBytes: 256 * 1024 };
    return this.transport.text({ method: 'GET', path: this.path('pods', pod, 'log'), query });
  }

  /** Takes the library's arguments, after the namespace. The socket comes paused: add listeners, then `resume()`. */
  exec(...args: AfterNamespace<Exec['exec']>) {
    return this.transport.socket((config) => new Exec(config).exec(this.namespace, ...args));
  }

  /** As `exec`. */
  portForward(...args: AfterNamespace<PortForward['portForward']>) {
    return this.transport.socket((config) => new PortForward(config).portForward(this.namespace, ...args));
  }

  /** Ends every request and watch. */
  close(): void {
    this.transport.close();
  }

  private async readPages<K extends Kind>(
    kind: K,
    labelSelector: string | undefined,
    { fieldSelector, allNamespaces, pageSize = PAGE_SIZE, trim = (object) => object }: ListOptions<Objects[K]>,
  ): Promise<List<Objects[K]>> {
    const items: Objects[K][] = [];
    const path = pathOf(allNamespaces ? undefined : this.namespace, kind);
    for (let token: string | undefined; ;) {
      const query = { labelSelector, fieldSelector, limit: pageSize, continue: token };
      const page = await this.json<Page<Objects[K]>>({ method: 'GET', path, query });
      for (const object of page.items ?? []) items.push(trim(object));
      token = page.metadata.continue;
      if (!token) return { items, resourceVersion: page.metadata.resourceVersion };
    }
  }

  /** Resolves once the server has accepted the watch, whose lines then go to `lines`. */
  private openWatch(kind: Kind, query: Query, lines: Writable): Promise<AbortController> {
    return this.transport.call(async (config) => {
      let failure: (Error & { statusCode?: number }) | undefined;
      let done = (error?: Error): unknown => (failure = error);
      const write = (type: string, object: unknown): boolean => lines.write({ type, object });
      const request = await new Watch(config).watch(this.path(kind), query, write, (error?: Error) => done(error));
      if (failure?.statusCode) throw new KubeError(failure.statusCode, `cannot watch ${kind}: ${failure.message}`);
      if (failure) throw failure;
      // The library may report the end before it has passed on the last lines.
      done = (error) => setImmediate(() => (error ? lines.destroy(error) : lines.end()));
      return request;
    });
  }

  private path(kind: Kind, ...names: string[]): string {
    return pathOf(this.namespace, kind, ...names);
  }

  private async json<T>(request: Request): Promise<T> {
    return parse(await this.transport.text(request));
  }
}
