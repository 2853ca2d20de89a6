const UNITS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const PART = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/g;

/** Go's durations, without a sign. */
export const DURATION = new RegExp(`^(0|((\\d+(\\.\\d*)?|\\.\\d+)(ns|us|µs|ms|s|m|h))+)$`);

/** The milliseconds in a duration that matches DURATION. */
export function ms(duration: string): number {
  let total = 0;
  for (const [, amount, unit = ''] of duration.matchAll(PART)) {
    total += Number(amount) * (UNITS[unit] ?? 0);
  }
  return Math.round(total);
}

export function formatDuration(milliseconds: number): string {
  const rounded = Math.max(0, Math.round(milliseconds));
  if (rounded > 0 && rounded < 1000) return `${rounded}ms`;
  if (rounded < 10_000) return `${Math.round(rounded / 100) / 10}s`;
  const seconds = Math.round(rounded / 1000);
  const parts = { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  return Object.entries(parts)
    .map(([unit, amount]) => (amount ? `${amount}${unit}` : ''))
    .join('');
}
