// What a run will have the cluster create is tried first, so that a refusal comes before any change.
import { DbopsError, messageOf } from '../../../shared/errors.js';
import type { Objects, Pod, PodTemplate, StatefulSet } from '../../../shared/kube/api.js';
import { journalName, lockName, MANAGED_BY, SET_LABEL } from '../../../shared/names.js';
import type { Finding, Plan } from '../../../shared/protocol/views.js';
import { admissionRemedy, isInvalid, lacksRight } from '../../../shared/kube/refusals.js';
import { warning } from '../../../shared/warning.js';
import { invalidImage } from '../../cluster/image-name.js';
import { firstWithoutRoom, tryCreate, tryNewPod, type NewPod, type Trial } from '../../cluster/pod-trial.js';
import type { LiveObservation } from '../../core/model/observation.js';
import { skipsGate, type Run } from '../../core/model/run.js';
import { blocker } from '../../core/safety/checks.js';
import { needsDryRun } from '../../core/safety/new-pod.js';
import type { Journal } from '../../journal/format.js';
import { jobManifest } from '../act/writes.js';
import type { Context } from '../context.js';
import { podToCreate } from '../observe/next-pod.js';

interface PlannedRun {
  set: StatefulSet;
  obs: LiveObservation;
  run: Run;
  journal: Journal;
  steps: Plan['steps'];
  /** The one that a rollout is to write. */
  template?: PodTemplate;
}

const OVERRIDE = 'If the dry run is wrong, pass --skip-gate new-pod.';
const RENEW_ROLE = "Restore the agent's Role with `kubectl dbops install`.";

const sentence = (text: string): string => `${text.replace(/\.$/, '')}.`;

/** A run that begins by mending something is let through. The gate stops it before the first healthy pod. */
function beginsWithRepair({ obs, run, journal: { memory }, steps }: PlannedRun): boolean {
  const mends = ({ kind, pod }: Plan['steps'][number]): boolean =>
    kind === 'check'
      ? !obs.pods.some(({ name, ready }) => name === pod && ready)
      : kind !== 'remove' && !needsDryRun({ obs, run, memory }, { kind, pod });
  const first = steps.find((step) => step.kind !== 'check' || mends(step));
  return first !== undefined && mends(first);
}

function findingOn(what: string, trial: Trial, blocks: boolean): Finding[] {
  if (trial.outcome === 'admitted') return [];
  if (trial.outcome !== 'refused') {
    const remedy = 'remedy' in trial ? trial.remedy : undefined;
    return [warning('new-pod', sentence(`${what} could not be tried beforehand: ${trial.message}`), remedy)];
  }
  const message = sentence(`${what} would be refused: ${trial.message}`);
  return [
    blocks ? blocker('new-pod', message, `${trial.remedy} ${OVERRIDE}`) : warning('new-pod', message, trial.remedy),
  ];
}

/** The first new pod is tried in full. The later ones differ from it only in how much quota is left for them. */
async function checkNewPods(ctx: Context, planned: PlannedRun): Promise<Finding[]> {
  const { set, obs, run, steps, template } = planned;
  const names = steps.flatMap(({ kind, pod }) => (kind === 'replace' || kind === 'add' ? [pod] : []));
  const [name] = names;
  if (name === undefined || skipsGate(run, 'new-pod')) return [];
  const first: NewPod = template ? { set, template, name } : await podToCreate(ctx, set, obs.set, name);
  const blocks = !beginsWithRepair(planned);
  const trial = await tryNewPod(ctx.kube, first, ctx.cache.pods.get(name));
  if (trial.outcome !== 'admitted' || names.length === 1) return findingOn(`A new pod ${name}`, trial, blocks);

  const all = names.map((each) => ({ ...first, name: each }));
  const late = await firstWithoutRoom(ctx.kube, all).catch((error: unknown) => {
    if (!lacksRight(error)) throw error;
  });
  // The server has just admitted the first pod, which outranks this estimate.
  if (!late || late.name === name) return [];
  const earlier = names.slice(0, names.indexOf(late.name)).join(', ');
  return findingOn(`After ${earlier}, a new pod ${late.name}`, late.trial, blocks);
}

function podOfJob({ metadata, spec }: Objects['jobs']): Pod {
  const owner = { apiVersion: 'batch/v1', kind: 'Job', name: metadata?.name ?? '', uid: metadata?.uid ?? '' };
  const { labels, annotations } = spec?.template.metadata ?? {};
  return {
    metadata: {
      generateName: `${owner.name}-`,
      labels,
      annotations,
      ownerReferences: [{ ...owner, controller: true }],
    },
    spec: spec?.template.spec,
  };
}

/** A backup or a test that cannot run would otherwise be found out only after the template was written. */
async function checkJobs({ kube }: Context, planned: PlannedRun): Promise<Finding[]> {
  const { policy, operation, record } = planned.run;
  if (operation.kind !== 'install' && operation.kind !== 'upgrade') return [];
  const jobs = [...policy.before.jobs, ...(policy.test.enable ? policy.test.jobs : [])];
  const findings = jobs.map(async ({ name, spec }) => {
    const manifest = jobManifest(planned.obs.name, `dbops-${record.id}-${name}`, spec);
    let job;
    try {
      job = await kube.create('jobs', manifest, { dryRun: true, strict: true });
    } catch (error) {
      if (isInvalid(error))
        throw new DbopsError(
          'usage',
          `Job ${name} of the policy is not valid: ${messageOf(error)}`,
          'Correct its spec.',
        );
      const remedy = lacksRight(error) ? RENEW_ROLE : admissionRemedy(error);
      if (!remedy) throw error;
      return [blocker('jobs', `Job ${name} would be refused: ${messageOf(error)}`, remedy)];
    }
    if (skipsGate(planned.run, 'new-pod')) return [];
    const pod = podOfJob(job);
    const image = invalidImage(pod);
    const trial: Trial = image
      ? { outcome: 'refused', message: image, remedy: "Correct the job's spec." }
      : await tryCreate(kube, 'pods', pod);
    if (trial.outcome !== 'refused') return [];
    // By the time of a test, the rollout may have made room.
    const blocks = !beginsWithRepair(planned) && !trial.message.includes('exceeded quota');
    return findingOn(`The pod of job ${name}`, trial, blocks);
  });
  return (await Promise.all(findings)).flat();
}

/** A set's first run needs room for its journal, and each run for its lock. */
async function checkBookkeeping({ kube }: Context, { obs: { name }, journal }: PlannedRun): Promise<Finding[]> {
  const labels = { ...MANAGED_BY, [SET_LABEL]: name };
  const check = async (what: string, kind: 'configmaps' | 'leases', object: string): Promise<Finding[]> => {
    const trial = await tryCreate(kube, kind, { metadata: { name: object, labels } });
    // Only a quota judges the empty object as it would the real one, and it counts one that exists twice.
    if (trial.outcome !== 'refused' || !trial.message.includes('exceeded quota') || (await kube.get(kind, object)))
      return [];
    return [
      blocker(
        what,
        `No run can start on ${name}, since its ${what} cannot be written: ${trial.message}.`,
        trial.remedy,
      ),
    ];
  };
  const found = await Promise.all([
    journal.seq === 0 ? check('journal', 'configmaps', journalName(name)) : [],
    check('lease', 'leases', lockName(name)),
  ]);
  return found.flat();
}

export async function checkByDryRuns(ctx: Context, planned: PlannedRun): Promise<Finding[]> {
  const checks = [checkNewPods, checkJobs, checkBookkeeping];
  return (await Promise.all(checks.map((check) => check(ctx, planned)))).flat();
}
