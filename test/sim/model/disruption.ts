import type { Json } from './api-server.js';
import type { Cluster } from './cluster.js';
import { isAvailable, isEnding, isReady, ownerOf } from './objects.js';
import { selects } from './selectors.js';
import { stamp } from './timeline.js';

const BUDGETS = 'poddisruptionbudgets';
const RESYNC_MS = 10_000;

/** The disruption controller, and the API server's eviction endpoint. */
export class Disruption {
  stalledUntil = 0;
  private queued = false;
  /** By UID: the pods whose eviction a budget has counted. */
  private readonly granted = new Set<string>();

  constructor(private readonly cluster: Cluster) {
    cluster.api.listeners.push(({ kind, by, before, after }) => {
      // The controller does not watch counts, and finds them at its next resync.
      if (kind === 'statefulsets' && before && after && before.spec.replicas !== after.spec.replicas)
        cluster.after(RESYNC_MS, () => cluster.api.list(BUDGETS).forEach((budget) => this.sync(budget)));
      if ((kind !== 'pods' && kind !== BUDGETS) || by === 'disruption' || this.queued) return;
      this.queued = true;
      cluster.after(Math.max(cluster.lag(20), this.stalledUntil - cluster.time.now), () => {
        this.queued = false;
        for (const budget of cluster.api.list(BUDGETS)) this.sync(budget);
      });
    });
  }

  covering(pod: Json) {
    return this.cluster.api.list(BUDGETS).filter(({ spec }) => selects(spec.selector, pod));
  }

  /** True if it is granted. One that a budget counts is carried out `deleteMs` later. */
  evict(name: string, deleteMs = 5) {
    const { api } = this.cluster;
    const pod = api.get('pods', name);
    if (!pod || isEnding(pod)) return false;
    const [budget, second] = pod.status.phase === 'Pending' ? [] : this.covering(pod);
    if (second) return false;
    const { status = {}, metadata, spec } = budget ?? {};
    const isMet = status.desiredHealthy > 0 && status.currentHealthy >= status.desiredHealthy;
    const spare = !isReady(pod) && (isMet || spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow');
    const counted = budget && !spare;
    if (counted) {
      if (status.observedGeneration !== metadata.generation || status.disruptionsAllowed < 1) return false;
      api.setStatus('eviction', BUDGETS, metadata.name, {
        ...status,
        disruptionsAllowed: status.disruptionsAllowed - 1,
        disruptedPods: { ...status.disruptedPods, [name]: stamp(this.cluster.time.now) },
      });
      this.granted.add(pod.metadata.uid);
    }
    this.cluster.emit('evicted', name, budget);
    const remove = () => {
      if (api.get('pods', name)?.metadata.uid === pod.metadata.uid) api.delete('eviction', 'pods', name);
    };
    // The API server deletes a pod that it has let off only at the version that it judged, so that is one moment.
    if (counted || (!budget && pod.status.phase !== 'Pending')) this.cluster.after(deleteMs, remove);
    else remove();
    return true;
  }

  private sync({ metadata, spec, status }: Json) {
    const { api } = this.cluster;
    const pods = api.list('pods', spec.selector);
    const disrupted = pods.filter(
      (pod) => !isEnding(pod) && status?.disruptedPods[pod.metadata.name] && this.granted.has(pod.metadata.uid),
    );
    const currentHealthy = pods.filter((pod) => isAvailable(pod) && !disrupted.includes(pod)).length;
    const owners = api.list('statefulsets').filter((set) => pods.some((pod) => ownerOf(pod)?.uid === set.metadata.uid));
    const expectedPods =
      spec.minAvailable === undefined ? owners.reduce((sum, set) => sum + set.spec.replicas, 0) : pods.length;
    const desiredHealthy = spec.minAvailable ?? Math.max(0, expectedPods - spec.maxUnavailable);
    api.setStatus('disruption', BUDGETS, metadata.name, {
      observedGeneration: metadata.generation,
      expectedPods,
      desiredHealthy,
      currentHealthy,
      disruptionsAllowed: expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0,
      disruptedPods: Object.fromEntries(disrupted.map(({ metadata: { name } }) => [name, status.disruptedPods[name]])),
    });
  }
}
