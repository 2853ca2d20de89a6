import type { Clock } from '../../shared/clock.js';
import { hasStatus, type Kind, type Kube, type Objects } from '../../shared/kube/api.js';
import { nameOf, selectorOf, selects } from '../../shared/statefulset.js';

/** With pages of 100, the agent's memory peaks 40 MiB higher in a crowded namespace. */
const PAGE_SIZE = 25;
/** After a watch that has lasted this long, the back-off starts anew. */
const STEADY_MS = 30_000;

const versionOf = (object: { metadata?: { resourceVersion?: string } }): number =>
  Number(object.metadata?.resourceVersion ?? 0);

/**
 * A cache of the objects of one kind. Fresh reads and the agent's own writes are stored ahead of the watch, and an
 * older version never replaces a newer one.
 */
export class Store<K extends Kind> {
  private readonly objects = new Map<string, Objects[K]>();
  /** Objects known to be gone by a version that the watch has yet to reach. */
  private readonly gone = new Map<string, number>();
  /** The resourceVersion that the watch has reached. */
  private watched = 0;
  /** What `all` returns, until the next change. */
  private listed?: Objects[K][];

  constructor(
    private readonly kube: Kube,
    private readonly kind: K,
    /** Called with an object that is new or gone, and with both versions of one that has changed. */
    private readonly changed: (object: Objects[K], before?: Objects[K]) => void,
    /** What is kept of each object. */
    private readonly trim: (object: Objects[K]) => Objects[K] = (object) => object,
  ) {}

  get(name: string): Objects[K] | undefined {
    return this.objects.get(name);
  }

  all(): Objects[K][] {
    return (this.listed ??= [...this.objects.values()]);
  }

  /** Stores what a read or a write has returned. */
  put(object: Objects[K]): Objects[K] {
    this.offer(this.trim(object));
    return object;
  }

  /** Records that the object did not exist at `version`, or has just been deleted. */
  drop(name: string, version?: number): void {
    const known = this.objects.get(name);
    if (!known || versionOf(known) > (version ?? Infinity)) return;
    this.gone.set(name, version ?? versionOf(known));
    this.objects.delete(name);
    this.listed = undefined;
    this.changed(known);
  }

  async read(name: string): Promise<Objects[K] | undefined> {
    const known = this.objects.get(name);
    const object = await this.kube.get(this.kind, name);
    if (object) this.put(object);
    else if (known) this.drop(name, versionOf(known));
    return this.objects.get(name);
  }

  /** Reads afresh all objects that have these labels, and the label `key` with any value. */
  async refresh(labels: Record<string, string> = {}, key?: string): Promise<number> {
    const selector = [selectorOf(labels), key].filter(Boolean).join(',') || undefined;
    const list = await this.kube.list(this.kind, selector, { pageSize: PAGE_SIZE, trim: this.trim });
    const scope = { matchLabels: labels, matchExpressions: key ? [{ key, operator: 'Exists' }] : [] };
    const version = Number(list.resourceVersion);
    const names = new Set(list.items.map(nameOf));
    for (const known of this.all()) {
      if (!names.has(nameOf(known)) && selects(scope, known.metadata?.labels)) this.drop(nameOf(known), version);
    }
    for (const object of list.items) this.offer(object);
    return version;
  }

  async sync(): Promise<void> {
    this.advance(await this.refresh());
  }

  /** Follows the cluster until the signal fires, starting from `sync`. */
  async follow(clock: Clock, signal: AbortSignal, failed: (error: unknown) => void): Promise<void> {
    for (let failures = 0; !signal.aborted;) {
      const started = clock.now();
      try {
        if (failures > 0) await this.sync();
        for await (const { type, object } of this.kube.watch(this.kind, String(this.watched), signal)) {
          if (type === 'DELETED') this.drop(nameOf(object), versionOf(object));
          else if (type !== 'BOOKMARK') this.keep(this.trim(object));
          this.advance(versionOf(object));
        }
        failures = 0;
        // A server that ends each watch at once must not be asked in a tight loop.
        await clock.sleep(Math.max(0, started + 250 - clock.now()), signal);
      } catch (error) {
        if (!hasStatus(error, 410)) failed(error);
        if (clock.now() - started > STEADY_MS) failures = 0;
        await clock.sleep(Math.min(5000, 100 * 2 ** failures++), signal);
      }
    }
  }

  /** Whether `object` holds more than `known`, which is of the same version. */
  protected completes?(known: Objects[K], object: Objects[K]): boolean;

  private offer(object: Objects[K]): void {
    const known = this.objects.get(nameOf(object));
    if (known && versionOf(known) === versionOf(object) && this.completes?.(known, object)) {
      this.objects.set(nameOf(object), object);
      this.listed = undefined;
    } else if (versionOf(object) > this.watched) {
      this.keep(object);
    }
  }

  private keep(object: Objects[K]): void {
    const name = nameOf(object);
    const known = this.objects.get(name);
    if (versionOf(object) <= Math.max(known ? versionOf(known) : 0, this.gone.get(name) ?? 0)) return;
    this.objects.set(name, object);
    this.listed = undefined;
    this.changed(object, known);
  }

  private advance(version: number): void {
    this.watched = Math.max(this.watched, version);
    for (const [name, at] of this.gone) if (at <= this.watched) this.gone.delete(name);
  }
}
