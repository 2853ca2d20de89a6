// The only requests that leave the namespace: a policy's checks and notices.
import { Readable } from 'node:stream';
import { isAllowed } from '../../shared/allowed-urls.js';
import { formatDuration } from '../../shared/duration.js';
import { textUpTo, type HttpResponse } from './http.js';

const TIMEOUT_MS = 5000;
const MAX_BYTES = 1024 * 1024;

export interface Outbound {
  /** The prefixes that an admin has allowed. */
  readonly allowed: readonly string[];
  /** Any status is an answer, and no redirect is followed. An error holds nothing of the URL, which may be secret. */
  post(url: string, body: URLSearchParams | object): Promise<HttpResponse>;
}

export class NotAllowed extends Error {}

const textOf = ({ body }: Response): Promise<string> =>
  textUpTo(Readable.from(body ?? []), MAX_BYTES, () => new RangeError('the answer is longer than 1 MiB'));

function withoutUrl(error: unknown, timeoutMs: number): Error {
  if (error instanceof RangeError) return error;
  const { name, cause } = error as Error & { cause?: { code?: string } };
  const why = name === 'TimeoutError' ? `within ${formatDuration(timeoutMs)}` : `(${cause?.code ?? name})`;
  return new Error(`no answer ${why}`);
}

export const outbound = (allowed: readonly string[], timeoutMs = TIMEOUT_MS): Outbound => ({
  allowed,

  async post(url, body) {
    if (!isAllowed(url, allowed)) throw new NotAllowed('its URL is not allowed: see `kubectl dbops install --help`');
    const content =
      body instanceof URLSearchParams
        ? { body }
        : { body: JSON.stringify(body), headers: { 'content-type': 'application/json' } };
    try {
      const signal = AbortSignal.timeout(timeoutMs);
      const response = await fetch(url, { method: 'POST', redirect: 'manual', signal, ...content });
      return { status: response.status, text: await textOf(response) };
    } catch (error) {
      throw withoutUrl(error, timeoutMs);
    }
  },
});
