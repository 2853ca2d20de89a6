import type { Readable, Writable } from 'node:stream';
import type { Clock } from '../../shared/clock.js';
import { plain } from './plain.js';
import { withScope, type Scope } from './suggested.js';

export type Output = Writable & { isTTY?: boolean; columns?: number };

/** All that a command knows of its process. */
export interface Io {
  stdin: Readable & { isTTY?: boolean };
  stdout: Output;
  stderr: Output;
  env: NodeJS.ProcessEnv;
  clock: Clock;
  /** Fires on Ctrl-C. */
  signal: AbortSignal;
  /** Set once the command line is read. It gains the namespace when the kubeconfig is. */
  scope?: Scope;
}

/** Text for people, unwrapped. */
export function writeLine(stream: Output, io: Io, text: string): void {
  stream.write(`${plain(withScope(text, io.scope))}\n`);
}
