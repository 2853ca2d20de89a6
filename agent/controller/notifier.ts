import { messageOf } from '../../shared/errors.js';
import { announce } from '../cluster/events.js';
import type { Notice } from '../journal/notices.js';
import type { Recorder } from '../journal/recorder.js';
import { NotAllowed } from '../net/outbound.js';
import type { Context } from './context.js';

const RETRY_MS = { first: 1000, most: 60_000 };
/** Counted from the notice's event. Even an older notice gets one try. */
const GIVE_UP_MS = 3_600_000;

/** Slack reads `<!channel>` even in a code block, and a backtick would end the block. */
const asText = (text: string): string =>
  text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;').replaceAll('`', "'");

export function bodyOf({ run, action, result, cause }: Notice, set: string, namespace: string): object {
  const command = `kubectl dbops attach ${set} --run ${run} -n ${namespace}`;
  const details = [cause && asText(cause), command].filter(Boolean).join('\n');
  const text = `dbops: ${action} of ${namespace}/${set}: ${result}\n\`\`\`\n${details}\n\`\`\``;
  return { text, namespace, set, run, action, result, cause, command };
}

/** Asking again would change nothing. */
class Refused extends Error {}

/** Sends the journal's notices beside the worker's turns, in order for each webhook. One may arrive twice. */
export class Notifier {
  private readonly sending = new Set<string>();
  private readonly settled = new Set<string>();
  private readonly stop = new AbortController();

  constructor(
    private readonly ctx: Context,
    private readonly recorder: Recorder,
    private readonly wake: () => void,
  ) {}

  /** Starts the deliveries that can start. It waits for nothing. */
  send(): void {
    for (const notice of this.recorder.journal.notices ?? []) {
      const target = `${notice.url.name}/${notice.url.key}`;
      if (this.settled.has(notice.id) || this.sending.has(target)) continue;
      this.sending.add(target);
      void this.deliver(notice).then(() => {
        this.settled.add(notice.id);
        this.sending.delete(target);
        this.wake();
      });
    }
  }

  get hasSettled(): boolean {
    return this.settled.size > 0;
  }

  /** Takes what has been delivered, or given up, out of the journal. */
  async forgetSettled(): Promise<void> {
    const { journal } = this.recorder;
    const ids = [...this.settled];
    const left = journal.notices?.filter(({ id }) => !ids.includes(id));
    await this.recorder.saveOrKeep({ ...journal, notices: left?.length ? left : undefined });
    for (const id of ids) this.settled.delete(id);
  }

  close(): void {
    this.stop.abort();
  }

  private async deliver(notice: Notice): Promise<void> {
    const { clock } = this.ctx;
    const until = notice.at + GIVE_UP_MS;
    for (let tries = 0; !this.stop.signal.aborted; tries++) {
      try {
        return await this.post(notice);
      } catch (error) {
        const isFinal = error instanceof NotAllowed || error instanceof Refused || clock.now() >= until;
        if (isFinal || tries === 0) this.warn(notice, error, isFinal);
        if (isFinal) return;
      }
      await clock.sleep(Math.min(RETRY_MS.most, RETRY_MS.first * 2 ** tries), this.stop.signal);
    }
  }

  private async post(notice: Notice): Promise<void> {
    const { access, outbound, fence } = this.ctx;
    const url = (await access.secret(notice.url, true)).trim();
    fence();
    const { status } = await outbound.post(url, bodyOf(notice, this.recorder.journal.set, access.namespace));
    if (status >= 200 && status < 300) return;
    const mayPass = status >= 500 || status === 408 || status === 429;
    throw new (mayPass ? Error : Refused)(`the answer is HTTP ${status}`);
  }

  private warn({ url, run }: Notice, error: unknown, isFinal: boolean): void {
    const { set: name } = this.recorder.journal;
    const sequel = isFinal ? 'It is given up' : 'The agent keeps trying';
    const message = `The notice of run ${run} did not reach the webhook in Secret ${url.name}: ${messageOf(error)}. ${sequel}.`;
    const set = this.ctx.cache.sets.get(name) ?? { metadata: { name } };
    void announce(this.ctx, set, { level: 'warning', reason: 'NotifyFailed', message });
  }
}
