import type { Run } from '../../shared/run/state.js';
import {
  leads,
  livePods,
  memberIn,
  memberTrouble,
  outdated,
  podNamed,
  slots,
  type PodView,
  type Seen,
} from './observation.js';

type Progress = Pick<Run, 'revision' | 'passed' | 'suspect' | 'outage' | 'excluded'>;

export interface Choice {
  kind: 'replace' | 'check';
  index: number;
  why?: string;
}

const isBroken = (run: Pick<Run, 'suspect'>, pod: PodView): boolean => !pod.ready || pod.uid === run.suspect?.uid;

export function hasPassed(run: Progress, pod: PodView | undefined): boolean {
  const passed = pod && run.passed[pod.name];
  return pod?.ready === true && passed?.uid === pod.uid && passed.restarts === pod.restarts;
}

/** Nothing serves. Members that need each other to turn Ready can then only be repaired together. */
export const isOutage = (obs: Seen): boolean => obs.set.replicas > 1 && !obs.pods.some((pod) => pod.ready);

/** Too many members are down for any to lead, which is more than an election under way. */
export function isStarved({ database }: Seen): boolean {
  const { members = [], quorums: [main] = [] } = database ?? {};
  const down = members.filter(({ health }) => health === 'down').map(({ name }) => name);
  const left = main?.seats.filter(({ name }) => !down.includes(name)).length ?? 0;
  return main !== undefined && left < main.need && !members.some(({ role }) => role === 'leader');
}

/** In an outage, an updated pod that runs without a crash does not hold up the repair of the next. */
export const awaitsPeers = (obs: Seen, run: Progress, pod: PodView): boolean =>
  run.outage === true &&
  isOutage(obs) &&
  obs.set.parallel &&
  pod.running &&
  !pod.crash?.looping &&
  pod.uid !== run.suspect?.uid &&
  outdated(obs, run.revision).length > 0;

/** The pod to deal with next. Undefined when every pod is on the target and has passed. */
export function nextPod(obs: Seen, run: Progress): Choice | undefined {
  const live = livePods(obs);
  const old = outdated(obs, run.revision);
  const unjudged = live.filter((pod) => pod.revision === run.revision && !hasPassed(run, pod));

  // Updated is not done: while such a pod is in doubt, no other is touched.
  const doubtful = unjudged.find((pod) => isBroken(run, pod) && !awaitsPeers(obs, run, pod));
  if (doubtful) return { kind: 'check', index: doubtful.index, why: 'it is updated, but has yet to prove itself' };

  // Lowest first: under OrderedReady a deleted pod comes back only once those below it are Ready.
  // With quorum lost, though, a member that still runs may lack only its peers.
  const dead = isStarved(obs) ? old.filter(({ name }) => memberIn(obs, name)?.health === 'down') : [];
  // A suspect that serves again could only wait at the gates for a sick member, and keep that from its turn.
  const sick = old.some(({ name, ready }) => !ready || memberTrouble(obs, name));
  const yields = (pod: PodView): boolean => sick && pod.ready && !memberTrouble(obs, pod.name);
  const broken = [...dead, ...old].find((pod) => isBroken(run, pod) && !yields(pod));
  if (broken) return { kind: 'replace', index: broken.index, why: 'it is broken, so it goes first' };

  const present = new Set(live.map(({ name }) => name));
  const absent = slots(obs.set).findIndex((name) => !present.has(name));
  if (absent >= 0) return { kind: 'check', index: absent, why: 'it has yet to start' };

  const updated = unjudged.at(-1);
  if (updated) return { kind: 'check', index: updated.index, why: 'it is on the target revision already' };

  const rank = ({ name }: PodView): number => {
    if (obs.set.partition !== undefined || obs.set.pinned) return 0;
    if (leads(obs, name)) return 2;
    return (memberIn(obs, name)?.health ?? 'healthy') === 'healthy' ? 1 : 0;
  };
  const [next] = old.toSorted((a, b) => rank(a) - rank(b) || b.index - a.index);
  return next && { kind: 'replace', index: next.index };
}

/** Someone else has excluded it at a proxy that routes to the leader alone, which would be left with no route. */
function isBarred({ proxies }: Seen, run: Progress, pod: string): boolean {
  const own = run.excluded.find((entry) => entry.pod === pod);
  return proxies.some(
    ({ key, routes, backends }) =>
      routes === 'leader' && backends[pod]?.excluded && (own?.foreign.includes(key) ?? true),
  );
}

/** Who should lead after `from`, best first: a pod that is done, or else the one whose turn comes last. */
export function successors(obs: Seen, run: Progress, from: string): string[] {
  const rank = (name: string): number => {
    const pod = podNamed(obs, name);
    if (!pod) return Number.MAX_SAFE_INTEGER;
    if (!pod.ready) return obs.set.replicas + pod.index;
    return pod.revision === run.revision ? -1 : pod.index;
  };
  // With a sidecar broken in every pod, a sound member in one that is not Ready is no worse a leader.
  const mayLead = (pod: PodView | undefined): boolean =>
    !pod || pod.ready || (!pod.terminating && podNamed(obs, from)?.ready === false);
  return (obs.database?.members ?? [])
    .flatMap(({ pod, canLead, health }) => (pod && pod !== from && canLead && health === 'healthy' ? [pod] : []))
    .filter((name) => mayLead(podNamed(obs, name)) && !isBarred(obs, run, name))
    .sort((a, b) => rank(a) - rank(b));
}

/** A lone member leads, and has nobody to hand over to. */
export const mustHandOver = (obs: Seen, pod: string): boolean =>
  leads(obs, pod) && (obs.database?.members ?? []).some((other) => other.pod !== pod && other.role !== 'arbiter');
