import * as http from 'node:http';
import * as https from 'node:https';
import type { Readable } from 'node:stream';
import type { ConnectionOptions } from 'node:tls';
import type * as z from 'zod';
import type { Pod } from '../../shared/kube/api.js';
import { nameOf } from '../../shared/statefulset.js';
import { onEitherFamily } from './families.js';
import { withTimeout, ipOf, stoppedIn, Unreachable } from './reach.js';
import { withTlsCause } from './tls.js';

const MAX_BYTES = 1024 * 1024;

export interface HttpRequest {
  pod: Pod;
  port: number;
  method?: string;
  path: string;
  headers?: Record<string, string>;
  /** An object goes as JSON. */
  body?: string | object;
  tls?: ConnectionOptions;
  /** Not safe to repeat, so it gets a connection of its own: on a kept one, a reset cannot be told from an idle close. */
  once?: boolean;
  /** For the whole exchange. */
  timeoutMs: number;
  /** For an answer that may be longer than 1 MiB. */
  maxBytes?: number;
}

export interface HttpResponse {
  status: number;
  text: string;
}

/** HTTP to pods' IPs only: bounded in time and size, with no redirects. Its errors hold nothing of the request. */
export class PodHttp {
  private readonly plain = new http.Agent({ keepAlive: true, timeout: 30_000 });
  // A resumed session skips the identity check, and IPs pass from pod to pod.
  private readonly secure = new https.Agent({ keepAlive: true, timeout: 30_000, maxCachedSessions: 0 });

  /** Any status is an answer, except a sidecar's error for a server that does not run. Throws Unreachable if there is none. */
  async send(request: HttpRequest): Promise<HttpResponse> {
    const { port, timeoutMs, tls } = request;
    const response = await onEitherFamily(request.pod, port, (pod) =>
      withTimeout(pod, port, timeoutMs, async (destroyOnTimeout) => {
        for (;;) {
          const answer = await this.attempt({ ...request, pod }, destroyOnTimeout);
          if (answer) return answer;
        }
      }),
    ).catch((error: unknown) => {
      throw withTlsCause(error, tls);
    });
    const stopped = response.status >= 300 && stoppedIn(request.pod, port);
    if (stopped) throw stopped;
    return response;
  }

  close(): void {
    this.plain.destroy();
    this.secure.destroy();
  }

  /** Undefined if a kept connection turned out to be closed. */
  private attempt(
    request: HttpRequest,
    destroyOnTimeout: (outgoing: http.ClientRequest) => void,
  ): Promise<HttpResponse | undefined> {
    const { pod, port, path, body, tls, once, method = body === undefined ? 'GET' : 'POST' } = request;
    const headers = { ...(typeof body === 'object' && { 'content-type': 'application/json' }), ...request.headers };
    const options = { ...tls, host: ipOf(pod), port, method, path, headers };
    return new Promise((resolve, reject) => {
      const outgoing = tls
        ? https.request({ ...options, agent: once ? false : this.secure })
        : http.request({ ...options, agent: once ? false : this.plain });
      destroyOnTimeout(outgoing);
      outgoing.on('error', (error: NodeJS.ErrnoException) =>
        outgoing.reusedSocket && error.code === 'ECONNRESET' ? resolve(undefined) : reject(error),
      );
      outgoing.on('response', (incoming) => {
        bodyOf(incoming, pod, request.maxBytes).then(
          (text) => resolve({ status: incoming.statusCode ?? 0, text }),
          reject,
        );
      });
      // A switch of protocols ends the request with neither a response nor an error.
      outgoing.on('upgrade', (incoming, socket) => {
        socket.destroy();
        resolve({ status: incoming.statusCode ?? 0, text: '' });
      });
      outgoing.end(typeof body === 'object' ? JSON.stringify(body) : body);
    });
  }
}

export class TooLong extends Unreachable {}

export const bodyOf = (stream: Readable, pod: Pod, limit = MAX_BYTES): Promise<string> =>
  textUpTo(stream, limit, () => new TooLong(`${nameOf(pod)} answered with more than ${limit / 1024} KiB`, false));

/** Reads a stream to its end, up to `limit` bytes. */
export const textUpTo = (stream: Readable, limit: number, tooLong: () => Error): Promise<string> =>
  new Promise((resolve, reject) => {
    const chunks: Uint8Array[] = [];
    let size = 0;
    stream.on('data', (chunk: Uint8Array) => {
      size += chunk.length;
      if (size > limit) stream.destroy(tooLong());
      else chunks.push(chunk);
    });
    stream.on('end', () => resolve(Buffer.concat(chunks).toString()));
    stream.on('error', reject);
  });

/** Undefined unless the text is JSON of this shape. JSON.parse's own errors quote the text, which may be secret. */
export function parseJson<T>(text: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}
