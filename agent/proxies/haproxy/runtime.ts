import { connect, type Socket } from 'node:net';
import type { Pod } from '../../../shared/kube/api.js';
import { onEitherFamily } from '../../net/families.js';
import { bodyOf } from '../../net/http.js';
import { withTimeout, ipOf } from '../../net/reach.js';

const TIMEOUT_MS = 2000;
const MAX_LINE = 1000;
/** Any other character in a name could end the command and start another. */
const WORD = /^[\w.,:/()-]+$/;

export type Command = (string | number)[];

/** Goes before `set var` and `get var`, which some versions allow only in this mode. */
export const EXPERIMENTAL: Command = ['experimental-mode', 'on'];

export function encodeCommands(commands: Command[]): string {
  const invalid = commands.flat().find((word) => !WORD.test(String(word)));
  if (invalid !== undefined) throw new Error(`${JSON.stringify(invalid)} cannot be part of an HAProxy command`);
  return `${commands.map((words) => words.join(' ')).join('; ')}\n`;
}

async function send<T>(pod: Pod, port: number, commands: Command[], read: (socket: Socket) => Promise<T>): Promise<T> {
  const line = encodeCommands(commands);
  return onEitherFamily(pod, port, (at) =>
    withTimeout(at, port, TIMEOUT_MS, (destroyOnTimeout) => {
      const socket = destroyOnTimeout(connect({ host: ipOf(at), port, noDelay: true }));
      socket.write(line);
      return read(socket);
    }),
  );
}

/** Runs commands on the runtime socket. Errors come back as text like any other, so callers read the state back. */
export const run = (pod: Pod, port: number, ...commands: Command[]): Promise<string> =>
  send(pod, port, commands, (socket) => bodyOf(socket, pod));

/** Like `run`, but returns with the first line that any command prints, and leaves the rest running. */
export function begin(pod: Pod, port: number, ...commands: Command[]): Promise<{ answer: string; socket: Socket }> {
  return send(pod, port, commands, async (socket) => {
    let answer = '';
    for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
      answer = (answer + String(chunk)).trimStart();
      if (answer.includes('\n') || answer.length > MAX_LINE) break;
    }
    socket
      .on('error', () => undefined)
      .resume()
      .unref();
    return { answer, socket };
  });
}

/** The start of an answer, for a message. */
export const excerpt = (answer: string): string => JSON.stringify(answer.trim().split('\n')[0]?.slice(0, 100));
