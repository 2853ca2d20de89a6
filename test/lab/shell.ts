import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';

/** Runs a program to its end and returns its output. A failure throws with its stderr. */
export async function run(program: string, args: string[], options: { cwd?: string; env?: object } = {}) {
  const env = { ...process.env, ...options.env };
  const { stdout } = await promisify(execFile)(program, args, { cwd: options.cwd, env, maxBuffer: 1 << 26 });
  return stdout;
}

export const which = (program: string, path = process.env.PATH ?? '') =>
  path
    .split(delimiter)
    .map((folder) => join(folder, program))
    .find((file) => existsSync(file));

export const say = (line: string) => console.error(`lab: ${line}`);
