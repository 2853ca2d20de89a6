import { Socket } from 'node:net';
import pg from 'pg';
import { abortable } from '../../../shared/abortable.js';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { EarlierLogin } from '../../core/model/login.js';
import { onEitherFamily } from '../../net/families.js';
import { redact } from '../../net/links.js';
import { LoginRefused, type PasswordLogin, type UserAndPassword } from '../../net/login.js';
import { ipOf, timedOut, unreachable, Unreachable } from '../../net/reach.js';
import { withTlsCause, type Tls } from '../../net/tls.js';

const DEFAULT_USER = 'pgbouncer';
const IDLE_MS = 60_000;
export const CONSOLE = 'pgbouncer';
export const COMMAND_MS = 2000;

/** Runs a command on one connection. */
export type Query = (text: string) => Promise<unknown[]>;

/** PgBouncer answered, with an error. */
export class PgBouncerErrorReply extends Error {}

/** No answer came in time, though the command was sent. */
export class QueryTimeout extends Unreachable {}

/** pg parses inside the socket's listener, so a throw at another program's greeting would end the agent. */
class CatchingSocket extends Socket {
  override emit(event: string | symbol, ...args: unknown[]): boolean {
    if (event !== 'data') return super.emit(event, ...args);
    try {
      return super.emit(event, ...args);
    } catch {
      this.destroy(new Error('it does not speak the PostgreSQL protocol'));
      return true;
    }
  }
}

type SessionOptions = { database: string; applicationName: string };

interface PgSession {
  client: pg.Client;
  /** Destroyed to end the session, since `client.end` waits for a server that may be frozen. */
  socket: Socket;
  idle?: NodeJS.Timeout;
}

/**
 * Simple queries to PgBouncer pods. Connections are kept: a login costs PgBouncer's one thread a key derivation, and
 * RESUME must get through when waiting clients have used up max_client_conn.
 */
export class Sessions {
  private readonly kept = new Map<PgSession, string>();
  private closed = false;

  constructor(private readonly settings: { port: number; login: PasswordLogin; tls?: Tls }) {}

  /** The user that this pod has let in. */
  username(pod: Pod): string {
    return this.settings.login.acceptedBy(pod)?.username ?? DEFAULT_USER;
  }

  earlierLogins(pod: Pod): EarlierLogin[] {
    return this.settings.login.earlierAt([pod]);
  }

  /** Throws PgBouncerErrorReply, QueryTimeout or Unreachable. Overlapping calls get a connection each. */
  async query(
    pod: Pod,
    database: string,
    text: string,
    timeoutMs: number,
    applicationName = 'dbops',
  ): Promise<unknown[]> {
    const signal = AbortSignal.timeout(Math.ceil(Math.max(1, timeoutMs)));
    const key = `${pod.metadata?.uid}/${ipOf(pod)}/${applicationName}/${database}`;
    let session = this.take(key);
    try {
      session ??= await this.connect(pod, { database, applicationName }, signal);
      const { rows } = await abortable(signal, session.client.query(text), 'timed out');
      this.keep(session, key);
      return rows as unknown[];
    } catch (error) {
      session?.socket.destroy();
      throw this.explain(pod, error, signal.aborted && timeoutMs, session !== undefined);
    }
  }

  /** Opens new connections to the console, all at once, and closes them after `work`. */
  async withNewConsoles<T>(
    pod: Pod,
    count: number,
    applicationName: string,
    work: (queries: Query[]) => Promise<T>,
  ): Promise<T> {
    const timeoutMs = 2 * COMMAND_MS;
    const signal = AbortSignal.timeout(timeoutMs);
    const fail = (error: unknown): never => {
      throw this.explain(pod, error, signal.aborted && timeoutMs, false);
    };
    const opening = Array.from({ length: count }, () =>
      this.connect(pod, { database: CONSOLE, applicationName }, signal),
    );
    const queryOn =
      ({ client }: PgSession): Query =>
      (text) =>
        abortable(signal, client.query(text), 'timed out').then(({ rows }) => rows as unknown[], fail);
    try {
      return await work((await Promise.all(opening).catch(fail)).map(queryOn));
    } finally {
      for (const opened of await Promise.allSettled(opening)) if ('value' in opened) opened.value.socket.destroy();
    }
  }

  /** Closes the connections that are kept to this pod. */
  closeAt(pod: Pod): void {
    for (const [session, key] of this.kept) if (key.startsWith(`${pod.metadata?.uid}/`)) this.drop(session);
  }

  close(): void {
    this.closed = true;
    for (const session of this.kept.keys()) this.drop(session);
  }

  private explain(pod: Pod, error: unknown, timedOutAfter: number | false, wasSent: boolean): Error {
    if (error instanceof pg.DatabaseError) {
      const passwords = this.settings.login.known().map(({ password }) => password);
      return new PgBouncerErrorReply(`${nameOf(pod)} says: ${redact(error.message, ...passwords)}`);
    }
    if (error instanceof LoginRefused) return error;
    if (timedOutAfter === false) return unreachable(pod, this.settings.port, error);
    const late = timedOut(pod, this.settings.port, timedOutAfter);
    return wasSent ? new QueryTimeout(late.message, false) : late;
  }

  private connect(pod: Pod, to: SessionOptions, signal: AbortSignal): Promise<PgSession> {
    return onEitherFamily(pod, this.settings.port, (at) =>
      this.settings.login
        .attempt(at, (login) => this.connectAs(login, at, to, signal))
        .catch((error: unknown) => {
          throw error instanceof LoginRefused ? (error.cause ?? error) : error;
        }),
    );
  }

  private async connectAs(
    { username, password }: UserAndPassword,
    pod: Pod,
    to: SessionOptions,
    signal: AbortSignal,
  ): Promise<PgSession> {
    const { port, tls } = this.settings;
    const ssl = (await tls?.options(pod)) ?? false;
    const socket = new CatchingSocket();
    const client = new pg.Client({
      host: ipOf(pod),
      port,
      database: to.database,
      ssl,
      user: username ?? DEFAULT_USER,
      // As a function, so that pg never looks for a password of its own.
      password: () => password ?? Promise.reject(new LoginRefused(`${nameOf(pod)} wants a login; give one in auth`)),
      application_name: to.applicationName,
      stream: () => socket,
    });
    const session = { client, socket };
    client.on('error', () => this.drop(session));
    try {
      await abortable(signal, client.connect(), 'timed out');
      return session;
    } catch (error) {
      socket.destroy();
      const refused = error instanceof pg.DatabaseError && /authentication failed/.test(error.message);
      if (refused) throw new LoginRefused(`${nameOf(pod)} refused the login`, { cause: error });
      if (error instanceof LoginRefused) throw error;
      throw error instanceof pg.DatabaseError ? error : withTlsCause(unreachable(pod, port, error), ssl || undefined);
    }
  }

  private take(key: string): PgSession | undefined {
    const [session] = [...this.kept].find(([, keptFor]) => keptFor === key) ?? [];
    if (!session) return undefined;
    clearTimeout(session.idle);
    this.kept.delete(session);
    return session;
  }

  private keep(session: PgSession, key: string): void {
    if (this.closed || session.socket.destroyed) return this.drop(session);
    session.idle = setTimeout(() => this.drop(session), IDLE_MS).unref();
    this.kept.set(session, key);
  }

  private drop(session: PgSession): void {
    clearTimeout(session.idle);
    this.kept.delete(session);
    session.socket.destroy();
  }
}
