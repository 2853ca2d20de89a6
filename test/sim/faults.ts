import type { AgentProcess } from './agent-process.js';
import { drain } from './evictor.js';
import type { Json } from './model/api-server.js';
import { imageOf } from './model/objects.js';
import { Person } from './person.js';
import type { Fate, World } from './world.js';

interface Strike {
  world: World;
  agent: AgentProcess;
  /** The dice's choices: a pod, a length of time, and a number for anything else. */
  pod: string;
  ms: number;
  pick: number;
  /** Ends the fault once its time is over. */
  heal: (undo: () => unknown) => void;
}

const LEASE_MS = 16_000;
/** The agent waits up to this long before it tries a failed call again. */
const RETRY_MS = 3000;

/** Tells the checks of a fault that lasts longer than its `ms`. */
const lasts = (world: World, ms: number) => void world.outcomes.note('fault', ms);

const kill = ({ world, agent, ms, pick }: Strike) => {
  // A new pod must wait for the old one's Lease to run out.
  if (pick % 2) lasts(world, ms + LEASE_MS);
  world.restart(agent, { downMs: ms, newPod: pick % 2 === 1 });
};

function freeze({ world, agent }: Strike, ms: number) {
  agent.frozenUntil = Math.max(agent.frozenUntil, world.now + ms);
  world.facts.gap('agent frozen', ms);
}

const proxyOf = ({ world: { cluster }, pick }: Strike) => cluster.proxies.at(pick % cluster.proxies.length);

function setFor(strike: Strike, target: Json, key: string, value: unknown, normal: unknown) {
  if (!target) return;
  target[key] = value;
  strike.heal(() => (target[key] = normal));
}

function changeCount({ world, pick, heal }: Strike) {
  const count = () => world.cluster.api.get('statefulsets', 'db')?.spec.replicas;
  const [before, wrong] = [count(), Math.max(1, count() + (pick % 2 ? 1 : -1))];
  if (before === undefined) return;
  world.edit({ replicas: wrong });
  heal(() => count() === wrong && world.edit({ replicas: before }));
}

function fallBehind({ world: { cluster }, pod, heal }: Strike) {
  if (!cluster.database.leads(pod)) cluster.database.behind.add(pod);
  heal(() => cluster.database.behind.delete(pod));
}

function takeOut(strike: Strike, pods: string[]) {
  const proxy = proxyOf(strike);
  for (const pod of pods) proxy?.takeOut(pod);
  strike.heal(() => pods.forEach((pod) => proxy?.putBack(pod)));
}

