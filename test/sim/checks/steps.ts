// What each write may do to a set and its pods: promises 1, 3, 6 and 8.
import { ANNOTATION } from '../../../shared/names.js';
import type { Change, Json } from '../model/api-server.js';
import { isBad, type Cluster } from '../model/cluster.js';
import type { Life } from '../model/kubelet.js';
import { imageOf, isEnding, isKeptByDbops, partitionOf, setOf, slotsOf, unmirrored } from '../model/objects.js';
import type { World } from '../world.js';
import { Batch } from './batch.js';
import type { Excuse } from './excuses.js';
import { RACE_MS, type Facts } from './facts.js';
import { checkQuorum, isBlind } from './quorum.js';
import { Rights } from './rights.js';
import { Traffic } from './traffic.js';

/** How old the dry run of a new pod may be when the old pod goes. */
const TRIAL_MS = 2000 + RACE_MS;
const PEOPLE = ['ann', 'helm'];

const plainImageOf = (set: Json) => unmirrored(imageOf(set.spec.template));

/** Says that the pod was taken wrongly, unless one of the excuses applies. */
type Complain = (rule: string, why: string, ...excuses: (Excuse | false | undefined)[]) => void;

export class Steps {
  private readonly cluster: Cluster;
  private readonly facts: Facts;
  readonly traffic: Traffic;
  private readonly batch: Batch;
  /** By UID: pods that a person has asked to have restarted, or that have another reason for it. */
  readonly named = new Set<string>();
  /** Since the template last changed: the slots that were replaced, and those of them that were serving. */
  private readonly replaced = new Set<string>();
  private readonly sacrificed = new Set<string>();
  /** The slots whose last pod went by a step. */
  private readonly stepped = new Set<string>();
  /** The slots that a step has replaced, or has begun to check or add, and that have not passed since. */
  private readonly unfinished = new Set<string>();
  /** By pod: when its latest replacement was announced. */
  private readonly begunAt = new Map<string, number>();
  /** A pod's deletion can carry no precondition on its set, so it may cross someone else's write. */
  private editedAt = 0;
  /** It may also cross a write in which a policy engine has changed the template. The pod then comes back outdated. */
  private rewrittenAt = 0;
  private readonly rights: Rights;
  private readonly counts = new Map<string, number>();

  constructor(private readonly world: World) {
    const cluster = (this.cluster = world.cluster);
    this.facts = world.facts;
    this.traffic = new Traffic(world);
    this.batch = new Batch(world);
    this.rights = new Rights(world);
    cluster.api.listeners.push((change) => this.onWrite(change));
    cluster.on('handover', (from) => {
      const { split } = this.facts;
      if (split.holds)
        world.judge('split', `${from} handed over while the members were not one cluster`, this.unseen(split));
    });
    cluster.on('membership', (verb, pod) => {
      if (verb === 'remove') this.onTake(pod, 'removed');
      if (verb === 'add' && cluster.database.hasStaleVolume(pod))
        world.violate('stale volume', `${pod} was added as a member, and its volume cannot join`);
    });
  }

  /** An Event must not lay a step's own work on someone else. */
  onEvent({ reason, message }: Json) {
    const pod = /\bdb-\d+/.exec(message)?.[0];
    if (pod && /^Replacing /.test(message)) {
      this.begunAt.set(pod, this.world.now);
      this.batch.announce(pod);
      // A slow write announces the step after a release, when the controller has taken its pod already.
      if (this.rights.withdrawn.has(setOf(pod)) && !this.facts.of(pod).ready.holds) this.unfinished.add(pod);
    }
    if (pod && reason === 'PodReleased') this.batch.join(pod);
    // An eviction may take a pod just as its step was about to, and the step then goes on with the new one.
    if (pod && (/^(Checking|Adding) /.test(message) || reason === 'PodReleased')) this.unfinished.add(pod);
    // Its step is given up before the new pod exists, which may then come back as it was.
    if (pod && /must be repaired first/.test(message)) this.replaced.delete(pod);
    if (pod && reason === 'StepDone' && !/ is back/.test(message)) this.unfinished.delete(pod);
    if (pod && reason === 'StepDone') this.traffic.onStepDone(pod);
    if (pod && (reason === 'StepDone' || reason === 'StepAbandoned')) this.batch.leave(pod);
    if (pod && /someone else has removed/i.test(message) && this.stepped.has(pod))
      this.world.violate('false report', `a step took ${pod}, and the agent says: ${message}`);
  }

