// What the core is told about one set, and the plain questions that can be asked of it.
import type { PodTemplate } from '../../../shared/kube/api.js';
import { MAX_PODS } from '../../../shared/names.js';
import type { Finding } from '../../../shared/protocol/views.js';
import type { HandOverTime, RunResult } from '../../../shared/run/record.js';
import type { EarlierLogin } from './login.js';
import type { BackendState, ProxyState } from './proxy.js';
import { electingGroups, groupsLedBy, type Member, type Topology } from './topology.js';
import type { Versions } from './versions.js';

export interface SetView {
  name: string;
  uid: string;
  /** Its `resourceVersion`. */
  version: string;
  terminating: boolean;
  /** The controller has seen this spec, so the revisions are about it. */
  observed: boolean;
  replicas: number;
  /** The count last set on purpose where the guard is on, else `replicas`. */
  intended: number;
  firstOrdinal: number;
  /** Pods are created whatever the state of those below them. */
  parallel: boolean;
  /** Its `minReadySeconds`. */
  minReadyMs: number;
  /** Undefined under OnDelete. */
  partition?: number;
  /** dbops has changed the update strategy, and keeps the owner's in an annotation. */
  pinned: boolean;
  adopted: boolean;
  template: PodTemplate;
  hash: string;
  /** The hashes of the templates that an admission webhook is known to have turned into this one. */
  rewrittenFrom?: string[];
  /** The field manager that wrote the template last. */
  templateWriter?: string;
  updateRevision: string;
  currentRevision: string;
  /** The run that the set is marked with. */
  mark?: string;
  /** The operator that owns the set, as "Kind name". */
  controller?: string;
  claimTemplates: string[];
  /** By claim template, the size that it asks for. */
  claimSizes: Record<string, string>;
  deletesVolumes: { whenDeleted: boolean; whenScaled: boolean };
}

export interface PodView {
  name: string;
  index: number;
  uid: string;
  ip?: string;
  /** A dual-stack pod's address in the other family. */
  otherIps?: string[];
  revision: string;
  node?: string;
  /** `serving`: the kubelet still calls it Ready. Its grace period lasts `until` then. */
  terminating?: { graceSeconds: number; preStop: string[]; cause?: string; serving: boolean; until: number };
  /** Every container has started and none has ended. */
  running: boolean;
  /** Never true while terminating. */
  ready: boolean;
  readySince: number;
  createdAt: number;
  /** It has yet to turn Ready for the first time, and the kubelet reports no fault but these crashes. */
  starting?: { crashes: number };
  restarts: number;
  /** The container that has restarted last. `looping`: it is waiting to be started yet again. */
  crash?: { container: string; reason: string; at: number; looping: boolean };
  /** Why it is not Ready. */
  notReady?: Cause & { container?: string };
}

export interface Cause {
  reason: string;
  /** No wait can cure it: only another template can. */
  final?: boolean;
}

export interface ProxyView {
  /** Names one pod of one proxy: `podName/proxyId`. */
  key: string;
  proxyId: string;
  /** Empty while the proxy has no pod that could be asked. */
  podName: string;
  type: string;
  label: string;
  routes: 'all' | 'leader' | 'followers';
  canRoute: boolean;
  canHold: boolean;
  cannotHold?: ProxyState['cannotHold'];
  earlierLogins?: EarlierLogin[];
  backends: Record<string, BackendState>;
  held?: boolean;
  /** Pods that it was told to exclude and not yet to include. The exclusion may be left on a pod's former address. */
  toldToExclude?: string[];
  /** The proxy has no process at all, and so no state to undo. */
  gone?: boolean;
  /** It could not be read. */
  error?: string;
  /** It lists what may be Services, and this is why the agent cannot tell. */
  servicesError?: string;
  /** Its last answer to an order, if that was a refusal. */
  refusal?: string;
}

export interface BudgetView {
  name: string;
  minAvailable?: number;
  /** Its status is about its present spec. */
  settled: boolean;
  allowed: number;
  /** Pods whose eviction was granted and has not yet shown. */
  evicting: string[];
  /** It would allow no disruption even with every pod healthy. */
  neverAllows: boolean;
}

