import type { createLogUpdate } from 'log-update';
import type { SetStatus } from '../../shared/protocol/received.js';
import type { Io } from '../cli/io.js';
import type { WatchUpdate } from '../connection/agent.js';
import { eventView, noteView, waitView } from './events.js';
import { liveView } from './status.js';
import { screenOf } from './terminal.js';
import { line, render, toned, type Line } from './text.js';

const TICK_MS = 250;
/** In a pipe, a wait gets a line once it has lasted this long, and then again at each reminder. */
const NOTICE_MS = 1000;
const REMINDER_MS = 30_000;

/** Progress on stderr: a line for each change, and on a terminal a live table under them. */
export class ProgressPrinter {
  private readonly closed = new AbortController();
  private live?: ReturnType<typeof createLogUpdate>;
  private latest?: { status: SetStatus; receivedAt: number };
  private lost = false;
  private lastSeq?: number;
  private wait?: { key: string; due: number };

  constructor(private readonly io: Pick<Io, 'stderr' | 'env' | 'clock' | 'scope'>) {
    void this.tick();
  }

  async show(frame: WatchUpdate): Promise<void> {
    if (!this.live && screenOf(this.io.stderr, this.io.env).columns !== undefined) {
      // The cursor stays visible, so that a killed plugin cannot leave the terminal without one.
      this.live = (await import('log-update')).createLogUpdate(this.io.stderr, { showCursor: true });
    }
    switch (frame.type) {
      case 'lost':
        this.lost = true;
        this.print(noteView(`${frame.reason} Reconnecting; a run goes on meanwhile.`, this.now()));
        break;
      case 'status':
        this.latest = { status: frame.status, receivedAt: this.io.clock.now() };
        if (this.lost) this.print(noteView('Reconnected.', this.now()));
        this.lost = false;
        break;
      case 'event': {
        const { seq, at } = frame.event;
        const missed = seq - (this.lastSeq ?? seq) - 1;
        if (missed > 0) this.print(noteView(`The agent no longer has the ${missed} events before this one.`, at));
        this.lastSeq = seq;
        this.print(eventView(frame.event));
        // The event may have ended the wait, and the status that says so comes a moment later.
        if (this.wait) this.wait.due = Math.max(this.wait.due, this.now() + NOTICE_MS);
      }
    }
    this.refresh();
  }

  close(): void {
    this.closed.abort();
    this.live?.clear();
  }

  /** The time on the agent's clock, so that countdowns are right even if the laptop's clock is wrong. */
  private now(): number {
    return this.io.clock.now() + (this.latest ? this.latest.status.now - this.latest.receivedAt : 0);
  }

  private text(lines: Line[]): string {
    return render(lines, screenOf(this.io.stderr, this.io.env), this.io.scope);
  }

  private print(lines: Line[]): void {
    this.live?.clear();
    this.io.stderr.write(this.text(lines));
  }

  private async tick(): Promise<void> {
    while (!this.closed.signal.aborted) {
      this.refresh();
      await this.io.clock.sleep(TICK_MS, this.closed.signal);
    }
  }

  private refresh(): void {
    if (!this.latest) return;
    const { status } = this.latest;
    if (this.live) {
      const stale = line(toned('warn', 'Not connected: this is the last known status.'));
      const lines = this.lost ? [...liveView(status, status.now), stale] : liveView(status, this.now());
      this.live(this.text(lines).trimEnd());
    } else if (!this.lost) {
      this.announceWait(status);
    }
  }

  private announceWait({ state, waiting, message }: SetStatus): void {
    const wait = state === 'rolling' ? waiting : { key: state, message };
    const now = this.now();
    if (!wait) {
      this.wait = undefined;
      return;
    }
    if (this.wait?.key !== wait.key) this.wait = { key: wait.key, due: now + NOTICE_MS };
    if (now < this.wait.due) return;
    this.wait.due = now + REMINDER_MS;
    this.print(waitView(wait, now));
  }
}
