import { messageOf } from '../../shared/errors.js';
import type { Pod } from '../../shared/kube/api.js';
import type { ProxyPolicy } from '../../shared/policy/proxy.js';
import { nameOf, selectorOf, selects } from '../../shared/statefulset.js';
import type { Context } from '../context.js';
import type { ProxyView } from '../core/observation.js';
import type { ProxyOrder } from '../core/turn.js';
import type { Backend, Proxy } from '../proxies/proxy.js';

export interface ProxyPod {
  key: string;
  label: string;
  pod: Pod;
  policy: ProxyPolicy;
  proxy: Proxy;
}

/** Only a pod that gets traffic must answer. One that is starting or ending is told what it will take. */
const serves = ({ metadata, status }: Pod): boolean =>
  !metadata?.deletionTimestamp &&
  (status?.conditions ?? []).some(({ type, status }) => type === 'Ready' && status === 'True');

export const podsOfProxy = ({ cache }: Context, policy: ProxyPolicy): Pod[] =>
  cache.pods
    .all()
    .filter(
      ({ metadata, status }) =>
        status?.podIP && status.phase === 'Running' && selects({ matchLabels: policy.selector }, metadata?.labels),
    );

/** Every pod of every proxy of a policy. State is per process, so each is addressed by itself. */
export class ProxyPods {
  /** An order that has failed, or that an earlier agent gave, may still arrive. */
  unansweredAt?: number;
  private opened?: { key: string; proxies: { policy: ProxyPolicy; proxy: Proxy }[] };
  private readonly refusals = new Map<string, string>();
  private readonly owed = new Map<string, string[]>();

  constructor(private readonly ctx: Context) {}

  async observe(policies: ProxyPolicy[], backends: Backend[]): Promise<ProxyView[]> {
    const absent = (policy: ProxyPolicy, index: number, error: string): ProxyView => {
      const { type, routes } = policy;
      const proxy = this.opened?.proxies[index]?.proxy;
      const can = { canRoute: !proxy || proxy.routing !== undefined, canHold: proxy?.holding !== undefined };
      return { key: `${index}`, label: type, routes, ...can, backends: {}, error };
    };
    try {
      await this.open(policies);
    } catch (error) {
      return policies.map((policy, index) => absent(policy, index, messageOf(error)));
    }
    const pods = this.all();
    const views = await Promise.all(pods.map((at) => this.view(at, backends)));
    // One that is only unwell will come back with the exclusion that it was given, so it still counts.
    const counts = ({ key, pod }: ProxyPod): boolean =>
      serves(pod) || (!pod.metadata?.deletionTimestamp && !!this.owed.get(key)?.length);
    const idle = new Set(pods.filter((at, index) => views[index]?.error && !counts(at)).map(({ key }) => key));
    const seen = views.filter(({ key }) => !idle.has(key));
    const missing = policies.flatMap((policy, index) => {
      const found = pods.some((at) => !idle.has(at.key) && at.policy === this.opened?.proxies[index]?.policy);
      const gone = podsOfProxy(this.ctx, policy).length === 0;
      return found
        ? []
        : [{ ...absent(policy, index, `no running pod has the labels ${selectorOf(policy.selector)}`), gone }];
    });
    return [...seen, ...missing];
  }

  all(): ProxyPod[] {
    const proxies = this.opened?.proxies ?? [];
    const kinds = proxies.map(({ policy }) => `${policy.type}/${'backend' in policy ? String(policy.backend) : ''}`);
    // Not by position alone: the next run takes these keys over, and its policy may list the proxies in another order.
    const ids = kinds.map((kind, index) => (kinds.indexOf(kind) === index ? kind : `${kind}/${index}`));
    return proxies.flatMap(({ policy, proxy }, index) =>
      podsOfProxy(this.ctx, policy).map((pod) => ({
        key: `${nameOf(pod)}/${ids[index]}`,
        label: `${policy.type} pod ${nameOf(pod)}`,
        pod,
        policy,
        proxy,
      })),
    );
  }

  holders(): ProxyPod[] {
    return this.all().filter(({ proxy }) => proxy.holding);
  }

  /** True if any took effect. A refusal shows in the next observation. */
  async order(orders: ProxyOrder[], backendOf: (pod: string) => Backend): Promise<boolean> {
    const pods = this.all();
    const results = await Promise.all(
      orders.map(async ({ verb, proxy: key, pod, formerIp }) => {
        const at = pods.find((candidate) => candidate.key === key);
        try {
          this.ctx.fence();
          await at?.proxy.routing?.[verb](at.pod, backendOf(pod), formerIp);
          this.refusals.delete(key);
          const others = this.owed.get(key)?.filter((name) => name !== pod) ?? [];
          this.owed.set(key, verb === 'exclude' ? [...others, pod] : others);
          return true;
        } catch (error) {
          this.refusals.set(key, messageOf(error));
          if (verb === 'exclude') this.doubt();
          return false;
        }
      }),
    );
    return results.includes(true);
  }

  /** Ends connections that outlasted the drain. They would end with the pod anyway, so a refusal does not matter. */
  async cut(backend: Backend, seen: ProxyView[]): Promise<void> {
    this.ctx.fence();
    const drained = this.all().filter(({ key }) =>
      seen.some((view) => view.key === key && view.backends[backend.name]?.excluded),
    );
    await Promise.allSettled(drained.map(async ({ proxy, pod }) => proxy.routing?.cut?.(pod, backend)));
  }

  doubt(): void {
    this.unansweredAt = this.ctx.clock.now();
  }

  close(): void {
    for (const { proxy } of this.opened?.proxies ?? []) proxy.close?.();
    this.opened = undefined;
    this.refusals.clear();
    this.owed.clear();
  }

  private async open(policies: ProxyPolicy[]): Promise<void> {
    const key = JSON.stringify(policies);
    if (this.opened?.key === key) return;
    this.close();
    const { proxyKit, access } = this.ctx;
    const proxies = await Promise.all(
      policies.map(async (policy) => ({ policy, proxy: await proxyKit.open(policy, access) })),
    );
    this.opened = { key, proxies };
  }

  private async view({ key, label, pod, policy, proxy }: ProxyPod, backends: Backend[]): Promise<ProxyView> {
    const view = { key, label, routes: policy.routes, canRoute: !!proxy.routing, canHold: !!proxy.holding };
    try {
      const state = await proxy.observe(pod, backends);
      return { ...view, ...state, refusal: this.refusals.get(key), owed: this.owed.get(key) };
    } catch (error) {
      return { ...view, backends: {}, error: messageOf(error) };
    }
  }
}
