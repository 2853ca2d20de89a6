// When a container's restart fails a pod, and what `rollout.startupRestarts` allows.
import type { Finding } from '../../../shared/protocol/views.js';
import { warning } from '../../../shared/warning.js';
import { livePods, outdated, type PodView } from '../model/observation.js';
import { targetRevision } from '../model/run.js';
import { fail, type LiveTurn, type Outcome } from '../model/turn.js';

/** Kubernetes keeps no record of when a pod was first Ready, so a crash this soon after its creation counts as before. */
const STARTUP_MS = 5 * 60_000;
const RECENT_MS = 60_000;

/** Its restarts, with the one that it is waiting for. */
export const restartsDue = (pod: PodView): number => pod.restarts + (pod.crash?.looping ? 1 : 0);

/** How often a pod that runs well now restarted as it started. */
export const restartsAtStart = ({ ready, restarts, crash, createdAt }: PodView): number =>
  ready && crash && crash.at - createdAt < STARTUP_MS ? restarts : 0;

/** The outdated pods that have crashed in the last minute, and more often than their start allows. */
export const justCrashed = ({ obs, run, now }: LiveTurn): string[] =>
  outdated(obs, targetRevision(run))
    .filter(
      ({ restarts, crash }) => crash && now - crash.at < RECENT_MS && restarts > run.policy.rollout.startupRestarts,
    )
    .map(({ name }) => name);

/** While pods crash, one that has only just turned Ready may be between two crashes. */
export function unsteadyPods({ obs, now }: LiveTurn): string[] {
  if (!obs.pods.some(({ crash }) => crash && (crash.looping || now - crash.at < RECENT_MS))) return [];
  return obs.pods.filter(({ readySince }) => now - readySince < RECENT_MS).map(({ name }) => name);
}

const oldPodsThatRestarted = (t: LiveTurn): PodView[] =>
  outdated(t.obs, targetRevision(t.run)).filter((pod) => restartsAtStart(pod) > 0);

const suggestion = (restarts: number): string =>
  `If that is normal for them, set rollout.startupRestarts to ${restarts} in the policy`;

/** `detail` follows the message. */
export function failOnRestart(pod: PodView, detail = ''): Outcome {
  const { container = '', reason = 'unknown reason' } = pod.crash ?? {};
  const message = `container ${container} of ${pod.name} has restarted (${reason})${detail}`;
  const logsOf = { pod: pod.name, container, previous: true };
  return fail({ reason: 'ContainerRestarted', message, pod: pod.name, container }, logsOf);
}

/** For a pod that has not been seen Ready. `formerRestarts` are those of the pod that it has replaced. */
export function failOnStartupRestart(t: LiveTurn, pod: PodView, formerRestarts = 0): Outcome {
  const allowed = t.run.policy.rollout.startupRestarts;
  const usual = Math.max(formerRestarts, ...oldPodsThatRestarted(t).map(restartsAtStart));
  const over = allowed > 0 ? `, more often than rollout.startupRestarts (${allowed}) allows` : '';
  const hint = usual > allowed ? `. The old pods also restarted as they started. ${suggestion(usual)}` : '';
  return failOnRestart(pod, over + hint);
}

/** One pod's restart may have been an accident, so this speaks only if every Ready pod has had one. */
export function checkStartupRestarts(t: LiveTurn): Finding[] {
  const restarts = livePods(t.obs).flatMap((pod) => (pod.ready ? restartsAtStart(pod) : []));
  if (oldPodsThatRestarted(t).length === 0 || Math.min(...restarts) <= t.run.policy.rollout.startupRestarts) return [];
  const message = `The pods of ${t.obs.name} restarted as they started. A new pod that does the same fails the rollout.`;
  return [warning('restarts', message, `${suggestion(Math.max(...restarts))}.`)];
}
