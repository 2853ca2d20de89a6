// Questions about a set that start no run: `doctor`, `adopt` and `pdb`.
import { DbopsError } from '../../../shared/errors.js';
import { mayUninstall, resolvePolicy } from '../../../shared/policy/resolve.js';
import type { Params, Result } from '../../../shared/protocol/ops.js';
import type { BudgetReport, Finding } from '../../../shared/protocol/views.js';
import { describeStuckPods } from '../../core/status.js';
import { isActive } from '../../core/model/run.js';
import type { Journal } from '../../journal/format.js';
import { templateHash } from '../../../shared/statefulset.js';
import { warning } from '../../../shared/warning.js';
import { budgetReport } from '../../protection/budget/report.js';
import { hasNoGrants, missingGrants, NO_GRANTS } from '../../cluster/rights.js';
import type { Context } from '../context.js';
import {
  blocker,
  checkDatabase,
  checkDrains,
  checkOverlap,
  checkOwner,
  checkStrayMembers,
  checkUninstall,
} from '../../core/safety/checks.js';
import { checkProxies } from '../../core/safety/proxy-checks.js';
import { forSetUid } from '../../journal/updates.js';
import { hasEngine, needsNoProof, needsOf, withEngineWarning } from './needs.js';
import { observeCached, pollOnce } from '../observe/observer.js';
import { checkOutbound } from './outbound.js';
import { draftRun, unknownSet } from './planner.js';
import { checkSelector } from './selector-overlap.js';
import { adoptionOf } from '../../protection/adoption.js';

const ok = (check: string, message: string): Finding => ({ check, level: 'ok', message });

const okFindings = (found: string[], findings: Finding[]): Finding[] =>
  found
    .map((message, index) => ok(index === 0 ? 'engine' : 'proxy', message))
    .filter(({ check }) => !findings.some((finding) => finding.check === check));

/** Plans a restart, and counts a shut gate as a blocker too. */
async function checkRollout(
  ctx: Context,
  journal: Journal,
  { set: name, policy, mayGrant }: Params<'check'>,
  prove: () => Promise<void>,
): Promise<Result<'check'>> {
  const { template, replicas } = (await ctx.cache.sets.read(name))?.spec ?? {};
  if (!template) throw unknownSet(ctx, name);
  if (replicas === 0) {
    const parked = warning(
      'replicas',
      `${name} has 0 replicas, so there is nothing to check, and a rollout would be refused.`,
      'Scale it up first.',
    );
    return { findings: [parked], missing: NO_GRANTS, unasked: true };
  }
  const annotations = { ...template.metadata?.annotations, 'dbops.dev/trial': ctx.newId() };
  const change = {
    template: { ...template, metadata: { ...template.metadata, annotations } },
    base: templateHash(template),
  };
  const request = {
    set: name,
    intent: { kind: 'restart', change } as const,
    policy,
    mayGrant,
    skipGates: [],
    pauseBeforeLeader: false,
    actor: '',
  };
  const { plan, obs } = await draftRun(ctx, journal, request, prove);
  const busy = plan.findings.some(({ check }) => check === 'lock');
  const unasked = plan.findings.some(({ check, level }) => check === 'engine' && level === 'blocker');
  const gates = (busy || unasked ? [] : plan.waits).map(({ gate, message }) =>
    gate === 'window'
      ? { check: 'window', level: 'ok' as const, message: `A rollout would wait: ${message}.` }
      : blocker(
          `gate ${gate}`,
          `A rollout would wait: ${message}.`,
          `Fix that, or accept the risk with --skip-gate ${gate}.`,
        ),
  );
  // A gate does not speak of a pod that a rollout would repair first.
  const stuck = describeStuckPods(obs)
    .filter((cause) => !gates.some(({ message }) => message.includes(cause)))
    .map((cause) => warning('pods', `${cause}.`));
  const findings = plan.findings.map((finding) =>
    finding.check === 'lock' ? warning('lock', finding.message, finding.remedy) : finding,
  );
  return {
    findings: [...(hasNoGrants(plan.missing) ? okFindings(plan.found, findings) : []), ...findings, ...gates, ...stuck],
    missing: plan.missing,
    clients: plan.clients,
    unasked: obs.pods.length === 0 || obs.database?.members.every(({ health }) => health === 'unknown'),
  };
}

async function checkAdoption(
  ctx: Context,
  stored: Journal,
  { set: name, policy: given, mayGrant }: Params<'check'>,
  prove: () => Promise<void>,
): Promise<Result<'check'>> {
  const set = await ctx.cache.refresh(name);
  if (!set) throw unknownSet(ctx, name);
  const journal = forSetUid(stored, set.metadata?.uid);
  const adoption = adoptionOf(set, journal.adoption);
  if (adoption.error && !given) throw adoption.error;
  const needs = await needsOf(ctx, [set], resolvePolicy(given ?? adoption.document), { mayGrant });
  if (!needsNoProof(ctx, given, needs)) await prove();
  const request = { set, journal, policy: needs.policy };
  const seen = observeCached(ctx, request);
  const certain = [...checkOwner(seen), ...checkUninstall(seen, needs.policy, 'upgrade')];
  const missing = await missingGrants(ctx.kube, {
    ...needs.grants,
    uninstall: mayUninstall(needs.policy, 'upgrade') ? [name] : [],
  });
  const budgeted = needs.policy.pdb.enable && hasEngine(needs.policy);
  if (budgeted) certain.push(...checkOverlap(seen));
  if (!hasNoGrants(missing)) return { findings: certain, missing };

  const obs = await pollOnce(ctx, request);
  const findings = [
    ...certain,
    ...withEngineWarning(needs, checkDatabase(obs)),
    ...checkStrayMembers(obs),
    ...checkProxies(obs, needs.policy),
    ...(budgeted ? checkDrains(obs) : []),
    ...(await checkOutbound(ctx, needs.policy)),
  ];
  return { findings: [...okFindings(needs.found, findings), ...findings], missing };
}

export async function check(
  ctx: Context,
  journal: Journal,
  params: Params<'check'>,
  prove: () => Promise<void>,
): Promise<Result<'check'>> {
  try {
    const { findings, ...rest } = await (params.purpose === 'adopt' ? checkAdoption : checkRollout)(
      ctx,
      journal,
      params,
      prove,
    );
    return { findings: [...findings, ...checkSelector(ctx.cache, params.set)], ...rest };
  } catch (error) {
    // For `doctor`, what would refuse a rollout is one finding among others.
    if (params.purpose === 'adopt' || !(error instanceof DbopsError) || !ctx.cache.sets.get(params.set)) throw error;
    return { findings: [blocker('policy', error.message, error.remedy)], missing: NO_GRANTS };
  }
}

export async function explainBudget(ctx: Context, stored: Journal): Promise<BudgetReport> {
  const set = await ctx.cache.refresh(stored.set);
  if (!set) throw unknownSet(ctx, stored.set);
  const journal = forSetUid(stored, set.metadata?.uid);
  const run = isActive(journal.run) ? journal.run : undefined;
  const { engine, pdb } = (run ?? adoptionOf(set, journal.adoption)).policy;
  const policy = { ...resolvePolicy(), engine, pdb };
  const missing = await missingGrants(ctx.kube, (await needsOf(ctx, [set], policy, { mayGrant: true })).grants);
  const report = budgetReport(await pollOnce(ctx, { set, journal, policy }), run);
  return {
    ...report,
    findings: [
      ...report.findings.filter((finding) => hasNoGrants(missing) || finding.check !== 'engine'),
      ...checkSelector(ctx.cache, stored.set),
    ],
    missing,
  };
}
