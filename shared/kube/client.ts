import type { WebSocket } from 'ws';
import { formatDuration } from '../duration.js';
import { messageOf } from '../errors.js';
import { MANAGER } from '../names.js';
import { hasStatus, KubeError } from './api.js';
import type { DeleteOptions, Kind, Kube, Objects, Patch, WatchEvent, WriteOptions } from './api.js';
import { pathOf, RESOURCES, withQuery, type Query } from './paths.js';
import { Transport, type Endpoint, type Request, type TransportOptions } from './transport.js';

export interface ClientOptions extends TransportOptions {
  /** How long the server is asked to keep a watch. One that stays silent for a time-out longer has stalled. */
  watchSeconds?: number;
}

/** A cluster whose pods can also be reached through the API server. */
export interface KubeSockets extends Kube {
  /**
   * A WebSocket in which the first byte of each message is its channel. It comes paused, so that the first message is
   * not lost: add listeners, then `resume()`.
   */
  podSocket(pod: string, subresource: 'portforward' | 'exec', query: Query): Promise<WebSocket>;
}

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  apply: 'application/apply-patch+yaml',
  json: 'application/json-patch+json',
};

const writing = ({ dryRun, strict }: WriteOptions = {}): Query => ({
  fieldManager: MANAGER,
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

export class KubeClient implements KubeSockets {
  private readonly transport: Transport;
  private readonly watchSeconds: number;

  constructor(
    endpoint: Endpoint,
    readonly namespace: string,
    options: ClientOptions = {},
  ) {
    this.transport = new Transport(endpoint, options);
    this.watchSeconds = options.watchSeconds ?? 60;
  }

  async get<K extends Kind>(kind: K, name: string): Promise<Objects[K] | undefined> {
    try {
      return await this.json({ method: 'GET', path: this.path(kind, [name]) });
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async list<K extends Kind>(
    kind: K,
    labelSelector?: string,
  ): Promise<{ items: Objects[K][]; resourceVersion: string }> {
    const list = await this.json<{ items: Objects[K][] | null; metadata: { resourceVersion: string } }>({
      method: 'GET',
      path: this.path(kind, [], { labelSelector }),
    });
    return { items: list.items ?? [], resourceVersion: list.metadata.resourceVersion };
  }

  async create<K extends Kind>(kind: K, object: Objects[K], options?: WriteOptions): Promise<Objects[K]> {
    return this.json({ method: 'POST', path: this.path(kind, [], writing(options)), body: typed(kind, object) });
  }

  async replace<K extends Kind>(kind: K, object: Objects[K]): Promise<Objects[K]> {
    const path = this.path(kind, [object.metadata?.name ?? ''], writing());
    return this.json({ method: 'PUT', path, body: typed(kind, object) });
  }

  async patch<K extends Kind>(kind: K, name: string, patch: Patch, options?: WriteOptions): Promise<Objects[K]> {
    const apply = patch.type === 'apply';
    return this.json({
      method: 'PATCH',
      path: this.path(kind, [name], { ...writing(options), force: apply || undefined }),
      contentType: PATCH_TYPES[patch.type],
      body: apply ? typed(kind, patch.body) : patch.body,
    });
  }

  async delete(kind: Kind, name: string, { dryRun, uid, resourceVersion }: DeleteOptions = {}): Promise<void> {
    const body = {
      propagationPolicy: 'Background',
      preconditions: { uid, resourceVersion },
      dryRun: dryRun ? ['All'] : undefined,
    };
    try {
      await this.transport.text({ method: 'DELETE', path: this.path(kind, [name]), body });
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
    const query = { watch: true, allowWatchBookmarks: true, resourceVersion, timeoutSeconds: this.watchSeconds };
    try {
      for await (const line of this.lines(this.path(kind, [], query), signal)) {
        const event = parse<WatchEvent<Objects[K]> | { type: 'ERROR'; object: { code: number; message: string } }>(
          line,
        );
        if (event.type === 'ERROR') throw new KubeError(event.object.code, event.object.message);
        yield event;
      }
    } catch (error) {
      if (signal.aborted) return;
      throw error instanceof KubeError ? error : new KubeError(0, `the watch on ${kind} broke: ${messageOf(error)}`);
    }
  }

  async logs(pod: string, options: { container: string; previous?: boolean; tailLines: number }): Promise<string> {
    const path = this.path('pods', [pod, 'log'], { ...options, limitBytes: 256 * 1024 });
    return this.transport.text({ method: 'GET', path });
  }

  async podSocket(pod: string, subresource: 'portforward' | 'exec', query: Query): Promise<WebSocket> {
    return this.transport.socket(this.path('pods', [pod, subresource], query), ['v4.channel.k8s.io']);
  }

  /** Ends every request and watch. */
  close(): void {
    this.transport.close();
  }

  private async *lines(path: string, signal: AbortSignal): AsyncIterable<string> {
    const response = await this.transport.stream({ method: 'GET', path }, signal);
    const limit = this.watchSeconds * 1000 + this.transport.timeoutMs;
    response.setTimeout(limit, () => response.destroy(new Error(`it was silent for ${formatDuration(limit)}`)));
    let partial = '';
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      const lines = (partial + chunk).split('\n');
      partial = lines.pop() ?? '';
      yield* lines.filter(Boolean);
    }
  }

  private path(kind: Kind, names: string[], query: Query = {}): string {
    return withQuery(pathOf(this.namespace, kind, ...names), query);
  }

  private async json<T>(request: Request): Promise<T> {
    return parse(await this.transport.text(request));
  }
}
