import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { NETWORK } from '../lab/config.js';
import { labFile } from '../lab/paths.js';
import type { Namespace } from './namespace.js';

/**
 * A load balancer for the lab's API server, on the node's address. A watch that breaks behind it stays open and silent,
 * so its client is still at the old version when `endWatches` lets it ask again.
 */
export async function startBalancer(ns: Namespace) {
  const [ca, cert, key] = ['ca.crt', 'server.crt', 'server.key'].map((name) => readFileSync(labFile(name)));
  const watches = new Set<ServerResponse>();
  const expired: string[] = [];

  const server = createServer({ cert, key }, (asked, answer) => {
    const { method, headers, url: path = '' } = asked;
    const onward = request({ host: '127.0.0.1', port: 6443, servername: 'lab', ca, method, headers, path });
    answer.on('close', () => watches.delete(answer) && onward.destroy());
    asked.pipe(onward).on('error', () => watches.has(answer) || answer.destroy());
    onward.on('response', (response) => {
      answer.writeHead(response.statusCode!, response.headers).flushHeaders();
      response.on('error', () => watches.has(answer) || answer.destroy()).pipe(answer);
      if (!path.includes('watch=true')) return;
      watches.add(answer);
      response.on('data', (chunk) => String(chunk).includes('"code":410') && expired.push(path));
    });
    answer.on('error', () => {});
  });
  // Closing an idle connection could meet a request on its way.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, NETWORK.NODE_IP), 'listening');
  ns.defer(() => server.close().closeAllConnections());

  return {
    port: (server.address() as AddressInfo).port,
    watching: () => watches.size,
    /** The watches that the API server has ended with 410 Gone. */
    expired,
    endWatches: () => watches.forEach((answer) => answer.end()),
  };
}
