// What clients of an adopted set will see when one of its pods is evicted or deleted.
import type { Kube, StatefulSet } from '../../shared/kube/api.js';
import type { Policy } from '../../shared/policy/schema.js';
import type { Finding } from '../../shared/protocol/views.js';
import { podNames } from '../../shared/statefulset.js';
import { warning } from '../../shared/warning.js';
import { ASK_FOR_GUARD } from '../install/guard.js';
import { probeEviction } from '../install/probe.js';
import type { WebhookState } from './webhook.js';

async function checkWebhook(kube: Kube, set: StatefulSet, { state }: WebhookState): Promise<Finding[]> {
  const [pod] = podNames(set);
  if (pod === undefined || state === 'unknown') return [];
  const unprepared = 'a node drain stops a pod before dbops has excluded it and handed over';
  if (state !== 'corrects') return [warning('evictions', `Without the guard, ${unprepared}.`, ASK_FOR_GUARD)];
  const isAsked = await probeEviction(kube, pod);
  if (isAsked) {
    const message = 'The webhook was asked about a dry run of an eviction, so a node drain waits for the hand-over.';
    return [{ check: 'evictions', level: 'ok', message }];
  }
  if (isAsked === false) {
    const message = `The webhook's configuration is an earlier version's, and misses evictions: ${unprepared}.`;
    return [warning('evictions', message, ASK_FOR_GUARD)];
  }
  const message = `It is not known whether the webhook sees evictions, since a dry run of evicting ${pod} was refused.`;
  return [warning('evictions', message, 'Have someone who may drain nodes run `kubectl dbops doctor`.')];
}

function checkPreStop({ spec }: StatefulSet): Finding[] {
  if (spec?.template.spec?.containers.some(({ lifecycle }) => lifecycle?.preStop)) return [];
  return [
    warning(
      'prestop',
      'No container has a preStop hook, so a pod that is deleted stops before dbops can exclude it and hand over.',
      "Give the database's container a short sleep: lifecycle: {preStop: {sleep: {seconds: 5}}}.",
    ),
  ];
}

export async function examineEvictions(
  kube: Kube,
  set: StatefulSet,
  policy: Policy,
  webhook: WebhookState,
): Promise<Finding[]> {
  return policy.evictions.handOver ? [...(await checkWebhook(kube, set, webhook)), ...checkPreStop(set)] : [];
}
