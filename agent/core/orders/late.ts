// Proxies take no preconditions, so an order that got no answer may arrive after the one that undoes it.
import { isOwnExclusion, type Exclusion } from '../model/memory.js';
import { allProxies } from '../model/observation.js';
import { expiresAt, warn, type Turn } from '../model/turn.js';

/** How long such an order is watched for. It is bounded, since a person's own exclusion would look the same. */
const WATCH_MS = 60_000;
/** The limit on that, however long the agent is away or a proxy cannot be read. */
const MAX_WATCH_MS = 600_000;

/** Adds the proxies of `more` to the entry for its pod. */
function merge(exclusions: Exclusion[], more: Exclusion): void {
  const known = exclusions.find(({ pod }) => pod === more.pod);
  if (known) known.at = { ...known.at, ...more.at };
  else exclusions.push(more);
}

/** Called as an order is seen undone. If any order has lately gone unanswered, this one may yet arrive again. */
export function watchForLateCopy(t: Turn, undone: { exclusion: Exclusion } | { holdAt: string[] }): void {
  const { unansweredAt = -Infinity } = t.obs;
  if (t.now >= unansweredAt + WATCH_MS) return;
  const late = (t.memory.orders.late ??= { since: unansweredAt, exclusions: [], holdAt: [] });
  late.since = Math.max(late.since, unansweredAt);
  if ('exclusion' in undone) merge(late.exclusions, undone.exclusion);
  else late.holdAt = [...new Set([...late.holdAt, ...undone.holdAt])];
}

/** Records an order that has arrived late as outstanding again, so that it is undone like any other. */
export function reclaimLateOrders(t: Turn): void {
  const { obs, run, now } = t;
  const { orders } = t.memory;
  if (orders.late && now >= orders.late.since + MAX_WATCH_MS) orders.late = undefined;
  const { late } = orders;
  if (!late) return;
  const proxies = allProxies(obs);
  for (const entry of late.exclusions) {
    const { pod, ip, otherIps, at } = entry;
    for (const proxy of proxies) {
      const outstanding = orders.exclusions.some((known) => known.pod === pod && proxy.proxyId in known.at);
      if (outstanding || !proxy.backends[pod]?.excluded || !isOwnExclusion(entry, proxy)) continue;
      warn(t, 'LateOrder', `An order to exclude ${pod} has reached ${proxy.label} late, and is undone`, { pod });
      merge(orders.exclusions, { pod, ip, otherIps, at: { [proxy.proxyId]: at[proxy.proxyId] ?? [] } });
    }
  }
  const holder = proxies.find(({ held, proxyId }) => held && late.holdAt.includes(proxyId));
  if (holder && !orders.hold && !obs.heldFor) {
    warn(t, 'LateOrder', `An order to hold requests has reached ${holder.label} late, and is undone`);
    orders.hold = { since: now, at: late.holdAt, engine: run.policy.engine };
  }
  const hidden = late.holdAt.length > 0 && obs.heldFor;
  const seenAll = !hidden && proxies.every(({ gone, error }) => gone || error === undefined);
  if (seenAll && now >= expiresAt(t, late.since, WATCH_MS)) orders.late = undefined;
}
