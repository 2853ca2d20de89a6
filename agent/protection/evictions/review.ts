// The webhook's answer to an eviction. Any agent may get the request, and only the leading one can judge it.
import * as z from 'zod';
import type { Clock } from '../../../shared/clock.js';
import { ANNOTATION } from '../../../shared/names.js';
import { objectName } from '../../../shared/policy/values.js';

export const evictionReview = z.object({
  uid: z.string(),
  name: objectName,
  namespace: z.string(),
  dryRun: z.boolean().default(false),
  userInfo: z.object({ username: z.string().default('') }),
  object: z.object({
    metadata: z.object({ annotations: z.record(z.string(), z.string()).nullish() }).optional(),
    deleteOptions: z
      .object({
        dryRun: z.array(z.string()).nullish(),
        preconditions: z.object({ uid: z.string().nullish() }).nullish(),
      })
      .nullish(),
  }),
});
export type EvictionReview = z.infer<typeof evictionReview>;

export const evictionResponse = z.object({
  uid: z.string(),
  allowed: z.boolean(),
  status: z.object({ code: z.int(), reason: z.string(), message: z.string() }).optional(),
});
export type EvictionResponse = z.infer<typeof evictionResponse>;

export interface Eviction {
  pod: string;
  by: string;
  /** The only pod of that name that the evictor means. */
  uid?: string;
}

/** Resolves with what the eviction waits for, or with nothing if it may go on to the budget. */
export type JudgeEviction = (eviction: Eviction) => Promise<string | undefined>;

export interface Judges {
  /** Undefined unless this agent is the leading one. */
  local(): JudgeEviction | undefined;
  /** Passes the request to the leading agent. Undefined if there is none that answers. */
  forward(request: EvictionReview): Promise<EvictionResponse | undefined>;
}

/** The judge keeps a request open for most of the webhook's time-out, so it must be found within this. */
const SEARCH_MS = 1200;
const RETRY_MS = 200;
/** How long evictions wait for an agent to take up the work. */
const CHANGEOVER_MS = 30_000;
/** Evictions that nobody judges share one wait, if they are closer together than this. */
const SAME_CHANGEOVER_MS = 300_000;

/** Evictors take a 429 as they take a budget's refusal, and try again. */
const refusal = ({ uid, name }: EvictionReview, waitsFor: string): EvictionResponse => ({
  uid,
  allowed: false,
  status: { code: 429, reason: 'TooManyRequests', message: `dbops holds the eviction of ${name} for now: ${waitsFor}` },
});

export class EvictionReviewer {
  private unjudged?: { since: number; lastAt: number };

  constructor(
    private readonly clock: Clock,
    private readonly judges: Judges,
  ) {}

  /** A request that another agent has forwarded is never forwarded again. Undefined if this agent cannot judge it. */
  async judge(request: EvictionReview): Promise<EvictionResponse | undefined> {
    const { uid, name: pod, userInfo, object } = request;
    const judge = this.judges.local();
    if (!judge) return undefined;
    const waitsFor = await judge({
      pod,
      by: userInfo.username,
      uid: object.deleteOptions?.preconditions?.uid ?? undefined,
    });
    return waitsFor === undefined ? { uid, allowed: true } : refusal(request, waitsFor);
  }

  async review(request: EvictionReview): Promise<EvictionResponse> {
    const { clock } = this;
    const { uid, dryRun, object } = request;
    if (dryRun || object.deleteOptions?.dryRun?.length) {
      const isProbe = object.metadata?.annotations?.[ANNOTATION.probe] !== undefined;
      return isProbe ? refusal(request, ANNOTATION.probe) : { uid, allowed: true };
    }
    for (const until = clock.now() + SEARCH_MS; clock.now() < until; await clock.sleep(RETRY_MS)) {
      const response = (await this.judge(request)) ?? (await this.judges.forward(request));
      if (!response) continue;
      this.unjudged = undefined;
      return response;
    }
    const now = clock.now();
    const since = this.unjudged && now < this.unjudged.lastAt + SAME_CHANGEOVER_MS ? this.unjudged.since : now;
    this.unjudged = { since, lastAt: now };
    return now < since + CHANGEOVER_MS ? refusal(request, 'a new agent is taking up the work') : { uid, allowed: true };
  }
}
