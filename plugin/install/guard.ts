// `install --guard`. The installer makes the certificate authority, so the agent needs no right outside its namespace:
// one that could write its own webhook configuration could point it at every object of the cluster.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { KeyPair } from '../../shared/certificates.js';
import { formatDuration } from '../../shared/duration.js';
import { DbopsError } from '../../shared/errors.js';
import { evictionPath } from '../../shared/eviction-path.js';
import type { Kube, Objects } from '../../shared/kube/api.js';
import { lacksRight } from '../../shared/kube/refusals.js';
import { AGENT, AGENT_LABELS, AUTHORITY_SECRET, PORTS } from '../../shared/names.js';
import type { Io } from '../cli/io.js';
import { waitUntil } from '../cli/wait.js';
import { LABELS } from './access.js';
import type { Manifest } from './manifest.js';
import { probeWebhook } from './probe.js';
import { webhookConfiguration, webhookName, type WebhookPlacement } from './webhook.js';

const WEBHOOK_KIND = 'mutatingwebhookconfigurations';
const RENEW_WITHIN_MS = 2 * 365 * 24 * 3600_000;

export const ASK_FOR_GUARD = 'Ask an admin of the cluster to run `kubectl dbops install --guard`.';

export interface Guard {
  placement: WebhookPlacement;
  /** The agent's pod needs these before it starts. */
  manifests: Manifest[];
  /** To apply once the agent answers. */
  webhook: Manifest;
}

/** The stored certificate authority, unless it is damaged or expires soon. */
export function usableAuthority(secret: Objects['secrets'] | undefined, now: number): KeyPair | undefined {
  const read = (name: string): string => Buffer.from(secret?.data?.[name] ?? '', 'base64').toString();
  const pair = { cert: read('tls.crt'), key: read('tls.key') };
  try {
    const certificate = new X509Certificate(pair.cert);
    const lasts = Date.parse(certificate.validTo) - now > RENEW_WITHIN_MS;
    return lasts && certificate.ca && certificate.checkPrivateKey(createPrivateKey(pair.key)) ? pair : undefined;
  } catch {
    return undefined;
  }
}

/** Without `kube`, it plans the guard of a fresh install. */
export async function planGuard(namespace: string, now: number, kube?: Kube): Promise<Guard> {
  const [secret, namespaceObject] = await Promise.all([
    kube?.get('secrets', AUTHORITY_SECRET),
    kube?.get('namespaces', namespace),
  ]);
  const { cert, key } =
    usableAuthority(secret, now) ?? (await (await import('../../shared/certificates.js')).newAuthority(AGENT, now));
  const data = { 'tls.crt': Buffer.from(cert).toString('base64'), 'tls.key': Buffer.from(key).toString('base64') };
  const spec = { selector: AGENT_LABELS, ports: [{ name: 'admission', port: PORTS.admission }] };
  const placement = {
    namespace,
    uid: namespaceObject?.metadata?.uid,
    authority: cert,
    evictionPath: evictionPath(key),
  };
  return {
    placement,
    manifests: [
      {
        kind: 'secrets',
        object: { metadata: { name: AUTHORITY_SECRET, labels: LABELS }, type: 'kubernetes.io/tls', data },
      },
      { kind: 'services', object: { metadata: { name: AGENT, labels: LABELS }, spec } },
    ],
    webhook: { kind: WEBHOOK_KIND, object: webhookConfiguration(placement) },
  };
}

/**
 * Refuses what cannot work, before any change. Returns false if the webhook is to be left as it is: an admin of the
 * namespace may upgrade a guarded agent, as long as its authority stays.
 */
export async function mayWriteWebhook(kube: Kube, { placement, webhook }: Guard, guarded: boolean): Promise<boolean> {
  try {
    const body = { type: 'apply', body: webhook.object } as const;
    const stored = await kube.patch(WEBHOOK_KIND, webhookName(kube.namespace), body, { dryRun: true });
    if (stored.webhooks?.every(({ matchConditions }) => matchConditions?.length)) return true;
  } catch (error) {
    if (!lacksRight(error)) throw error;
    const stored = (await kube.get('secrets', AUTHORITY_SECRET))?.data?.['tls.crt'];
    if (guarded && stored === Buffer.from(placement.authority).toString('base64')) return false;
    throw new DbopsError('refused', `Nothing was installed: ${error.message}`, ASK_FOR_GUARD);
  }
  const message =
    'This cluster ignores matchConditions, so a dead agent would block every StatefulSet of the namespace.';
  throw new DbopsError('refused', message, '--guard needs Kubernetes 1.28 or later. Install without it.');
}

/** Waits until the API server reaches the webhook. `consequence` ends the error's sentence, after "so". */
export async function awaitWebhook(
  kube: Kube,
  io: Io,
  timeoutMs: number,
  consequence = 'others cannot change the spec of an adopted set',
): Promise<void> {
  const silent = async () =>
    (await probeWebhook(kube, 'services', AGENT)) ? undefined : 'the API server to reach the webhook';
  if (await waitUntil(io, timeoutMs, silent)) return;
  throw new DbopsError(
    'pending',
    `The agent runs, but the API server has not reached its webhook after ${formatDuration(timeoutMs)}, so ${consequence}.`,
    `Let the control plane reach port ${PORTS.admission} of the agent's pod, through any firewall or NetworkPolicy, and install again. Or pass --no-guard.`,
  );
}

/** The webhook blocks adopted sets when it is out of reach, so a new one is tried with its probe alone first. */
export async function enableWebhook(kube: Kube, { placement }: Guard, io: Io, timeoutMs: number): Promise<void> {
  const name = webhookName(kube.namespace);
  const apply = (only?: 'probe'): Promise<unknown> =>
    kube.patch(WEBHOOK_KIND, name, { type: 'apply', body: webhookConfiguration(placement, only) });
  const found = await kube.get(WEBHOOK_KIND, name);
  const isNew = (found?.webhooks?.length ?? 0) <= 1;
  await apply(isNew ? 'probe' : undefined);
  await awaitWebhook(kube, io, timeoutMs, isNew ? 'the guard stays off' : undefined);
  if (isNew) await apply();
}

/**
 * Whether the guard is installed, judged by its Service: the caller may have no right to read webhook configurations.
 */
export const isGuarded = async (kube: Kube): Promise<boolean> => (await kube.get('services', AGENT)) !== undefined;

/** Returns its name, if there was one. Left behind with no agent, it would block adopted sets for good. */
export async function removeWebhook(kube: Kube, guarded: boolean, dryRun = false): Promise<string | undefined> {
  const name = webhookName(kube.namespace);
  try {
    if (!(await kube.get(WEBHOOK_KIND, name))) return undefined;
    await kube.delete(WEBHOOK_KIND, name, { dryRun });
    return name;
  } catch (error) {
    if (!lacksRight(error)) throw error;
    if (!guarded) return undefined;
    const message = `The guard's webhook must go first, and you may not remove it: ${error.message}`;
    throw new DbopsError('refused', message, 'Ask an admin of the cluster to run this command.');
  }
}

/** Call it only once no pod mounts the authority's Secret. */
export async function removeGuardParts(kube: Kube): Promise<void> {
  await kube.delete('services', AGENT);
  await kube.delete('secrets', AUTHORITY_SECRET);
}
