import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import { TooLong } from '../../net/http.js';
import { excerpt, run, type Command } from './runtime.js';
import { parseLoad, parseRequests, parseServers, type HaproxyServer } from './servers.js';

/** The runtime socket's port, and the backend to ask about. */
export interface HaproxyTarget {
  port: number;
  backend: string;
}

/** Runs the commands, and reads the servers back on the same connection, so from the same process. */
export async function readServers(
  at: Pod,
  { port, backend }: HaproxyTarget,
  ...commands: Command[]
): Promise<{ servers: HaproxyServer[]; answer: string }> {
  const answer = await run(at, port, ...commands, ['show', 'servers', 'state', backend]);
  const servers = parseServers(answer);
  if (servers) return { servers, answer };
  if (answer.includes("Can't find backend")) throw new Error(`${nameOf(at)} has no backend named ${backend}`);
  throw new Error(`port ${port} of ${nameOf(at)} does not answer as HAProxy's runtime socket: ${excerpt(answer)}`);
}

/** By the backend's number, since a frontend may have the same name. */
export const showLoad = (backendId: number): Command => ['show', 'stat', backendId, 4, -1];

/** `answered` is an answer that already holds `showLoad` of these servers' backend. */
export async function readLoad(
  at: Pod,
  { port }: HaproxyTarget,
  [first]: HaproxyServer[],
  answered?: string,
): Promise<Map<string, number>> {
  if (!first) return new Map();
  const answer = answered ?? (await run(at, port, showLoad(first.backendId)));
  const load = parseLoad(answer);
  if (!load?.has(first.name)) throw new Error(`${nameOf(at)} gave no figures for ${first.name}: ${excerpt(answer)}`);
  return load;
}

/** Undefined if the list is of no use, as when there are thousands. */
export async function readRequests(at: Pod, { port, backend }: HaproxyTarget): Promise<string[] | undefined> {
  try {
    return parseRequests(await run(at, port, ['show', 'sess']), backend);
  } catch (error) {
    if (error instanceof TooLong) return undefined;
    throw error;
  }
}
