import { DbopsError, messageOf } from '../../shared/errors.js';
import { hasStatus, type PodTemplate, type StatefulSet } from '../../shared/kube/api.js';
import { MAX_PODS } from '../../shared/names.js';
import { mayUninstall, resolvePolicy } from '../../shared/policy/resolve.js';
import type { RunRequest } from '../../shared/protocol/ops.js';
import type { Finding, Plan } from '../../shared/protocol/views.js';
import { holderOf, owesProxies, type Journal, type Run } from '../../shared/run/state.js';
import { replicasOf, templateHash } from '../../shared/statefulset.js';
import { revisionsOf, templateSource } from '../cluster/revisions.js';
import { isNone, missingGrants } from '../cluster/rights.js';
import type { Context } from '../context.js';
import { blocker, checkRun, warning } from '../core/checks.js';
import { diffTemplates } from '../core/diff.js';
import { forecast } from '../core/forecast.js';
import { outdated, type Seen } from '../core/observation.js';
import { isUnproven } from '../core/rest.js';
import { goalOf, previousOf, type Goal, type Past } from './goal.js';
import { about } from './ledger.js';
import { lockedOut } from './lock.js';
import { hasEngine, isHarmless, needsOf } from './needs.js';
import { glanceAt, pollOnce } from './observer.js';
import { podsOfProxy } from './proxy-pods.js';
import { standingOf } from './standing.js';
import { jobOf } from './writes.js';

/** A run that has been checked and not begun. */
export interface Draft {
  plan: Plan;
  run: Run;
  set: StatefulSet;
  obs: Seen;
  template: PodTemplate;
  previous?: PodTemplate;
}

export const unknownSet = ({ kube }: Context, name: string): DbopsError =>
  new DbopsError(
    'refused',
    `There is no StatefulSet ${name} in namespace ${kube.namespace}.`,
    'List them with `kubectl dbops rollout status`, or pass -n.',
  );

export const uninstalls = ({ policy, action }: Run): boolean =>
  (action === 'install' || action === 'upgrade') && mayUninstall(policy, action);

/** A backup whose spec is refused would otherwise be found out only after the template was written. */
async function checkJobs({ kube }: Context, set: string, { policy, action, id }: Run): Promise<Finding[]> {
  const jobs =
    action === 'rollback' || action === 'scale'
      ? []
      : [...policy.before.jobs, ...(policy.test.enable ? policy.test.jobs : [])];
  const findings = jobs.map(async ({ name, spec }) => {
    try {
      await kube.create('jobs', jobOf(set, `dbops-${id}-${name}`, spec), { dryRun: true, strict: true });
      return [];
    } catch (error) {
      if (hasStatus(error, 400, 422))
        throw new DbopsError(
          'usage',
          `Job ${name} of the policy is not valid: ${messageOf(error)}`,
          'Correct its spec.',
        );
      if (!hasStatus(error, 403)) throw error;
      return [
        blocker('jobs', `Job ${name} would be refused: ${messageOf(error)}`, 'Change the job, or what forbids it.'),
      ];
    }
  });
  return (await Promise.all(findings)).flat();
}

function changesOf({ obs }: Past, goal: Goal, previous: PodTemplate | undefined): string[] {
  if (goal.action === 'scale') return [`replicas: ${obs.set.replicas} → ${goal.replicas}`];
  if (goal.action === 'install') return [`install with ${obs.set.replicas} replicas`];
  const pending = templateHash(goal.template) === obs.set.hash;
  return diffTemplates((pending && previous) || obs.set.template, goal.template);
}

function newRun(
  ctx: Context,
  request: RunRequest,
  past: Past,
  goal: Goal,
  rest: Pick<Run, 'policy' | 'source'>,
  previous?: PodTemplate,
): Run {
  const { command, action, replicas, override } = goal;
  const last = past.journal.lastRoll;
  const hash = templateHash(goal.template);
  const now = ctx.clock.now();
  const backedUp = last !== undefined && last.result !== 'succeeded' && last.target === hash && last.backedUp;
  return {
    ...rest,
    id: ctx.newId(),
    command,
    action,
    actor: request.actor,
    startedAt: now,
    changes: changesOf(past, goal, previous),
    skippedGates: request.skipGates,
    attempt: 1,
    steps: [],
    jobs: [],
    setUid: past.obs.set.uid,
    after: past.journal.seq,
    override,
    stage: action === 'upgrade' && !backedUp && rest.policy.before.jobs.length > 0 ? 'before' : 'roll',
    stageSince: now,
    goal: hash,
    target: hash,
    previous: previous && templateHash(previous),
    replicas,
    passed: {},
    suspect: (action === 'scale' ? past.journal.run : last)?.suspect,
    unproven: last?.unproven,
    excluded: past.journal.run?.excluded ?? [],
    backedUp,
    retriesUsed: 0,
    pauseAfter: request.pauseAfter,
    pauseBeforeLeader: request.pauseBeforeLeader,
  };
}

