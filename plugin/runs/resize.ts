// Finds what would make the cluster refuse a resize, by dry runs with the caller's rights, before any change.
import { DbopsError } from '../../shared/errors.js';
import { hasStatus, type Kube, type Objects, type StatefulSet } from '../../shared/kube/api.js';
import { admissionRemedy, lacksRight } from '../../shared/kube/refusals.js';
import { amountOf } from '../../shared/quantity.js';
import {
  claimGrowth,
  claimSizesOf,
  isClaimOf,
  nameOf,
  requestedSize,
  withClaimSize,
} from '../../shared/statefulset.js';
import type { PreparedIntent } from './intent.js';
import { existingSet } from './existing-set.js';

type Claim = Objects['persistentvolumeclaims'];

const ASK_ADMIN = 'Ask an admin of the namespace to run this command.';

function chooseVolume(set: StatefulSet, given: string | undefined): string {
  const [name, volumes] = [nameOf(set), Object.keys(claimSizesOf(set))];
  if (volumes.length === 0) {
    const remedy = 'Grow a claim that its pods mount with `kubectl edit pvc`.';
    throw new DbopsError('refused', `${name} has no volume claim template.`, remedy);
  }
  const [chosen, second] = volumes.filter(
    (each) => given === undefined || each === given || isClaimOf(name, each, given),
  );
  if (chosen && !second) return chosen;
  const message = given ? `${name} has no claim template ${given}.` : `${name} has several claim templates.`;
  throw new DbopsError('usage', message, `Pass ${volumes.map((volume) => `--volume ${volume}`).join(' or ')}.`);
}

function remedyFor(error: Error, { spec }: Claim): string {
  if (lacksRight(error)) return ASK_ADMIN;
  if (error.message.includes('bound claims')) return 'Wait until it is bound, or delete it if no pod needs it.';
  if (!error.message.includes('support resize'))
    return admissionRemedy(error) ?? 'Change or remove the rule that refuses it.';
  return spec?.storageClassName
    ? `If its driver can grow volumes, set allowVolumeExpansion: true in StorageClass ${spec.storageClassName}.`
    : 'Only a volume of a StorageClass with allowVolumeExpansion can grow.';
}

async function tryGrowing(kube: Kube, claim: Claim, storage: string): Promise<void> {
  try {
    await kube.patch('persistentvolumeclaims', nameOf(claim), claimGrowth(storage), { dryRun: true });
  } catch (error) {
    if (!hasStatus(error, 400, 403, 422)) throw error;
    const message = `Claim ${nameOf(claim)} cannot grow to ${storage}: ${error.message.split('\n')[0]}`;
    throw new DbopsError('refused', message, `${remedyFor(error, claim)} Nothing was changed.`);
  }
}

/** A dry run judges each claim alone, and a quota may have room for one and not for all. */
async function refuseOverQuota(kube: Kube, claims: Claim[], size: string): Promise<void> {
  const counts = (resource: string, { spec }: Claim): boolean =>
    ['requests.storage', `${spec?.storageClassName}.storageclass.storage.k8s.io/requests.storage`].includes(resource);
  for (const quota of (await kube.list('resourcequotas')).items) {
    for (const [resource, limit] of Object.entries<string>(quota.status?.hard ?? {})) {
      const used = quota.status?.used?.[resource] ?? '0';
      if (resource === 'count/statefulsets.apps' && amountOf(used) > amountOf(limit)) {
        const message = `Quota ${nameOf(quota)} allows ${limit} StatefulSets and there are ${used}, so this one could not be created again.`;
        throw new DbopsError('refused', message, `Raise it to ${used}. Nothing was changed.`);
      }
      const growth = claims
        .filter((claim) => counts(resource, claim))
        .reduce((sum, claim) => sum + amountOf(size) - amountOf(requestedSize(claim)), 0);
      if (growth === 0 || amountOf(used) + growth <= amountOf(limit)) continue;
      const needed = `${Math.ceil((amountOf(used) + growth) / 2 ** 30)}Gi`;
      throw new DbopsError(
        'refused',
        `Quota ${nameOf(quota)} limits ${resource} to ${limit}, of which ${used} is used. That is too little for ${claims.length} claims of ${size}.`,
        `Raise it to ${needed}, or choose a smaller size. Nothing was changed.`,
      );
    }
  }
}

/** An admission rule that is newer than the set may refuse to create it again. Find that out before it is deleted. */
async function tryReplacing(kube: Kube, set: StatefulSet, volume: string, size: string): Promise<void> {
  const { name = '', labels, annotations } = set.metadata ?? {};
  const copy = { metadata: { name, labels, annotations }, spec: withClaimSize(set, volume, size).spec };
  try {
    await kube.delete('statefulsets', name, { dryRun: true, orphan: true });
    await kube.create('statefulsets', copy, { dryRun: true });
  } catch (error) {
    // Both come from the old set, which still exists. The server checks the name last, so a 409 means that all else passed.
    if (hasStatus(error, 409) || (hasStatus(error, 403) && error.message.includes('exceeded quota'))) return;
    if (!hasStatus(error, 400, 403, 422, 500)) throw error;
    const remedy = lacksRight(error)
      ? ASK_ADMIN
      : (admissionRemedy(error) ?? 'Change or remove the rule that refuses it.');
    const message = `A resize must delete ${name} and create it again, and the cluster refuses that: ${error.message}`;
    throw new DbopsError('refused', message, `${remedy} Nothing was changed.`);
  }
}

/** A size that is too small is left for the agent to refuse. */
export async function prepareResize(kube: Kube, name: string, size: string, given?: string): Promise<PreparedIntent> {
  const set = await existingSet(kube, name);
  const volume = chooseVolume(set, given);
  const small = (await kube.list('persistentvolumeclaims')).items.filter(
    (claim) => isClaimOf(name, volume, nameOf(claim)) && amountOf(requestedSize(claim)) < amountOf(size),
  );
  await refuseOverQuota(kube, small, size);
  for (const claim of small) await tryGrowing(kube, claim, size);
  if (amountOf(claimSizesOf(set)[volume]) < amountOf(size)) await tryReplacing(kube, set, volume, size);
  return { intent: { kind: 'resize', volume, size } };
}
