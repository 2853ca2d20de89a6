import { DbopsError } from '../../shared/errors.js';
import type { Kube, PodTemplate, StatefulSet } from '../../shared/kube/api.js';
import type { Intent } from '../../shared/protocol/ops.js';
import { templateHash } from '../../shared/statefulset.js';
import type { Connection } from '../connection/connect.js';
import type { SetManifest } from '../input/manifest.js';
import { applyOthers } from './apply-all.js';
import { orphansOf, pinnedOver } from './over-pods.js';
import { isApplicable, refuseStale, staleObjects, titleOf } from './stale-objects.js';
import { containersOf, notApplied, replaced, restarted, withImages } from './template.js';
import { existingSet } from './existing-set.js';
import { validatedChange, validatedInstall } from './validate.js';

/** What to ask of the agent. An install also has the set to create, as has a rollout over orphaned pods. */
export interface PreparedIntent {
  intent: Intent;
  create?: StatefulSet;
  /** Applies the file's other objects, and returns their titles. It has been tried in a dry run. */
  applyFirst?: () => Promise<string[]>;
}

export async function prepareRestart(kube: Kube, name: string, now: number): Promise<PreparedIntent> {
  const live = await existingSet(kube, name);
  const change = await validatedChange(kube, live, restarted(live.spec?.template ?? {}, now));
  return { intent: { kind: 'restart', change } };
}

export async function prepareRollout(
  kube: Connection['kube'],
  { name, manifest, images, applyAll }: { name: string; manifest?: SetManifest; images: string[]; applyAll?: boolean },
  note: (text: string) => void,
): Promise<PreparedIntent> {
  if (!manifest) {
    const live = await existingSet(kube, name);
    if (images.length === 0) return { intent: { kind: 'rollout' } };
    const change = await validatedChange(kube, live, withImages(live.spec?.template ?? {}, images));
    return { intent: { kind: 'rollout', change } };
  }

  const namespace = manifest.set.metadata?.namespace;
  if (namespace && namespace !== kube.namespace) {
    throw new DbopsError(
      'usage',
      `${manifest.source} puts ${name} in namespace "${namespace}", and this command works in "${kube.namespace}".`,
      `Pass -n ${namespace}, or take the namespace out of the file.`,
    );
  }
  const template = withImages(manifest.template, images);
  const live = await kube.get('statefulsets', name);
  const prepared = await withTemplate(kube, manifest, template, live);
  const stale = await staleObjects(kube, manifest, template, note);
  if (!applyAll) {
    refuseStale(manifest, stale);
    for (const text of notApplied(manifest, live)) note(text);
    return prepared;
  }

  await applyOthers(kube, manifest, true);
  const others = manifest.objects.filter((object) => !isApplicable(object)).map(titleOf);
  for (const text of notApplied({ ...manifest, others }, live)) note(text);
  if (stale.length > 0) note(`${stale.join('; ')}. A rollback restores only the pod template, and not that.`);
  const { intent } = prepared;
  if (
    stale.length > 0 &&
    intent.kind === 'rollout' &&
    intent.change &&
    templateHash(intent.change.template) === intent.change.base
  )
    note(
      `The pod template stays the same, so running pods keep their settings until \`kubectl dbops rollout restart ${name}\`.`,
    );
  return { ...prepared, applyFirst: () => applyOthers(kube, manifest, false) };
}

interface PartChange {
  name: string;
  sets: string[];
  manifests?: SetManifest[];
  images: string[];
  applyAll?: boolean;
}

/** One of several sets. An image goes to each set that has its container, and one that fits none is an error. */
export async function preparePart(
  kube: Connection['kube'],
  { name, sets, manifests, images, applyAll }: PartChange,
  note: (text: string) => void,
): Promise<PreparedIntent> {
  const templateOf = async (set: string): Promise<PodTemplate> =>
    manifests?.find((each) => each.name === set)?.template ?? (await existingSet(kube, set)).spec?.template ?? {};
  const templates = images.length > 0 ? await Promise.all(sets.map(templateOf)) : [];
  const fits = (template: PodTemplate | undefined, image: string): boolean =>
    containersOf(template ?? {}).some((container) => image.startsWith(`${container.name}=`));
  const own = images.filter(
    (image) => fits(templates[sets.indexOf(name)], image) || !templates.some((template) => fits(template, image)),
  );
  const given = manifests?.find((each) => each.name === name);
  const rolled = sets.map((set) => `StatefulSet/${set}`);
  // What the file has beside the sets is named once.
  const others = name === sets[0] ? (given?.others ?? []).filter((title) => !rolled.includes(title)) : [];
  const objects = given?.objects.filter((object) => !rolled.includes(titleOf(object))) ?? [];
  return prepareRollout(kube, { name, manifest: given && { ...given, others, objects }, images: own, applyAll }, note);
}

async function withTemplate(
  kube: Kube,
  manifest: SetManifest,
  template: PodTemplate,
  live: StatefulSet | undefined,
): Promise<PreparedIntent> {
  if (!live) {
    const { written, stored } = await validatedInstall(kube, manifest, template);
    const orphans = await orphansOf(kube, stored);
    if (orphans.length > 0) return { intent: { kind: 'rollout' }, create: pinnedOver(written, orphans) };
    return { intent: { kind: 'install', manifest: stored }, create: written };
  }
  const change = await validatedChange(kube, live, replaced(live.spec?.template ?? {}, template), manifest);
  return { intent: { kind: 'rollout', change } };
}
