// Why a pod is not Ready, or does not end, from its status and its Events. An Event outlives its cause, so each is quoted
// only while the status shows the pod stuck at the stage that the Event is about. Pure.
import type { Pod } from './api.js';
import { timeOf, type ClusterEvent } from './events.js';

export type ContainerStatus = NonNullable<NonNullable<Pod['status']>['containerStatuses']>[number];
type PodCondition = NonNullable<NonNullable<Pod['status']>['conditions']>[number];

export interface NotReady {
  container?: string;
  reason: string;
  /** No wait can cure it: only another template can. */
  final?: boolean;
}

/** Times are in whole seconds, and a probe's failure comes just before the change that it causes. */
const SLACK_MS = 2000;
const SETUP_FAILURES = [
  'FailedMount',
  'FailedAttachVolume',
  'FailedMapVolume',
  'FailedCreatePodSandBox',
  'NetworkNotReady',
];
const FINAL_WAITS = ['InvalidImageName', 'ErrImageNeverPull'];
/** Other errors of configuration, such as a missing Secret, can be put right while the kubelet keeps trying. */
const FINAL_CONFIGURATION = /has runAsNonRoot and image|runAsUser breaks non-root policy/;

export const because = (reason: string | undefined, message: string | undefined): string =>
  [reason, message?.replaceAll(/\s+/g, ' ').trim().slice(0, 500)].filter(Boolean).join(': ');

export const describeEvent = (event: ClusterEvent | undefined): string | undefined =>
  event && because(event.reason, event.message);

/** A probe that prints nothing leaves a colon at the end. */
const messageOnly = ({ message }: ClusterEvent): string => because(undefined, message).replace(/:$/, '');

const conditionOf = ({ status }: Pod, type: string): PodCondition | undefined =>
  status?.conditions?.find((condition) => condition.type === type);

const unreadySince = (pod: Pod): number => timeOf(conditionOf(pod, 'Ready')?.lastTransitionTime) - SLACK_MS;

function whyUnscheduled(pod: Pod, events: ClusterEvent[]): string | undefined {
  const { schedulingGates = [], nodeName, schedulerName = 'default-scheduler' } = pod.spec ?? {};
  if (schedulingGates.length > 0)
    return `scheduling gate ${schedulingGates.map(({ name }) => name).join(', ')} has not been removed`;
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False') return because(scheduled.reason, scheduled.message);
  if (scheduled || nodeName) return undefined;
  const unplaced = schedulerName === 'default-scheduler' ? undefined : `scheduler ${schedulerName} has not placed it`;
  return describeEvent(events.findLast(({ reason }) => reason === 'FailedScheduling')) ?? unplaced;
}

/** Why the kubelet has yet to start any container. Any later sign of progress outdates a failure. */
function whyNotSetUp(events: ClusterEvent[]): string | undefined {
  const last = events.findLast(({ reason, warning }) =>
    warning ? SETUP_FAILURES.includes(reason) : reason !== 'Scheduled',
  );
  return last?.warning || last?.reason === 'Pulling' ? describeEvent(last) : undefined;
}

function whyWaiting({ name, state }: ContainerStatus, events: ClusterEvent[]): NotReady {
  const { reason = '', message = '' } = state?.waiting ?? {};
  // Before Kubernetes 1.32, a back-off does not say why the pull failed.
  const pull =
    reason === 'ImagePullBackOff' && !message.includes('ErrImagePull')
      ? events.findLast((event) => event.container === name && event.message.startsWith('Failed to pull'))
      : undefined;
  const final = FINAL_WAITS.includes(reason) || FINAL_CONFIGURATION.test(message);
  return { container: name, reason: because(reason, pull?.message ?? message), ...(final && { final }) };
}

function whyContainerNotReady(pod: Pod, container: ContainerStatus, events: ClusterEvent[]): NotReady {
  const { name, state } = container;
  if (state?.waiting) return whyWaiting(container, events);
  if (state?.terminated) return { container: name, reason: `exit code ${state.terminated.exitCode}` };
  const since = Math.max(timeOf(state?.running?.startedAt), unreadySince(pod));
  const probe = events.findLast(
    (event) => event.container === name && event.at >= since && /^(Readiness|Startup) probe/.test(event.message),
  );
  if (probe) return { container: name, reason: messageOnly(probe) };
  const isInit = pod.status?.initContainerStatuses?.includes(container);
  return { container: name, reason: isInit ? 'initialising' : 'its readiness probe has not passed' };
}

