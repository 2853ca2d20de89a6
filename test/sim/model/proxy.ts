import type { Backend, ProxyState } from '../../../agent/core/model/proxy.js';
import type { Cluster } from './cluster.js';
import { NEIGHBOUR, setOf } from './objects.js';

type Verb = 'exclude' | 'include' | 'hold' | 'release';

/** One proxy pod under steady load. As in HAProxy, what it has been told lasts only until it reloads. */
export class ProxyProcess {
  readonly excluded = new Set<string>();
  /** Those of `excluded` that a person has taken out of use. */
  readonly byHand = new Set<string>();
  /** When the last request to each excluded pod ends. */
  private readonly idleAt = new Map<string, number>();
  private readonly since = new Map<string, number>();
  held = false;
  /** Its admin port is down, or takes no orders of one kind. Traffic still flows. */
  refuses?: 'all' | Verb;
  /** Its next order of this kind times out, and takes effect `ms` later. */
  delays?: { verb: Verb; ms: number };
  /** Orders that have yet to take effect. */
  pending = 0;
  /** When it started, reloaded or obeyed a late order, each of which changes it behind the agent's back. */
  upsetAt: number;

  constructor(
    private readonly cluster: Cluster,
    readonly name: string,
    readonly app: string,
  ) {
    this.upsetAt = cluster.time.now;
    cluster.api.create('setup', 'pods', {
      metadata: { name, labels: { app } },
      status: { phase: 'Running', podIP: '10.0.1.1', conditions: [{ type: 'Ready', status: 'True' }] },
    });
  }

  reload() {
    this.excluded.clear();
    this.byHand.clear();
    this.held = false;
    this.upsetAt = this.cluster.time.now;
  }

  /** A person takes the server out of use. */
  takeOut(pod: string) {
    if (this.excluded.has(pod)) return;
    this.excluded.add(pod);
    this.byHand.add(pod);
    this.idleAt.set(pod, 0);
    this.since.set(pod, this.cluster.time.now);
    this.upsetAt = this.cluster.time.now;
  }

  putBack(pod: string) {
    if (!this.byHand.delete(pod)) return;
    this.excluded.delete(pod);
    this.upsetAt = this.cluster.time.now;
  }

  /** The servers that get its requests. */
  get inUse() {
    const pods = [...this.cluster.kubelet.lives.keys()].filter((pod) => setOf(pod) !== NEIGHBOUR);
    return pods.filter((pod) => this.answers(pod) && !this.excluded.has(pod));
  }

  inFlight(pod: string) {
    if (!this.answers(pod)) return 0;
    const { kubelet, time } = this.cluster;
    // A pod that was created after the exclusion has had no request.
    const isDraining = time.now < this.idleAt.get(pod)! && kubelet.lives.get(pod)!.bornAt <= this.since.get(pod)!;
    return !this.excluded.has(pod) || isDraining ? 2 : 0;
  }

  excludedAt(pod: string) {
    return this.excluded.has(pod) ? this.since.get(pod) : undefined;
  }

  observe(backends: Backend[]): ProxyState {
    if (this.refuses === 'all') this.fail('observe', 'connection refused');
    const state: ProxyState = { backends: {}, held: this.held };
    for (const { name } of backends)
      state.backends[name] = {
        excluded: this.excluded.has(name),
        up: this.answers(name),
        inFlight: this.inFlight(name),
      };
    return state;
  }

  order(verb: Verb, pod = '') {
    if (this.refuses === 'all' || this.refuses === verb) this.fail(verb, 'connection refused');
    if (this.delays?.verb !== verb) {
      this.cluster.emit('called', this.name, verb, false);
      return this.obey(verb, pod);
    }
    this.pending++;
    this.cluster.after(this.delays.ms, () => {
      this.pending--;
      this.obey(verb, pod, true);
    });
    this.delays = undefined;
    this.fail(verb, 'no answer');
  }

  private fail(verb: string, message: string): never {
    this.cluster.emit('called', this.name, verb, true);
    throw new Error(message);
  }

  private obey(verb: Verb, pod: string, late = false) {
    const { cluster } = this;
    const holding = verb === 'hold' || verb === 'release';
    if (holding ? this.held === (verb === 'hold') : this.excluded.has(pod) === (verb === 'exclude')) return;
    cluster.emit('order', this.name, verb, pod, late);
    if (late) this.upsetAt = cluster.time.now;
    if (holding) return void (this.held = verb === 'hold');
    this.byHand.delete(pod);
    if (verb === 'include') return void this.excluded.delete(pod);
    this.excluded.add(pod);
    this.since.set(pod, cluster.time.now);
    const ms = cluster.setup.requestMs ?? cluster.lag(20);
    this.idleAt.set(pod, cluster.time.now + (this.answers(pod) ? ms : 0));
    cluster.after(ms, () => undefined);
  }

  private answers(pod: string) {
    const { kubelet, database, setup } = this.cluster;
    const wanted = !setup.routes || (setup.routes === 'leader') === (database.leader === pod);
    return wanted && kubelet.lives.get(pod)?.warm === true;
  }
}
