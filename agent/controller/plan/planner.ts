import { DbopsError } from '../../../shared/errors.js';
import type { PodTemplate, StatefulSet } from '../../../shared/kube/api.js';
import { dataHazards } from '../../../shared/hazards.js';
import { MAX_PODS } from '../../../shared/names.js';
import { mayUninstall, resolvePolicy } from '../../../shared/policy/resolve.js';
import type { Policy } from '../../../shared/policy/schema.js';
import type { RunRequest } from '../../../shared/protocol/ops.js';
import { hasWork, type Finding, type Plan } from '../../../shared/protocol/views.js';
import { standaloneDatabase } from '../../../shared/standalone.js';
import { replicasOf } from '../../../shared/statefulset.js';
import { warning } from '../../../shared/warning.js';
import { revisionsOf, templateSource, type Revision } from '../../cluster/revisions.js';
import { hasNoGrants, missingGrants } from '../../cluster/rights.js';
import { forecast, type Forecast } from '../../core/forecast.js';
import { isUnproven } from '../../core/idle.js';
import { hasOrders, verdictOn, type SetMemory } from '../../core/model/memory.js';
import { outdated, type LiveObservation } from '../../core/model/observation.js';
import { isRollout } from '../../core/model/operation.js';
import { rolloutOf, setsBefore, working, type Run } from '../../core/model/run.js';
import { firstState } from '../../core/operations/rollout/attempts.js';
import { TOO_LARGE_REMEDY } from '../../core/operations/rollout/template-change.js';
import { blocker } from '../../core/safety/checks.js';
import { checkRefusal, checkVersions, type VersionFacts } from '../../core/safety/downgrade.js';
import { memoryAfterTakeover, takesOver } from '../../core/takeover.js';
import type { Journal } from '../../journal/format.js';
import { lockRefusal } from '../../journal/lock.js';
import { MAX_TEMPLATE_BYTES, sizeIfTooLarge } from '../../journal/templates.js';
import { forSetUid } from '../../journal/updates.js';
import { adoptionOf } from '../../protection/adoption.js';
import { findProxies } from '../../proxies/discovery/index.js';
import type { Context } from '../context.js';
import { observeCached, pollOnce } from '../observe/observer.js';
import { podsOfProxy } from '../observe/proxy-pods.js';
import { admitGoal, checkAdmission } from './admission.js';
import { forecastClients } from './clients.js';
import type { Past } from './earlier-templates.js';
import { goalOf, type Goal } from './intent.js';
import { checkByDryRuns } from './dry-runs.js';
import { checkOutbound } from './outbound.js';
import { hasEngine, needsNoProof, needsOf, withEngineWarning } from './needs.js';

/** A run that has been checked and not begun. */
export interface Draft {
  plan: Plan;
  run: Run;
  set: StatefulSet;
  obs: LiveObservation;
  template?: PodTemplate;
  previous?: PodTemplate;
}

export const unknownSet = ({ kube }: Context, name: string): DbopsError =>
  new DbopsError(
    'refused',
    `There is no StatefulSet ${name} in namespace ${kube.namespace}.`,
    'List them with `kubectl dbops rollout status`, or pass -n.',
  );

export const uninstalls = ({ policy, operation: { kind } }: Run): boolean =>
  (kind === 'install' || kind === 'upgrade') && mayUninstall(policy, kind);

function checkSize(set: string, { template, previous }: Goal): Finding[] {
  const size = sizeIfTooLarge([template, previous]);
  if (size === undefined) return [];
  const kB = (bytes: number): string => `${Math.ceil(bytes / 1000)} kB`;
  const message = `The pod template of ${set} is too large. With the one that a rollback would return to, it compresses to ${kB(size)}, and dbops can store ${kB(MAX_TEMPLATE_BYTES)}.`;
  return [blocker('template', message, TOO_LARGE_REMEDY)];
}

