import type { Json } from '../model/api-server.js';
import type { Cluster } from '../model/cluster.js';
import type { Excuse } from './excuses.js';

/** Nobody can act on what has happened since they last looked. */
export const RACE_MS = 150;
/** How long a budget may take to price in a member that is Ready and not caught up, which only a poll finds. */
export const POLL_MS = 3500;

/** An agent that is held up between its look and its write acts on old news. In the other gaps it cannot act at all. */
const DELAYS: Excuse[] = ['agent frozen', 'slow write'];

/** A time in which the agent could not respond to what happened. */
export interface Gap {
  excuse: Excuse;
  from: number;
  to: number;
}

/** Something that is true or false of the model, and when that last changed. */
export class Fact {
  holds = false;
  since = 0;
}

/** `member`: it is caught up, and staying. `serves`: it is Ready too. */
type PodFacts = Record<'ready' | 'member' | 'serves' | 'leads', Fact>;

/** What is true of the model, and whether the agent has had the chance to know it. */
export class Facts {
  readonly split = new Fact();
  readonly chartAllows = new Fact();
  /** When a set's count last changed. */
  countChangedAt = 0;
  /** By UID: pods that the agent has let go. */
  readonly released = new Set<string>();
  /** By UID: pods whose eviction dbops's own budget has granted. */
  readonly evicted = new Set<string>();
  /** Sets that someone else's write has left to the controller, until the agent pins them again. */
  readonly unpinned = new Set<string>();
  private readonly pods = new Map<string, PodFacts>();
  private readonly gaps: Gap[] = [];

  constructor(private readonly cluster: Cluster) {
    cluster.on('changed', () => this.look());
    cluster.api.listeners.push(({ kind, name, before, after }: Json) => {
      if (kind === 'pods' && !before && after.metadata.labels['controller-revision-hash']) this.of(name);
      if (kind === 'statefulsets' && before?.spec.replicas !== after?.spec.replicas)
        this.countChangedAt = cluster.time.now;
      // A granted eviction shows only in the budget that granted it.
      if (kind === 'poddisruptionbudgets' && !after) this.evicted.clear();
    });
  }

  of(pod: string) {
    if (!this.pods.has(pod))
      this.pods.set(pod, { ready: new Fact(), member: new Fact(), serves: new Fact(), leads: new Fact() });
    return this.pods.get(pod)!;
  }

  /** The caller ends a gap of no known length by setting its `to`. */
  gap(excuse: Excuse, ms = Infinity) {
    const { now } = this.cluster.time;
    const gap = { excuse, from: now, to: now + ms };
    this.gaps.push(gap);
    return gap;
  }

  /** Why an act of the agent may not reflect what happened at `at`. Undefined if it must. */
  unseen(at: number, ms = RACE_MS) {
    return this.tooRecent(at, ms, 'race', ({ excuse }) => DELAYS.includes(excuse));
  }

  /** The same for the budget, which stays as it is whenever the agent cannot write it. */
  unpriced(at: number) {
    return this.tooRecent(at, POLL_MS, 'not yet polled', () => true);
  }

  isEvicted(pod: string) {
    return this.evicted.has(this.cluster.kubelet.lives.get(pod)?.uid ?? '');
  }

  /** It is going away, and dbops itself has agreed to that. */
  isAgreed(pod: string) {
    const life = this.cluster.kubelet.lives.get(pod);
    return this.isEvicted(pod) || (!!life?.ending && this.released.has(life.uid));
  }

  /** Walks back from now over the gaps, until it finds `ms` in which the agent was free to respond. */
  private tooRecent(at: number, ms: number, first: Excuse, counts: (gap: Gap) => boolean): Excuse | undefined {
    let last: Gap | undefined = { excuse: first, from: this.cluster.time.now, to: Infinity };
    while (last && at < last.from - ms) {
      const edge = last.from;
      last = this.gaps.find((gap) => counts(gap) && gap.from < edge && gap.to > edge - ms);
    }
    return last?.excuse;
  }

  private note(fact: Fact, holds: boolean) {
    if (fact.holds === holds) return;
    fact.holds = holds;
    fact.since = this.cluster.time.now;
  }

  private look() {
    const { api, kubelet, database, setup } = this.cluster;
    for (const [pod, facts] of this.pods) {
      const life = kubelet.lives.get(pod);
      const stays = life !== undefined && !life.ending && !this.evicted.has(life.uid);
      const member = stays && database.isCaughtUp(pod);
      this.note(facts.ready, stays && life.ready);
      this.note(facts.member, member);
      const lacking = [facts.ready, ...(setup.database ? [facts.member] : [])].filter(({ holds }) => !holds);
      this.note(facts.serves, lacking.length === 0);
      // The two are read a moment apart, so a pod that lost one just as it gained the other may have seemed to serve.
      if (lacking.length > 0) facts.serves.since = Math.min(...lacking.map(({ since }) => since));
      this.note(facts.leads, database.ledBy(pod).length > 0 || database.leader === pod);
    }
    // With no member of the cluster left to ask, a stranger cannot be told from one.
    this.note(this.split, database.conflict !== undefined && database.voters.some((pod) => database.isUp(pod)));
    this.note(this.chartAllows, api.get('poddisruptionbudgets', 'chart')?.status?.disruptionsAllowed > 0);
  }
}
