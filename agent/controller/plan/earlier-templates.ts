// Where `undo` and a rollback go back to. Pure.
import { DbopsError } from '../../../shared/errors.js';
import type { PodTemplate } from '../../../shared/kube/api.js';
import { templateHash } from '../../../shared/statefulset.js';
import type { Revision } from '../../cluster/revisions.js';
import { verdictOn } from '../../core/model/memory.js';
import { livePods, outdated, type LiveObservation } from '../../core/model/observation.js';
import { isSuspect } from '../../core/safety/pod-state.js';
import type { Journal } from '../../journal/format.js';

/** A set, and what is known of its templates. */
export interface Past {
  obs: LiveObservation;
  journal: Journal;
  revisions: Revision[];
  /** Who owns the template's source, such as Helm. */
  source?: string;
}

/** One entry for each pod. */
const runningRevisions = ({ obs, revisions }: Past): Revision[] =>
  livePods(obs).flatMap((pod) => revisions.filter(({ name }) => name === pod.revision));

export function undoTarget(past: Past, number: number | undefined): PodTemplate {
  const { obs, revisions } = past;
  const { memory, templates } = past.journal;
  const { name, hash, template } = obs.set;
  const kept = `Revisions kept: ${revisions.map((revision) => revision.number).join(', ') || 'none'}.`;
  if (number !== undefined) {
    const revision = revisions.find((candidate) => candidate.number === number);
    if (revision) return revision.template;
    throw new DbopsError('refused', `${name} has no revision ${number}.`, kept);
  }
  const last = memory.lastRollout?.target === hash ? memory.lastRollout : undefined;
  // A rollback that was cut short has its template in place already.
  const rollbackCutShort = last && last.result !== 'succeeded' && (last.previous === hash || last.kind === 'rollback');
  if (rollbackCutShort && (outdated(obs).length > 0 || obs.pods.some((pod) => isSuspect({ obs, memory }, pod))))
    return template;

  const remembered = last?.previous === undefined || last.previous === hash ? undefined : templates[last.previous];
  const earlier = remembered ?? revisions.findLast((revision) => revision.hash !== hash)?.template;
  if (!earlier) {
    const remedy = 'Roll out a manifest with that template instead, by passing it to -f.';
    throw new DbopsError('refused', `${name} has no earlier revision.`, remedy);
  }
  const verdict = verdictOn(memory, templateHash(earlier));
  // A rollout that has not succeeded may always go back to where it started.
  const isStartingPoint = remembered && last?.result !== 'succeeded' && last?.kind !== 'rollback';
  if (!verdict || (verdict === 'interrupted' && isStartingPoint)) return earlier;
  throw new DbopsError(
    'refused',
    `The revision before this one is the one ${verdict === 'failed' ? 'that failed' : 'whose rollout was interrupted'}.`,
    `To go to it all the same, pass --to-revision. ${kept}`,
  );
}

/** The last template known to be good. The run keeps it, since the controller may prune its revision at any time. */
export function previousTemplate(past: Past, goal: string): PodTemplate | undefined {
  const { memory, templates } = past.journal;
  const running = runningRevisions(past);
  const last = memory.lastRollout;
  if (last?.previous !== undefined && last.result !== 'succeeded' && last.kind !== 'rollback') {
    const unfinished = running.every(({ hash }) => [last.previous, last.goal, goal].includes(hash));
    if (unfinished) return last.previous === goal ? undefined : templates[last.previous];
  }
  const { set } = past.obs;
  // With pods away, the revision that the controller last saw on all of them is still a way back.
  const completed = past.revisions.filter(({ name }) => name === set.currentRevision && running.length < set.replicas);
  // Or the template of an undo that was cut short before it reached a pod. If that one failed, the one before it.
  const undone = last?.kind === 'rollback' && (verdictOn(memory, last.goal) === 'failed' ? last.previous : last.goal);
  const returnedTo = undone ? [{ hash: undone, template: templates[undone] }] : [];
  const count = (hash: string): number => running.filter((revision) => revision.hash === hash).length;
  const isInterrupted = (hash: string): number => Number(verdictOn(memory, hash) === 'interrupted');
  return [...running, ...completed, ...returnedTo]
    .filter(({ hash }) => hash !== goal && verdictOn(memory, hash) !== 'failed')
    .sort((a, b) => isInterrupted(a.hash) - isInterrupted(b.hash) || count(b.hash) - count(a.hash))[0]?.template;
}
