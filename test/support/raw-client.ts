import { pack, unpack } from 'msgpackr';
import { once } from 'node:events';
import { WebSocket, type ClientOptions } from 'ws';
import { waitFor } from './wait.js';

/** Speaks the agent's protocol by hand, with none of the plugin's good manners. */
export async function rawClient(port: number, options?: ClientOptions) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}`, options);
  const frames: ReturnType<typeof unpack>[] = [];
  /** Every byte from the agent, as text. */
  let received = '';
  const send = (frame: object) => socket.send(pack(frame));
  socket.on('message', (data: Buffer) => {
    received += data.toString();
    const frame = unpack(data);
    if (frame.type === 'heartbeat') send(frame);
    else frames.push(frame);
  });
  await once(socket, 'open');
  socket.on('error', () => {});
  const next = () => waitFor('a frame', () => frames.shift(), { interval: 5 });
  const ask = (frame: object) => (send(frame), next());
  let id = 0;
  return {
    socket,
    received: () => received,
    send,
    next,
    ask,
    hello: (protocol = { min: 1, max: 1 }) => ask({ type: 'hello', protocol, version: 'test' }),
    request: (op: string, params: unknown) => ask({ type: 'request', id: ++id, op, params }),
  };
}
