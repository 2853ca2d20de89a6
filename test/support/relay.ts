import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

export interface Address {
  host: string;
  port: number;
}

/** A TCP relay, by default on loopback, that can fail the ways a laptop's network does. */
export async function startRelay(upstream: Address, host = '127.0.0.1') {
  const sockets = new Set<Socket>();
  let mode: 'pass' | 'cut' | 'blackHole' = 'pass';

  const track = (socket: Socket) => {
    sockets.add(socket);
    return socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  };
  const server = createServer({ noDelay: true }, (client) => {
    track(client);
    if (mode === 'cut') client.resetAndDestroy();
    if (mode !== 'pass') return;
    client.pipe(track(connect({ ...upstream, noDelay: true }))).pipe(client);
  });
  await once(server.listen(0, host), 'listening');

  const cut = () => {
    mode = 'cut';
    for (const socket of sockets) socket.destroy();
  };
  return {
    port: (server.address() as AddressInfo).port,
    /** Closes every connection and resets new ones. */
    cut,
    /** Goes silent without closing anything, as a shut laptop does. */
    blackHole() {
      mode = 'blackHole';
      for (const socket of sockets) socket.unpipe().pause();
    },
    /** Lets new connections through. Silenced ones stay silent. */
    restore() {
      mode = 'pass';
    },
    close() {
      cut();
      server.close();
    },
  };
}
