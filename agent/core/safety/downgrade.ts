// Templates that the database must not start on: above all, an older version on data that a newer one has written.
import type { PodTemplate } from '../../../shared/kube/api.js';
import { baseName } from '../../../shared/pods.js';
import type { Finding } from '../../../shared/protocol/views.js';
import { warning } from '../../../shared/warning.js';
import { outdated, setOfPod } from '../model/observation.js';
import { targetRevision } from '../model/run.js';
import { halt, type Outcome, type Turn, type WorkingTurn } from '../model/turn.js';
import { compareVersions, hasOlderFormat, imageIn, versionInTag } from '../model/versions.js';
import { blocker } from './checks.js';

export type VersionFacts = Pick<Turn, 'obs' | 'memory'>;

const REMEMBERED_IMAGES = 20;

/** An image's tag may say nothing, and by the time of a rollback no pod may run it any more. */
export function learnVersions({ obs, memory }: Turn): void {
  const seen = Object.entries(obs.database?.versions?.byImage ?? {});
  const news = seen.filter(([image, version]) => memory.imageVersions?.[image] !== version);
  if (news.length === 0) return;
  memory.imageVersions = Object.fromEntries(
    [...Object.entries(memory.imageVersions ?? {}), ...news].slice(-REMEMBERED_IMAGES),
  );
}

/**
 * A private image's tag may be a build number. So a tag counts only if that image's other tags matched their versions.
 */
function versionOf({ obs, memory }: VersionFacts, image = ''): string | undefined {
  const seen = { ...memory.imageVersions, ...obs.database?.versions?.byImage };
  const known = Object.entries(seen);
  const tagged = known.flatMap(([other, version]) => {
    const tag = baseName(other) === baseName(image) ? versionInTag(other) : undefined;
    return tag ? [compareVersions(tag, version) === 0] : [];
  });
  const tagsAreReliable = known.length === 0 || (tagged.length > 0 && tagged.every(Boolean));
  return seen[image] ?? (tagsAreReliable ? versionInTag(image) : undefined);
}

/** The versions that have run on the data, oldest first. */
const startedVersions = (t: VersionFacts): string[] =>
  (t.obs.database?.versions?.started ?? []).flatMap((image) => versionOf(t, image) ?? []).sort(compareVersions);

export function whyNoDowngrade(t: VersionFacts, template: PodTemplate | undefined): string | undefined {
  const rule = t.obs.database?.versions;
  const target = rule && template && versionOf(t, imageIn(rule, template));
  const newest = startedVersions(t).at(-1);
  if (!target || !newest || !hasOlderFormat(rule, target, newest)) return undefined;
  return `${rule.product} ${target} cannot start on data that ${newest} has written`;
}

/**
 * With no pod Ready it is only a warning: a template that bootstraps the cluster again may be the only way to recover.
 */
export const checkRefusal = ({ obs }: VersionFacts, refusal: Finding | undefined): Finding[] =>
  refusal ? [obs.pods.some(({ ready }) => ready) ? refusal : { ...refusal, level: 'warning' }] : [];

/** Why no further pod may be given the set's template. */
export function whyTemplateIsUnfit(t: WorkingTurn): string | undefined {
  const { obs, work } = t;
  const refusal = work.beganInOutage ? undefined : obs.database?.refusal?.message.replace(/\.$/, '');
  return refusal ?? whyNoDowngrade(t, obs.set.template);
}

/** A template may also come in mid-run, from a rollback or from someone else. */
export function haltOnUnfitTemplate(t: WorkingTurn): Outcome | undefined {
  const { obs, work } = t;
  if (work.steps.length > 0 || outdated(obs, targetRevision(t.run)).length === 0) return undefined;
  const message = whyTemplateIsUnfit(t);
  return message ? halt({ reason: 'UnfitTemplate', message }, () => 'Roll a corrected template.') : undefined;
}

/** What a plan says of the version in the template that it would roll. The `earlierSets` of its run are rolled first. */
export function checkVersions(
  t: VersionFacts,
  template: PodTemplate | undefined,
  earlierSets: string[] = [],
): Finding[] {
  const { name, database } = t.obs;
  const rule = database?.versions;
  const image = rule && template && imageIn(rule, template);
  if (!image) return [];
  const downgrade = whyNoDowngrade(t, template);
  if (downgrade) {
    const remedy =
      'Go forward with a corrected template on the newer version, or restore a backup into a new cluster. ' +
      'To do it all the same, name the engine in the policy and set engine.allowDowngrade: true.';
    return [blocker('version', `${downgrade}.`, remedy)];
  }
  const [target, [oldest]] = [versionOf(t, image), startedVersions(t)];
  const backUp = 'Take a backup first.';
  if (!target) {
    const message = `The version in ${image} is not known. If it is a newer ${rule.product}, there may be no way back once a pod has started on it.`;
    return rule.started.includes(image) ? [] : [warning('version', message, backUp)];
  }
  if (!oldest || !hasOlderFormat(rule, oldest, target)) return [];
  const behind = database.members.filter(
    ({ upgradesFirst, version, pod = '' }) =>
      upgradesFirst && version && hasOlderFormat(rule, version, target) && !earlierSets.includes(setOfPod(pod)),
  );
  if (behind.length > 0) {
    const names = behind.map((member) => member.pod ?? member.name).join(', ');
    return [
      blocker('version', `${names} must run ${rule.product} ${target} before ${name} does.`, 'Upgrade them first.'),
    ];
  }
  const message = `This upgrades ${rule.product} from ${oldest} to ${target}. Once a pod has started on it, a rollback is refused.`;
  return [warning('version', message, backUp)];
}
