import type { LastRoll } from '../../shared/run/state.js';
import { outdated, type Seen } from './observation.js';
import { holdBack } from './pin.js';
import type { Action } from './turn.js';

/** The last run did not succeed, and nobody has changed the template since. */
export const isHalted = ({ set }: Seen, last: LastRoll | undefined): last is LastRoll =>
  last !== undefined && last.result !== 'succeeded' && last.target === set.hash;

/** A rollback has at least shown that the template works. */
export const isUnproven = (obs: Seen, last: LastRoll | undefined): boolean =>
  isHalted(obs, last) && last.result !== 'rolled-back';

/** The care of the pin while no rollout is under way. */
export function keepPin(obs: Seen, last: LastRoll | undefined): Action | undefined {
  const { set } = obs;
  // A repair never outlasts its run, so this OnDelete is the owner's new choice.
  if (set.partition === undefined) return set.pinned ? { kind: 'forget-strategy' } : undefined;
  if (!set.observed || !(set.adopted || set.pinned)) return undefined;
  if (!set.adopted) {
    // With a pod outdated, Kubernetes would roll it undrained, and on a revision that may be why the run halted.
    if (!isUnproven(obs, last) && outdated(obs).length === 0) return { kind: 'unpin' };
  }
  return holdBack(obs, set.updateRevision);
}

/** Whether the agent should roll a change that someone else has made. A halt sticks. */
export const wantsAutoRun = (obs: Seen, last: LastRoll | undefined): boolean =>
  obs.set.adopted &&
  obs.set.observed &&
  outdated(obs).length > 0 &&
  !isHalted(obs, last) &&
  !obs.spent.includes(obs.set.hash);
