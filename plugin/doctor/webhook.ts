// What the webhook was seen to do for an adopted set. That its objects exist proves nothing: a restore brings back the
// Service and the Secret, with a configuration that is missing or was made for others.
import { KubeError, type Kube, type StatefulSet } from '../../shared/kube/api.js';
import { PORTS } from '../../shared/names.js';
import type { Policy } from '../../shared/policy/schema.js';
import type { Finding } from '../../shared/protocol/views.js';
import { nameOf, partitionOf } from '../../shared/statefulset.js';
import { warning } from '../../shared/warning.js';
import { ASK_FOR_GUARD, isGuarded } from '../install/guard.js';
import { probeCreation, probeWebhook, tryWrite } from '../install/probe.js';
import { webhookName } from '../install/webhook.js';

export type WebhookState =
  /** `seesCreation` is undefined if the caller may not find out. */
  | { state: 'corrects'; expires?: number; seesCreation?: boolean }
  /** The API server calls it, and fails. */
  | { state: 'unreachable'; why: string }
  /** The agent is set up for it, and the API server lets writes by. */
  | { state: 'not-called'; configuration: string }
  | { state: 'absent' }
  /** The dry run was refused for another reason. */
  | { state: 'unknown'; why: string };

/** `install` renews the authority in its last two years, and this warns in the last one. */
const EXPIRY_WARNING_MS = 365 * 24 * 3600_000;

/** The set must be adopted, or the webhook would have nothing to do. */
export async function findWebhook(kube: Kube, set: StatefulSet): Promise<WebhookState> {
  try {
    const trial = await tryWrite(kube, set);
    if (trial.outcome === 'blocked') return { state: 'unreachable', why: trial.why };
    if (trial.outcome === 'passed') {
      return (await isGuarded(kube))
        ? { state: 'not-called', configuration: webhookName(kube.namespace) }
        : { state: 'absent' };
    }
    const [expires, seesCreation] = await Promise.all([
      probeWebhook(kube, 'statefulsets', nameOf(set)),
      probeCreation(kube, set),
    ]);
    return { state: 'corrects', expires, seesCreation };
  } catch (error) {
    if (!(error instanceof KubeError) || error.status === 0 || error.status === 401) throw error;
    return { state: 'unknown', why: error.message };
  }
}

function risksWithout(set: StatefulSet, policy: Policy): string {
  const count = policy.replicas.guard
    ? 'A write that drops or changes replicas is repaired only afterwards, so pods may restart first.'
    : 'Nothing refuses a shrink that costs quorum.';
  const partition =
    'A write that resets the partition, changes the template in mid-run or creates the set again may restart pods undrained.';
  return partitionOf(set) === undefined ? count : `${count} ${partition}`;
}

function workingFindings({ expires, seesCreation }: WebhookState & { state: 'corrects' }, now: number): Finding[] {
  const unseen =
    seesCreation === undefined
      ? ' Whether it also sees a set being created is not known: the cluster refused you a dry run of that.'
      : '';
  const message = `The webhook corrected a dry run, so a harmful write is corrected before it lands.${unseen}`;
  const findings: Finding[] = [];
  if (seesCreation === false) {
    const lacking =
      "The webhook corrects updates, but its configuration is an earlier version's, and misses a set that is created again over its pods, as after a delete with --cascade=orphan. Kubernetes may then restart pods before the agent can pin it.";
    findings.push(warning('webhook', lacking, ASK_FOR_GUARD));
  }
  if (expires !== undefined && expires - now <= EXPIRY_WARNING_MS) {
    const day = new Date(expires).toISOString().slice(0, 10);
    findings.push(warning('webhook', `The webhook's certificate authority expires on ${day}.`, ASK_FOR_GUARD));
  }
  return findings.length > 0 ? findings : [{ check: 'webhook', level: 'ok', message }];
}

export function webhookFindings(set: StatefulSet, policy: Policy, webhook: WebhookState, now: number): Finding[] {
  const name = nameOf(set);
  switch (webhook.state) {
    case 'corrects':
      return workingFindings(webhook, now);
    case 'unreachable': {
      const message = `The API server gets no answer from the webhook, so it refuses others' changes to the spec of ${name}, and does not check a scale. It says: ${webhook.why}`;
      const remedy = `See that the agent runs and that the API server may reach its port ${PORTS.admission}. If the certificate or the address is wrong, as after a restore, ask an admin of the cluster to run \`kubectl dbops install --guard\`. \`kubectl dbops release ${name} --offline\` frees this set.`;
      return [warning('webhook', message, remedy)];
    }
    case 'not-called': {
      const message = `The guard is not in force: a dry run passed uncorrected, so MutatingWebhookConfiguration ${webhook.configuration} is missing, incomplete or for another namespace. A restore of the namespace does not bring it back. ${risksWithout(set, policy)}`;
      return [warning('webhook', message, ASK_FOR_GUARD)];
    }
    case 'absent':
      return [
        warning('webhook', `The agent was installed without --guard. ${risksWithout(set, policy)}`, ASK_FOR_GUARD),
      ];
    case 'unknown': {
      const message = `It is not known whether the webhook guards ${name}, since the dry run that shows it was refused: ${webhook.why}`;
      return [warning('webhook', message, `Have someone who may patch ${name} run \`kubectl dbops doctor ${name}\`.`)];
    }
  }
}
