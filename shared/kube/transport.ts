import { validateHeaderValue, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import type { Agent, RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { FetchError, IsomorphicFetchHttpLibrary, KubeConfig, RequestContext } from '@kubernetes/client-node';
import type { Cluster, HttpMethod } from '@kubernetes/client-node';
import type { ClientOptions, WebSocket } from 'ws';
import { formatDuration } from '../duration.js';
import { messageOf } from '../errors.js';
import { trusting } from '../trust.js';
import { VERSION } from '../version.js';
import { KubeError } from './api.js';

/** Where the API server is, and who calls it. */
export interface ApiAccess {
  /** Asked before each request. `rejected` means that the last answer was a 401: do not answer from a cache. */
  config(rejected: boolean): Promise<KubeConfig>;
  /** Sent with each request. */
  headers?: Record<string, string | string[]>;
}

export interface TransportOptions {
  timeoutMs?: number;
  onWarning?: (warning: string) => void;
}

export type Query = Record<string, string | number | boolean | undefined>;

export interface Request {
  method: `${HttpMethod}`;
  path: string;
  query?: Query;
  body?: unknown;
  contentType?: string;
}

/** Idle connections are dropped before a load balancer would do so without a word. */
const IDLE_MS = 30_000;
/** Node fires a timer of over 24.8 days at once. */
const MAX_TIMEOUT_MS = 24 * 24 * 3600_000;

type CallOptions = RequestOptions &
  Pick<ClientOptions, 'finishRequest' | 'perMessageDeflate'> & { agent: Agent; headers: OutgoingHttpHeaders };

/** The library's clients take their connection options from a KubeConfig. This one gives them those of one call. */
class CallConfig extends KubeConfig {
  constructor(
    readonly cluster: Cluster,
    readonly options: CallOptions,
  ) {
    super();
    this.loadFromClusterAndUser(cluster, { name: 'caller' });
  }

  override applyToHTTPSOptions(options: RequestOptions): Promise<void> {
    Object.assign(options, this.options, { headers: { ...this.options.headers, ...options.headers } });
    return Promise.resolve();
  }
}

/** The library hands the agent and the headers on to node-fetch, which takes more than the library's types say. */
class ApiRequest extends RequestContext {
  /** RequestContext holds one value for each header, and Impersonate-Group needs several. */
  fetchHeaders: unknown;
  private hops = 0;

  override getHeaders = () => this.fetchHeaders as Record<string, string>;

  /** Asked at each hop. A write that followed a redirect could become a read, and seem to succeed. */
  override getAgent = () =>
    (({ href }: URL) => {
      if (this.hops++ === 0) return super.getAgent();
      // The library does not tell which of the redirects' statuses it was.
      throw new KubeError(302, `the API server answered with a redirect to ${href}`);
    }) as unknown as Agent;
}

/**
 * Adds to the library's calls what they lack: a time-out, connections that are kept alive, a second try after a 401, and
 * the server's own words in an error. Every failure of the server or the network is a KubeError.
 */
export class Transport {
  readonly timeoutMs: number;
  private agent?: Agent;
  private closed = false;

  constructor(
    private readonly endpoint: ApiAccess,
    private readonly options: TransportOptions,
  ) {
    this.timeoutMs = Math.min(options.timeoutMs ?? 15_000, MAX_TIMEOUT_MS);
  }

  /** The whole body of a successful answer. */
  text(request: Request): Promise<string> {
    return this.call((config, deadline) =>
      this.send(request, config, deadline).catch((error: unknown) => {
        // The server may close an idle connection just as it is reused. Only a read is safe to send twice.
        const reset = error instanceof FetchError && error.code === 'ECONNRESET';
        if (!reset || request.method !== 'GET' || this.closed) throw error;
        this.dropIdleConnections();
        return this.send(request, config, deadline);
      }),
    );
  }

  /** The WebSocket that `open` opens, paused so that no message comes before its listeners: add them, then `resume()`. */
  socket(open: (config: KubeConfig) => Promise<unknown>): Promise<WebSocket> {
    return this.call(
      (config, deadline) =>
        new Promise((resolve, reject) => {
          config.options.perMessageDeflate = false;
          config.options.finishRequest = (request, socket) => {
            deadline.addEventListener('abort', () => socket.terminate());
            socket.on('error', reject).once('open', () => {
              socket.pause();
              resolve(socket);
            });
            socket.once('unexpected-response', (_, response: IncomingMessage) => {
              void text(response)
                .then((body) => reject(failureOf(response.statusCode ?? 0, body)), reject)
                .finally(() => socket.terminate());
            });
            request.end();
          };
          open(config).catch(reject);
        }),
    );
  }

  /** A 401 was not acted on, so even a write can be sent again with fresh credentials. */
  async call<T>(work: (config: CallConfig, deadline: AbortSignal) => Promise<T>, rejected = false): Promise<T> {
    // Outside the time-out: a person may be logging in.
    const config = await this.prepare(await this.endpoint.config(rejected));
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), this.timeoutMs);
    try {
      // The race also covers a proxy that has not yet returned a socket to abort.
      return await new Promise<T>((resolve, reject) => {
        deadline.signal.addEventListener('abort', () => {
          // Whatever swallowed one connection has probably swallowed the idle ones too.
          this.dropIdleConnections();
          reject(new Error(`timed out after ${formatDuration(this.timeoutMs)}`));
        });
        // The library's own check would quote the token in its error.
        validateHeaderValue('Authorization', String(config.options.headers.Authorization));
        work(config, deadline.signal).then(resolve, reject);
      });
    } catch (error) {
      if (!(error instanceof KubeError)) throw unreachable(config.cluster.server, error);
      if (error.status !== 401 || rejected) throw error;
    } finally {
      clearTimeout(timer);
    }
    return this.call(work, true);
  }

  close(): void {
    this.closed = true;
    this.agent?.destroy();
  }

  private async prepare(config: KubeConfig): Promise<CallConfig> {
    const cluster = config.getCurrentCluster();
    if (!cluster) throw new Error('no cluster is selected');
    const headers: ApiAccess['headers'] = { ...this.endpoint.headers, 'User-Agent': `dbops/${VERSION}` };
    // Like kubectl, ignore NODE_TLS_REJECT_UNAUTHORIZED.
    const options: RequestOptions = { headers, rejectUnauthorized: true };
    await config.applyToHTTPSOptions(options);
    // The library sends a token file's last newline too.
    if (typeof headers.Authorization === 'string') headers.Authorization = headers.Authorization.trim();
    const verifies = options.rejectUnauthorized && cluster.server.startsWith('https:');
    const trust = verifies ? trusting(options.ca) : {};
    // The library makes a new agent for each call. Keep its first, with the certificates of the latest.
    this.agent ??= Object.assign(options.agent as Agent, { keepAlive: true, maxFreeSockets: 8 });
    Object.assign(this.agent.options, { ...trust, cert: options.cert, key: options.key, timeout: IDLE_MS });
    return new CallConfig(cluster, { ...options, ...trust, headers, agent: this.agent, timeout: this.timeoutMs });
  }

  private async send({ method, path, query, body, contentType }: Request, config: CallConfig, deadline: AbortSignal) {
    const request = new ApiRequest(config.cluster.server + path, method as HttpMethod);
    for (const [key, value] of Object.entries(query ?? {}))
      if (value !== undefined) request.setQueryParam(key, `${value}`);
    const headers = {
      Accept: 'application/json, */*',
      'Accept-Encoding': 'identity',
      ...(body !== undefined && { 'Content-Type': contentType ?? 'application/json' }),
    };
    request.fetchHeaders = (await config.applyToFetchOptions({ headers })).headers;
    request.setAgent(config.options.agent);
    request.setSignal(deadline);
    request.setBody(JSON.stringify(body));
    const response = await new IsomorphicFetchHttpLibrary().send(request).toPromise();
    for (const [, warning = ''] of response.headers.warning?.matchAll(/\d{3} \S+ "((?:[^"\\]|\\.)*)"/g) ?? []) {
      this.options.onWarning?.(warning.replace(/\\(.)/g, '$1'));
    }
    const answer = await response.body.text();
    if (response.httpStatusCode >= 300) throw failureOf(response.httpStatusCode, answer);
    return answer;
  }

  private dropIdleConnections(): void {
    for (const socket of Object.values(this.agent?.freeSockets ?? {}).flat()) socket?.destroy();
  }
}

function unreachable(server: string, error: unknown): KubeError {
  // Where a name has several addresses, the reason is empty and only the code is left.
  const reason = messageOf(error).replace(/^request to \S+ failed, reason: /, '') || (error as FetchError).code;
  return new KubeError(0, `no answer from the API server at ${new URL(server).origin}: ${reason}`);
}

function failureOf(status: number, body: string): KubeError {
  try {
    const { message } = JSON.parse(body) as { message?: unknown };
    if (typeof message === 'string' && message) return new KubeError(status, message);
  } catch {
    // Not a Status: a proxy or a load balancer answered.
  }
  return new KubeError(status, `the API server answered ${status} ${body.trim().slice(0, 200)}`.trim());
}
