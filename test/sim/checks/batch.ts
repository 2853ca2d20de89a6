// Promise 1 with `rollout.maxUnavailable`: which pods may be away together.
import { setOf } from '../model/objects.js';
import type { World } from '../world.js';
import type { Excuse } from './excuses.js';

export class Batch {
  /** By pod: the UID that a step of this attempt has taken. */
  private readonly taken = new Map<string, string>();
  /** By pod: the UID that it had when its step began, until the step has taken it. */
  private readonly announced = new Map<string, string | undefined>();
  /** The pods taken whose step has not been said to be over. */
  private readonly inHand = new Set<string>();
  /** Sets in which a pod of this attempt has soaked. */
  private readonly proven = new Set<string>();

  constructor(private readonly world: World) {
    world.cluster.on('changed', () => this.noteSoaks());
    world.cluster.api.listeners.push(({ kind, name, before }) => {
      if (kind === 'leases' && !before) this.reset(name.replace('dbops-lock-', ''));
    });
  }

  announce(pod: string) {
    this.announced.set(pod, this.world.cluster.kubelet.lives.get(pod)?.uid);
  }

  /** With no `uid`: someone else may have deleted the pod just as its step was about to, and the step goes on. */
  join(pod: string, uid = this.announced.get(pod)) {
    if (this.limit === 1 || !uid) return;
    this.announced.delete(pod);
    this.taken.set(pod, uid);
    this.inHand.add(pod);
  }

  leave(pod: string) {
    this.inHand.delete(pod);
  }

  reset(set: string) {
    this.proven.delete(set);
    for (const pods of [this.taken, this.inHand])
      for (const pod of pods.keys()) if (setOf(pod) === set) pods.delete(pod);
  }

  /** Judges the taking of a pod that serves. Returns the other pods of its batch, which need not carry load. */
  check(pod: string, always?: Excuse) {
    const { world } = this;
    const { facts, cluster } = world;
    this.noteSoaks();
    const others = [...this.inHand].filter((other) => other !== pod && setOf(other) === setOf(pod));
    const away = others.filter((other) => !this.hasSoaked(other) || !facts.of(other).serves.holds);
    if (away.length === 0) return away;
    const complain = (why: string) =>
      world.judge('promise 1', `${pod} was replaced beside ${away.join(' and ')}, ${why}`, always);

    if (away.length >= this.limit) complain(`with maxUnavailable at ${this.limit}`);
    if (!this.proven.has(setOf(pod))) complain('before the first pod had soaked');
    if (cluster.setup.management !== 'Parallel') complain('under OrderedReady');
    for (const { name, voters } of cluster.database.groups)
      if (voters.includes(pod) && away.some((other) => voters.includes(other))) complain(`two of the ${name}`);
    return away;
  }

  private get limit(): number {
    return this.world.policy.rollout?.maxUnavailable ?? 1;
  }

  private hasSoaked(pod: string) {
    const { world } = this;
    const life = world.cluster.kubelet.lives.get(pod);
    const soak = Math.max(world.limit('minReady'), world.minReadyMs);
    return !!life?.ready && life.uid !== this.taken.get(pod) && world.now - life.readyChangedAt >= soak;
  }

  private noteSoaks() {
    for (const pod of this.taken.keys()) if (this.hasSoaked(pod)) this.proven.add(setOf(pod));
  }
}
