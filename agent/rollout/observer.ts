import type { StatefulSet } from '../../shared/kube/api.js';
import type { Policy } from '../../shared/policy/schema.js';
import { owesProxies, type Journal, type Run } from '../../shared/run/state.js';
import { firstOrdinal, nameOf, podNames } from '../../shared/statefulset.js';
import { budgetsOf, podsGoingAway } from '../budget/survey.js';
import { logTail } from '../cluster/logs.js';
import { jobState, podView, setView, troubleOf } from '../cluster/views.js';
import type { Context } from '../context.js';
import { setOfPod, type JobView, type Observation, type Seen } from '../core/observation.js';
import type { Backend } from '../proxies/proxy.js';
import { intendedReplicas } from '../replicas/count.js';
import { Database } from './database.js';
import { ProxyPods } from './proxy-pods.js';
import { budgetWish, standingOf } from './standing.js';

export interface Look {
  set: StatefulSet | undefined;
  journal: Journal;
  policy: Policy;
  run?: Run;
}

type Polled = Pick<Observation, 'database' | 'proxies' | 'job' | 'claims'>;

/** Builds observations of one set: the cluster from the cache, and the members and proxies by asking them. */
export class Observer {
  readonly database: Database;
  readonly proxies: ProxyPods;
  private polled: Polled = { proxies: [], claims: [] };

  constructor(
    private readonly ctx: Context,
    private readonly name: string,
  ) {
    this.database = new Database(ctx);
    this.proxies = new ProxyPods(ctx);
  }

  /** Asks nobody: the members and proxies are as they last answered. */
  glance({ set, journal, policy }: Look): Observation {
    const { cache } = this.ctx;
    const standing = standingOf(set, journal.standing);
    const pods = cache.podsOf(this.name);
    return {
      name: this.name,
      set: set && setView(set, intendedReplicas(set, standing)),
      pods: pods.map((pod) => podView(pod, set ? firstOrdinal(set) : 0)),
      leaving: podsGoingAway(cache),
      budgets: set
        ? { ...budgetsOf(cache, set, pods), wanted: budgetWish(set, standing, policy) }
        : { wanted: 'never', foreign: [], matching: 0 },
      templates: journal.templates,
      spent: journal.spent,
      released: false,
      ...this.polled,
    };
  }

  /** The cluster is read first, so that a member's health is never older than the pod that it is put beside. */
  async poll(look: Look, { proxies = true } = {}): Promise<Observation> {
    const { set, policy, run } = look;
    const cluster = this.glance(look);
    const names = new Set([
      ...(set ? podNames(set) : []),
      ...cluster.pods.map(({ name }) => name),
      ...[...(run?.excluded ?? []), ...(run?.late?.excluded ?? [])].map(({ pod }) => pod),
    ]);
    const [database, views, job, claims] = await Promise.all([
      set && this.database.observe(set, policy.engine),
      proxies
        ? this.proxies.observe(policy.proxies, [...names].map(this.backend))
        : owesProxies(look.journal.run)
          ? this.polled.proxies
          : [],
      run?.job && this.job(run.job.name),
      run?.action === 'scale' && run.stage === 'roll' && (run.step?.phase ?? 'close') === 'close' ? this.claims() : [],
    ]);
    this.polled = { database, proxies: views, job, claims };
    return { ...cluster, ...this.polled };
  }

  /** The other StatefulSets in which the database had members when it was last asked. */
  otherParts(): string[] {
    const sets = (this.polled.database?.members ?? []).flatMap(({ pod }) => (pod ? [setOfPod(pod)] : []));
    return [...new Set(sets)].filter((name) => name !== this.name);
  }

  readonly backend = (name: string): Backend => ({ name, ip: this.ctx.cache.pods.get(name)?.status?.podIP });

  /** Drops the connections, and answers that would only grow old. */
  close(): void {
    this.database.close();
    this.proxies.close();
    this.polled = { proxies: [], claims: [] };
  }

  private async claims(): Promise<string[]> {
    return (await this.ctx.kube.list('persistentvolumeclaims')).items.map(nameOf);
  }

  private async job(name: string): Promise<JobView> {
    const { kube, cache } = this.ctx;
    const job = await kube.get('jobs', name);
    if (!job) return { name, state: 'absent', message: '', log: [] };
    const { state, message } = jobState(job);
    if (state !== 'running') await cache.pods.refresh({ 'job-name': name });
    const pod = cache.pods
      .all()
      .filter(({ metadata }) => metadata?.ownerReferences?.some(({ uid }) => uid === job.metadata?.uid))
      .sort((a, b) => (a.metadata?.creationTimestamp ?? '').localeCompare(b.metadata?.creationTimestamp ?? ''))
      .at(-1);
    const trouble = pod && state !== 'passed' && pod.status?.phase !== 'Running' ? troubleOf(pod) : undefined;
    const container = trouble?.container ?? pod?.spec?.containers[0]?.name;
    const log = pod && container ? await logTail(kube, nameOf(pod), container) : [];
    return { name, state, message: trouble?.reason ?? (message || (log.at(-1) ?? '')), log };
  }
}

type Existing = Look & { set: StatefulSet };

function seen(obs: Observation): Seen {
  if (!obs.set) throw new Error('the set was observed as missing');
  return { ...obs, set: obs.set };
}

export const glanceAt = (ctx: Context, look: Existing): Seen => seen(new Observer(ctx, nameOf(look.set)).glance(look));

/** For a question with a policy of its own, which must not disturb the connections of the set's worker. */
export async function pollOnce(ctx: Context, look: Existing): Promise<Seen> {
  const name = nameOf(look.set);
  const observer = new Observer(ctx, name);
  try {
    return seen({ ...(await observer.poll(look)), sibling: ctx.siblings.stepping(name) });
  } finally {
    observer.close();
  }
}
