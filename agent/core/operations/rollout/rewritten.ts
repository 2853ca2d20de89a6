// Admission has rewritten one of the run's own templates. What the server has stored then stands for that template.
import type { RunResult } from '../../../../shared/run/record.js';
import { diffTemplates } from '../../../../shared/template-diff.js';
import { recordVerdict, verdictOn, type LastRollout, type SetMemory } from '../../model/memory.js';
import type { SetView } from '../../model/observation.js';
import type { Rollout } from '../../model/operation.js';
import { command, tell, warn, type LiveTurn } from '../../model/turn.js';
import { strategyOf } from '../../strategies/index.js';

const MAX_CHANGE_LINES = 40;

type TemplateRefs = Pick<Rollout, 'goal' | 'target' | 'previous'>;

export const isRewriteOf = ({ hash, rewrittenFrom }: SetView, template: string | undefined): template is string =>
  template !== undefined && template !== hash && !!rewrittenFrom?.includes(template);

/** The old hash keeps its verdict too, since pods may still run that template. */
function rename(templates: TemplateRefs, memory: SetMemory, from: string, to: string): void {
  for (const key of ['goal', 'target', 'previous'] as const) if (templates[key] === from) templates[key] = to;
  const verdict = verdictOn(memory, from);
  if (verdict && !verdictOn(memory, to)) recordVerdict(memory, { template: to, verdict });
}

export function recordChanges({ run: { record } }: LiveTurn, prefix: string, lines: string[]): void {
  record.changes = [...record.changes, ...lines.map((line) => `${prefix} ${line}`)].slice(-MAX_CHANGE_LINES);
}

/** The run's template `from` is from now on the one that the set has. */
export function useStoredTemplate(t: LiveTurn, operation: Rollout, from: string, what: string): void {
  const { set, templates } = t.obs;
  const lines = diffTemplates(templates[from] ?? set.template, set.template);
  tell(t, 'TemplateRewritten', `An admission webhook has changed ${what}, and the run goes by what was stored`, {
    lines,
  });
  recordChanges(t, 'by admission:', lines);
  if (operation.target === from) operation.revision = undefined;
  rename(operation, t.memory, from, set.hash);
}

/** A webhook that came late has rewritten the template in one of the run's last writes. */
export function warnIfRewritten(t: LiveTurn, { target, revision }: Rollout, result: RunResult): void {
  const { set, templates } = t.obs;
  // A release that has lifted the pin leaves the template to Kubernetes, which does restart the pods.
  if (!isRewriteOf(set, target) || (t.run.controls.released && set.partition === 0)) return;
  const risk =
    result === 'succeeded' && strategyOf(set).keepsOldRevision(set) && set.currentRevision !== revision
      ? `. Run that soon: until then, a pod that is deleted or evicted comes back on revision ${set.currentRevision}`
      : '';
  const message = `An admission webhook changed the template as the run ended. No pod restarts for that until ${command('rollout', set.name)}${risk}`;
  warn(t, 'TemplateRewritten', message, { lines: diffTemplates(templates[target] ?? set.template, set.template) });
}

/** Between runs: a rollout that did not succeed is not forgotten because its template is now stored in another form. */
export function followRewrite(memory: SetMemory, last: LastRollout, set: SetView): SetMemory | undefined {
  const from = [last.target, last.goal].find((template) => isRewriteOf(set, template));
  if (from === undefined || set.hash === last.target) return undefined;
  const next = { ...memory, lastRollout: { ...last } };
  rename(next.lastRollout, next, from, set.hash);
  return next;
}