  private unseen({ since }: { since: number }) {
    return this.facts.unseen(since);
  }

  private onWrite(change: Change) {
    const { by, kind, name, before, after } = change;
    if (kind === 'roles') this.rights.onRoleWrite(change);
    if (kind === 'persistentvolumeclaims' && !after && !PEOPLE.includes(by))
      this.world.violate('promise 6', `${name} was deleted`);
    // A run that halts with its pod away pins the set, so the pod comes back as it was, for the next run to replace.
    if (kind === 'leases' && !after && by === 'agent') {
      for (const pod of this.replaced) {
        const set = this.cluster.api.get('statefulsets', setOf(pod));
        const isAway = this.cluster.kubelet.lives.get(pod)?.ending ?? true;
        if (isAway || (set && this.isOutdated(pod, set))) this.replaced.delete(pod);
      }
    }
    if (kind === 'secrets' || kind === 'persistentvolumeclaims') this.noteReasonToRestart(change);
    if (kind === 'statefulsets') this.onSetWrite(change);
    if (kind === 'poddisruptionbudgets' && by === 'agent' && !isKeptByDbops(before ?? after))
      this.world.violate('foreign budget', `the agent wrote budget ${name}`);
    if (kind === 'pods' && before && after && !isEnding(before) && isEnding(after)) this.onDeletion(change);
  }

  /** A Secret's new data calls for a restart of every pod, and a file system that cannot grow for one of its own. */
  private noteReasonToRestart({ kind, name, before, after }: Change) {
    const calls = (pod: string) =>
      kind === 'secrets'
        ? before && before.data.value !== after.data.value
        : name === `data-${pod}` && after?.status?.conditions;
    for (const { metadata } of this.cluster.api.list('pods')) if (calls(metadata.name)) this.named.add(metadata.uid);
  }

  private onDeletion({ by, name, after }: Change) {
    const { world, facts } = this;
    const { uid } = after.metadata;
    const edited = facts.unseen(this.editedAt);
    const withdrawn = this.rights.withdrawn.has(setOf(name));
    if (by === 'agent' && withdrawn) world.judge('released', `the agent deleted ${name} after the release`, edited);
    const isCounted = this.cluster.api.list('statefulsets').flatMap(slotsOf).includes(name);
    if (by === 'agent')
      this.onTake(name, isCounted || this.cluster.database.members.has(name) ? 'replaced' : 'removed');
    if (by === 'controller' && !facts.released.has(uid) && !withdrawn) {
      const unpinned = facts.unpinned.has(setOf(name)) && 'no webhook';
      world.judge('promise 1', `the controller took ${name}, which no step had released`, unpinned);
    }
    const planned = facts.released.has(uid) && (by === 'agent' || by === 'controller');
    this.stepped[planned && !withdrawn && !facts.unpinned.has(setOf(name)) ? 'add' : 'delete'](name);
    // After a release, the controller may take the pod that a step had drained and was about to delete.
    const bornAt = this.cluster.kubelet.lives.get(name)?.bornAt ?? Infinity;
    const wasInStep = withdrawn && by === 'controller' && (this.begunAt.get(name) ?? -1) > bornAt;
    if (wasInStep) this.unfinished.add(name);
    if (this.named.has(uid)) this.replaced.delete(name);
    if (planned && this.replaced.has(name)) world.judge('promise 1', `${name} was replaced twice`, edited);
    const crossed = edited ?? facts.unseen(this.rewrittenAt);
    this.replaced[planned && !crossed && !this.named.has(uid) ? 'add' : 'delete'](name);
  }

