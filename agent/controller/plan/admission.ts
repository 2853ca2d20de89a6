// What the cluster's admission webhooks would do to a run, found by dry runs.
import { KubeError, type StatefulSet } from '../../../shared/kube/api.js';
import type { Finding } from '../../../shared/protocol/views.js';
import { rehearseAnyWrite, rewrittenFields, type Rewrite } from '../../../shared/set-write.js';
import { nameOf, templateHash } from '../../../shared/statefulset.js';
import { diffTemplates } from '../../../shared/template-diff.js';
import { warning } from '../../../shared/warning.js';
import { isRollout, type Operation } from '../../core/model/operation.js';
import { blocker } from '../../core/safety/checks.js';
import type { Context } from '../context.js';
import type { Past } from './earlier-templates.js';
import { withStoredTemplate, type Goal } from './intent.js';

/** Long enough for a time stamp in seconds to change. */
const STAMP_MS = 1100;

/** An earlier template is written again as the server would store it today. A caller's own has had its dry run. */
export async function admitGoal({ cache }: Context, set: StatefulSet, past: Past, goal: Goal): Promise<Goal> {
  const { command, template } = goal;
  if ((command !== 'undo' && command !== 'retry') || !template || templateHash(template) === past.obs.set.hash)
    return goal;
  const stored = (await cache.writer.admitted(set, template)) ?? template;
  return templateHash(stored) === templateHash(template) ? goal : withStoredTemplate(past, goal, stored);
}

/** The fields that a second write would change yet again. */
async function unsettledFields({ cache, clock }: Context, set: StatefulSet, { result }: Rewrite): Promise<string[]> {
  const first = result.spec?.template ?? {};
  await clock.sleep(STAMP_MS);
  return diffTemplates(first, (await cache.writer.admitted(set, first)) ?? first);
}

export async function checkAdmission(ctx: Context, set: StatefulSet, operation: Operation): Promise<Finding[]> {
  // A write that is refused is reported when it is made.
  const rewrite = await rehearseAnyWrite(ctx.kube, set).catch((error: unknown) => {
    if (error instanceof KubeError) return undefined;
    throw error;
  });
  if (!rewrite) return [];
  const name = nameOf(set);
  const message = `An admission webhook changes the pod template in any write of ${name}: ${rewrittenFields(rewrite)}.`;
  if (!isRollout(operation)) {
    const remedy = `This run leaves that change pending. Roll it with \`kubectl dbops rollout ${name}\`.`;
    return [warning('admission', message, remedy)];
  }
  const unsettled = await unsettledFields(ctx, set, rewrite);
  if (unsettled.length === 0) {
    const remedy = 'A rollout takes that change to every pod. Outside one, even a new annotation would set it off.';
    return [warning('admission', message, remedy)];
  }
  return [
    blocker(
      'admission',
      `An admission webhook changes the pod template of ${name} anew in every write (${unsettled.join('; ')}), so each step would outdate the pods before it.`,
      `Exempt ${name} from that rule, or have it apply to pods. \`kubectl get mutatingwebhookconfigurations\` lists the webhooks.`,
    ),
  ];
}
