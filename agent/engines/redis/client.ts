import { Redis, type RedisOptions } from 'ioredis';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import { CONNECT_MS, redact, refusedAt, type LoginValues, type Link } from '../../net/links.js';
import { ipOf, timedOut, unreachable } from '../../net/reach.js';
import type { Renames } from './settings.js';

/** The server answered with an error. `code` is its first word, such as NOAUTH. */
export class RedisErrorReply extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  /** The command is renamed or removed. */
  get isUnknown(): boolean {
    return this.message.includes('unknown command');
  }

  /** An ACL rule forbids the command. A forbidden EXEC says so only after its EXECABORT. */
  get isDenied(): boolean {
    return this.message.includes('NOPERM');
  }
}

/** For `.catch`: an error reply is returned like any other, and a broken connection still throws. */
export function keepErrorReply(error: unknown): RedisErrorReply {
  if (error instanceof RedisErrorReply) return error;
  throw error;
}

/** A single connection, on which ioredis sends nothing of its own and no command twice or late. */
const PLAIN_CONNECTION = {
  lazyConnect: true,
  protocol: 2,
  retryStrategy: null,
  enableOfflineQueue: false,
  enableReadyCheck: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
  disconnectTimeout: 0,
} satisfies RedisOptions;

const CLOSED = 'the connection was closed';

const isErrorReply = (error: unknown): error is Error => error instanceof Error && error.name === 'ReplyError';

export class RedisLink implements Link {
  private readonly client: Redis;
  /** Why the connection ended. ioredis tells the commands under way only that it has. */
  private failure?: Error;

  private constructor(
    private readonly pod: Pod,
    private readonly port: number,
    private readonly credentials: LoginValues,
    private readonly renames: Renames,
  ) {
    this.client = new Redis({ ...PLAIN_CONNECTION, host: ipOf(pod), port, tls: credentials.tls })
      .on('error', (error) => {
        // Once connected, an error with no code is the parser's, and may quote the reply.
        const fromParser = this.client.status !== 'connecting' && !('code' in error);
        this.fail(fromParser ? new Error('it does not speak the Redis protocol') : error);
      })
      .on('close', () => this.close());
  }

  static async open(
    this: void,
    pod: Pod,
    port: number,
    credentials: LoginValues,
    renames: Renames = {},
  ): Promise<RedisLink> {
    const link = new RedisLink(pod, port, credentials, renames);
    const timer = setTimeout(() => link.fail(timedOut(pod, port, CONNECT_MS)), CONNECT_MS);
    try {
      await link.client.connect().catch(() => Promise.reject(link.fail(new Error(CLOSED))));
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

  /** A command goes under its new name, and then under its own: the pods of two revisions may differ. */
  async call(command: string, ...args: (string | number)[]): Promise<unknown> {
    const renamed = await this.renames[command]?.read();
    if (!renamed) return this.send(command, command, args);
    return this.send(command, renamed, args).catch((error: unknown) => {
      if (error instanceof RedisErrorReply && error.isUnknown) return this.send(command, command, args);
      throw error;
    });
  }

  close(): void {
    this.fail(new Error(CLOSED));
  }

  private async send(command: string, name: string, args: (string | number)[]): Promise<unknown> {
    if (this.failure) throw this.failure;
    try {
      return await this.client.call(name, ...args);
    } catch (error) {
      if (!isErrorReply(error)) throw this.fail(new Error(CLOSED));
      const [code = ''] = error.message.split(' ', 1);
      const reply = redact(error.message.replaceAll(name, command), this.credentials.password);
      throw new RedisErrorReply(code, `${nameOf(this.pod)} refused ${command}: ${reply}`);
    }
  }

  /** Ends the connection, and returns the first reason for that. */
  private fail(error: unknown): Error {
    if (!this.failure) {
      this.failure = unreachable(this.pod, this.port, error);
      this.client.disconnect();
    }
    return this.failure;
  }

  /** Sentinels often have no password although the servers do, so it is sent only where it is wanted. */
  private async logIn(): Promise<void> {
    const { username, password } = this.credentials;

    const ping = await this.call('PING').catch(keepErrorReply);
    if (username === undefined && !(ping instanceof RedisErrorReply && ping.code === 'NOAUTH')) return;
    if (password === undefined) throw refusedAt(this.pod, this.port, this.credentials);
    const reply = await this.call('AUTH', ...(username === undefined ? [] : [username]), password).catch(
      keepErrorReply,
    );
    if (reply instanceof RedisErrorReply) throw refusedAt(this.pod, this.port, this.credentials);
  }
}