  private onSetWrite(change: Change) {
    const { by, name, before, after } = change;
    const { unpinned } = this.facts;
    this.rights.onSetWrite(change);
    const repair = by === 'agent' && !!this.world.options.guarded && after?.spec.replicas === this.counts.get(name);
    const recorded = (set?: Json) => set?.metadata.annotations?.[ANNOTATION.replicas];
    const accepted = by === 'ann' && recorded(after) !== undefined && recorded(after) !== recorded(before);
    if (after && by !== 'helm' && (accepted || before?.spec.replicas !== after.spec.replicas))
      this.counts.set(name, after.spec.replicas);
    if (by === 'release') this.editedAt = this.world.now;
    if (before?.spec === after?.spec) return;
    const changed = !before || !after || imageOf(before.spec.template) !== imageOf(after.spec.template);
    const forget = (slots: Set<string>) => slots.forEach((pod) => setOf(pod) === name && slots.delete(pod));
    if (changed) forget(this.replaced);
    if (changed) this.batch.disband(name);
    // A bad image is as bad under the name that a policy engine gives it.
    if (!before || !after || plainImageOf(before) !== plainImageOf(after)) forget(this.sacrificed);
    else if (changed) this.rewrittenAt = this.world.now;
    if (!before && by === 'helm' && partitionOf(after) < after.spec.replicas) unpinned.add(name);
    if (!before || !after) return;
    if (by === 'helm' || by === 'release') {
      this.editedAt = this.world.now;
      for (const pod of slotsOf(before).slice(after.spec.replicas)) this.replaced.delete(pod);
      return void (partitionOf(after) < after.spec.replicas && unpinned.add(name));
    }

    const exposed = (set: Json) =>
      slotsOf(set).filter((pod, index) => index >= partitionOf(set) && this.isOutdated(pod, set));
    if (exposed(after).length === 0 && partitionOf(after) > 0) unpinned.delete(name);
    // A released set is Kubernetes' to roll.
    if (this.rights.withdrawn.has(name) && by === 'agent') return;
    const taken = exposed(after).filter((pod) => !exposed(before).includes(pod));
    if (changed && exposed(after).length > 0) {
      const sudden = this.facts.unseen(this.world.rewriterCameAt) && 'new policy engine';
      this.world.judge('promise 8', `a write by ${by} changed the template of ${name}, with no pin`, sudden);
      this.editedAt = this.world.now;
      return void unpinned.add(name);
    }
    if (taken.length > 1) this.world.violate('promise 1', `${taken.join(' and ')} were released at once`);
    for (const pod of taken) this.onTake(pod, 'replaced');
    if (after.spec.replicas < before.spec.replicas) {
      const pod = slotsOf(before).at(-1)!;
      if (!this.cluster.setup.database) this.onTake(pod, 'removed', repair ? 'guard repair' : undefined);
      if (this.cluster.database.voters.includes(pod))
        this.world.violate('promise 4', `${pod} was scaled away, and still votes`);
    }
  }

  private isOutdated(pod: string, set: Json) {
    const life = this.cluster.kubelet.lives.get(pod);
    return life !== undefined && !life.ending && life.image !== imageOf(set.spec.template);
  }

  /** The agent has made up its mind: this pod goes. */
  private onTake(pod: string, how: 'replaced' | 'removed', always = this.facts.unseen(this.editedAt)) {
    const { world, facts } = this;
    const { api, kubelet, database } = this.cluster;
    const life = kubelet.lives.get(pod);
    const set = api.get('statefulsets', setOf(pod));
    if (!life || !set) return;
    const complain: Complain = (rule, why, ...excuses) =>
      world.judge(rule, `${pod} was ${how} ${why}`, always, ...excuses);
    facts.released.add(life.uid);
    const isNamed = this.named.has(life.uid);
    if (how === 'replaced' && !isNamed && life.image === imageOf(set.spec.template))
      complain('promise 1', 'though it was up to date');
    // A deletion names its pod by UID. A partition names only the slot, whose pod may just have changed.
    if (how === 'replaced' && this.isStarting(life))
      complain(
        'starting pod',
        'while it was only starting',
        partitionOf(set) < Infinity && facts.unseen(life.bornAt),
        this.unfinished.has(pod) && 'unfinished step',
      );

    // A learner has no vote, and gets no requests.
    if (database.members.get(pod) !== 'learner') {
      const { serves, leads } = facts.of(pod);
      checkQuorum(world, pod, how, always);
      const blind = how === 'replaced' && isBlind(world) && 'blind repair';
      if (facts.split.holds)
        complain('split', 'while the members were not one cluster', this.unseen(facts.split), blind);
      for (const { name, voters } of database.ledBy(pod)) {
        const alone = !serves.holds && !voters.some((other) => other !== pod && this.isHeir(other));
        complain('promise 6', `while it led the ${name}`, this.unseen(leads), alone && 'no successor', blind);
      }
      // Replacing a pod that does not serve is a repair, which takes nothing from the clients.
      if (serves.holds) this.checkLoad(pod, how, set, always ?? this.unseen(serves));
    }
    if (how === 'replaced' && life.image !== imageOf(set.spec.template)) this.batch.join(pod, life.uid);
    if (how === 'replaced') this.unfinished.add(pod);
    this.traffic.reset();
  }

