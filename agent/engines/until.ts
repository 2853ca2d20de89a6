import { setTimeout as sleep } from 'node:timers/promises';

/** Asks again and again, and says whether the answer was yes in time. */
export async function until(withinMs: number, check: () => Promise<boolean>, pauseMs = 20): Promise<boolean> {
  const deadline = performance.now() + withinMs;
  while (!(await check())) {
    if (performance.now() > deadline) return false;
    await sleep(pauseMs);
  }
  return true;
}
