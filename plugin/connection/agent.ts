import { abortable } from '../../shared/abortable.js';
import type { Clock } from '../../shared/clock.js';
import { DbopsError } from '../../shared/errors.js';
import { KubeError } from '../../shared/kube/api.js';
import { lacksRight } from '../../shared/kube/refusals.js';
import { OPS, type Op, type ParamsInput, type Result } from '../../shared/protocol/ops.js';
import { open, type Open, type RunEvent, type SetStatus } from '../../shared/protocol/received.js';
import { isTransient } from './dial.js';
import { prove, type ProofKube, type CleanUp } from './proof.js';
import { connectionLost, type Exchange, type Session } from './session.js';

/** Each connection gives a status first, and then the events that were missed. `lost` comes once for each outage. */
export type WatchUpdate =
  { type: 'status'; status: SetStatus } | { type: 'event'; event: RunEvent } | { type: 'lost'; reason: string };

export interface Agent {
  version(): Promise<string>;
  /** Proves the caller's right when challenged. A request that changes something is never sent twice. */
  request<O extends Exclude<Op, 'watch'>>(op: O, params: ParamsInput<O>): Promise<Open<Result<O>>>;
  /**
   * Once the agent has been reached, this reconnects for as long as it takes, and neither skips nor repeats an event.
   * It ends without an error when `signal` fires, or on Ctrl-C.
   */
  watch(params: ParamsInput<'watch'>, signal?: AbortSignal): AsyncIterable<WatchUpdate>;
}

const READS: readonly Op[] = ['plan', 'status', 'overview', 'history', 'budget', 'check', 'survey'];
/** How long a request waits for an agent that is restarting. */
const RECONNECT_MS = 10_000;
/** "Waiting" is printed only at this attempt: a shorter wait, as while a new agent takes over, needs no message. */
const NOTICE_ATTEMPT = 3;
const backOff = (attempt: number): number => Math.min(100 * 2 ** attempt, 2000);

export class AgentClient implements Agent {
  private dialled?: Promise<Session>;
  private reached = false;
  private noted = false;
  private readonly closed = new AbortController();

  constructor(
    private readonly dial: () => Promise<Session>,
    private readonly kube: ProofKube,
    private readonly clock: Clock,
    private readonly note: (text: string) => void,
  ) {}

  async version(): Promise<string> {
    return (await this.sessionWithRetries()).welcomed;
  }

  async request<O extends Exclude<Op, 'watch'>>(op: O, params: ParamsInput<O>): Promise<Open<Result<O>>> {
    for (let attempt = 0; ; attempt++) {
      const session = await this.sessionWithRetries();
      const exchange = session.ask(op, params);
      try {
        return await this.result(op, params, session, exchange);
      } catch (error) {
        if (session.open || !isTransient(error) || !READS.includes(op) || attempt > 0) throw error;
      } finally {
        exchange.end();
      }
    }
  }

  async *watch(params: ParamsInput<'watch'>, until?: AbortSignal): AsyncIterable<WatchUpdate> {
    const signal = until ? AbortSignal.any([until, this.closed.signal]) : this.closed.signal;
    let { after } = params;
    for (let failures = 0; !signal.aborted; failures++) {
      let exchange: Exchange | undefined;
      try {
        const session = await abortable(signal, this.reached ? this.session() : this.sessionWithRetries());
        exchange = session.ask('watch', { ...params, after });
        const first = await abortable(signal, this.result('watch', params, session, exchange));
        after = first.after;
        failures = 0;
        yield { type: 'status', status: first.status };
        for (;;) {
          const frame = await abortable(signal, exchange.next());
          if (frame.type === 'status') yield { type: 'status', status: frame.status };
          if (frame.type !== 'event' || frame.event.seq <= after) continue;
          after = frame.event.seq;
          yield { type: 'event', event: frame.event };
        }
      } catch (error) {
        if (signal.aborted) return;
        if (!this.reached || !isTransient(error)) throw error;
        if (failures === 0) yield { type: 'lost', reason: error.message };
      } finally {
        exchange?.end();
      }
      await this.clock.sleep(backOff(failures), signal);
    }
  }

  close(): void {
    this.closed.abort();
    this.dialled?.then(
      (session) => session.end(connectionLost('the plugin hung up')),
      () => undefined,
    );
  }

  /** The open session or a new one, shared by all who ask meanwhile. */
  private async session(): Promise<Session> {
    const seen = this.dialled;
    const last = await seen?.catch(() => undefined);
    this.closed.signal.throwIfAborted();
    if (last?.open) return last;
    if (!this.dialled || this.dialled === seen) this.dialled = this.dial();
    const session = await this.dialled;
    this.reached = true;
    return session;
  }

  private async sessionWithRetries(): Promise<Session> {
    const deadline = this.clock.now() + RECONNECT_MS;
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.session();
      } catch (error) {
        // A cluster that has never answered is more likely the wrong one than a restarting one.
        const neverReached = error instanceof KubeError && !this.reached;
        if (neverReached || !isTransient(error) || this.clock.now() >= deadline) throw error;
      }
      if (attempt === NOTICE_ATTEMPT && !this.noted) {
        this.noted = true;
        this.note('Waiting for the agent to answer');
      }
      await this.clock.sleep(backOff(attempt), this.closed.signal);
    }
  }

  private async result<O extends Op>(
    op: O,
    { set = '' }: { set?: string },
    session: Session,
    exchange: Exchange,
  ): Promise<Open<Result<O>>> {
    let proofError: unknown;
    let cleanUp: CleanUp | undefined;
    // The agent knows only that no proof came. Unless a right was lacking, the write's own error says more.
    const throwProofError = (): void => {
      if (proofError instanceof Error && !lacksRight(proofError)) throw proofError;
    };
    for (;;) {
      const frame = await exchange
        .next()
        .finally(() => cleanUp?.())
        .catch((error: unknown) => {
          throwProofError();
          throw error;
        });
      throwProofError();
      if (frame.type === 'result') return parseResult(op, frame.result);
      if (frame.type !== 'challenge') continue;
      cleanUp = await prove(this.kube, set, frame, READS.includes(op)).catch(
        (error: unknown) => void (proofError = error),
      );
      session.send({ type: 'proof', id: exchange.id, written: !proofError });
    }
  }
}

function parseResult<O extends Op>(op: O, result: unknown): Open<Result<O>> {
  const parsed = open<unknown>(OPS[op].result).safeParse(result);
  if (parsed.success) return parsed.data as Open<Result<O>>;
  throw new DbopsError(
    'usage',
    `The agent's answer to "${op}" could not be read at "${parsed.error.issues[0]?.path.join('.')}".`,
    'Compare the two versions with `kubectl dbops version`, and upgrade the older.',
  );
}