export interface JobView {
  name: string;
  state: 'absent' | 'running' | 'passed' | 'failed';
  message: string;
  log: string[];
}

/** A volume claim. Its sizes are Kubernetes quantities. */
export interface VolumeView {
  name: string;
  requested: string;
  capacity?: string;
  /** The volume has grown, and since this time its node has yet to grow the file system. */
  awaitsNodeSince?: number;
  /** What its conditions say against its growth. */
  problem?: string;
}

/** One answer to a check's query: a value for each series, or why there is none. */
export interface CheckSample {
  check: string;
  pod: string;
  /** When it was asked. */
  at: number;
  values: number[];
  error?: string;
}

/** How far a run has come. `unread`: its set's journal has not been read. `absent`: that has no such run. */
export type RunStage = 'unread' | 'absent' | 'reserved' | 'started' | RunResult;

/** Someone wants a pod evicted. */
export interface EvictionView {
  uid: string;
  by: string;
  /** A request is open now. Otherwise the evictor is expected to ask again. */
  awaitsAnswer: boolean;
}

/** What the engine reports, and what it can do. */
interface DatabaseView extends Topology {
  canScale: boolean;
  hasMaintenance?: boolean;
  rebalances?: boolean;
  /** A group that can spare no seat, such as a stream with two copies, does not block node drains. */
  toleratesFragileGroups?: boolean;
  /** Why no pod may be started on the set's template. */
  refusal?: Finding;
  earlierLogins?: EarlierLogin[];
  /** Absent if any version can start on any other's data. */
  versions?: Versions;
}

export interface Observation {
  /** The StatefulSet's name, also while there is none. */
  name: string;
  set?: SetView;
  /** The set's own pods, lowest ordinal first. */
  pods: PodView[];
  /** By pod: why the StatefulSet controller cannot create it, or cannot delete it. */
  obstacles?: Record<string, Cause>;
  /** By name: why a new pod would be refused, as its latest dry run has shown. */
  refusedPods?: Record<string, string>;
  /** Pods of the namespace that are terminating, or whose eviction was granted. Their members may still answer. */
  leaving: string[];
  evictions: EvictionView[];
  /** Absent when only readiness is checked. */
  database?: DatabaseView;
  /** Those of the run's policy. */
  proxies: ProxyView[];
  /** Those that only an earlier run's policy named, and that still have an order to undo. */
  formerProxies: ProxyView[];
  budgets: {
    /** When dbops is to keep one. */
    wanted: 'always' | 'in-runs' | 'never';
    own?: BudgetView;
    /** Others that cover the set's pods, or have taken its name. */
    foreign: (BudgetView & { covers: boolean })[];
    /** Pods that the set's selector matches, its own or not. */
    matching: number;
    /** Another StatefulSet of the same database whose budget from dbops still allows an eviction. */
    openAt?: string;
    error?: string;
  };
  /** Another StatefulSet of the same database that has a step under way. */
  sibling?: string;
  job?: JobView;
  /** The namespace's volume claims, if the operation asks for them. */
  volumeClaims: string[];
  /** The same claims in detail. Absent if they were not read in this turn. */
  volumes?: VolumeView[];
  /** For the pods that are being checked, oldest first. */
  samples?: CheckSample[];
  /** By set, the parts of a run over several sets. */
  parts?: Record<string, RunStage>;
  /** From the journal. */
  templates: Record<string, PodTemplate>;
  /** The set's template is too large for the journal, beside the one that a rollback would return to. */
  templateTooLarge?: boolean;
  /** This agent has released the journalled hold at every proxy pod. */
  holdReleased?: boolean;
  /** The latest time at which an order may have been sent to a proxy and not answered, by this agent or the last. */
  unansweredAt?: number;
  /** Another set for which this agent is holding requests, at a proxy pod that holds them for this one too. */
  heldFor?: string;
  /** When this agent began to look at the set, or began again after a gap. */
  watchingSince?: number;
  /** The last action failed, as each of its kind has since `since`. `refused`: the API server said no, so it did not land. */
  failedAction?: { kind: string; message: string; since: number; refused?: boolean };
  /** The keys of the latest calls that this agent has seen succeed. */
  succeededCalls?: string[];
  /** This agent's latest hand-over, if it failed after clients had had to wait. */
  stall?: Stall;
  /** This agent's latest hand-over. */
  lastHandOver?: HandOverTime & { at: number; succeeded: boolean };
}