function unmetReadinessGates(pod: Pod): string {
  const unmet = (pod.spec?.readinessGates ?? []).flatMap(({ conditionType }) => {
    const { status, reason, message } = conditionOf(pod, conditionType) ?? {};
    if (status === 'True') return [];
    const state = status ? because(`is ${status}`, message ?? reason) : 'has not been set by any controller';
    return `readiness gate ${conditionType} ${state}`;
  });
  return unmet.join('; ');
}

/** Eviction, preemption, or a node that is lost or shutting down. */
function disruptionOf(pod: Pod): string | undefined {
  const target = conditionOf(pod, 'DisruptionTarget');
  return target?.status === 'True' ? because(target.reason, target.message) : undefined;
}

const lostNode = (pod: Pod, events: ClusterEvent[]): string | undefined =>
  conditionOf(pod, 'Ready')?.status !== 'True' &&
  events.some(({ reason, at }) => reason === 'NodeNotReady' && at >= unreadySince(pod))
    ? `its node ${pod.spec?.nodeName} is not Ready`
    : undefined;

export function whyNotReady(pod: Pod, events: ClusterEvent[] = []): NotReady {
  const { initContainerStatuses = [], containerStatuses = [], phase, reason, message } = pod.status ?? {};
  const ofPod = phase === 'Failed' && reason ? because(reason, message) : whyUnscheduled(pod, events);
  if (ofPod) return { reason: ofPod };

  const containers = [...initContainerStatuses, ...containerStatuses];
  const noneStarted = containers.every(({ state, restartCount }) => state?.waiting && !restartCount);
  const faulty = containers.filter(({ state }) => state?.waiting?.message).map((each) => whyWaiting(each, events));
  const fault = faulty.find(({ final }) => final) ?? faulty[0];
  if (fault) return fault;
  const setUp = noneStarted ? whyNotSetUp(events) : undefined;
  if (setUp) return { reason: setUp };
  const unready = containers.find(({ ready }) => !ready);
  if (unready) return whyContainerNotReady(pod, unready, events);

  const gates = containers.length > 0 ? unmetReadinessGates(pod) : '';
  const ready = conditionOf(pod, 'Ready');
  const said = lostNode(pod, events) ?? disruptionOf(pod) ?? because(ready?.reason, ready?.message);
  return { reason: gates || said || (reason ?? phase ?? 'Pending') };
}

/** What has ended a terminating pod, and what keeps it. Undefined if that is only its grace period. */
export function whyTerminating(pod: Pod, events: ClusterEvent[] = []): string | undefined {
  const { finalizers = [], deletionTimestamp, deletionGracePeriodSeconds = 0 } = pod.metadata ?? {};
  const since = timeOf(deletionTimestamp) - deletionGracePeriodSeconds * 1000;
  const failure = events.findLast(
    ({ reason, at }) => ['FailedKillPod', 'FailedPreStopHook'].includes(reason) && at >= since,
  );
  const held = finalizers.length > 0 ? `held by finalizer ${finalizers.join(', ')}` : undefined;
  return (
    [disruptionOf(pod), lostNode(pod, events), describeEvent(failure), held].filter(Boolean).join('; ') || undefined
  );
}

/** The probe or hook for which the kubelet killed a container, in the life that has just ended. */
export function whyKilled({ name, state, lastState }: ContainerStatus, events: ClusterEvent[]): string | undefined {
  const { startedAt, finishedAt } = lastState?.terminated ?? state?.terminated ?? {};
  const inThatLife = events.filter(({ container, at }) => container === name && at >= timeOf(startedAt));
  const killing = inThatLife.findLast(({ reason, at }) => reason === 'Killing' && at <= timeOf(finishedAt) + SLACK_MS);
  if (!killing) return undefined;
  const cause = inThatLife.findLast(
    ({ reason, message }) => reason === 'FailedPostStartHook' || /^(Liveness|Startup) probe/.test(message),
  );
  return cause && messageOnly(cause);
}
