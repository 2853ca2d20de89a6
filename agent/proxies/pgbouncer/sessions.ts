import pg from 'pg';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import { redact, type Entry } from '../../net/links.js';
import { ipOf, timedOut, unreachable, Unreachable } from '../../net/reach.js';
import { GuardedConnection } from './guarded.js';

const IDLE_MS = 60_000;

/** PgBouncer answered, with an error. */
export class Declined extends Error {}

/** No answer came in time, though the command was sent. */
export class Overdue extends Unreachable {}

interface Session {
  client: pg.Client;
  connection: GuardedConnection;
  idle?: NodeJS.Timeout;
}

/**
 * Simple queries to PgBouncer pods. Connections are kept: a login costs PgBouncer's one thread a key derivation, and
 * RESUME must get through when waiting clients have used up max_client_conn.
 */
export class Sessions {
  private readonly kept = new Map<Session, string>();
  private closed = false;

  constructor(private readonly login: Entry & { port: number }) {}

  async username(): Promise<string> {
    return (await this.login.username?.read()) ?? 'pgbouncer';
  }

  /** Throws Declined, Overdue or Unreachable. Overlapping calls get a connection each. */
  async query(pod: Pod, database: string, text: string, timeoutMs: number): Promise<unknown[]> {
    const signal = AbortSignal.timeout(Math.ceil(Math.max(1, timeoutMs)));
    const key = `${pod.metadata?.uid}/${ipOf(pod)}/${database}`;
    let session = this.take(key);
    try {
      session ??= await this.connect(pod, database, signal);
      session.connection.received = 0;
      const { rows } = await until(signal, session.client.query(text));
      this.keep(session, key);
      return rows as unknown[];
    } catch (error) {
      session?.connection.stream.destroy();
      if (error instanceof pg.DatabaseError) {
        const password = await this.login.password?.read().catch(() => undefined);
        throw new Declined(`${nameOf(pod)} says: ${redact(error.message, password)}`);
      }
      if (!signal.aborted) throw unreachable(pod, this.login.port, error);
      const late = timedOut(pod, this.login.port, timeoutMs);
      throw session ? new Overdue(late.message, false) : late;
    }
  }

  close(): void {
    this.closed = true;
    for (const session of this.kept.keys()) this.drop(session);
  }

  private async connect(pod: Pod, database: string, signal: AbortSignal, fresh = false): Promise<Session> {
    const { port, tls, username, password } = this.login;
    const ssl = (await tls?.options(pod, fresh)) ?? false;
    const connection = new GuardedConnection({ ssl });
    const client = new pg.Client({
      host: ipOf(pod),
      port,
      database,
      ssl,
      user: (await username?.read(fresh)) ?? 'pgbouncer',
      // As a function, so that pg never looks for a password of its own.
      password: async () =>
        (await password?.read(fresh)) ?? Promise.reject(new Error('wants a login; give one in auth')),
      application_name: 'dbops',
      ...({ connection } as object),
    });
    const session = { client, connection };
    client.on('error', () => this.drop(session));
    try {
      await until(signal, client.connect());
      return session;
    } catch (error) {
      connection.stream.destroy();
      const refused = error instanceof pg.DatabaseError && /authentication failed/.test(error.message);
      if (refused && !fresh) return this.connect(pod, database, signal, true);
      throw error;
    }
  }

  private take(key: string): Session | undefined {
    const [session] = [...this.kept].find(([, keptFor]) => keptFor === key) ?? [];
    if (!session) return undefined;
    clearTimeout(session.idle);
    this.kept.delete(session);
    return session;
  }

  private keep(session: Session, key: string): void {
    if (this.closed || session.connection.stream.destroyed) return this.drop(session);
    session.idle = setTimeout(() => this.drop(session), IDLE_MS).unref();
    this.kept.set(session, key);
  }

  private drop(session: Session): void {
    clearTimeout(session.idle);
    this.kept.delete(session);
    session.connection.stream.destroy();
  }
}

function until<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const expire = () => reject(new Error('timed out'));
    if (signal.aborted) expire();
    signal.addEventListener('abort', expire);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', expire));
  });
}