const withTemplate = (set: StatefulSet, template: PodTemplate | undefined): StatefulSet =>
  template && set.spec ? { ...set, spec: { ...set.spec, template } } : set;

/** What the database has against starting pods on the template of `set`. */
async function checkTemplate(ctx: Context, t: VersionFacts, set: StatefulSet, run: Run): Promise<Finding[]> {
  const { refusal } = await ctx.recognise(set, run.policy.engine, ctx.access);
  return [...checkRefusal(t, refusal), ...checkVersions(t, set.spec?.template, setsBefore(run, t.obs.name))];
}

function newRun(ctx: Context, request: RunRequest, { obs, journal }: Past, goal: Goal, policy: Policy): Run {
  const { command, operation, changes, override } = goal;
  const { actor, skipGates: skippedGates, pauseAfter, pauseBeforeLeader } = request;
  const now = ctx.clock.now();
  const first = request.together?.first ?? ctx.newId();
  const parts = request.together?.sets.map((set, index) => ({
    set,
    id: index === 0 ? first : `${first}-${index + 1}`,
  }));
  const id = parts?.find(({ set }) => set === request.set)?.id ?? first;
  const alone = isRollout(operation) ? firstState(operation, policy, now) : working(now);
  return {
    record: { id, parts, command, actor, startedAt: now, changes, skippedGates, attempt: 1, steps: [], jobs: [] },
    operation,
    state: parts ? { name: 'queued', since: now } : alone,
    controls: { pauseAfter, pauseBeforeLeader },
    setUid: obs.set.uid,
    after: journal.seq,
    policy,
    override,
  };
}

/** A run whose policy names no proxy, such as an `undo` after a halt, drains at those that still have the last run's orders. */
function withProxiesInUse(ctx: Context, policy: Policy, { run, memory }: Journal): Policy {
  if (policy.proxies.length > 0 || !run || !hasOrders(memory)) return policy;
  return { ...policy, proxies: run.policy.proxies.filter((proxy) => podsOfProxy(ctx, proxy).length > 0) };
}

