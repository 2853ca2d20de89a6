// Maintenance windows, in local time.
import { DateTime } from 'luxon';
import { formatDuration } from '../../../shared/duration.js';
import { DAYS, type Window } from '../../../shared/policy/windows.js';
import { skipsGate } from '../model/run.js';
import type { Turn } from '../model/turn.js';

/** From yesterday, whose window may last past midnight, to two weeks ahead: a change of the clocks can skip one opening. */
const DAY_OFFSETS = Array.from({ length: 16 }, (_, index) => index - 1);

function at(day: DateTime, time: string): DateTime {
  const [hour = 0, minute = 0] = time.split(':').map(Number);
  return hour === 24 ? day.plus({ days: 1 }).startOf('day') : day.set({ hour, minute });
}

/** When the window opens next, or has opened if it is open now. */
function opening({ days, from, to, timeZone }: Window, now: number): DateTime | undefined {
  const today = DateTime.fromMillis(now, { zone: timeZone, locale: 'en' }).startOf('day');
  const spansMidnight = to.padStart(5, '0') < from.padStart(5, '0');
  for (const offset of DAY_OFFSETS) {
    const day = today.plus({ days: offset }).startOf('day');
    if (!days.some((name) => DAYS.indexOf(name) + 1 === day.weekday)) continue;
    const [start, end] = [at(day, from), at(spansMidnight ? day.plus({ days: 1 }) : day, to)];
    if (start < end && now < end.toMillis()) return start;
  }
  return undefined;
}

/** When the next window opens. Undefined while one is open, or if there are none. */
export function nextOpening(windows: Window[], now: number): { at: number; message: string } | undefined {
  const next = DateTime.min(...windows.flatMap((window) => opening(window, now) ?? []));
  if (!next || next.toMillis() <= now) return undefined;
  const left = formatDuration(Math.ceil((next.toMillis() - now) / 60_000) * 60_000);
  const when = `${next.toFormat('ccc yyyy-MM-dd HH:mm')} ${next.zoneName}`;
  return { at: next.toMillis(), message: `the next maintenance window opens on ${when}, in ${left}` };
}

/** An install replaces pods only if its template changes in mid-run. */
const WINDOWED = ['install', 'upgrade', 'restart', 'scale', 'resize'];

/** Undefined unless the run is one that must wait for a window, and none is open. */
export function closedWindow({ run, now }: Pick<Turn, 'run' | 'now'>): ReturnType<typeof nextOpening> {
  const waits = WINDOWED.includes(run.operation.kind) && !skipsGate(run, 'window');
  return waits ? nextOpening(run.policy.rollout.windows, now) : undefined;
}
