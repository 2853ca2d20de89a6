// A hold has a deadline on HAProxy's own clock, in a second variable. Two things enforce it with no help from the agent:
// a Lua action in the configuration reads it, and from HAProxy 3.0 on the order carries a `wait` and then a release.
import type { Socket } from 'node:net';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import { deadlineVariable } from '../../../shared/policy/proxy.js';
import { begin, EXPERIMENTAL, run, type Command } from './runtime.js';

/** So that the deadline has passed when the wait ends. */
const MARGIN_MS = 100;
/** The runtime socket takes 10 connections by default, and a `wait` keeps its own to the end, even once it is closed. */
const MAX_LONG_WAITS = 4;
const SLICE_MS = 250;

/** When each long wait ends, by proxy pod. Global, since all sets share a pod's connections. */
const longWaits = new Map<string, number[]>();

/**
 * One long wait outlives an agent that is killed. A row of short ones does not, since HAProxy drops a connection that it
 * cannot write to, and so it can be called off. It is the fallback for many hand-overs in quick succession.
 */
function waitCommands(at: Pod, ms: number): Command[] {
  const now = performance.now();
  for (const [pod, ends] of longWaits) if (ends.every((end) => end <= now)) longWaits.delete(pod);
  const key = at.metadata?.uid ?? nameOf(at);
  const ends = longWaits.get(key)?.filter((end) => end > now) ?? [];
  if (ends.length >= MAX_LONG_WAITS)
    return Array.from({ length: Math.ceil(ms / SLICE_MS) }, () => ['wait', `${SLICE_MS}ms`]);
  longWaits.set(key, [...ends, now + ms]);
  return [['wait', `${ms}ms`]];
}

/** Sets, renews and clears a hold's two variables. `take` and `end` return HAProxy's answer to `get var`. */
export class HoldLease {
  private readonly deadline: string;
  /** By proxy pod, the connection on which the latest release is waiting. */
  private readonly waiting = new Map<string, Socket>();

  constructor(
    private readonly port: number,
    private readonly variable: string,
    private readonly leaseMs: number,
  ) {
    this.deadline = deadlineVariable(variable);
  }

  take(at: Pod): Promise<string> {
    return this.withRelease(
      at,
      ['set', 'var', this.deadline, `date(${this.leaseMs},ms)`],
      ['set', 'var', this.variable, 'int(1)'],
    );
  }

  /** If it arrives after the release, it leaves both variables at 0. */
  renew(at: Pod): Promise<string> {
    return this.withRelease(at, ['set', 'var', this.deadline, `date(${this.leaseMs},ms),mul(${this.variable})`]);
  }

  async end(at: Pod): Promise<string> {
    const clear = [this.variable, this.deadline].map((name) => ['set', 'var', name, 'int(0)']);
    const answer = await run(at, this.port, EXPERIMENTAL, ...clear, ['get', 'var', this.variable]);
    this.callOff(at);
    return answer;
  }

  /** Sends a timed release on the same line as the orders, so that even a hold that arrives late ends by itself. */
  private async withRelease(at: Pod, ...orders: Command[]): Promise<string> {
    const { variable, deadline, leaseMs } = this;
    // It leaves the variable as it is unless there is a deadline and that has passed. So it cannot end a later hold, nor
    // this one early where `wait` is unknown.
    const unlessOverdue = `date(0,ms),div(${deadline}),mul(${deadline}),iif(0,1),and(${variable})`;
    const { answer, socket } = await begin(
      at,
      this.port,
      EXPERIMENTAL,
      ['set', 'timeout', 'cli', Math.ceil((2 * leaseMs) / 1000)],
      ...orders,
      ['get', 'var', variable],
      ...waitCommands(at, leaseMs + MARGIN_MS),
      ['set', 'var', variable, unlessOverdue],
    );
    this.callOff(at);
    this.waiting.set(nameOf(at), socket);
    return answer;
  }

  private callOff(at: Pod): void {
    this.waiting.get(nameOf(at))?.destroy();
    this.waiting.delete(nameOf(at));
  }
}
