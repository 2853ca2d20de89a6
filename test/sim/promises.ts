// The promises, judged from the model's own state. Nothing here comes from agent/ or shared/, or from the journal.
import type { Change, Json } from './model/api-server.js';
import { BAD_IMAGES, type Cluster } from './model/cluster.js';
import { imageOf, isEnding, isKeptByDbops, partitionOf, setOf, slotsOf } from './model/objects.js';
import type { World } from './world.js';

/** Nobody can act on what has happened since they last looked. */
const RACE_MS = 150;
/** How long a budget may take to price in a member that is Ready and not caught up, which only a poll finds. */
const POLL_MS = 3500;
const PEOPLE = ['ann', 'helm'];

const seconds = (duration: string) => parseFloat(duration) * (duration.endsWith('m') ? 60_000 : 1000);

export class Promises {
  /** The agent was held up from `from`, so what it knows may be that old. It is itself again at `to`. */
  private stall = { from: 0, to: 0 };
  private readonly cluster: Cluster;
  /** When each fact last changed. */
  private readonly facts = new Map<string, { holds: boolean; since: number }>();
  /** By UID: pods that the agent has let go, and those whose eviction was granted, by dbops's budget or not. */
  private readonly released = new Set<string>();
  private readonly evicted = new Map<string, boolean>();
  /** Since the template last changed: the slots that were replaced, and those of them that were serving. */
  private readonly replaced = new Set<string>();
  private readonly sacrificed = new Set<string>();
  /** Sets that someone else's write has left to the controller, until the agent pins them again. */
  private readonly unpinned = new Set<string>();
  /** A pod's deletion can carry no precondition on its set, so it may cross someone else's write. */
  private editedAt = 0;
  private readonly authorised = new Set<string>();
  private readonly counts = new Map<string, number>();
  /** When each proxy pod last failed an order or a question. */
  readonly proxyFailedAt = new Map<string, number>();

  constructor(private readonly world: World) {
    const cluster = (this.cluster = world.cluster);
    cluster.on('changed', () => this.look());
    cluster.api.listeners.push((change) => this.onWrite(change));
    cluster.on('evicted', (pod, budget) => this.onEviction(pod, budget));
    cluster.on('handover', (from) => this.onHandover(from));
    cluster.on('membership', (verb, pod) => {
      if (verb === 'remove') this.onTake(pod, 'removed');
      if (verb === 'add' && cluster.database.hasStaleVolume(pod))
        world.violate('stale volume', `${pod} was added as a member, and its volume cannot join`);
    });
    cluster.on('timeout', (proxy) => this.proxyFailedAt.set(proxy, world.now));
    cluster.on('order', (_, verb, pod, late) => {
      const life = cluster.kubelet.lives.get(pod);
      const known = life && !life.ending && this.knowable(life.bornAt);
      const claims = cluster.database.rival === pod || !this.long(`leads ${pod}`, false);
      const onlyRoute = cluster.setup.routes === 'leader' && claims;
      if (verb === 'include' && !late && !onlyRoute && known && this.long(`serves ${pod}`, false))
        world.violate('promise 2', `${pod} was included, and cannot serve`);
    });
  }

  heldUp(ms: number) {
    const { now } = this.world;
    this.stall = { from: now < this.stall.to + RACE_MS ? this.stall.from : now, to: Math.max(this.stall.to, now + ms) };
  }

  /** The agent has had time to know it. */
  private knowable(since: number, ms = RACE_MS) {
    const { now } = this.world;
    return since < (now < this.stall.to + ms ? this.stall.from : now) - ms;
  }

  private long(key: string, holds: boolean, ms = RACE_MS) {
    const fact = this.facts.get(key) ?? { holds: false, since: 0 };
    return fact.holds === holds && this.knowable(fact.since, ms);
  }

  private note(key: string, holds: boolean) {
    if ((this.facts.get(key)?.holds ?? false) !== holds) this.facts.set(key, { holds, since: this.world.now });
  }

