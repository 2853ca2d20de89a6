// Promise 1 with `rollout.maxUnavailable`: which pods may be away together.
import { imageOf, setOf } from '../model/objects.js';
import type { World } from '../world.js';
import type { Excuse } from './excuses.js';

export class Batch {
  /** By pod: the UID that a step of this attempt has taken. */
  private readonly taken = new Map<string, string>();
  /** By pod: the UID that it had when its step began, until the step has taken it. */
  private readonly announced = new Map<string, string | undefined>();
  /** The pods taken whose step has not been said to be over. */
  private readonly inHand = new Set<string>();
  /** By UID: those of them that have soaked. */
  private readonly soaked = new Set<string>();
  /** By set: the images on which a pod of this run has soaked. */
  private readonly proven = new Map<string, string[]>();

  constructor(private readonly world: World) {
    world.cluster.on('changed', () => this.noteSoaks());
    world.cluster.api.listeners.push(({ kind, name, before }) => {
      if (kind !== 'leases' || before) return;
      const set = name.replace('dbops-lock-', '');
      this.proven.delete(set);
      this.disband(set);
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

  disband(set: string) {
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
    const image = imageOf(cluster.api.get('statefulsets', setOf(pod)).spec.template);
    if (!this.proven.get(setOf(pod))?.includes(image)) complain('before the first pod had soaked');
    if (cluster.setup.management !== 'Parallel') complain('under OrderedReady');
    for (const { name, voters } of cluster.database.groups)
      if (voters.includes(pod) && away.some((other) => voters.includes(other))) complain(`two of the ${name}`);
    return away;
  }

  private get limit(): number {
    return this.world.policy.rollout?.maxUnavailable ?? 1;
  }

  private hasSoaked(pod: string) {
    return this.soaked.has(this.world.cluster.kubelet.lives.get(pod)?.uid ?? '');
  }

  private noteSoaks() {
    const { world } = this;
    const soak = Math.max(world.limit('minReady'), world.minReadyMs);
    for (const [pod, taken] of this.taken) {
      const life = world.cluster.kubelet.lives.get(pod);
      if (!life?.ready || life.uid === taken || this.hasSoaked(pod) || world.now - life.readyChangedAt < soak) continue;
      this.soaked.add(life.uid);
      this.proven.set(setOf(pod), [...(this.proven.get(setOf(pod)) ?? []), life.image]);
    }
  }
}
