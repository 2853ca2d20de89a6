import { createReadStream } from 'node:fs';
import { DbopsError, messageOf } from '../../shared/errors.js';
import { parsePolicy } from '../../shared/policy/parse.js';
import type { PolicyDocument } from '../../shared/policy/schema.js';
import { decodeText } from '../cli/text.js';

/** Room for a whole rendered chart. */
export const MAX_FILE_BYTES = 8 * 1024 * 1024;

export interface InputFile {
  /** What errors call it. */
  source: string;
  text: string;
}

/** Reads a file, or standard input for `-`. */
export async function readInput(path: string, io: { stdin: AsyncIterable<Buffer> }): Promise<InputFile> {
  const source = path === '-' ? 'standard input' : path;
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === '-' ? io.stdin : (createReadStream(path) as AsyncIterable<Buffer>)) {
      size += chunk.length;
      if (size > MAX_FILE_BYTES) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw new DbopsError(
      'usage',
      `Cannot read ${source}: ${messageOf(error)}.`,
      'Name a file, or - for standard input.',
    );
  }
  if (size > MAX_FILE_BYTES) {
    const message = `${source} is over the limit of ${MAX_FILE_BYTES / 1024 / 1024} MiB.`;
    throw new DbopsError('usage', message, 'Pass only the StatefulSet, or only the policy.');
  }
  const text = decodeText(Buffer.concat(chunks));
  // What a failed command leaves in a pipe must not pass for a policy of defaults.
  if (text.trim() === '') {
    throw new DbopsError(
      'usage',
      `${source} is empty.`,
      'Check the command that wrote it. A policy of defaults is {}.',
    );
  }
  return { source, text };
}

export async function readPolicy(path: string, io: { stdin: AsyncIterable<Buffer> }): Promise<PolicyDocument> {
  const { text, source } = await readInput(path, io);
  return parsePolicy(text, source);
}
