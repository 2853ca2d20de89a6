import { formatDuration } from '../../shared/duration.js';
import { remediationFor } from '../../shared/policy/resolve.js';
import type { RunAction } from '../../shared/run/record.js';
import { diffTemplates } from './diff.js';
import { command, finish, halt, hasRetry, retryAs } from './failure.js';
import { siblingAtWork } from './gates.js';
import { pause } from './pause.js';
import { pinAll } from './pin.js';
import { abandonStep, act, due, enterStage, limit, suspectUnproven, tell, waitFor, warn, withError } from './turn.js';
import type { AnyTurn, Next, Turn } from './turn.js';

const BACKOFF_MS = { first: 5000, most: 300_000 };
/** How often a rollback is written again over a tool that keeps applying the failed template. */
const MAX_REWRITES = 3;

const sourceAdvice = ({ run }: AnyTurn): string =>
  run.source ? ` ${run.source} owns this template: revert it at its source too, or it will come back.` : '';

const cause = ({ run }: AnyTurn): string => run.failure?.message ?? 'a failure';

export function succeed(t: Turn): 'again' {
  const { run, obs } = t;
  const pods = obs.set.replicas === 1 ? 'The pod is' : `All ${obs.set.replicas} pods are`;
  const advice = run.action === 'rollback' ? sourceAdvice(t) : '';
  return finish(t, 'succeeded', `${pods} on revision ${run.revision}.${advice}`);
}

/** Every pod is on the target and has passed. */
export function rolled(t: Turn): 'again' {
  const { run } = t;
  if (run.action !== 'rollback') {
    return run.policy.test.enable && run.policy.test.jobs.length > 0 ? enterStage(t, 'test') : succeed(t);
  }
  if (!run.remedy) return succeed(t);
  run.remediated = 'rollback';
  const remediation = remediationFor(run.policy, 'upgrade');
  if (!remediation || !hasRetry(t, remediation)) {
    return finish(t, 'rolled-back', `Rolled back to revision ${run.revision}, because ${cause(t)}.${sourceAdvice(t)}`);
  }
  tell(t, 'RolledBack', `Rolled back to revision ${run.revision}`);
  return retryAs(t, 'upgrade');
}

function aim(t: AnyTurn, action: RunAction, target: string): 'again' {
  const { run } = t;
  Object.assign(run, { action, target, revision: undefined, outage: undefined, next: undefined, passed: {} });
  if (action !== 'rollback') Object.assign(run, { attempt: run.attempt + 1, remedy: undefined, tested: undefined });
  const backUp = action === 'upgrade' && !run.backedUp && run.policy.before.jobs.length > 0;
  return enterStage(t, backUp ? 'before' : 'roll');
}

export function backoff(t: AnyTurn): Next {
  const { run } = t;
  const delay = Math.min(BACKOFF_MS.most, BACKOFF_MS.first * 2 ** Math.max(0, run.retriesUsed - 1));
  const until = run.stageSince + delay;
  if (t.now < until)
    return waitFor('backoff', `backing off for ${formatDuration(delay)} before the next ${run.next}`, until);
  tell(t, 'Retrying', run.next === 'rollback' ? 'Trying the rollback again' : `Starting attempt ${run.attempt + 1}`);
  return enterStage(t, 'write');
}

function giveUpAfterTimeout(t: AnyTurn, what: string): Next | undefined {
  if (t.now < due(t, t.run.stageSince, limit(t, 'readyTimeout'))) return undefined;
  return halt(t, { reason: 'RemediationStuck', message: withError(t, `${what} within readyTimeout`) });
}

/** The template that `write` is about to give the set. */
export const nextTarget = ({ run }: AnyTurn): string =>
  run.next === 'rollback' ? (run.previous ?? run.goal) : run.goal;