/** Each strikes as the agent is about to make a change, and may say what becomes of that call. */
export const FAULTS = {
  'the agent dies before a write': kill,
  'the agent dies after a write': (strike) => ({ after: () => kill(strike) }),
  'the agent freezes': (strike) => ({ after: () => freeze(strike, strike.ms) }),
  'the agent freezes past its Lease': (strike) => ({
    after: () => {
      freeze(strike, LEASE_MS + strike.ms);
      lasts(strike.world, LEASE_MS + strike.ms);
      if (strike.world.agents.length < 2) strike.world.startAgent();
    },
  }),
  'an answer is lost': () => ({ loseAnswer: true }),
  'a write is refused': ({ pick }) => ({ refuse: [409, 429, 500, 0][pick % 4] }),
  'a write is slow': ({ world, ms }) => {
    world.facts.gap('slow write', Math.min(ms, 3000));
    return { delayMs: Math.min(ms, 3000) };
  },
  'the API server is down': ({ world, ms, pick }) => {
    Object.assign(world.network, { downUntil: world.now + ms, status: [429, 500, 0][pick % 3] });
    world.facts.gap('API server down', ms + RETRY_MS);
    world.outcomes.note('no journal', ms);
  },
  'the watches are stale': ({ world, ms }) => void (world.network.staleUntil = world.now + ms),
  'the watches expire': ({ world }) => void (world.network.expiredAt = world.now),
  'budget writes are forbidden': (strike) => {
    setFor(strike, strike.world.network, 'forbidden', 'poddisruptionbudgets', '');
    strike.world.facts.gap('budget forbidden', strike.ms);
  },
  'journal writes are forbidden': (strike) => {
    setFor(strike, strike.world.network, 'forbidden', 'configmaps', '');
    strike.world.outcomes.note('no journal', strike.ms);
  },
  'the lock is lost': ({ world }) => world.cluster.api.delete('fault', 'leases', 'dbops-lock-db'),
  'the controller stalls': ({ world, ms }) => void (world.cluster.controller.stalledUntil = world.now + ms),
  'the disruption controller stalls': ({ world, ms }) => void (world.cluster.disruption.stalledUntil = world.now + ms),

  'a pod crashes': ({ world, pod, ms, pick }) => world.cluster.kubelet.crash(pod, pick % 3 ? 'db' : 'sidecar', ms),
  'a pod fails its probe': ({ world, pod, ms }) => world.cluster.kubelet.failProbe(pod, ms),
  'a pod is deleted': ({ world, pod }) => world.cluster.api.delete('fault', 'pods', pod),
  'a node is drained': ({ world, pod, ms }) => void drain(world, pod, ms),
  'two nodes are drained at once': ({ world, pod, ms }) =>
    [pod, world.cluster.database.leader ?? pod].forEach((each) => void drain(world, each, ms)),
  // Only the budget stands between this pair and the loss of quorum.
  'a member falls behind, and then the other nodes are drained': (strike) => {
    const { world, pod, ms, pick } = strike;
    const others = world.cluster.database.voters.filter((other) => other !== pod);
    fallBehind(strike);
    world.cluster.after((ms * pick) / 60, () =>
      others.forEach((other) => void drain(world, other, ms - (ms * pick) / 60)),
    );
  },
  'an eviction is slow': ({ world, pod }) => void world.cluster.disruption.evict(pod, 600),
  'a member falls behind': fallBehind,
  'the leader moves': ({ world, pod }) => world.cluster.database.prefer(pod),
  'a second member claims to lead': (strike) =>
    setFor(strike, strike.world.cluster.database, 'rival', strike.pod, undefined),
  'no follower may lead': ({ world: { cluster }, heal }) => {
    for (const pod of cluster.database.voters) cluster.database.barred.add(pod);
    heal(() => cluster.database.barred.clear());
  },
  'hand-overs fail': (strike) =>
    setFor(strike, strike.world.cluster.database, 'handOvers', strike.pick % 2 ? 'ignored' : 'refused', 'work'),
  'the login is refused': (strike) => setFor(strike, strike.world.cluster.database, 'loginRefused', true, false),

  'a proxy reloads': (strike) => proxyOf(strike)?.reload(),
  'a proxy refuses': (strike) =>
    setFor(
      strike,
      proxyOf(strike),
      'refuses',
      ['all', 'all', 'exclude', 'include', 'hold'][strike.pick % 5],
      undefined,
    ),
  'a proxy obeys late': (strike) => {
    const verb = ['exclude', 'exclude', 'hold', 'include', 'release'][strike.pick % 5];
    setFor(strike, proxyOf(strike), 'delays', { verb, ms: strike.ms }, undefined);
  },
  'a person takes a pod out of a proxy': (strike) => takeOut(strike, [strike.pod]),
  'a person takes all but one member out of a proxy': (strike) =>
    takeOut(strike, proxyOf(strike)?.inUse.filter((other) => other !== strike.pod) ?? []),
  'a proxy pod is added': ({ world: { cluster } }) => void (cluster.proxies.length > 0 && cluster.addProxy()),

  'a policy engine begins to rewrite images': ({ world }) => {
    if (!world.cluster.rewritesImages) world.rewriterCameAt = world.now;
    world.cluster.rewritesImages = true;
  },
  // With room for one pod fewer than there are, not even a replacement fits.
  'the quota is full': ({ world: { cluster }, pick, heal }) => {
    const { quota, api } = cluster;
    quota.set({ ...quota.limits, pods: api.list('pods').length - (pick % 2) });
    heal(() => quota.set(Object.fromEntries(Object.entries(quota.limits).filter(([name]) => name !== 'pods'))));
  },
  'the template changes': ({ world, pick }) =>
    world.edit({ image: ['v1', 'v3', 'v4', 'crash-2', 'unready-2'][pick % 5] }),
  'the template is applied again': ({ world, heal }) => {
    const set = world.cluster.api.get('statefulsets', 'db');
    if (set) heal(() => world.edit({ image: imageOf(set.spec.template) }));
  },
  'the count changes': changeCount,
  'the count changes, and cannot be put back': (strike) => {
    changeCount(strike);
    setFor(strike, strike.world.network, 'forbidden', 'statefulsets', '');
  },
  'a person pauses': ({ world }) => void world.ann.control('pause'),
  'a person aborts': ({ world }) => void world.ann.control('abort'),
  'a second run is asked for': ({ world }) => {
    world.asking++;
    void world.ann.rollout('v5').then(() => world.asking--);
  },
  'someone with no right asks': ({ world, pick }) => {
    const eve = new Person(world, 'eve', 'db', false);
    void (pick % 2 ? eve.control('abort') : eve.rollout('evil')).then(({ refused }) => {
      if (!refused) world.violate('promise 7', 'the agent obeyed someone who may not patch the set');
    });
  },
} satisfies Record<string, (strike: Strike) => Fate | void>;

export interface Fault {
  name: keyof typeof FAULTS;
  /** Counts the agent's changing calls: writes, and orders to members and proxies. */
  atCall: number;
  slot: number;
  ms: number;
  pick: number;
}

/** Has the faults strike. `stop` drops those still to come. `quietAt` is when the last that has struck is over. */
export function inflict(world: World, faults: Fault[]) {
  const { cluster, options } = world;
  let calls = 0;
  let quietAt = 0;
  world.beforeChange = (agent) => {
    const fate: Fate = {};
    for (const { name, atCall, slot, ms, pick } of faults) {
      if (atCall !== calls) continue;
      const pod = `db-${options.firstOrdinal + slot}`;
      const details = /a pod|node|evict|member|leader/.test(name) ? `${pod}, ${ms} ms` : `${ms} ms`;
      world.say('fault', `${name} (${details})`);
      lasts(world, ms);
      quietAt = Math.max(quietAt, world.now + ms);
      Object.assign(fate, FAULTS[name]({ world, agent, pod, ms, pick, heal: (undo) => cluster.after(ms, undo) }));
      cluster.react();
    }
    calls++;
    return fate;
  };
  return { quietAt: () => quietAt, stop: () => void (world.beforeChange = () => ({})) };
}
