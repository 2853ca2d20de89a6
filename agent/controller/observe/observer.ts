import type { PodTemplate, StatefulSet } from '../../../shared/kube/api.js';
import { nameOf, podNames, templateHash } from '../../../shared/statefulset.js';
import { volumeView } from '../../cluster/views.js';
import { hasOrders, proxiesById } from '../../core/model/memory.js';
import { setOfPod, type LiveObservation, type Observation, type VolumeView } from '../../core/model/observation.js';
import type { Backend } from '../../core/model/proxy.js';
import { isActive, jobOf, rolloutOf, stepsOf, type Run } from '../../core/model/run.js';
import { rulesOf } from '../../core/operations/index.js';
import { previousAfterChange } from '../../core/operations/rollout/template-change.js';
import { sizeIfTooLarge } from '../../journal/templates.js';
import type { Context } from '../context.js';
import { traceInRun } from '../rewrites.js';
import { Causes } from './causes.js';
import { CheckSamples } from './check-samples.js';
import { Database } from './database.js';
import { observeFromCache, type CacheRequest } from './from-cache.js';
import { observeJob } from './job.js';
import { ProxyPods } from './proxy-pods.js';

interface ObserveRequest extends CacheRequest {
  run?: Run;
  /** A person is asking, so why a pod is stuck is found out at once. */
  explain?: boolean;
}

type ProxyViews = Pick<Observation, 'proxies' | 'formerProxies'>;
type Polled = ProxyViews & Pick<Observation, 'database' | 'job' | 'volumeClaims' | 'volumes' | 'samples'>;

const NOTHING_POLLED: Polled = { proxies: [], formerProxies: [], volumeClaims: [] };

/** They are read between steps and in a step's first phase, when the gates are asked. */
const needsVolumeClaims = (run: Run | undefined): boolean =>
  run?.state.name === 'working' &&
  rulesOf(run.operation).needsVolumeClaims === true &&
  stepsOf(run).every(({ phase }) => phase === 'close');

/** For a template that someone else has written in mid-rollout. The run's own was checked before it began. */
function isTooLarge(template: PodTemplate | undefined, { journal, run }: ObserveRequest): boolean {
  const { templates, memory } = journal;
  const rollout = isActive(run) ? rolloutOf(run) : undefined;
  if (!rollout || !template || [rollout.target, ...Object.keys(templates)].includes(templateHash(template)))
    return false;
  const previous = previousAfterChange(memory, rollout, templateHash(template));
  return sizeIfTooLarge([template, templates[previous ?? '']]) !== undefined;
}

/** Builds observations of one set: the cluster from the cache, and the members and proxies by asking them. */
export class Observer {
  readonly database: Database;
  readonly proxies: ProxyPods;
  private readonly causes: Causes;
  private readonly samples: CheckSamples;
  private polled = NOTHING_POLLED;

  constructor(
    private readonly ctx: Context,
    private readonly name: string,
  ) {
    this.database = new Database(ctx);
    this.causes = new Causes(ctx);
    this.samples = new CheckSamples(ctx, name);
    this.proxies = new ProxyPods(ctx, name);
  }

  /** Asks nobody: the members and proxies are as they last answered. */
  cached(request: ObserveRequest): Observation {
    const { cache } = this.ctx;
    const cluster = observeFromCache(cache, this.name, request);
    return { ...cluster, ...this.causes.explain(request.set, cache.podsOf(this.name)), ...this.polled };
  }

  /** The cluster is read first, so that a member's health is never older than the pod that it is put beside. */
  async poll(request: ObserveRequest, { proxies = true } = {}): Promise<Observation> {
    const { set, policy, run, journal } = request;
    if (set) await traceInRun(this.ctx, set, journal);
    const cluster = this.cached(request);
    const pods = this.ctx.cache.podsOf(this.name);
    const jobName = run && jobOf(run);
    // While orders are outstanding, the turn that undoes them asks the proxies, and its answers stand.
    const kept = hasOrders(journal.memory) ? this.polled : NOTHING_POLLED;
    const [database, views, job, volumes, isStuck] = await Promise.all([
      set && this.database.observe(set, policy.engine),
      proxies ? this.pollProxies(request, cluster) : kept,
      jobName === undefined ? undefined : observeJob(this.ctx, jobName),
      needsVolumeClaims(run) ? this.volumes() : undefined,
      // Clients are waiting while requests are held.
      journal.memory.orders.hold ? undefined : this.causes.look(set, cluster, run, request.explain === true),
    ]);
    const volumeClaims = volumes?.map(({ name }) => name) ?? [];
    const samples = this.samples.poll(run);
    this.polled = {
      database,
      proxies: views.proxies,
      formerProxies: views.formerProxies,
      job,
      volumes,
      volumeClaims,
      samples,
    };
    const templateTooLarge = isTooLarge(set?.spec?.template, request);
    return { ...cluster, ...(isStuck && this.causes.explain(set, pods)), ...this.polled, templateTooLarge };
  }

  /** The other StatefulSets in which the database had members when it was last asked. */
  otherParts(): string[] {
    const sets = (this.polled.database?.members ?? []).flatMap(({ pod }) => (pod ? [setOfPod(pod)] : []));
    return [...new Set(sets)].filter((name) => name !== this.name);
  }

  readonly backend = (name: string): Backend => this.proxies.backend(name);

  /** Drops the connections, and answers that would only grow old. */
  close(): void {
    this.database.close();
    this.proxies.close();
    this.polled = NOTHING_POLLED;
  }

  private async pollProxies({ set, policy, journal, run }: ObserveRequest, { pods }: Observation): Promise<ProxyViews> {
    const { proxies, exclusions, late } = journal.memory.orders;
    const names = new Set([
      ...(set ? podNames(set) : []),
      ...pods.map(({ name }) => name),
      ...[...exclusions, ...(late?.exclusions ?? [])].map(({ pod }) => pod),
    ]);
    const current = proxiesById(policy.proxies);
    const former = Object.entries(run ? proxies : {}).flatMap(([id, known]) =>
      id in current ? [] : [[id, known.policy] as const],
    );
    const views = await this.proxies.observe({ ...current, ...Object.fromEntries(former) }, [...names]);
    return {
      proxies: views.filter(({ proxyId }) => proxyId in current),
      formerProxies: views.filter(({ proxyId }) => !(proxyId in current)),
    };
  }

  private async volumes(): Promise<VolumeView[]> {
    return (await this.ctx.kube.list('persistentvolumeclaims')).items.map(volumeView);
  }
}

type Existing = ObserveRequest & { set: StatefulSet };

const hasSet = (obs: Observation): obs is LiveObservation => obs.set !== undefined;

function live(obs: Observation): LiveObservation {
  if (!hasSet(obs)) throw new Error('the set was observed as missing');
  return obs;
}

export const observeCached = (ctx: Context, request: Existing): LiveObservation =>
  live(observeFromCache(ctx.cache, nameOf(request.set), request));

/** For a question with a policy of its own, which must not disturb the connections of the set's worker. */
export async function pollOnce(ctx: Context, request: Existing): Promise<LiveObservation> {
  const name = nameOf(request.set);
  const observer = new Observer(ctx, name);
  try {
    return live({ ...(await observer.poll(request)), sibling: ctx.claims.siblingsOf(name, 'step')[0] });
  } finally {
    observer.close();
  }
}
