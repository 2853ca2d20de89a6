import { once } from 'node:events';
import { connect, constants, type ClientHttp2Session, type SecureClientSessionOptions } from 'node:http2';
import type { Address } from './relay.js';

const TIMEOUT_MS = 3000;
const HEADERS = {
  ':method': 'POST',
  ':path': '/etcdserverpb.KV/Put',
  'content-type': 'application/grpc',
  te: 'trailers',
};

/** A protobuf field of fewer than 128 bytes. */
const field = (number: number, text: string) => Buffer.from([(number << 3) | 2, text.length, ...Buffer.from(text)]);

/**
 * Puts over one lasting gRPC connection, as etcd's own client makes them, and with no retry. A call that crosses the GOAWAY
 * of a proxy that stops gently was never read, and goes on the next connection, as it does in a gRPC library.
 */
export function grpcWriter({ host, port }: Address, tls?: SecureClientSessionOptions) {
  let session: ClientHttp2Session | undefined;
  const toldToGo = new WeakSet<ClientHttp2Session>();

  function open() {
    const opened = connect(`${tls ? 'https' : 'http'}://${host}:${port}`, tls).on('error', () => {});
    return opened.on('goaway', (code) => code === constants.NGHTTP2_NO_ERROR && toldToGo.add(opened));
  }

  async function put(key: string, signal: AbortSignal, isFirstTry: boolean) {
    const used = (session = !session || session.closed || session.destroyed ? open() : session);
    const call = used.request(HEADERS, { signal });
    const answer = {};
    for (const event of ['response', 'trailers']) call.on(event, (fields) => Object.assign(answer, fields));
    const message = Buffer.concat([field(1, key), field(2, key)]);
    try {
      await once(call.end(Buffer.from([0, 0, 0, 0, message.length, ...message])).resume(), 'close');
    } catch (error) {
      const crossed = toldToGo.has(used) && call.rstCode === constants.NGHTTP2_REFUSED_STREAM;
      if (crossed && isFirstTry) return put(key, signal, false);
      throw error;
    }
    if (answer['grpc-status'] !== '0') throw new Error(`gRPC: ${JSON.stringify(answer)}`);
  }

  return { put: (key: string) => put(key, AbortSignal.timeout(TIMEOUT_MS), true), close: () => session?.destroy() };
}
