import type { Transform, TransformCallback } from 'node:stream';
// @ts-expect-error The driver ships no types for its inner modules.
import * as inner from 'mongodb/lib/cmap/connection.js';

interface Splitter extends Transform {
  bufferPool: { length: number };
}

interface Challenge {
  payload?: { toString(encoding: 'utf8'): string };
  speculativeAuthenticate?: Challenge;
}

interface Connection {
  command(...args: unknown[]): Promise<Challenge>;
}

const HEADER_BYTES = 16;
const OP_CODE_AT = 12;
const OP_COMPRESSED = 2012;
/** The status of fifty members takes a twentieth of this. */
const LARGEST_REPLY = 1024 * 1024;
/** MongoDB's default is 15,000. */
const MOST_ITERATIONS = 1_000_000;

const isPlain = (message: Buffer): boolean =>
  message.length >= HEADER_BYTES && message.readInt32LE(OP_CODE_AT) !== OP_COMPRESSED;

/**
 * The driver believes the length that a message claims: it buffers up to 2 GiB, and at a length of 0 it loops until
 * memory runs out. It also inflates a compressed message to any size, though none was asked for. It has no option for
 * these and takes no socket of ours, so the checks go into its splitter.
 */
export function boundMessages(): void {
  const { prototype } = (inner as { SizedMessageTransform: { prototype: Splitter } }).SizedMessageTransform;
  // eslint-disable-next-line @typescript-eslint/unbound-method -- both are called with their `this` below
  const { _transform: split, push } = prototype;
  prototype._transform = function (chunk: Buffer, encoding: BufferEncoding, done: TransformCallback) {
    if (this.bufferPool.length + chunk.length > LARGEST_REPLY) return done(new Error('its reply is larger than 1 MiB'));
    split.call(this, chunk, encoding, done);
  };
  prototype.push = function (message: Buffer | null) {
    if (message === null || isPlain(message)) return push.call(this, message);
    this.destroy(new Error('it does not speak the MongoDB protocol'));
    return false;
  };
}

/** The driver runs as many SCRAM iterations as a server asks for, and blocks the whole agent meanwhile. */
export function boundLogins(): void {
  const { prototype } = (inner as { Connection: { prototype: Connection } }).Connection;
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is called with its `this` below
  const { command } = prototype;
  prototype.command = async function (...args) {
    const reply = await command.apply(this, args);
    const fields = [reply, reply.speculativeAuthenticate].flatMap((one) => one?.payload?.toString('utf8').split(','));
    if (fields.some((field) => field?.startsWith('i=') && parseInt(field.slice(2), 10) > MOST_ITERATIONS)) {
      throw new Error(`its login asks for more than ${MOST_ITERATIONS.toLocaleString('en')} SCRAM iterations`);
    }
    return reply;
  };
}
