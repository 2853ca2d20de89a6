import { Watch } from '@kubernetes/client-node';
import { setTimeout as sleep } from 'node:timers/promises';
import { VERSIONS } from '../lab/versions.js';
import { adminConfig, isReady, resourcePath } from './api.js';
import type { Namespace } from './namespace.js';
import { waitFor } from './wait.js';

/** One pod from creation to deletion. Times are when the watch saw each change. */
export interface PodLife {
  name: string;
  uid: string;
  revision: string;
  /** There before the watch began. */
  original: boolean;
  createdAt: number;
  /** One of its containers has been started. */
  ran: boolean;
  ready: boolean;
  readyAt?: number;
  terminatingAt?: number;
}

/**
 * Kubernetes 1.29's StatefulSet controller deletes an ended pod by name, again and again, and can hit the successor that it
 * has just created, also under kubectl's own rollout. The kubelet may still start that pod, but it never serves, and the
 * next one has the same revision. So it is no replacement.
 */
export function withoutMisfires(lives: PodLife[]) {
  return lives.filter(({ name, revision, original, createdAt, readyAt, terminatingAt = Infinity }, at) => {
    const next = lives.slice(at + 1).find((other) => other.name === name);
    return original || readyAt !== undefined || terminatingAt - createdAt >= 500 || next?.revision !== revision;
  });
}

/** Records what happens to the matching pods, from the API server's own account. */
export async function watchPods(ns: Namespace, selector: string) {
  const lives = new Map<string, PodLife>();
  const versions = new Map<string, number>();
  const list = () => ns.get(`pods?labelSelector=${encodeURIComponent(selector)}`);
  let mostDown = 0;
  let started = false;
  let stopped = false;
  let request: AbortController | undefined;

  function see(pod, gone = false) {
    const { name, uid, labels, deletionTimestamp, resourceVersion } = pod.metadata;
    const now = Date.now();
    const revision = labels['controller-revision-hash'];
    const life: PodLife = lives.get(uid) ?? {
      name,
      uid,
      revision,
      original: !started,
      createdAt: now,
      ran: false,
      ready: false,
    };
    lives.set(uid, life);
    versions.set(uid, Number(resourceVersion));
    const containers = [...(pod.status.initContainerStatuses ?? []), ...(pod.status.containerStatuses ?? [])];
    life.ran ||= containers.some(({ containerID }) => containerID);
    life.ready = !gone && isReady(pod);
    if (life.ready) life.readyAt ??= now;
    if (gone || deletionTimestamp) life.terminatingAt ??= now;
    const all = [...lives.values()];
    const down = new Set(all.map((one) => one.name)).size - all.filter((one) => one.ready).length;
    mostDown = Math.max(mostDown, down);
  }

  async function resync(): Promise<string> {
    const { items, metadata } = await list();
    for (const life of lives.values()) {
      if (!items.some((pod) => pod.metadata.uid === life.uid)) life.ready = false;
    }
    for (const pod of items) see(pod);
    return metadata.resourceVersion;
  }

  async function follow(resourceVersion: string) {
    while (!stopped) {
      let expired = false;
      await new Promise((ended) => {
        const onEvent = (type: string, pod) => {
          if (type === 'ERROR') return void (expired = true);
          resourceVersion = pod.metadata.resourceVersion;
          see(pod, type === 'DELETED');
        };
        new Watch(adminConfig())
          .watch(resourcePath(ns.name, 'pods'), { labelSelector: selector, resourceVersion }, onEvent, ended)
          .then((controller) => (stopped ? controller.abort() : (request = controller)), ended);
      });
      await sleep(200);
      // A restarted API server has forgotten the old version. While it is away, the next round tries again.
      if (expired) resourceVersion = await resync().catch(() => resourceVersion);
    }
  }

  const abort = () => {
    stopped = true;
    request?.abort();
  };
  const version = await resync();
  started = true;
  void follow(version);
  ns.defer(abort);

  const counted = () => (VERSIONS === 'older' ? withoutMisfires([...lives.values()]) : [...lives.values()]);
  const seen = () => ({
    lives: counted(),
    /** The name of each new pod, in order of creation. */
    replaced: counted()
      .filter((life) => !life.original)
      .map((life) => life.name),
    /** The most names that had no Ready pod at one moment. */
    mostDown,
  });
  return {
    seen,
    /** Catches up with the present, then ends. */
    async stop() {
      const { items } = await list();
      await waitFor('the watch to catch up', () =>
        items.every(({ metadata }) => (versions.get(metadata.uid) ?? 0) >= Number(metadata.resourceVersion)),
      );
      abort();
      return seen();
    },
  };
}
