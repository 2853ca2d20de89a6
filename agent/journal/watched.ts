// What is known of the Secrets and ConfigMaps in `rollout.restartOn`. Pure.
import * as z from 'zod';
import { time } from '../../shared/run/record.js';
import { isSameJson } from '../../shared/same-json.js';

/** By title, such as "Secret tls": a keyed hash of the data. */
const digests = z.record(z.string(), z.string());
export type Digests = z.infer<typeof digests>;

export const watched = z.object({
  digests,
  /** A change that pods have yet to be restarted for. */
  change: z
    .object({
      /** When the data last changed. */
      at: time,
      titles: z.array(z.string()),
      /** The UIDs of the pods that were there by then. */
      pods: z.array(z.string()),
      /** What all of those pods started with, if that is known. */
      before: digests.optional(),
      /** The run that is about to restart them. */
      run: z.string().optional(),
    })
    .optional(),
});
export type WatchedData = z.infer<typeof watched>;

/** An object that is seen for the first time has not changed. Nor has one that is changed back before any pod started. */
export function trackChanges(
  known: WatchedData | undefined,
  current: Digests,
  pods: string[],
  at: number,
): WatchedData {
  const { digests: last = {}, change } = known ?? {};
  const titles = Object.keys(current).filter((title) => title in last && last[title] !== current[title]);
  if (titles.length === 0) return { digests: current, change };
  const noPodIsNew = change && pods.every((uid) => change.pods.includes(uid));
  const before = change ? (noPodIsNew ? change.before : undefined) : last;
  if (before && isSameJson(before, current)) return { digests: current };
  return {
    digests: current,
    change: { at, titles: [...new Set([...(change?.titles ?? []), ...titles])], pods, before },
  };
}
