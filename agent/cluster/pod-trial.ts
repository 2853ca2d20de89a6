// Tries a StatefulSet's next pod on the API server, in a dry run: validation, LimitRange, Pod Security, admission
// policies, webhooks and quota all have their say, and nothing is stored.
import { messageOf } from '../../shared/errors.js';
import {
  hasStatus,
  KubeError,
  type Kube,
  type Objects,
  type Pod,
  type PodTemplate,
  type StatefulSet,
} from '../../shared/kube/api.js';
import { admissionRemedy, isInvalid, lacksRight } from '../../shared/kube/refusals.js';
import { AGENT } from '../../shared/names.js';
import { POD_NAME_LABEL } from '../../shared/pods.js';
import { nameOf, selectorOf } from '../../shared/statefulset.js';
import { invalidImage } from './image-name.js';
import { exceededQuota, firstOverQuota, type PodChange } from './quota.js';

export type Trial =
  | { outcome: 'admitted' }
  /** `invalid`: no cluster would take it. */
  | { outcome: 'refused'; message: string; remedy: string; invalid?: boolean }
  /** The agent's dry run failed for a reason that would not apply to the controller. */
  | { outcome: 'untried'; message: string; remedy?: string }
  | { outcome: 'unanswered'; message: string };

export interface NewPod {
  set: StatefulSet;
  template: PodTemplate;
  name: string;
}

type Claim = Objects['persistentvolumeclaims'];

const ADMITTED: Trial = { outcome: 'admitted' };
const DRY_RUN = { dryRun: true };

const claimsOf = ({ set, name }: NewPod): Claim[] =>
  (set.spec?.volumeClaimTemplates ?? []).map(({ metadata, spec }) => ({
    metadata: {
      name: `${metadata?.name}-${name}`,
      labels: { ...metadata?.labels, ...set.spec?.selector.matchLabels },
      annotations: metadata?.annotations,
    },
    spec,
  }));

/** As the StatefulSet controller makes it, since a policy may go by its owner, its name or its labels. */
export function podFor({ set, template: { metadata, spec }, name }: NewPod): Pod {
  const claimed = (set.spec?.volumeClaimTemplates ?? []).map(nameOf);
  const volumes = [
    ...claimed.map((claim) => ({ name: claim, persistentVolumeClaim: { claimName: `${claim}-${name}` } })),
    ...(spec?.volumes ?? []).filter((volume) => !claimed.includes(volume.name)),
  ];
  const labels = {
    ...metadata?.labels,
    'controller-revision-hash': set.status?.updateRevision ?? '',
    [POD_NAME_LABEL]: name,
    'apps.kubernetes.io/pod-index': name.slice(name.lastIndexOf('-') + 1),
  };
  const owner = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: nameOf(set), uid: set.metadata?.uid ?? '' };
  return {
    metadata: {
      name,
      generateName: `${nameOf(set)}-`,
      labels,
      annotations: metadata?.annotations,
      finalizers: metadata?.finalizers,
      ownerReferences: [{ ...owner, controller: true }],
    },
    spec: { containers: [], ...spec, hostname: name, subdomain: set.spec?.serviceName, volumes },
  };
}

function trialFromError(error: unknown): Trial {
  // The API server checks for a name clash last, so the object has passed admission.
  if (hasStatus(error, 409) && error.message.includes('already exists')) return ADMITTED;
  const message = messageOf(error);
  if (lacksRight(error)) return { outcome: 'untried', message, remedy: 'Renew its Role with `kubectl dbops install`.' };
  // The controller has an identity of its own, and makes no dry runs.
  if (message.includes(`:${AGENT}`) || message.includes('does not support dry run'))
    return { outcome: 'untried', message };
  if (isInvalid(error)) return { outcome: 'refused', message, remedy: 'Correct the template.', invalid: true };
  const remedy = admissionRemedy(error);
  return remedy ? { outcome: 'refused', message, remedy } : { outcome: 'unanswered', message };
}

/** Any object that the agent or a controller is about to create. */
export const tryCreate = <K extends keyof Objects>(kube: Kube, kind: K, object: Objects[K]): Promise<Trial> =>
  kube.create(kind, object, DRY_RUN).then(() => ADMITTED, trialFromError);

const overQuota = (message: string): Trial => trialFromError(new KubeError(403, message));

/** Quota is the last of admission, so a pod that only it refuses has passed the rest. */
async function tryPod(kube: Kube, pod: Pod, replaces: boolean): Promise<Trial> {
  const trial = await tryCreate(kube, 'pods', pod);
  const refusal = replaces && trial.outcome === 'refused' ? exceededQuota(trial.message) : undefined;
  if (!refusal) return trial;
  const [quotas, old] = await Promise.all([kube.list('resourcequotas'), kube.get('pods', nameOf(pod))]);
  const over = firstOverQuota(quotas.items, [{ pod, old }], refusal);
  return over ? overQuota(over.message) : ADMITTED;
}

async function tryClaim(kube: Kube, claim: Claim): Promise<Trial> {
  const name = nameOf(claim);
  const { items } = await kube.list('persistentvolumeclaims', undefined, { fieldSelector: `metadata.name=${name}` });
  return items.some((item) => nameOf(item) === name) ? ADMITTED : tryCreate(kube, 'persistentvolumeclaims', claim);
}

/** Whether the controller could create the pod and the claims that it lacks, once `old` is gone. It never throws. */
export async function dryRunPod(kube: Kube, wanted: NewPod, old?: Pod): Promise<Trial> {
  const mounted = (old?.spec?.volumes ?? []).map(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName);
  const claims = claimsOf(wanted).filter((claim) => !mounted.includes(nameOf(claim)));
  const tries = [...claims.map((claim) => tryClaim(kube, claim)), tryPod(kube, podFor(wanted), old !== undefined)];
  const trials = await Promise.all(tries.map((trial) => trial.catch(trialFromError)));
  const first = (outcome: Trial['outcome']): Trial | undefined => trials.find((trial) => trial.outcome === outcome);
  return first('refused') ?? first('unanswered') ?? first('untried') ?? ADMITTED;
}

/** Like `dryRunPod`, but also refuses an invalid image name, which only the kubelet would notice. */
export async function tryNewPod(kube: Kube, wanted: NewPod, old?: Pod): Promise<Trial> {
  const message = invalidImage(wanted.template);
  const remedy = 'Write it as [REGISTRY/]NAME[:TAG][@DIGEST], with NAME in lower case.';
  return message ? { outcome: 'refused', message, remedy } : dryRunPod(kube, wanted, old);
}

/** The first of these pods that the quotas would have no room for, if they were created in this order. */
export async function firstWithoutRoom(
  kube: Kube,
  pods: NewPod[],
): Promise<{ name: string; trial: Trial } | undefined> {
  const { items: quotas } = await kube.list('resourcequotas');
  if (quotas.length === 0) return undefined;
  // The cache keeps too little of a pod to tell which quotas count it.
  const { items: present } = await kube.list('pods', selectorOf(pods[0]?.set.spec?.selector.matchLabels));
  const changes = pods.map((wanted): PodChange => ({
    pod: podFor(wanted),
    old: present.find((pod) => nameOf(pod) === wanted.name),
  }));
  const over = firstOverQuota(quotas, changes);
  return over && { name: pods[over.index]?.name ?? '', trial: overQuota(over.message) };
}