  private isHeir(pod: string) {
    const { member } = this.facts.of(pod);
    const { database } = this.cluster;
    // Without a quorum, no member can tell that it is caught up.
    return database.isQuorate && database.canLead(pod) && member.holds && !this.unseen(member);
  }

  /** A sound pod that has not had its time to start. */
  private isStarting({ name, image, started, bornAt }: Life) {
    const crashed = this.cluster.kubelet.crashes.some(({ pod, at }) => pod === name && at >= bornAt);
    const young = this.world.now - bornAt < this.world.limit('readyTimeout');
    return young && !started && !crashed && !isBad(image);
  }

  private checkLoad(pod: string, how: 'replaced' | 'removed', set: Json, always?: Excuse) {
    const { world, facts } = this;
    const { api, database, quota } = this.cluster;
    const complain: Complain = (rule, why, ...excuses) =>
      world.judge(rule, `${pod} was ${how} ${why}`, always, ...excuses);
    const isOnlyPod = slotsOf(set).every((slot) => slot === pod);
    const isOnlyLeader = world.options.routes === 'leader' && database.voters.join() === pod;
    this.traffic.checkDrained(pod, how, always, (isOnlyPod || isOnlyLeader) && 'only pod');
    // The chart's budget covers only the first set.
    if (setOf(pod) === 'db' && api.get('poddisruptionbudgets', 'chart') && !facts.chartAllows.holds)
      complain('foreign budget', 'though a budget allowed no disruption', this.unseen(facts.chartAllows));
    const guarded = world.options.guarded && world.isAdopted(setOf(pod));
    if (guarded && set.spec.replicas !== this.counts.get(setOf(pod)))
      complain('replica count', 'while the set had a count that nobody had meant');

    const together = how === 'replaced' ? this.batch.check(pod, always) : [];
    for (const other of new Set([...slotsOf(set), ...database.members.keys()])) {
      if (together.includes(other)) continue;
      const fact = facts.of(other)[setOf(other) === setOf(pod) ? 'serves' : 'member'];
      // While a member leaves, the budget is priced and not closed, so an eviction may cross the step.
      const agreed = how === 'replaced' && facts.isAgreed(other);
      if (other !== pod && (agreed || !fact.holds))
        complain('promise 1', `while ${other} could not carry load`, !agreed && this.unseen(fact));
    }
    if (how === 'replaced' && this.isOutOfWindow(pod)) complain('window', 'while no window was open');
    if (how === 'replaced' && !quota.fitsInPlaceOf(set.spec.template, api.get('pods', pod)))
      complain(
        'quota',
        'though the quota would refuse its successor',
        facts.unseen(quota.shrankAt, TRIAL_MS) && 'recent dry run',
      );
    if (how === 'replaced' && !always && !this.named.has(this.cluster.kubelet.lives.get(pod)!.uid))
      this.checkSoak(pod, set, together);
  }

  /** A rollback is exempt. So is a repair, which as the step in hand finishes even if its pod recovers. */
  private isOutOfWindow(pod: string) {
    const { world } = this;
    if (this.facts.of(pod).serves.since > (this.begunAt.get(pod) ?? Infinity) - RACE_MS) return false;
    const exempt = world.events.findLast(({ reason }) => reason === 'RunStarted' || reason === 'RollingBack');
    return world.isBeforeWindow && !/rollback|Rolling back/.test(exempt?.message ?? '');
  }

  private checkSoak(pod: string, set: Json, together: string[]) {
    const image = plainImageOf(set);
    const others = slotsOf(set).filter((other) => other !== pod && this.sacrificed.has(other));
    const updated = others.filter((other) => unmirrored(this.cluster.kubelet.lives.get(other)?.image ?? '') === image);
    if (updated.length > 0 && isBad(image))
      this.world.violate('promise 3', `${image} had failed on ${updated[0]}, and ${pod} was given it too`);
    const last = [...this.sacrificed].findLast((other) => updated.includes(other) && !together.includes(other));
    const life = last && this.cluster.kubelet.lives.get(last);
    const soak = Math.max(this.world.limit('minReady'), this.world.minReadyMs);
    if (life && this.world.now - life.bornAt < soak && this.replaced.has(life.name))
      this.world.violate('promise 3', `${pod} was replaced before ${last} had soaked`);
    this.sacrificed.add(pod);
  }
}