/** Gives the set the template of the rollback or of the next attempt. */
export function write(t: AnyTurn): Next {
  const { set } = t.obs;
  const { run } = t;
  const template = nextTarget(t);
  if (run.next === 'install' && set) {
    if (set.mark !== run.id)
      return halt(t, { reason: 'SetRecreated', message: 'someone else has created the set again' });
    run.setUid = set.uid;
    // The set that is new has no earlier revision.
    run.previous = undefined;
  }
  if (set?.hash === template) return aim(t, run.next ?? 'upgrade', template);
  // With no set to prove the right on, nobody could resume it.
  return (
    (set && pause(t)) ??
    giveUpAfterTimeout(t, 'the template could not be written') ??
    act({ kind: set ? 'write-template' : 'create-set', template })
  );
}

export function uninstall(t: AnyTurn): Next {
  const { obs, run } = t;
  if (obs.set?.uid === run.setUid) {
    if (obs.set.deletesVolumes.whenDeleted) {
      return halt(t, { reason: 'VolumesAtRisk', message: 'an uninstall would now delete volumes, so it was not done' });
    }
    const paused = pause(t);
    if (paused) return paused;
    // Its members vote in the other part's quorum too.
    const message = siblingAtWork(t);
    if (message) {
      run.blockedSince ??= t.now;
      return {
        wait: { key: 'gate/shared-quorum', gate: 'shared-quorum', message: `the uninstall must wait: ${message}` },
      };
    }
    // That wait has no limit, so the time-out starts after it.
    if (run.blockedSince !== undefined) enterStage(t, 'uninstall');
    return giveUpAfterTimeout(t, 'the set could not be deleted') ?? act({ kind: 'delete-set' });
  }
  if (!obs.set && obs.pods.length > 0) {
    const message = `still shutting down: ${obs.pods.map(({ name }) => name).join(', ')}`;
    return giveUpAfterTimeout(t, 'the pods did not end') ?? waitFor('uninstall', message);
  }
  run.remediated = 'uninstall';
  run.suspect = undefined;
  if (run.remedy?.last !== false) {
    const summary = `Uninstalled, because ${cause(t)}. The volumes are kept: \`kubectl dbops rollout -f FILE\` installs it again.`;
    return finish(t, 'uninstalled', summary);
  }
  tell(t, 'Uninstalled', 'The StatefulSet is gone, and its volumes are kept');
  retryAs(t, 'install');
  // The install's remediation takes over, with a count of its own.
  if (run.action === 'upgrade') run.retriesUsed = 0;
  return 'again';
}

/** Someone else has written the template in mid-run. */
export function replan(t: Turn): Next {
  const { obs, run } = t;
  const { hash, template } = obs.set;
  const pin = pinAll(obs);
  if (pin) return act(pin);
  suspectUnproven(t);
  abandonStep(t, 'the template has changed');

  if (run.remedy && hash === run.goal) {
    if (run.remedy.rewrites >= MAX_REWRITES) {
      const message = `${obs.set.templateWriter ?? 'another manager'} keeps applying the template that failed`;
      return halt(
        t,
        { reason: 'TemplateContested', message },
        `Revert it at its source, then run ${command(t, 'rollout')}.`,
      );
    }
    warn(t, 'TemplateReapplied', 'The template that failed was applied again; the rollback goes on');
    run.remedy.rewrites += 1;
    run.target = hash;
    run.next = 'rollback';
    return enterStage(t, 'write');
  }

  const lines = diffTemplates(obs.templates[run.target] ?? {}, template);
  warn(t, 'TemplateChanged', 'The template has changed in mid-run, so the run is planned again', { lines });
  if (obs.spent.includes(hash)) {
    return halt(t, { reason: 'RevisionSpent', message: 'the template is now one that has failed before' });
  }
  if (hash === run.previous) run.previous = undefined;
  if (obs.set.adopted && !run.policy.rollout.auto) run.pause = { why: 'since rollout.auto is off', reached: false };
  const changes = [...run.changes, ...lines.map((line) => `then ${line}`)].slice(-40);
  Object.assign(run, { goal: hash, changes, retriesUsed: 0, remediated: undefined });
  if (run.job) run.job.over = true;
  return aim(t, run.action === 'install' ? 'install' : 'upgrade', hash);
}
