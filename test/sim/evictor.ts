// `kubectl drain`, and the API server's call to the webhook on its behalf.
import type { World } from './world.js';

/** After this, the API server ignores the webhook. */
const WEBHOOK_MS = 10_000;

/** What the eviction waits for. An agent that does not answer lets it by. */
function askWebhook(world: World, pod: string) {
  const { leading, cluster, options } = world;
  const judge = options.admission && leading?.alive && leading.frozenUntil <= world.now && leading.service?.judge;
  if (!judge) return undefined;
  return new Promise<{ waitsFor?: string; judged: boolean }>((resolve) => {
    const timer = cluster.time.after(WEBHOOK_MS, () => resolve({ judged: false }));
    void judge({ pod, by: 'drainer' }).then((waitsFor) => {
      timer.run = undefined;
      resolve({ waitsFor, judged: true });
    });
  });
}

/** Asks for the pod's eviction until it is granted or gone, or `ms` have passed. */
export async function drain(world: World, pod: string, ms: number, retryMs = world.options.admission ? 500 : 70) {
  const { cluster } = world;
  const uidNow = () => cluster.api.get('pods', pod)?.metadata.uid;
  const [uid, until] = [uidNow(), world.now + ms];
  const refusals: string[] = [];
  world.asking++;
  let evicted = false;
  while (uid && uidNow() === uid) {
    const askedAt = world.now;
    const call = askWebhook(world, pod);
    const { waitsFor, judged } = (call && (await call)) ?? { judged: false };
    if (waitsFor) refusals.push(waitsFor);
    evicted = !waitsFor && uidNow() === uid && cluster.disruption.evict(pod);
    if (evicted && judged) world.evictions.check(pod, askedAt, until - ms);
    cluster.react();
    if (evicted || world.now >= until) break;
    await new Promise<void>((resolve) => cluster.after(retryMs, resolve));
  }
  world.asking--;
  return { evicted, refusals };
}