  private readonly slots = new Map<string, Record<'ready' | 'member' | 'serves' | 'leads', string>>();

  private look() {
    const { kubelet, database, setup, proxies } = this.cluster;
    for (const [pod, keys] of this.slots) {
      const life = kubelet.lives.get(pod);
      const stays = life !== undefined && !life.ending && !this.evicted.get(life.uid);
      const member = stays && database.isCaughtUp(pod);
      this.note(keys.ready, stays && life.ready);
      this.note(keys.member, member);
      this.note(keys.serves, stays && life.ready && (member || !setup.database));
      this.note(keys.leads, database.leader === pod);
    }
    // With no member of the cluster left to ask, a stranger cannot be told from one.
    this.note('split', database.conflict !== undefined && database.voters.some((pod) => database.isUp(pod)));
    for (const { name, refuses } of proxies) if (refuses) this.proxyFailedAt.set(name, this.world.now);
    for (const { metadata, status } of this.cluster.api.list('poddisruptionbudgets'))
      if (metadata.name === 'chart') this.note('chart allows', status?.disruptionsAllowed > 0);
  }

  private onWrite(change: Change) {
    const { by, kind, name, before, after } = change;
    if (kind === 'pods' && !before && after.metadata.labels['controller-revision-hash'])
      this.slots.set(name, {
        ready: `ready ${name}`,
        member: `member ${name}`,
        serves: `serves ${name}`,
        leads: `leads ${name}`,
      });
    if (kind === 'persistentvolumeclaims' && !after && !PEOPLE.includes(by))
      this.world.violate('promise 6', `${name} was deleted`);
    // A granted eviction shows only in the budget that granted it.
    if (kind === 'poddisruptionbudgets' && !after) this.evicted.clear();
    // A run that halts with its pod away pins the set, so the pod comes back as it was, for the next run to replace.
    if (kind === 'leases' && !after && by === 'agent')
      for (const pod of this.replaced) if (!this.cluster.kubelet.lives.has(pod)) this.replaced.delete(pod);
    if (kind === 'statefulsets') this.onSetWrite(change);
    if (kind === 'poddisruptionbudgets' && by === 'agent' && !isKeptByDbops(before ?? after))
      this.world.violate('foreign budget', `the agent wrote budget ${name}`);
    if (kind !== 'pods' || !before || !after || isEnding(before) || !isEnding(after)) return;

    const { uid } = after.metadata;
    if (by === 'agent') this.onTake(name, 'replaced');
    if (by === 'controller' && !this.released.has(uid) && !this.unpinned.has(setOf(name)))
      this.world.violate('promise 1', `the controller took ${name}, which no step had released`);
    const planned = this.released.has(uid) && (by === 'agent' || by === 'controller') && this.knowable(this.editedAt);
    if (!planned) return void this.replaced.delete(name);
    if (this.replaced.has(name)) this.world.violate('promise 1', `${name} was replaced twice`);
    this.replaced.add(name);
  }

