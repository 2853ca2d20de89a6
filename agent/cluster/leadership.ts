import type { Clock } from '../../shared/clock.js';
import { hasStatus, KubeError, type Kube } from '../../shared/kube/api.js';
import { AGENT, MANAGED_BY } from '../../shared/names.js';
import { heldBy, type Lease } from './lease.js';

const LEASE_SECONDS = 15;
/** The holder stops acting well before a successor may start, which leaves room for a call that is under way. */
const VALID_MS = 10_000;
const RENEW_MS = 3000;
const RETRY_MS = 250;

/** Makes one agent of the namespace the one that acts, also while an old and a new pod overlap. */
export class Leadership {
  private lease?: Lease;
  private validUntil = 0;
  /** Another agent's Lease is timed from when this agent last saw it change, since clocks differ between nodes. */
  private seen?: { version?: string; at: number };

  /** `identity` is "pod/uid". */
  constructor(
    private readonly kube: Kube,
    private readonly clock: Clock,
    readonly identity: string,
  ) {}

  readonly fence = (): void => {
    if (this.clock.now() >= this.validUntil) throw new KubeError(0, 'this agent has not been able to renew its Lease');
  };

  /** Resolves once this agent leads, or the signal fires. */
  async acquire(signal: AbortSignal, failed: (error: unknown) => void): Promise<void> {
    while (!signal.aborted) {
      try {
        const lease = await this.kube.get('leases', AGENT);
        if (await this.isFree(lease)) return await this.write(lease);
      } catch (error) {
        if (!hasStatus(error, 409)) failed(error);
      }
      await this.clock.sleep(2 * RETRY_MS, signal);
    }
  }

  /** Resolves once another agent has taken over, or the signal fires. */
  async keep(signal: AbortSignal, failed: (error: unknown) => void): Promise<void> {
    for (let hasFailed = false; ;) {
      await this.clock.sleep(hasFailed ? RETRY_MS : RENEW_MS, signal);
      if (signal.aborted) return;
      try {
        // After a failure the last write may have landed or not, so the Lease is read again.
        if (hasFailed) {
          this.lease = await this.kube.get('leases', AGENT);
          if (this.lease && this.lease.spec?.holderIdentity !== this.identity) break;
        }
        await this.write(this.lease);
        hasFailed = false;
      } catch (error) {
        failed(error);
        hasFailed = true;
      }
    }
    this.validUntil = 0;
    this.lease = undefined;
  }

  /** Lets a successor start at once. */
  async resign(): Promise<void> {
    this.validUntil = 0;
    if (this.lease) await this.kube.replace('leases', { ...this.lease, spec: {} });
  }

  private async isFree(lease: Lease | undefined): Promise<boolean> {
    const holder = lease?.spec?.holderIdentity;
    // The same identity is this pod's earlier container, which has ended.
    if (!holder || holder === this.identity) return true;
    const version = lease.metadata?.resourceVersion;
    if (!this.seen || this.seen.version !== version) this.seen = { version, at: this.clock.now() };
    const silence = this.clock.now() - this.seen.at;
    if (silence >= (lease.spec?.leaseDurationSeconds ?? LEASE_SECONDS) * 1000) return true;
    // A pod that is gone may have been force-deleted and still be running, so it must also have missed a renewal.
    const [name = '', uid] = holder.split('/');
    const age = Math.max(silence, this.clock.now() - Date.parse(lease.spec?.renewTime ?? '') || 0);
    return age > RENEW_MS + RETRY_MS && (await this.kube.get('pods', name))?.metadata?.uid !== uid;
  }

  private async write(lease: Lease | undefined): Promise<void> {
    const now = this.clock.now();
    const next = heldBy(lease ?? { metadata: { name: AGENT, labels: MANAGED_BY } }, this.identity, now, LEASE_SECONDS);
    this.lease = await (lease ? this.kube.replace('leases', next) : this.kube.create('leases', next));
    this.validUntil = now + VALID_MS;
  }
}

/** Wraps `kube` so that every write first calls `fence`, which throws once this agent may have lost its Lease. */
export function fenced(kube: Kube, fence: () => void): Kube {
  const write = async <T>(call: () => Promise<T>): Promise<T> => {
    fence();
    return await call();
  };
  return {
    namespace: kube.namespace,
    get: kube.get.bind(kube),
    list: kube.list.bind(kube),
    watch: kube.watch.bind(kube),
    logs: kube.logs.bind(kube),
    tryEviction: (pod, annotations) => kube.tryEviction(pod, annotations),
    create: (kind, object, options) => write(() => kube.create(kind, object, options)),
    replace: (kind, object) => write(() => kube.replace(kind, object)),
    patch: (kind, name, patch, options) => write(() => kube.patch(kind, name, patch, options)),
    delete: (kind, name, options) => write(() => kube.delete(kind, name, options)),
  };
}
