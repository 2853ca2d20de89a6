// Turns a caller's intent into an operation, given the set and its earlier runs. Pure.
import { DbopsError } from '../../../shared/errors.js';
import type { PodTemplate } from '../../../shared/kube/api.js';
import { overlay } from '../../../shared/policy/resolve.js';
import type { PolicyDocument } from '../../../shared/policy/schema.js';
import type { RunRequest } from '../../../shared/protocol/ops.js';
import type { RunRecord } from '../../../shared/run/record.js';
import { templateHash } from '../../../shared/statefulset.js';
import { diffTemplates } from '../../../shared/template-diff.js';
import type { HaltedRun } from '../../core/model/memory.js';
import { podNamed, slots } from '../../core/model/observation.js';
import {
  isRollout,
  type Operation,
  type Resize,
  type Rollout,
  type RolloutKind,
  type Scale,
  type Switchover,
} from '../../core/model/operation.js';
import { isRewriteOf } from '../../core/operations/rollout/rewritten.js';
import { haltedRunIn } from '../../journal/updates.js';
import { previousTemplate, undoTarget, type Past } from './earlier-templates.js';

export interface Goal {
  command: RunRecord['command'];
  operation: Operation;
  /** What it changes, a line each. */
  changes: string[];
  override?: PolicyDocument;
  /** For a rollout: the template to give the set, and the one that a rollback would return to. */
  template?: PodTemplate;
  previous?: PodTemplate;
}

type Change = Omit<Goal, 'command' | 'override'>;

function rolloutTo(past: Past, kind: RolloutKind, template: PodTemplate): Change & { operation: Rollout } {
  const { set } = past.obs;
  const hash = templateHash(template);
  const last = past.journal.memory.lastRollout;
  const previous = kind === 'install' ? undefined : previousTemplate(past, hash);
  const backedUp = last !== undefined && last.result !== 'succeeded' && last.target === hash && last.backedUp;
  const templates = { goal: hash, target: hash, previous: previous && templateHash(previous) };
  return {
    operation: { kind, ...templates, source: past.source, backedUp, retriesUsed: 0 },
    changes:
      kind === 'install'
        ? [`install with ${set.replicas} ${set.replicas === 1 ? 'replica' : 'replicas'}`]
        : diffTemplates((hash === set.hash && previous) || set.template, template),
    template,
    previous,
  };
}

/** `goal`, with its template as admission would store it. */
export function withStoredTemplate(past: Past, goal: Goal, stored: PodTemplate): Goal {
  const { name, hash } = past.obs.set;
  if (!isRollout(goal.operation)) return goal;
  if (goal.command === 'undo' && templateHash(stored) === hash) {
    throw new DbopsError(
      'refused',
      `An admission webhook would turn that revision into the template that ${name} has now.`,
      `Exempt ${name} from its rule, or choose another revision with --to-revision.`,
    );
  }
  const { backedUp, kind } = goal.operation;
  const change = rolloutTo(past, kind, stored);
  return { ...goal, ...change, operation: { ...change.operation, backedUp } };
}

const scaleTo = ({ obs }: Past, operation: Scale): Change => ({
  operation,
  changes: [`replicas: ${obs.set.replicas} → ${operation.replicas}`],
});

function restartOf({ obs }: Past, names: string[]): Change {
  const own = slots(obs.set);
  const pods = [...new Set(names)].map((name) => {
    const pod = podNamed(obs, name);
    if (!own.includes(name))
      throw new DbopsError(
        'refused',
        `${name} is not a pod of ${obs.name}.`,
        `Its pods are ${own.join(', ') || 'none'}.`,
      );
    if (!pod)
      throw new DbopsError('refused', `${name} does not exist now.`, `See \`kubectl dbops doctor ${obs.name}\`.`);
    return { name, uid: pod.uid };
  });
  return { operation: { kind: 'restart', pods }, changes: [`restart ${pods.map(({ name }) => name).join(', ')}`] };
}

const switchTo = (operation: Switchover): Change => ({
  operation,
  changes: [`leader: ${operation.from ?? 'the present one'} → ${operation.to ?? 'another member'}`],
});

function resizeTo({ obs, source }: Past, { volume, size }: Pick<Resize, 'volume' | 'size'>): Change {
  const before = obs.set.claimSizes[volume];
  if (before === undefined) {
    const remedy = `It has ${obs.set.claimTemplates.join(', ') || 'none'}.`;
    throw new DbopsError('refused', `${obs.name} has no claim template ${volume}.`, remedy);
  }
  return {
    operation: { kind: 'resize', volume, size, source, pods: [] },
    changes: [`volume ${volume}: ${before} → ${size}`],
  };
}

function changeOf(past: Past, { operation, changes }: HaltedRun): Change {
  if (operation.kind === 'scale') return scaleTo(past, operation);
  if (operation.kind === 'switchover') return switchTo(operation);
  if (operation.kind === 'resize') return resizeTo(past, operation);
  return { operation, changes };
}

function retryGoal(past: Past, policy: PolicyDocument | undefined): Goal {
  const { name, hash, uid } = past.obs.set;
  const { memory, templates } = past.journal;
  const again = (change: Change, override: PolicyDocument = {}): Goal => ({
    ...change,
    command: 'retry',
    override: overlay(override, policy ?? {}),
  });
  const halted = haltedRunIn(past.journal, uid);
  if (halted) return again(changeOf(past, halted), halted.override);

  const last = memory.lastRollout;
  const roll = `Start one with \`kubectl dbops rollout ${name}\`.`;
  if (!last || last.result === 'succeeded')
    throw new DbopsError('refused', `${name} has no halted run to retry.`, roll);
  const goal = templates[last.goal];
  if (hash !== last.target && hash !== last.goal) {
    const message = `The template of ${name} has changed since its run halted, so it needs a new run.`;
    throw new DbopsError('refused', message, roll);
  }
  if (!goal)
    throw new DbopsError('refused', `The journal of ${name} no longer holds the template of its halted run.`, roll);
  return again(rolloutTo(past, last.kind, goal), last.override);
}

export function goalOf({ intent, policy: override }: RunRequest, past: Past): Goal {
  const { name, hash, template } = past.obs.set;
  switch (intent.kind) {
    case 'rollout':
    case 'restart':
      if (intent.change && intent.change.base !== hash && !isRewriteOf(past.obs.set, intent.change.base)) {
        throw new DbopsError(
          'refused',
          `The template of ${name} has just been changed by someone else.`,
          'Look at it, then run the command again.',
        );
      }
      return { command: intent.kind, override, ...rolloutTo(past, 'upgrade', intent.change?.template ?? template) };
    case 'install':
      return { command: 'rollout', override, ...rolloutTo(past, 'install', template) };
    case 'undo':
      return { command: 'undo', override, ...rolloutTo(past, 'rollback', undoTarget(past, intent.toRevision)) };
    case 'retry':
      return retryGoal(past, override);
    case 'scale':
      return { command: 'scale', override, ...scaleTo(past, { kind: 'scale', replicas: intent.replicas }) };
    case 'restart-pods':
      return { command: 'restart', override, ...restartOf(past, intent.pods) };
    case 'resize':
      return { command: 'resize', override, ...resizeTo(past, intent) };
    case 'switchover':
      return { command: 'switchover', override, ...switchTo(intent) };
  }
}
