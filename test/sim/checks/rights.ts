// Whether the agent may write to a set at all: promise 7, and what follows `release --offline`.
import type { Change, Json } from '../model/api-server.js';
import { imageOf, partitionOf } from '../model/objects.js';
import type { World } from '../world.js';

/** While the watches are stale, a run sees a change only at its next fresh read. */
const REREAD_MS = 5000;

const hasProof = (set: Json) => Object.keys(set.metadata.annotations ?? {}).some((key) => key.startsWith('proof.'));

export class Rights {
  private readonly authorised = new Set<string>();
  /** Sets that `release --offline` has taken from the agent, until a person starts a run. */
  readonly withdrawn = new Set<string>();
  /** Those of them whose template has changed since the agent last saw them before that. */
  private readonly rewritten = new Set<string>();
  /** By set: the template that admission left when the agent removed a proof. */
  private readonly provedOn = new Map<string, Json>();
  private readonly templateChangedAt = new Map<string, number>();

  constructor(private readonly world: World) {}

  /** RBAC lets only someone who may patch the set create such a Role. */
  onRoleWrite({ by, after }: Change) {
    if (by === 'ann' && after) this.authorised.add(after.rules[0].resourceNames[0]);
  }

  onSetWrite({ by, name, before, after }: Change) {
    const annotations = after?.metadata.annotations ?? {};
    if (by === 'ann' || annotations['dbops.dev/policy']) this.authorised.add(name);
    if (by === 'release') this.withdrawn.add(name);
    if (before && after && imageOf(before.spec.template) !== imageOf(after.spec.template))
      this.templateChangedAt.set(name, this.world.now);
    if (by === 'release') this.rewritten[this.hasUnseenTemplate(name) ? 'add' : 'delete'](name);
    if (by === 'helm' && before?.spec.template !== after?.spec.template) this.rewritten.add(name);
    const mark = annotations['dbops.dev/run'];
    if (by === 'ann' && (!before || mark !== before.metadata.annotations?.['dbops.dev/run']))
      this.withdrawn.delete(name);
    if (by !== 'agent' || !before || before.spec === after?.spec) return;
    if (!this.authorised.has(name))
      this.world.violate('promise 7', `the agent changed ${name}, which nobody with the right had asked for`);
    // A deletion of the set is left out: it cannot be made to fail by the release's write.
    if (!after || !this.withdrawn.has(name)) return;
    // A person has asked for a new run. Admission may rewrite the template in the write that reserves it, which then pins too.
    if (mark?.endsWith(':reserved') && mark !== before.metadata.annotations?.['dbops.dev/run']) return;
    // The same holds for the write that removes that person's proof of rights, and for the pin that must then follow it.
    const rewrites = imageOf(before.spec.template) !== imageOf(after.spec.template);
    if (rewrites && hasProof(before) && !hasProof(after)) return void this.provedOn.set(name, after.spec.template);
    if (this.provedOn.get(name) === before.spec.template && partitionOf(after) > partitionOf(before)) return;
    // Until the lock is gone too, the release's write could be anyone's. The agent may pin again, and must then undo that.
    // A template that someone writes just then is pinned even before the lock is read.
    const unsure = this.world.cluster.api.get('leases', `dbops-lock-${name}`) ?? this.rewritten.has(name);
    const undecided = unsure && partitionOf(after) > partitionOf(before);
    const unpins = before.metadata.annotations?.['dbops.dev/strategy'] && !annotations['dbops.dev/strategy'];
    if (!undecided && !unpins) this.world.violate('released', `the agent changed ${name} after the release`);
  }

  private hasUnseenTemplate(set: string) {
    const { facts, network, now } = this.world;
    const changedAt = this.templateChangedAt.get(set) ?? 0;
    return !!facts.unseen(changedAt) || (now < network.staleUntil && now - changedAt < REREAD_MS);
  }
}