  private onSetWrite({ by, name, before, after }: Change) {
    if (by === 'ann' || after?.metadata.annotations?.['dbops.dev/policy']) this.authorised.add(name);
    if (by === 'agent' && before && before.spec !== after?.spec && !this.authorised.has(name))
      this.world.violate('promise 7', `the agent changed ${name}, which nobody with the right had asked for`);
    const repair = by === 'agent' && !!this.world.options.guarded && after?.spec.replicas === this.counts.get(name);
    if (after && by !== 'helm' && before?.spec.replicas !== after.spec.replicas)
      this.counts.set(name, after.spec.replicas);
    if (before?.spec === after?.spec) return;
    const changed = !before || !after || imageOf(before.spec.template) !== imageOf(after.spec.template);
    if (changed) {
      for (const slots of [this.replaced, this.sacrificed])
        for (const pod of slots) if (setOf(pod) === name) slots.delete(pod);
    }
    if (!before || !after) return;
    if (by === 'helm') {
      this.editedAt = this.world.now;
      for (const pod of slotsOf(before).slice(after.spec.replicas)) this.replaced.delete(pod);
      return void (partitionOf(after) < after.spec.replicas && this.unpinned.add(name));
    }

    const exposed = (set: Json) =>
      slotsOf(set).filter((pod, index) => index >= partitionOf(set) && this.isOutdated(pod, set));
    if (exposed(after).length === 0 && partitionOf(after) > 0) this.unpinned.delete(name);
    const taken = exposed(after).filter((pod) => !exposed(before).includes(pod));
    if (taken.length > 1) this.world.violate('promise 1', `${taken.join(' and ')} were released at once`);
    for (const pod of taken) this.onTake(pod, 'replaced');
    if (after.spec.replicas < before.spec.replicas) {
      const pod = slotsOf(before).at(-1)!;
      // The replica guard's repair is no step: it takes back pods that nobody had asked for.
      if (!this.cluster.setup.database && !repair) this.onTake(pod, 'removed');
      if (this.cluster.database.voters.includes(pod))
        this.world.violate('promise 4', `${pod} was scaled away, and still votes`);
    }
  }

  private isOutdated(pod: string, set: Json) {
    const life = this.cluster.kubelet.lives.get(pod);
    return life !== undefined && !life.ending && life.image !== imageOf(set.spec.template);
  }

  /** The agent has made up its mind: this pod goes. */
  private onTake(pod: string, how: 'replaced' | 'removed') {
    const { api, kubelet, database } = this.cluster;
    const life = kubelet.lives.get(pod);
    const set = api.get('statefulsets', setOf(pod));
    if (!life || !set) return;
    const broken = (rule: string, why: string) => this.world.violate(rule, `${pod} was ${how} ${why}`);
    this.released.add(life.uid);
    if (!this.knowable(this.editedAt)) return;
    if (how === 'replaced' && life.image === imageOf(set.spec.template))
      broken('promise 1', 'though it was up to date');
    if (database.members.get(pod) === 'learner') return;
    this.checkQuorum(pod, how, RACE_MS);
    if (this.long('split', true)) broken('split', 'while the members were not one cluster');
    if (!this.long(`serves ${pod}`, true)) return;

    const heirs = database.voters.length > 1;
    if (heirs && this.long(`leads ${pod}`, true)) broken('promise 6', 'while it led');
    if (set.spec.replicas > 1)
      this.checkProxies((proxy) => proxy.inFlight(pod) > 0, `${pod} was ${how} with requests in flight`);
    // The chart's budget covers only the first set.
    if (setOf(pod) === 'db' && api.get('poddisruptionbudgets', 'chart') && this.long('chart allows', false))
      broken('foreign budget', 'though a budget allowed no disruption');
    if (this.world.options.guarded && this.world.options.adopted && set.spec.replicas !== this.counts.get(setOf(pod)))
      broken('replica count', 'while the set had a count that nobody had meant');
    // A pod that has failed goes first, and its repair does not wait for the others.
    if (life.image.split('-')[0] in BAD_IMAGES || life.restarts.db + life.restarts.sidecar > 0) return;

    const peers = [...new Set([...slotsOf(set), ...database.members.keys()])].filter((other) => other !== pod);
    const absent = peers.find((other) => {
      const fact = setOf(other) === setOf(pod) ? 'serves' : 'member';
      // While a member leaves, the budget is priced and not closed, so an eviction may cross the step.
      return how === 'removed' ? this.long(`${fact} ${other}`, false) : this.isOut(other, fact, RACE_MS);
    });
    if (absent) broken('promise 1', `while ${absent} could not carry load`);
    if (how === 'replaced') this.checkSoak(pod, set);
  }

