import { stripVTControlCharacters } from 'node:util';
import { describe, expect, test } from 'vitest';
import { budgetView } from '../../../plugin/views/budget.js';
import { eventView } from '../../../plugin/views/events.js';
import { findingsView } from '../../../plugin/views/findings.js';
import { historyView } from '../../../plugin/views/history.js';
import { planView } from '../../../plugin/views/plan.js';
import { ProgressPrinter } from '../../../plugin/views/progress.js';
import { liveView, setsView, statusView } from '../../../plugin/views/status.js';
import { screenOf } from '../../../plugin/views/terminal.js';
import { line, render } from '../../../plugin/views/text.js';
import { timeSpent } from '../../../plugin/views/times.js';
import { budget, event, finished, NO_GRANTS, NOON, plan, status, step } from './fixtures.js';
import { capture, hastyClock } from './harness.js';

/** Every view, with `text` wherever the cluster has a say. */
function views(text: string) {
  const findings = [
    {
      check: 'quorum',
      level: 'warning' as const,
      message: text,
      remedy: 'Add a voter with `kubectl dbops scale etcd --replicas 3`, and try again.',
    },
  ];
  const rolledBack = finished({
    id: 'r2',
    result: 'rolled-back',
    summary: 'etcd is back on its old revision.',
    endedAt: NOON + 20_000,
    skippedGates: ['quorum'],
    failure: { reason: 'Restarted', message: text, pod: 'etcd-2', log: ['out of cheese'] },
    jobs: [{ name: 'backup', stage: 'before', attempt: 1, passed: true, message: '', log: [] }],
    steps: [step('etcd-2', 0, { result: 'failed' }), step('etcd-2', 10, { action: 'rollback' })],
  });
  const failed = status({
    name: 'pg',
    state: 'failed',
    message: text,
    run: rolledBack,
    now: NOON + 7_500_000,
    pods: [],
    conditions: [],
  });
  const waits = [{ key: 'q', gate: 'quorum' as const, message: text }];
  return {
    live: liveView(status(), NOON + 15_000),
    gated: liveView(status({ waiting: waits[0] }), NOON + 15_000),
    status: statusView(status()),
    failed: statusView(failed),
    sets: setsView([status(), failed, status({ name: 'redis', state: 'current', adopted: true, run: undefined })]),
    event: eventView(event(1, { level: 'warning', message: text, lines: [text.slice(0, 60)] })),
    plan: planView(plan({ findings, waits, missing: { ...NO_GRANTS, secrets: ['pw'] } })),
    budget: budgetView(budget({ findings })),
    findings: findingsView(findings),
    history: historyView([finished(), rolledBack]),
  };
}
const LONG = 'Two voters cannot keep quorum while one of them restarts, so writes will stop for a moment.';

test('each view, at 80 columns', async () => {
  const pages = Object.entries(views(LONG)).map(
    ([name, lines]) => `== ${name}\n${render(lines, { columns: 80, color: false })}`,
  );
  const text = pages.join('\n');
  expect(text.split('\n').filter((row) => row.length > 80)).toEqual([]);
  await expect(text).toMatchFileSnapshot('fixtures/views.txt');
});

test('at 200 columns, a message that was wrapped stands on one row, and no row is wider', () => {
  const rows = render(Object.values(views(LONG)).flat(), { columns: 200, color: false }).split('\n');
  const prose = rows.filter((row) => row.includes('Two voters') && !row.includes('|'));
  expect(prose.filter((row) => !row.includes(LONG.slice(0, -1)))).toEqual([]);
  expect(Math.max(...rows.map((row) => row.length))).toSatisfy((widest: number) => widest > 80 && widest <= 200);
});

test('colour changes no text', () => {
  const lines = Object.values(views(LONG)).flat();
  const colored = render(lines, { columns: 80, color: true });
  expect(colored).toContain('\u001B[32msucceeded');
  expect(stripVTControlCharacters(colored).replaceAll(/ +$/gm, '')).toBe(render(lines, { columns: 80, color: false }));
});

test('no escape sequence from the cluster gets through', () => {
  const hostile = 'a\u001B[2Jb\u001B]52;c;eA==\u0007c\u009B1md\re\u202Ef\u0008';
  for (const columns of [80, undefined]) {
    const text = render(Object.values(views(hostile)).flat(), { columns, color: false });
    expect(text).toContain('abcdef');
    expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202E]/u);
  }
});

test('a pipe is neither wrapped nor coloured, and NO_COLOR is honoured', () => {
  expect(render([line(LONG)], screenOf(capture(), {}))).toBe(`${LONG}\n`);
  const terminal = capture({ columns: 100 });
  expect([{}, { NO_COLOR: '1' }, { TERM: 'dumb' }].map((env) => screenOf(terminal, env))).toEqual([
    { columns: 100, color: true },
    { columns: 100, color: false },
    { columns: undefined, color: false },
  ]);
});

test("the parts of a run's time add up to the whole", () => {
  expect(Object.fromEntries(timeSpent(finished(), NOON + 31_000))).toEqual({
    drain: 3000,
    shutdown: 3000,
    start: 6000,
    'catch-up': 1500,
    soak: 15_000,
    proxy: 1350,
    dbops: 150,
    'between steps': 1000,
  });
});

describe('progress', () => {
  test('in a pipe names a wait once it lasts, and then only now and again', async () => {
    const [stderr, clock] = [capture(), hastyClock()];
    const progress = new ProgressPrinter({ stderr, env: {}, clock });
    await progress.show({ type: 'status', status: status({ waiting: { key: 'drain', message: 'brief' } }) });
    while (clock.now() < 40_000) {
      const waiting = { key: 'lag', message: `${40_000 - clock.now()} entries behind` };
      await progress.show({ type: 'status', status: status({ now: NOON + clock.now(), waiting }) });
      await clock.sleep(0);
    }
    progress.close();
    expect(stderr.text).toMatch(
      /^12:00:01 {2}waiting: 39\d+ entries behind\n12:00:31 {2}waiting: 9\d+ entries behind\n$/,
    );
  });

  test('in a pipe does not report a wait after the event that has ended it', async () => {
    const [stderr, clock] = [capture(), hastyClock()];
    const progress = new ProgressPrinter({ stderr, env: {}, clock });
    const waiting = { key: 'ready', message: 'etcd-0 is not Ready' };
    await progress.show({ type: 'status', status: status({ waiting }) });
    while (clock.now() < 750) await clock.sleep(0);
    await progress.show({ type: 'event', event: event(1, { message: 'etcd-0 is Ready' }) });
    while (clock.now() < 1250) await clock.sleep(0);
    progress.close();
    expect(stderr.text).toMatch(/^.*etcd-0 is Ready\n$/);
  });

  test("on a terminal counts down by the agent's clock, whatever the laptop's says", async () => {
    const [stderr, clock] = [capture({ columns: 80 }), hastyClock()];
    const progress = new ProgressPrinter({ stderr, env: { NO_COLOR: '1' }, clock });
    await progress.show({ type: 'status', status: status() });
    expect(stderr.text).toContain('soak ███░░░░░ 5s');
    await expect.poll(() => stderr.text, { timeout: 60_000 }).toContain('soak ██████░░ 2s');
    progress.close();
  });
});