/** With every pod on the template there is nothing to roll, unless the last run left it unproven. */
function isDone(obs: Seen, { lastRoll: last }: Journal, run: Run, revision: string): boolean {
  if (run.action === 'scale' || run.action === 'install' || run.goal !== obs.set.hash) return false;
  return !isUnproven(obs, last) && outdated(obs, revision).length === 0;
}

/** Reads the set afresh and works out the run. It changes nothing. `prove` is called before a policy that needs it is used. */
export async function draftRun(
  ctx: Context,
  stored: Journal,
  request: RunRequest,
  prove: () => Promise<void>,
): Promise<Draft> {
  const { set: name, intent } = request;
  const live = await ctx.cache.refresh(name);
  const set = live ?? (intent.kind === 'install' ? intent.manifest : undefined);
  if (!set?.spec) throw unknownSet(ctx, name);
  if (replicasOf(set) > MAX_PODS) {
    const message = `${name} has ${replicasOf(set)} replicas, and dbops rolls at most ${MAX_PODS}.`;
    throw new DbopsError('refused', message, 'If that count is a mistake, correct it with `kubectl scale`.');
  }
  const journal = about(stored, set.metadata?.uid ?? '');
  const standing = standingOf(set, journal.standing);
  // Flags arrive as a policy too, and are no stand-in for a broken one.
  if (standing.error && Object.keys(request.policy ?? {}).every((key) => key === 'rollout')) throw standing.error;

  const revisions = live ? await revisionsOf(ctx.kube, set) : [];
  const past = { obs: glanceAt(ctx, { set, journal, policy: standing.policy }), journal, revisions };
  const goal = goalOf(request, past);
  const hash = templateHash(goal.template);
  if (live && replicasOf(set) === 0 && hash !== past.obs.set.hash) {
    const remedy = 'Scale it up first, or write the template with kubectl.';
    throw new DbopsError('refused', `${name} has 0 replicas, so there is no pod to judge the change on.`, remedy);
  }
  const previous = goal.action === 'install' || goal.action === 'scale' ? undefined : previousOf(past, hash);

  let policy = resolvePolicy(standing.document, goal.override);
  // What the last run left excluded or held can only be undone through the proxies that it used.
  if (policy.proxies.length === 0 && owesProxies(journal.run))
    policy = { ...policy, proxies: journal.run.policy.proxies.filter((proxy) => podsOfProxy(ctx, proxy).length > 0) };
  const variants = [previous, goal.template].flatMap((template) =>
    template && set.spec ? [{ ...set, spec: { ...set.spec, template } }] : [],
  );
  const needs = await needsOf(ctx, [set, ...variants], policy, goal.replicas ?? replicasOf(set));
  const run = newRun(ctx, request, past, goal, { policy: needs.policy, source: templateSource(set) }, previous);
  if (live && !isHarmless(ctx, request.policy, needs)) await prove();

  const missing = await missingGrants(ctx.kube, needs.grants);
  // A set that does not exist cannot carry a proof, so none of its policy is acted on.
  const unasked = hasEngine(run.policy) ? { members: [], quorums: [], canScale: true } : undefined;
  const obs =
    live && isNone(missing)
      ? await pollOnce(ctx, { set, journal, policy: run.policy, run })
      : { ...past.obs, database: unasked };
  const known =
    hash === obs.set.hash && obs.set.observed
      ? obs.set.updateRevision
      : revisions.findLast((each) => each.hash === hash)?.name;
  const revision = known ?? 'new';
  const { steps, waits } = isDone(obs, journal, run, revision)
    ? { steps: [], waits: [] }
    : forecast(obs, { ...run, revision });

  const holder = holderOf(stored);
  const locked = holder && lockedOut(name, holder, ctx.clock.now());
  const findings = [
    ...(locked ? [blocker('lock', locked.message, locked.remedy)] : []),
    ...(standing.error
      ? [warning('policy', `${standing.error.message} This run goes without it.`, standing.error.remedy)]
      : []),
    ...(steps.length > 0 && (isNone(missing) || !live) ? checkRun(obs, run, steps) : []),
    ...(steps.length > 0 ? await checkJobs(ctx, name, run) : []),
  ];
  const plan = {
    set: name,
    action: run.action,
    found: needs.found,
    changes: run.changes,
    steps,
    findings,
    waits: isNone(missing) ? waits : [],
    missing,
  };
  return { plan, run, set, obs, template: goal.template, previous };
}