  private checkSoak(pod: string, set: Json) {
    const image = imageOf(set.spec.template);
    const minReady = seconds(this.world.policy.rollout?.minReady ?? '30s');
    const others = slotsOf(set).filter((other) => other !== pod && this.sacrificed.has(other));
    const updated = others.filter((other) => this.cluster.kubelet.lives.get(other)?.image === image);
    if (updated.length > 0 && image.split('-')[0] in BAD_IMAGES)
      this.world.violate('promise 3', `${image} had failed on ${updated[0]}, and ${pod} was given it too`);
    const last = [...this.sacrificed].findLast((other) => updated.includes(other));
    const life = last && this.cluster.kubelet.lives.get(last);
    if (life && this.world.now - life.bornAt < minReady && this.replaced.has(life.name))
      this.world.violate('promise 3', `${pod} was replaced before ${last} had soaked`);
    this.sacrificed.add(pod);
  }

  /** It is out, and either the agent could know that or dbops itself had agreed to it. */
  private isOut(pod: string, fact: 'serves' | 'member', ms: number) {
    const life = this.cluster.kubelet.lives.get(pod);
    if (life && (this.evicted.get(life.uid) || (life.ending && this.released.has(life.uid)))) return true;
    return this.long(`${fact} ${pod}`, false, ms);
  }

  private checkQuorum(pod: string, how: string, ms: number) {
    const { voters } = this.cluster.database;
    if (voters.length < 3 || !voters.includes(pod) || !this.long(`member ${pod}`, true)) return;
    const isOut = (other: string) => {
      if (setOf(other) !== setOf(pod) || ms === Infinity) return this.isOut(other, 'member', ms);
      if (!this.facts.get(`ready ${other}`)?.holds) return this.isOut(other, 'member', RACE_MS);
      // A budget counts a pod from the moment that it turns Ready, and only from then on can a poll correct that.
      return this.isOut(other, 'member', ms) && (how !== 'evicted' || this.long(`ready ${other}`, true, ms));
    };
    const out = voters.filter((other) => other !== pod && isOut(other));
    const need = Math.floor((voters.length - (how === 'removed' ? 1 : 0)) / 2) + 1;
    const quorate = voters.filter((voter) => this.facts.get(`member ${voter}`)?.holds).length > voters.length / 2;
    if (quorate && voters.length - 1 - out.length < need)
      this.world.violate('promise 4', `${pod} was ${how} with ${out.join(', ')} out, which costs quorum`);
  }

  private onEviction(pod: string, budget: Json) {
    const ours = budget !== undefined && isKeptByDbops(budget);
    const { disruption, time, kubelet } = this.cluster;
    // A budget whose status is stale, as just after a pod has lost Ready, must still guard against what dbops itself has done.
    const judged = this.facts.get(`ready ${pod}`)?.holds || this.long(`ready ${pod}`, false);
    const informed = time.now > disruption.stalledUntil + RACE_MS && judged;
    if (ours && !this.unpinned.has(setOf(pod))) this.checkQuorum(pod, 'evicted', informed ? POLL_MS : Infinity);
    this.evicted.set(kubelet.lives.get(pod)?.uid ?? '', ours && informed);
  }

  private onHandover(from: string) {
    if (this.long('split', true))
      this.world.violate('split', `${from} handed over while the members were not one cluster`);
    this.checkProxies(({ held }) => !held, `${from} handed over with no hold`);
  }

  /** The promise holds wherever the proxy can drain and hold, so one that has failed in this run is let off. */
  private checkProxies(fails: (proxy: Cluster['proxies'][number]) => boolean, what: string) {
    const slow = (this.cluster.setup.requestMs ?? 0) > seconds(this.world.policy.rollout?.drainTimeout ?? '10s');
    const able = this.cluster.proxies.filter(
      ({ name, loadedAt }) => !slow && !this.proxyFailedAt.has(name) && this.knowable(loadedAt),
    );
    const at = able.find(fails);
    if (at) this.world.violate('promise 2', `${what} at ${at.name}`);
  }
}
