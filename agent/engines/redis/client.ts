import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import { CONNECT_MS, redact, refusedAt, type Keys, type Link } from '../../net/links.js';
import { ipOf, timedOut, unreachable } from '../../net/reach.js';
import { decode, encode, ErrorReply, type Reply } from './resp.js';

/** Far above a Sentinel's account of a thousand replicas. */
const LARGEST_REPLY = 1024 * 1024;

/** The server answered with an error. `code` is its first word, such as NOAUTH. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** One connection that never retries, so no command is sent twice or late. */
export class RedisLink implements Link {
  private readonly socket: Socket;
  private readonly waiting: { resolve(reply: Reply): void; reject(error: Error): void }[] = [];
  private unread = Buffer.alloc(0);
  private failure?: Error;

  private constructor(
    private readonly pod: Pod,
    private readonly port: number,
    private readonly keys: Keys,
  ) {
    const address = { host: ipOf(pod), port };
    this.socket = (keys.tls ? connectTls({ ...keys.tls, ...address }) : connect(address))
      .setNoDelay()
      .on('data', (chunk: Buffer) => this.read(chunk))
      .on('error', (error) => this.fail(error))
      .on('close', () => this.close());
  }

  static async open(this: void, pod: Pod, port: number, keys: Keys): Promise<RedisLink> {
    const link = new RedisLink(pod, port, keys);
    const timer = setTimeout(() => link.fail(timedOut(pod, port, CONNECT_MS)), CONNECT_MS);
    try {
      await link.logIn();
      return link;
    } catch (error) {
      link.close();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  get alive(): boolean {
    return !this.failure;
  }

  async call(command: string, ...args: (string | number)[]): Promise<unknown> {
    if (this.failure) throw this.failure;
    this.socket.write(encode([command, ...args]));
    const reply = await new Promise<Reply>((resolve, reject) => this.waiting.push({ resolve, reject }));
    if (!(reply instanceof ErrorReply)) return reply;
    const [code = ''] = reply.text.split(' ', 1);
    throw new Refusal(code, `${nameOf(this.pod)} refused ${command}: ${redact(reply.text, this.keys.password)}`);
  }

  close(): void {
    this.fail(new Error('the connection was closed'));
  }

  private read(chunk: Buffer): void {
    try {
      this.unread = Buffer.concat([this.unread, chunk]);
      if (this.unread.length > LARGEST_REPLY) throw new Error('its reply is larger than 1 MiB');
      for (let next = decode(this.unread); next; next = decode(this.unread)) {
        const caller = this.waiting.shift();
        if (!caller) throw new Error('it answers what was not asked');
        caller.resolve(next.reply);
        this.unread = this.unread.subarray(next.end);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  private fail(error: unknown): void {
    this.failure ??= unreachable(this.pod, this.port, error);
    this.socket.destroy();
    for (const caller of this.waiting.splice(0)) caller.reject(this.failure);
  }

  /** Sentinels often have no password although the servers do, so it is sent only where it is wanted. */
  private async logIn(): Promise<void> {
    const { username, password } = this.keys;
    const refusal = (error: unknown): Refusal => {
      if (error instanceof Refusal) return error;
      throw error;
    };
    // The first answer also shows that the certificate has been verified.
    const ping = await this.call('PING').catch(refusal);
    if (username === undefined && !(ping instanceof Refusal && ping.code === 'NOAUTH')) return;
    if (password === undefined) throw refusedAt(this.pod, this.port, this.keys);
    const reply = await this.call('AUTH', ...(username === undefined ? [] : [username]), password).catch(refusal);
    if (reply instanceof Refusal) throw refusedAt(this.pod, this.port, this.keys);
  }
}
