import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Namespace } from './namespace.js';
import { waitFor } from './wait.js';

const LONGEST_RUN_MS = 15 * 60_000;

export interface Writes {
  acknowledged: number;
  /** Why each failed write failed. */
  failed: string[];
  /** Acknowledged writes that some member does not have. */
  lost: number;
  slowestMs: number;
}

/** A database's own client, and a way to read each member directly. */
export interface Store {
  /** `writer` counts from 0, for a store that gives each a connection. */
  write(key: string, writer: number): Promise<unknown>;
  /** The keys with this prefix on each member, once each has caught up. */
  readBack(prefix: string): Promise<string[][]>;
  close(): unknown;
}

export interface Pace {
  writers?: number;
  /** Each writer's rest between writes. */
  pauseMs?: number;
}

/** Writers that add no retry to their client's own. `abandon` ends them with no verdict. */
export async function startLoad(store: Store, { writers = 4, pauseMs = 50 }: Pace = {}) {
  const prefix = randomUUID();
  const acknowledged: string[] = [];
  const failed: string[] = [];
  let slowestMs = 0;
  let deadline = Date.now() + LONGEST_RUN_MS;

  async function write(writer: number) {
    for (let count = 0; Date.now() < deadline; count++) {
      const key = `${prefix}/${writer}/${count}`;
      const start = performance.now();
      await store.write(key, writer).then(
        () => acknowledged.push(key),
        (error) => failed.push(`${new Date().toISOString()} ${error.message}`),
      );
      slowestMs = Math.max(slowestMs, performance.now() - start);
      await sleep(pauseMs);
    }
  }

  // kube-proxy routes a new Service a moment after its pods are Ready.
  await waitFor('a first write', async () => {
    const key = `${prefix}/${randomUUID()}`;
    await store.write(key, 0);
    return acknowledged.push(key);
  });
  const running = Promise.all(Array.from({ length: writers }, (_, writer) => write(writer)));
  /** Resolves once more writes have been acknowledged. */
  const flowing = () => {
    const goal = acknowledged.length + 2 * writers;
    return waitFor('writes to flow', () => acknowledged.length >= goal, { interval: 20 });
  };
  await flowing();

  return {
    flowing,
    abandon() {
      deadline = 0;
      return store.close();
    },
    /** Stops, then reads every acknowledged write back from every member, which must all be up. */
    async stop(): Promise<Writes> {
      deadline = 0;
      await running;
      const copies = (await store.readBack(prefix)).map((keys) => new Set(keys));
      await store.close();
      const lost = acknowledged.filter((key) => copies.some((copy) => !copy.has(key))).length;
      return { acknowledged: acknowledged.length, failed, lost, slowestMs };
    },
  };
}

/** A load that ends with the namespace at the latest. */
export async function startLoadIn(ns: Namespace, store: Store, pace?: Pace) {
  const load = await startLoad(store, pace);
  ns.defer(() => load.abandon());
  return load;
}
