import type * as z from 'zod';
import type { Pod } from '../../shared/kube/api.js';
import { nameOf } from '../../shared/statefulset.js';
import { parseJson, PodHttp } from '../net/http.js';
import { redact, refusedAt } from '../net/links.js';
import { LoginRefused } from '../net/login.js';
import type { Connection } from './connection.js';

/** A list of every shard or queue is longer than other answers may be. */
export const MAX_LIST_BYTES = 16 * 1024 * 1024;
const READ_MS = 3000;
const WRITE_MS = 20_000;

/** A database's HTTP API, with a basic login. A health check that fails with 503 has answered. */
export class JsonApi {
  private readonly http = new PodHttp();

  constructor(private readonly connection: Connection) {}

  async get<T>(pod: Pod, path: string, schema: z.ZodType<T>, timeoutMs = READ_MS): Promise<T> {
    const value = parseJson(await this.send(pod, 'GET', path, undefined, timeoutMs), schema);
    if (value !== undefined) return value;
    throw new Error(`${nameOf(pod)} on port ${this.connection.port} gave a malformed answer to ${path.split('?')[0]}`);
  }

  async send(pod: Pod, method: string, path: string, body?: object, timeoutMs = WRITE_MS): Promise<string> {
    const { port, login } = this.connection;
    const tls = await this.connection.tls?.options(pod);
    return login.attempt(pod, async ({ username = '', password }) => {
      const basic = Buffer.from(`${username}:${password}`).toString('base64');
      const headers = password === undefined ? undefined : { authorization: `Basic ${basic}` };
      const request = { pod, port, tls, method, path, headers, body, timeoutMs, maxBytes: MAX_LIST_BYTES };
      const { status, text } = await this.http.send(request);
      if (status === 401) throw refusedAt(pod, port, { password });
      if (status === 403) throw new LoginRefused(`the user may not call ${path.split('?')[0]} at ${nameOf(pod)}`);
      if (status < 300 || (status === 503 && path.includes('/health/'))) return text;
      const said = redact(text, password, basic).replace(/\s+/g, ' ');
      throw new Error(`${nameOf(pod)} on port ${port} answered ${path.split('?')[0]} with HTTP ${status}: ${said}`);
    });
  }

  close(): void {
    this.http.close();
  }
}
