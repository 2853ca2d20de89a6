import type { ConnectionOptions } from 'node:tls';
import type { Pod } from '../../shared/kube/api.js';
import { nameOf } from '../../shared/statefulset.js';
import { onEitherFamily } from './families.js';
import { LoginRefused, type PasswordLogin } from './login.js';
import { ipOf, timedOut, Unreachable, stoppedIn } from './reach.js';
import { withTlsCause, type Tls } from './tls.js';

/** Where a connection's credentials come from. */
export interface CredentialSources {
  login?: PasswordLogin;
  tls?: Tls;
}

export interface LoginValues {
  username?: string;
  password?: string;
  tls?: ConnectionOptions;
}

export interface Link {
  /** False once the connection has closed or failed. */
  readonly alive: boolean;
  close(): void;
}

/** Must settle by itself within CONNECT_MS. */
export type OpenLink<L extends Link> = (pod: Pod, port: number, credentials: LoginValues) => Promise<L>;
export const CONNECT_MS = 5000;

export const refusedAt = (pod: Pod, port: number, { password }: LoginValues): LoginRefused =>
  new LoginRefused(
    `${nameOf(pod)} on port ${port} ` +
      (password === undefined
        ? 'wants a password, and neither the policy nor the pod spec names one'
        : 'refused the login; if the password was rotated, name the old one in engine.previousPassword'),
  );

/** A server's error text, shortened and with the passwords removed. */
export const redact = (text: string, ...passwords: (string | undefined)[]): string =>
  passwords
    .reduce<string>((rest, password) => (password ? rest.replaceAll(password, '***') : rest), text)
    .slice(0, 200);

const REFUSAL_CACHE_MS = 1000;

interface CachedLink<L> {
  pod: Pod;
  /** The `LoginValues` that it was opened with, as JSON. */
  openedWith: string;
  link: Promise<L>;
}

const podIdentity = (pod: Pod): string => `${nameOf(pod)}/${pod.metadata?.uid}/${pod.status?.podIP}`;

/** Keeps one connection to each pod's port. A driver never reconnects by itself: the IP may be another pod's by then. */
export class Links<L extends Link> {
  private readonly cache = new Map<string, CachedLink<L>>();

  constructor(
    private readonly sources: CredentialSources,
    private readonly connect: OpenLink<L>,
  ) {}

  /** A connection that is slow to open goes on opening, for the next call. One that is slow to answer is dropped. */
  async use<T>(pod: Pod, port: number, timeoutMs: number, work: (link: L) => Promise<T>): Promise<T> {
    let working: L | undefined;
    let timer: NodeJS.Timeout | undefined;
    let late = false;
    const expiry = new Promise<never>((_resolve, reject) => {
      timer = setTimeout(() => {
        late = true;
        reject(timedOut(pod, port, timeoutMs));
        working?.close();
      }, timeoutMs);
    });
    // The caller has moved on from a call that timed out, so its command must not be sent after all.
    const done = this.open(pod, port).then((link) => (late ? expiry : work((working = link))));
    return Promise.race([done, expiry])
      .catch((error: unknown) => {
        // A kept connection knows the pod only as it was when it opened.
        throw (error instanceof Unreachable && !error.gone && stoppedIn(pod, port)) || error;
      })
      .finally(() => clearTimeout(timer));
  }

  /** Closes the connections to every other pod. */
  keep(pods: Pod[]): void {
    const identities = new Set(pods.map(podIdentity));
    for (const [id, cached] of this.cache) if (!identities.has(podIdentity(cached.pod))) this.drop(id, cached);
  }

  close(): void {
    this.keep([]);
  }

  private async open(pod: Pod, port: number): Promise<L> {
    // Throws for a pod with no usable address, before any Secret is read.
    ipOf(pod);
    const id = `${podIdentity(pod)}:${port}`;
    const credentials = await this.readCredentials(pod);
    const cached = this.cache.get(id);
    // An old session outlives its password, and would hide a rotation that the server has missed.
    if (cached?.openedWith === JSON.stringify(credentials)) {
      const link = await cached.link;
      if (link.alive) return link;
      if (this.cache.get(id) !== cached) return this.open(pod, port);
    }
    if (cached) this.drop(id, cached);
    const { login } = this.sources;
    let attempts = 0;
    const next: CachedLink<L> = {
      pod,
      openedWith: JSON.stringify(credentials),
      link:
        login?.attempt(pod, async (tried) => {
          // A refusal may have had the Secret read afresh, which is no reason to connect yet again.
          if (attempts++ > 0) next.openedWith = JSON.stringify(await this.readCredentials(pod));
          return this.dial(pod, port, { ...tried, tls: credentials.tls });
        }) ?? this.dial(pod, port, credentials),
    };
    this.cache.set(id, next);
    next.link.catch((error: unknown) => {
      // Each attempt at a refused login costs a Secret read and a line in the database's log.
      if (error instanceof LoginRefused) setTimeout(() => this.drop(id, next), REFUSAL_CACHE_MS).unref();
      else this.drop(id, next);
    });
    return next.link;
  }

  private dial(pod: Pod, port: number, credentials: LoginValues): Promise<L> {
    return onEitherFamily(pod, port, (at) => this.connect(at, port, credentials)).catch((error: unknown) => {
      throw withTlsCause(error, credentials.tls);
    });
  }

  private async readCredentials(pod: Pod): Promise<LoginValues> {
    const { login, tls } = this.sources;
    return { ...(await login?.current()), tls: await tls?.options(pod) };
  }

  private drop(id: string, cached: CachedLink<L>): void {
    if (this.cache.get(id) === cached) this.cache.delete(id);
    cached.link.then(
      (link) => link.close(),
      () => undefined,
    );
  }
}
