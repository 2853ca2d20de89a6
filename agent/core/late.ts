// Proxies take no preconditions, so an order that got no answer may arrive after the one that undoes it.
import type { Exclusion } from '../../shared/run/state.js';
import { due, warn, type AnyTurn } from './turn.js';

/** How long such an order is looked out for. It is bounded, since a person's own exclusion would look the same. */
const LATE_MS = 60_000;
/** The same, while the agent is away or a proxy cannot be read. */
const LATEST_MS = 600_000;

/** Called as the journal forgets exclusions or a hold that it has seen undone. */
export function lookOutFor({ obs, run, now }: AnyTurn, undone: { excluded?: Exclusion[]; hold?: boolean }): void {
  const { unansweredAt = -Infinity } = obs;
  const { excluded = [], hold = false } = undone;
  if (now >= unansweredAt + LATE_MS || (excluded.length === 0 && !hold)) return;
  const earlier = (run.late?.excluded ?? []).filter(({ pod }) => !excluded.some((entry) => entry.pod === pod));
  run.late = {
    since: Math.max(unansweredAt, run.late?.since ?? 0),
    excluded: [...earlier, ...excluded.map(({ pod, ip, foreign }) => ({ pod, ip, foreign }))],
    hold: hold || run.late?.hold === true,
  };
}

/** Puts an order that has arrived late back into the journal, so that it is undone like any other. */
export function reclaimLateOrders(t: AnyTurn): void {
  const { obs, run, now } = t;
  if (run.late && now >= run.late.since + LATEST_MS) run.late = undefined;
  if (!run.late) return;
  for (const entry of run.late.excluded) {
    const { pod, foreign } = entry;
    const at = obs.proxies.find(({ key, backends }) => backends[pod]?.excluded && !foreign.includes(key));
    if (!at || run.excluded.some((known) => known.pod === pod)) continue;
    warn(t, 'LateOrder', `An order to exclude ${pod} has reached ${at.label} late, and is undone`, { pod });
    run.excluded.push({ ...entry });
  }
  const holder = run.late.hold && !run.hold && !obs.heldFor ? obs.proxies.find(({ held }) => held) : undefined;
  if (holder) {
    warn(t, 'LateOrder', `An order to hold requests has reached ${holder.label} late, and is undone`);
    run.hold = { since: now };
  }
  const read = !(run.late.hold && obs.heldFor) && obs.proxies.every(({ gone, error }) => gone || error === undefined);
  if (read && now >= due(t, run.late.since, LATE_MS)) run.late = undefined;
}
