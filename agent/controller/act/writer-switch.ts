// Gives the proxies their orders. Where one moves a single writer, no two members take writes at any moment.
import type { ProxyOrder } from '../../core/model/turn.js';
import type { Observer } from '../observe/observer.js';
import { callEach, type ProxyPod } from '../observe/proxy-pods.js';
import type { Executor, Snapshot } from './executor.js';

async function podsWhoseWriterMoves({ proxies, backend }: Observer, orders: ProxyOrder[]): Promise<ProxyPod[]> {
  const moving = new Set<ProxyPod>();
  const single = proxies.all().filter(({ proxy }) => proxy.singleWriter);
  await callEach(single, async (at) => {
    for (const { verb, pod } of orders.filter(({ proxy }) => proxy === at.key))
      if (await at.proxy.singleWriter?.wouldMove(at.pod, verb, backend(pod))) moving.add(at);
  });
  return [...moving];
}

/** True if any took effect. A pause ends by itself, so an agent that dies in between leaves no client waiting. */
export async function giveOrders(
  { warn }: Executor,
  observer: Observer,
  { set, policy }: Snapshot,
  orders: ProxyOrder[],
): Promise<boolean> {
  const { proxies, database, backend } = observer;
  const mayMove = orders.length > 0 && proxies.all().some(({ proxy }) => proxy.singleWriter);
  const moving = mayMove ? await podsWhoseWriterMoves(observer, orders) : [];
  if (moving.length === 0) return proxies.order(orders, backend);

  const included = orders.filter(({ verb }) => verb === 'include').map(({ pod }) => backend(pod));
  await callEach(moving, async ({ proxy, pod }) => proxy.singleWriter?.prepare(pod));
  try {
    const refusals = await callEach(moving, async ({ proxy, pod }) => proxy.singleWriter?.suspend(pod));
    const ordered = await proxies.order(orders, backend);
    refusals.push(
      ...(await callEach(moving, async ({ proxy, pod }) => proxy.singleWriter?.closeOthers(pod, included))),
    );
    if (refusals.length > 0) {
      const message = `Two members may take writes for a moment, since the switch failed at ${refusals.join('; ')}`;
      warn('WriterSwitchFailed', message);
    }
    if (set) await (await database.engine(set, policy.engine))?.awaitApplied?.(database.subject(set));
    return ordered;
  } finally {
    await callEach(moving, async ({ proxy, pod }) => proxy.singleWriter?.resume(pod));
  }
}
