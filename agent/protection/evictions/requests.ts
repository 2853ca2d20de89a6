// The evictions that are being asked for, in memory: an evictor that still wants one asks again.
import type { Clock } from '../../../shared/clock.js';
import type { EvictionView } from '../../core/model/observation.js';
import type { EvictionAnswer } from '../../core/states/evicting.js';

/** How long a request is kept open, so that most pass at the first try. It is below the webhook's time-out. */
export const OPEN_MS = 8000;
/** An evictor that has been silent for this long has given up. */
const GIVEN_UP_MS = 30_000;
/** An evictor that asks seldom must still reach the time limit, so the time that it has been held is kept for this long. */
const FORGET_MS = 3600_000;

interface EvictionRequest {
  set: string;
  uid: string;
  by: string;
  /** How long in all dbops may hold up an eviction that the budgets allow. */
  limitMs: number;
  budgetsAllow: boolean;
}

interface Tracked extends EvictionRequest {
  askedAt: number;
  answeredAt: number;
  heldMs: number;
  waitsFor: string;
  /** Answers each request that is open: true lets it through. */
  open: Set<(passes: boolean) => void>;
}

export class EvictionRequests {
  /** Called with the set's name at each request. */
  onChange: (set: string) => void = () => undefined;
  /** By the pod's UID. */
  private readonly tracked = new Map<string, Tracked>();

  constructor(private readonly clock: Clock) {}

  /** Resolves with what the eviction waits for, or with nothing if it may go on to the budget. It needs no worker for that. */
  async ask(request: EvictionRequest): Promise<string | undefined> {
    const entry = this.track(request);
    const answered = new AbortController();
    let passes = false;
    const answer = (verdict: boolean): void => {
      passes = verdict;
      answered.abort('answered');
    };
    entry.open.add(answer);
    this.onChange(request.set);
    await this.clock.sleep(OPEN_MS, answered.signal);
    entry.open.delete(answer);
    entry.answeredAt = this.clock.now();
    return passes || entry.heldMs >= entry.limitMs ? undefined : entry.waitsFor;
  }

  /** Those that the evictor has not given up. Without `set`, those of every set. */
  pending(set?: string): EvictionView[] {
    const now = this.clock.now();
    return [...this.tracked.values()]
      .filter(
        (entry) => (set ?? entry.set) === entry.set && (entry.open.size > 0 || now < entry.answeredAt + GIVEN_UP_MS),
      )
      .map(({ uid, by, open }) => ({ uid, by, awaitsAnswer: open.size > 0 }));
  }

  /** Lets the open requests through. If the budget refuses them, the evictor asks again. */
  admit(uid: string): void {
    this.settle(uid, true);
  }

  answer({ uid, waitsFor, keepOpen }: EvictionAnswer): void {
    const entry = this.tracked.get(uid);
    if (entry && waitsFor !== undefined) entry.waitsFor = waitsFor;
    if (!keepOpen) this.settle(uid, waitsFor === undefined);
    if (waitsFor === undefined) this.tracked.delete(uid);
  }

  private settle(uid: string, passes: boolean): void {
    const entry = this.tracked.get(uid);
    if (!entry?.open.size) return;
    for (const answer of entry.open) answer(passes);
    entry.open.clear();
    entry.answeredAt = this.clock.now();
  }

  private track(request: EvictionRequest): Tracked {
    const now = this.clock.now();
    for (const [uid, { askedAt }] of this.tracked) if (now > askedAt + FORGET_MS) this.tracked.delete(uid);
    const known = this.tracked.get(request.uid);
    // While a budget would refuse the eviction anyway, it is not dbops that holds it up.
    const held = known?.budgetsAllow ? Math.min(now - known.askedAt, OPEN_MS + GIVEN_UP_MS) : 0;
    const entry = known ?? { answeredAt: now, heldMs: 0, waitsFor: 'the agent is checking it', open: new Set() };
    const tracked: Tracked = Object.assign(entry, request, { askedAt: now, heldMs: entry.heldMs + held });
    this.tracked.set(request.uid, tracked);
    return tracked;
  }
}
