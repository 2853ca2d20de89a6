// The API server validates and defaults each change in a dry run, so that the agent plans with what would be stored.
import { DbopsError } from '../../shared/errors.js';
import { hasStatus, type Kube, type PodTemplate, type StatefulSet } from '../../shared/kube/api.js';
import { admissionRemedy } from '../../shared/kube/refusals.js';
import { templateOp } from '../../shared/set-write.js';
import { nameOf, templateHash } from '../../shared/statefulset.js';
import type { SetManifest } from '../input/manifest.js';

/** Strict, or the server would drop a misspelt field and the pods would restart without it. */
const STRICT_DRY_RUN = { dryRun: true, strict: true };

export async function validatedChange(
  kube: Kube,
  live: StatefulSet,
  template: PodTemplate,
  manifest?: SetManifest,
): Promise<{ template: PodTemplate; base: string }> {
  const body = [templateOp(template)];
  const stored = await kube
    .patch('statefulsets', nameOf(live), { type: 'json', body }, STRICT_DRY_RUN)
    .catch(rejected(manifest));
  return { template: stored.spec?.template ?? template, base: templateHash(live.spec?.template) };
}

/** The set to create, as the file has it and as the server would store it. */
export async function validatedInstall(
  kube: Kube,
  manifest: SetManifest,
  template: PodTemplate,
): Promise<{ written: StatefulSet; stored: StatefulSet }> {
  // A file from `kubectl get` also holds the identity and status of the set that it was read from.
  const { name, labels, annotations, finalizers } = manifest.set.metadata ?? {};
  const { status, ...set } = manifest.set;
  const written = {
    ...set,
    metadata: { name, labels, annotations, finalizers },
    spec: set.spec && { ...set.spec, template },
  };
  return { written, stored: await kube.create('statefulsets', written, STRICT_DRY_RUN).catch(rejected(manifest)) };
}

function rejected(manifest: SetManifest | undefined): (error: unknown) => never {
  return (error) => {
    if (!hasStatus(error, 400, 422)) throw error;
    // A patch that cannot be decoded is quoted back whole, environment and all.
    const why = error.message.replace(/^.*?patch: Invalid value: "(?:[^"\\]|\\.)*": /s, '');
    const field = /(?<![\w.])spec(?:\.\w+|\[\d+\])+/.exec(why)?.[0];
    const path = field?.match(/\w+/g)?.map((part) => (/^\d+$/.test(part) ? Number(part) : part));
    const where = manifest ? `${manifest.source}${path ? `, line ${manifest.lineOf(path)}` : ''}` : 'The change';
    const parent = path?.filter((part) => typeof part === 'string').slice(0, -1);
    throw new DbopsError(
      'usage',
      `${where}: the cluster refuses it: ${why}`,
      why.includes('unknown field') && parent
        ? `Check its spelling and indentation. \`kubectl explain sts.${parent.join('.')}\` lists the fields.`
        : `${admissionRemedy(error) ?? 'Correct it.'} Nothing was changed.`,
    );
  };
}
