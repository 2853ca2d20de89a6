import { DbopsError } from '../../shared/errors.js';
import type { RunRecord, SetStatus } from '../../shared/protocol/received.js';
import { noSuchSet } from './existing-set.js';

/** The run to attach to: the one under way, or else the one that ended last. */
export function latestRun(
  sets: SetStatus[],
  name: string | undefined,
  namespace: string,
): { set: string; run: RunRecord } {
  const runs = sets.flatMap(({ name: set, run }) => (run ? [{ set, run }] : []));
  const active = runs.filter(({ run }) => !run.result);
  // The parts of a run over several sets are one run.
  if (new Set(active.map(({ set, run }) => run.parts?.[0]?.id ?? set)).size > 1) {
    const names = active.map(({ set }) => set);
    const remedy = `Name one, as in \`kubectl dbops rollout attach ${names[0]}\`.`;
    throw new DbopsError('usage', `Several runs are under way: ${names.join(', ')}.`, remedy);
  }
  const latest = active[0] ?? runs.sort((a, b) => (b.run.endedAt ?? 0) - (a.run.endedAt ?? 0))[0];
  if (latest) return latest;
  if (name !== undefined && sets.every(({ state }) => state === 'missing')) throw noSuchSet(name, namespace);
  throw new DbopsError(
    'refused',
    `There is no run to attach to: dbops has made none ${name === undefined ? `in namespace "${namespace}"` : `on ${name}`}.`,
    '`kubectl dbops rollout status` shows where each StatefulSet stands.',
  );
}