function forecastOf(obs: LiveObservation, run: Run, memory: SetMemory, revisions: Revision[], now: number): Forecast {
  const rollout = rolloutOf(run);
  if (!rollout) return forecast(obs, { run, memory }, now);
  const { set } = obs;
  const inPlace = rollout.goal === set.hash;
  const known =
    inPlace && set.observed ? set.updateRevision : revisions.findLast(({ hash }) => hash === rollout.goal)?.name;
  const revision = known ?? 'new';
  // With every pod on the template there is nothing to roll, unless no run has yet seen them all pass.
  const proven = !isUnproven(obs, memory) && !verdictOn(memory, set.hash);
  if (rollout.kind !== 'install' && inPlace && proven && outdated(obs, revision).length === 0)
    return { steps: [], waits: [], findings: [] };
  return forecast(obs, { run: { ...run, operation: { ...rollout, revision } }, memory }, now);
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
    throw new DbopsError('refused', message, 'If that count is a mistake, scale the StatefulSet back down.');
  }
  const present = forSetUid(stored, set.metadata?.uid ?? '');
  const adoption = adoptionOf(set, present.adoption);
  // Flags arrive as a policy too, and are no stand-in for a broken one.
  if (adoption.error && Object.keys(request.policy ?? {}).every((key) => key === 'rollout')) throw adoption.error;

  const revisions = live ? await revisionsOf(ctx.kube, set) : [];
  const cached = observeCached(ctx, { set, journal: present, policy: adoption.policy });
  const overtaken = takesOver(request, cached, present.run, ctx.clock.now()) ? present.run : undefined;
  const memory = overtaken && memoryAfterTakeover(cached, { run: overtaken, memory: present.memory }, ctx.clock.now());
  const journal = memory ? { ...present, memory } : present;
  const past = { obs: cached, journal, revisions, source: templateSource(set) };
  const goal = await admitGoal(ctx, set, past, goalOf(request, past));
  const { operation, template, previous } = goal;
  if (live && replicasOf(set) === 0 && isRollout(operation) && operation.goal !== cached.set.hash) {
    const remedy = 'Scale it up first, or write the template with kubectl.';
    throw new DbopsError('refused', `${name} has 0 replicas, so there is no pod to judge the change on.`, remedy);
  }

  const policy = withProxiesInUse(ctx, resolvePolicy(adoption.document, goal.override), journal);
  const variants = [previous, template].flatMap((each) => (each ? [withTemplate(set, each)] : []));
  const needs = await needsOf(ctx, [set, ...variants], policy, {
    replicas: 'replicas' in operation ? operation.replicas : 0,
    mayGrant: request.mayGrant,
    scales: operation.kind === 'scale',
  });
  const run = newRun(ctx, request, past, goal, needs.policy);
  if (live && !needsNoProof(ctx, request.policy, needs)) await prove();

  const missing = await missingGrants(ctx.kube, needs.grants);
  // A set that does not exist cannot carry a proof, so none of its policy is acted on.
  const unasked = hasEngine(run.policy) ? { members: [], groups: [], canScale: true } : undefined;
  const obs =
    live && hasNoGrants(missing)
      ? await pollOnce(ctx, { set, journal, policy: run.policy, run, explain: true })
      : { ...cached, database: unasked };
  const { steps, work, waits, findings: checked } = forecastOf(obs, run, journal.memory, revisions, ctx.clock.now());

  const isComplete = hasNoGrants(missing) || !live;
  const replaces = steps.some(({ kind }) => kind === 'replace');
  // An incomplete plan has asked no proxy.
  const canForecast = isComplete || run.policy.proxies.length === 0;
  // Going back runs no checks, and must not wait for a webhook's settings.
  const isUndo = operation.kind === 'rollback';
  const [around, ofTemplate, ofAdmission, ofOutbound, ofDryRuns] = await Promise.all([
    live && canForecast && steps.length > 0 ? findProxies(ctx.kube, ctx.access, set, run.policy.proxies) : undefined,
    replaces ? checkTemplate(ctx, { obs, memory: journal.memory }, withTemplate(set, template), run) : [],
    live && steps.length > 0 ? checkAdmission(ctx, live, operation) : [],
    isComplete && !isUndo ? checkOutbound(ctx, live ? run.policy : { ...run.policy, notify: [] }) : [],
    hasWork({ steps, work }) ? checkByDryRuns(ctx, { set, obs, run, journal, steps, template }) : [],
  ]);
  const standalone = obs.database ? undefined : standaloneDatabase(set);
  const clients = around && forecastClients({ obs, steps, habits: needs.habits, standalone, found: around.proxies });

  const locked = overtaken ? undefined : lockRefusal(ctx, name);
  const findings = [
    ...(locked ? [blocker('lock', locked.message, locked.remedy)] : []),
    ...(overtaken ? [warning('lock', `This takes over from run ${overtaken.record.id}, which is aborted.`)] : []),
    ...(adoption.error
      ? [warning('policy', `${adoption.error.message} This run goes without it.`, adoption.error.remedy)]
      : []),
    ...(isComplete ? withEngineWarning(needs, checked) : []),
    ...ofTemplate,
    ...(replaces ? dataHazards([set, ...variants.slice(-1)], hasEngine(run.policy)) : []),
    ...(around?.unknown ?? []).map((message) => warning('proxy', message)),
    ...ofAdmission,
    ...ofOutbound,
    ...(hasWork({ steps, work }) ? checkSize(name, goal) : []),
    ...ofDryRuns,
  ];
  const plan = {
    set: name,
    action: operation.kind,
    found: needs.found,
    changes: goal.changes,
    steps,
    work,
    findings,
    waits: hasNoGrants(missing) ? waits : [],
    clients,
    missing,
  };
  return { plan, run, set, obs, template, previous };
}
