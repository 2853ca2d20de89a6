import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { isReady } from './api.js';
import type { Namespace } from './namespace.js';

/** Sends one line to a HAProxy pod's admin socket. */
export async function askHaproxy(ns: Namespace, pod: string, command: string) {
  const socket = connect({ ...(await ns.reach(`pods/${pod}`, 9999)), signal: AbortSignal.timeout(10_000) });
  socket.write(`${command}\n`);
  return text(socket);
}

/** A backend's servers at one HAProxy pod, by the column names of `show stat`. */
export async function haproxyServers(ns: Namespace, pod: string, backend = 'etcd') {
  const table = await askHaproxy(ns, pod, `show stat ${backend} 4 -1`);
  const [header, ...rows] = table
    .trim()
    .split('\n')
    .map((line) => line.split(','));
  return rows.map((cells) => Object.fromEntries(header.map((column, index) => [column, cells[index]])));
}

/** For each Ready HAProxy pod: whether it holds, and the status (UP, DRAIN, MAINT...) of each server with an address. */
export async function haproxyStates(ns: Namespace, backend = 'etcd') {
  const pods = (await ns.list('pods', 'app=haproxy')).filter(isReady);
  return Promise.all(
    pods.map(async ({ metadata }) => {
      const servers: Record<string, string> = {};
      for (const { svname, status } of await haproxyServers(ns, metadata.name, backend)) {
        // "UP 2/3" is UP, with a failed check behind it.
        if (status !== 'MAINT (resolution)') servers[svname] = status.split(' ')[0];
      }
      const hold = await askHaproxy(ns, metadata.name, 'experimental-mode on; get var proc.dbops_hold');
      return { pod: metadata.name as string, servers, held: hold.includes('value=<1>') };
    }),
  );
}