export interface Stall {
  /** When the hand-over began. */
  at: number;
  failedAt: 'hold' | 'database';
  error: string;
}

/** An observation of a set that exists. */
export type LiveObservation = Observation & { set: SetView };

export const slotName = (set: SetView, index: number): string => `${set.name}-${set.firstOrdinal + index}`;
export const slots = (set: SetView): string[] =>
  Array.from({ length: Math.min(set.replicas, MAX_PODS) }, (_, i) => slotName(set, i));
export const podNamed = (obs: Observation, name: string): PodView | undefined => obs.pods.find((p) => p.name === name);
export const memberIn = (obs: Observation, pod: string): Member | undefined =>
  obs.database?.members.find((member) => member.pod === pod);
export const leads = (obs: Observation, pod: string): boolean =>
  memberIn(obs, pod)?.role === 'leader' || (obs.database !== undefined && groupsLedBy(obs.database, pod).length > 0);

export const knowsLeader = ({ database }: Observation): boolean =>
  database !== undefined && electingGroups(database).length > 0;

export const allProxies = ({ proxies, formerProxies }: Observation): ProxyView[] => [...proxies, ...formerProxies];

/** The StatefulSet that a pod of this name belongs to. */
export const setOfPod = (pod: string): string => pod.replace(/-\d+$/, '');

export const isOwnPod = (obs: Observation, pod: string | undefined): pod is string =>
  pod !== undefined && setOfPod(pod) === obs.name;

/** The place of one of the set's pods, counted from `ordinals.start`. The pod need not exist. */
export const indexOf = (set: SetView, pod: string): number => Number(pod.split('-').at(-1)) - set.firstOrdinal;

/** Pods that are to stay, as opposed to terminating or beyond the count. */
export const livePods = ({ set, pods }: LiveObservation): PodView[] =>
  pods.filter((pod) => !pod.terminating && pod.index >= 0 && pod.index < set.replicas);

/** The lowest place below `index` that has no Ready pod. */
export const lowestUnready = (obs: LiveObservation, index: number): string | undefined =>
  slots(obs.set)
    .slice(0, index)
    .find((name) => !podNamed(obs, name)?.ready);

export const outdated = (obs: LiveObservation, revision = obs.set.updateRevision): PodView[] =>
  livePods(obs).filter((pod) => pod.revision !== revision);

/** Why a pod's member is not healthy. Undefined if it is, or if there is no engine to ask. */
export function memberProblem(obs: Observation, pod: string): string | undefined {
  if (!obs.database) return undefined;
  const member = memberIn(obs, pod);
  if (member) return member.health === 'healthy' ? undefined : describeMember(member);
  return obs.database.members.length > 0 ? `${pod} is not a member` : unreachable(obs);
}

export const unreachable = ({ database }: Observation): string =>
  `the database cannot be asked: ${database?.error ?? 'no member answers'}`;

export const describeMember = ({ pod, name, health, detail }: Member): string =>
  `${pod ?? name} is ${health === 'unknown' ? 'in an unknown state' : health}${detail ? ` (${detail})` : ''}`;

export function describeUnready(obs: Observation, name: string): string {
  const pod = podNamed(obs, name);
  const aside = (cause: string | undefined): string => (cause ? ` (${cause})` : '');
  if (!pod) return `${name} does not exist${aside(obs.obstacles?.[name]?.reason)}`;
  if (pod.terminating) return `${name} is terminating${aside(pod.terminating.cause)}`;
  const { container, reason } = pod.notReady ?? {};
  return `${name} is not Ready${reason ? ` (${container ? `container ${container}: ` : ''}${reason})` : ''}`;
}

/** The database has an engine, and no member answered it. */
export const isUnobserved = ({ database }: Observation): boolean => database?.members.length === 0;
