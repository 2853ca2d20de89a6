import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import type { ConnectionOptions } from 'node:tls';
import type { WebSocket } from 'ws';
import { formatDuration } from '../duration.js';
import { messageOf } from '../errors.js';
import { VERSION } from '../version.js';
import { KubeError } from './api.js';

export interface Credentials {
  headers: Record<string, string | string[]>;
  tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
}

/** Where the API server is, and who calls it. */
export interface Endpoint {
  /** May carry a path prefix, as behind Rancher. */
  server: string;
  /** Asked before each request. `rejected` means that the last answer was a 401: do not answer from a cache. */
  credentials(rejected: boolean): Promise<Credentials>;
  /** For a proxy. */
  agent?: http.Agent;
}

export interface TransportOptions {
  timeoutMs?: number;
  onWarning?: (warning: string) => void;
}

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  body?: unknown;
  contentType?: string;
}

/** Idle connections are dropped before a load balancer would do so without a word. */
export const KEEP_ALIVE = { keepAlive: true, timeout: 30_000, maxFreeSockets: 8 } as const;
/** Node fires a timer of over 24.8 days at once. */
const MAX_TIMEOUT_MS = 24 * 24 * 3600_000;
const USER_AGENT = `dbops/${VERSION}`;

/** HTTP and WebSocket to one API server. Every failure of the server or the network is a KubeError. */
export class Transport {
  readonly timeoutMs: number;
  private readonly server: string;
  private readonly protocol: typeof http | typeof https;
  private readonly agent: http.Agent;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly options: TransportOptions,
  ) {
    this.timeoutMs = Math.min(options.timeoutMs ?? 15_000, MAX_TIMEOUT_MS);
    this.server = endpoint.server.replace(/\/+$/, '');
    this.protocol = this.server.startsWith('https:') ? https : http;
    this.agent = endpoint.agent ?? new this.protocol.Agent(KEEP_ALIVE);
  }

  /** The whole body of a successful answer. */
  text(request: Request): Promise<string> {
    return this.attempt((credentials, deadline) => this.send(request, credentials, deadline).then(text));
  }

  /** A successful answer whose body is still to come. The time-out ends with its headers. */
  stream(request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    return this.attempt((credentials, deadline) => this.send(request, credentials, deadline, signal));
  }

  /** An open WebSocket, paused so that its first message is not lost: add listeners, then `resume()`. */
  async socket(path: string, protocols: string[]): Promise<WebSocket> {
    const { WebSocket } = await import('ws');
    return this.attempt(
      ({ headers, tls }, deadline) =>
        new Promise((resolve, reject) => {
          const socket = new WebSocket(this.server + path, protocols, {
            ...tls,
            agent: this.agent,
            // ws types a header as one string but passes lists on, which Impersonate-Group needs.
            headers: { ...(headers as Record<string, string>), 'user-agent': USER_AGENT },
            perMessageDeflate: false,
          });
          deadline.addEventListener('abort', () => socket.terminate());
          socket.on('error', reject);
          socket.once('unexpected-response', (_, response) => {
            void failureOf(response)
              .then(reject, reject)
              .finally(() => socket.terminate());
          });
          socket.once('open', () => {
            socket.pause();
            resolve(socket);
          });
        }),
    );
  }

  close(): void {
    this.agent.destroy();
  }

  /** A 401 was not acted on, so even a write can be sent again with fresh credentials. */
  private async attempt<T>(
    call: (credentials: Credentials, deadline: AbortSignal) => Promise<T>,
    rejected = false,
  ): Promise<T> {
    // Outside the time-out: a person may be logging in.
    const credentials = await this.endpoint.credentials(rejected);
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), this.timeoutMs);
    try {
      // The race also covers a proxy that has not yet handed over a socket to abort.
      return await new Promise<T>((resolve, reject) => {
        deadline.signal.addEventListener('abort', () => reject(new Error('timed out')));
        call(credentials, deadline.signal).then(resolve, reject);
      });
    } catch (error) {
      if (!(error instanceof KubeError)) throw this.unreachable(error, deadline.signal.aborted);
      if (error.status !== 401 || rejected) throw error;
    } finally {
      clearTimeout(timer);
    }
    return this.attempt(call, true);
  }

  private unreachable(error: unknown, timedOut: boolean): KubeError {
    // Whatever swallowed one connection has probably swallowed the idle ones too.
    if (timedOut) for (const socket of Object.values(this.agent.freeSockets).flat()) socket?.destroy();
    const cause = error instanceof AggregateError ? (error.errors[0] as unknown) : error;
    const reason = timedOut ? `timed out after ${formatDuration(this.timeoutMs)}` : messageOf(cause);
    return new KubeError(0, `no answer from the API server at ${new URL(this.server).origin}: ${reason}`);
  }

  private send(
    request: Request,
    credentials: Credentials,
    deadline: AbortSignal,
    signal?: AbortSignal,
  ): Promise<IncomingMessage> {
    // As bytes: with a string, Node would send the headers in its encoding too.
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body));
    const headers = {
      ...credentials.headers,
      accept: 'application/json, */*',
      'user-agent': USER_AGENT,
      ...(body && {
        'content-type': request.contentType ?? 'application/json',
        'content-length': body.length,
      }),
    };
    return new Promise((resolve, reject) => {
      let answered = false;
      const options = { ...credentials.tls, method: request.method, agent: this.agent, headers, signal };
      const outgoing = this.protocol.request(this.server + request.path, options, (response) => {
        answered = true;
        for (const warning of response.headersDistinct.warning ?? []) this.options.onWarning?.(warningText(warning));
        if ((response.statusCode ?? 0) < 300) resolve(response);
        else failureOf(response).then(reject, reject);
      });
      deadline.addEventListener('abort', () => outgoing.destroy());
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        // The server may close an idle connection just as it is reused. Only a read is safe to send twice.
        const stale = outgoing.reusedSocket && error.code === 'ECONNRESET' && !answered && !deadline.aborted;
        if (stale && request.method === 'GET') resolve(this.send(request, credentials, deadline, signal));
        else reject(error);
      });
      outgoing.end(body);
    });
  }
}

const warningText = (header: string): string =>
  /^\d{3} \S+ "(.*)"/.exec(header)?.[1]?.replace(/\\(.)/g, '$1') ?? header;

async function failureOf(response: IncomingMessage): Promise<KubeError> {
  const status = response.statusCode ?? 0;
  const body = await text(response);
  try {
    const { message } = JSON.parse(body) as { message?: unknown };
    if (typeof message === 'string' && message) return new KubeError(status, message);
  } catch {
    // Not a Status: a proxy or a load balancer answered.
  }
  return new KubeError(status, `the API server answered ${status} ${body.trim().slice(0, 200)}`.trim());
}
