// Shows that each check can fail: a story that ends well is played again in a world that misleads the agent.
import { expect, test } from 'vitest';
import type { Command } from './commands.js';
import type { Fault } from './faults.js';
import type { Json } from './model/api-server.js';
import { templateOf } from './model/objects.js';
import { play } from './play.js';
import type { Options, World } from './world.js';

const ROLLOUT = { minReady: '2s', drainTimeout: '1s', readyTimeout: '20s', proxyTimeout: '16s' };
const USUAL: Options = {
  replicas: 3,
  strategy: 'RollingUpdate',
  management: 'OrderedReady',
  firstOrdinal: 0,
  database: true,
  proxies: 1,
  requestMs: 300,
  skipIdle: true,
  policy: { rollout: ROLLOUT },
};

interface Case {
  breaks: [rule: string, message: RegExp];
  options?: Partial<Options>;
  commands?: Command[];
  faults?: Fault[];
  /** Done in both plays. */
  given?: (world: World) => unknown;
  /** Done only in the play that must fail. */
  rig: (world: World) => unknown;
}

const fault = (name: Fault['name'], ms: number, more = {}) => ({ name, ms, atCall: 0, slot: 0, pick: 0, ...more });

/** Calls `then` at the first line of the transcript that matches. */
function at(world: World, pattern: RegExp, then: () => unknown) {
  const { lines } = world.transcript;
  const look = () => {
    if (!lines.some(({ text }) => pattern.test(text))) return;
    world.cluster.off('changed', look);
    then();
  };
  world.cluster.on('changed', look);
}

/** Changes what a part of the model answers, and not what it is. */
function distort(part: Json, method: string, change: (answer: Json) => unknown) {
  const honest = part[method].bind(part);
  part[method] = (...args) => {
    const answer = honest(...args);
    change(answer);
    return answer;
  };
}

/** The agent is given other settings than the checks know of. */
const secretly = (policy: object) => (world: World) => (world.options.flags = { policy });
const skipping =
  (...gates) =>
  (world: World) =>
    (world.options.skipGates = gates);

/** In mid-step, since a member that lags from the start is simply replaced first. */
const lagsDuring = (step: string, pod: string, ms: number) => (world: World) =>
  at(world, new RegExp(`excludes ${step}`), () => {
    const { behind } = world.cluster.database;
    behind.add(pod);
    world.cluster.after(ms, () => behind.clear());
  });

const batchesOf = (maxUnavailable: number): Partial<Options> => ({
  management: 'Parallel',
  topology: 'disjoint',
  replicas: 9,
  policy: { rollout: { ...ROLLOUT, maxUnavailable } },
});

const CASES: Record<string, Case> = {
  'a batch is no larger than the policy allows': {
    breaks: ['promise 1', /beside db-\d and db-\d, with maxUnavailable at 2/],
    options: batchesOf(2),
    rig: secretly({ rollout: { ...ROLLOUT, maxUnavailable: 3 } }),
  },
  'a batch has no two pods of one group': {
    breaks: ['promise 1', /two of the voters/],
    options: { ...batchesOf(2), topology: 'leaderless', replicas: 5 },
    rig: ({ cluster }) =>
      distort(cluster.database, 'observe', (topology) => {
        topology.groups = topology.groups[0].seats.map((seat) => ({ name: seat.name, need: 0, seats: [seat] }));
      }),
  },
  'no batch begins before the first pod has soaked': {
    breaks: ['promise 1', /before the first pod had soaked/],
    options: batchesOf(3),
    // The Event would otherwise say that the first step is over.
    given: (world) => (world.steps.onEvent = () => {}),
    rig: secretly({ rollout: { ...ROLLOUT, maxUnavailable: 3, minReady: '0s' } }),
  },
  'a pod that someone else deletes, with no step of its own, is no part of a batch': {
    breaks: ['promise 1', /while db-0 could not carry load/],
    options: { ...batchesOf(3), startMs: 1500 },
    given: (world) => at(world, /excludes db-8/, () => world.cluster.api.delete('fault', 'pods', 'db-0')),
    rig: skipping('pods-ready', 'members-healthy'),
  },
  'a member that is not Ready and still votes is not evicted while another is out': {
    breaks: ['promise 4', /db-1 was evicted with db-2 out/],
    options: { adopted: true, management: 'Parallel' },
    commands: [{ verb: 'restart one', slot: 2 }],
    given: (world) => {
      const { kubelet, disruption } = world.cluster;
      at(world, /creates db-2/, () => {
        world.cluster.database.behind.add('db-2');
        kubelet.failProbe('db-1', 9000);
        world.cluster.after(5000, () => disruption.evict('db-1'));
        world.cluster.after(6000, () => world.cluster.database.behind.clear());
      });
    },
    rig: (world) =>
      at(world, /creates db-2/, () =>
        world.cluster.after(4999, () => {
          world.cluster.api.get('poddisruptionbudgets', 'db').spec.unhealthyPodEvictionPolicy = 'AlwaysAllow';
        }),
      ),
  },
  'a pod is not included while its member lags': {
    breaks: ['promise 2', /db-2 was included, and cannot serve/],
    given: (world) =>
      at(world, /creates db-2/, () => {
        world.cluster.database.behind.add('db-2');
        world.cluster.after(9000, () => world.cluster.database.behind.clear());
      }),
    rig: ({ cluster }) =>
      distort(cluster.database, 'observe', ({ members }) => members.forEach((member) => (member.health = 'healthy'))),
  },
  'no pod is replaced twice': {
    breaks: ['promise 1', /db-2 was replaced twice/],
    options: { strategy: 'OnDelete', database: false, proxies: 0 },
    rig: (world) =>
      at(world, /db-2 is Ready/, () => {
        world.facts.released.add(world.cluster.kubelet.lives.get('db-2')!.uid);
        world.cluster.api.delete('controller', 'pods', 'db-2');
      }),
  },
  'a proxy that has once refused must still be drained': {
    breaks: ['promise 2', /db-2 was replaced with requests in flight/],
    faults: [fault('a proxy refuses', 2000)],
    rig: ({ cluster }) =>
      distort(cluster.proxies[0], 'observe', ({ backends }) => {
        for (const pod in backends) backends[pod].inFlight = 0;
      }),
  },
  'a proxy is given up only after proxyTimeout': {
    breaks: ['promise 2', /db-2 was replaced with requests in flight/],
    faults: [fault('a proxy refuses', 7000)],
    rig: secretly({ rollout: { ...ROLLOUT, proxyTimeout: '2s' } }),
  },
  'a proxy that was given up in one step counts again in the next': {
    breaks: ['promise 2', /db-0 handed over with no hold/],
    faults: [fault('a proxy refuses', 18_000)],
    rig: ({ cluster }) =>
      cluster.on('order', (_, verb) => verb === 'hold' && cluster.after(0, () => (cluster.proxies[0].held = false))),
  },
  'a refused login does not excuse taking a pod while another is out': {
    breaks: ['promise 4', /db-2 was replaced with db-1 out/],
    faults: [
      fault('the login is refused', 9000, { atCall: 3 }),
      fault('a member falls behind', 9000, { atCall: 3, slot: 1 }),
    ],
    rig: skipping('members-healthy', 'quorum'),
  },
  'nor does a refused budget write': {
    breaks: ['promise 4', /db-2 was replaced with db-1 out/],
    faults: [fault('budget writes are forbidden', 9000)],
    given: lagsDuring('db-2', 'db-1', 4000),
    rig: skipping('members-healthy', 'quorum', 'budget-closed'),
  },
  'each shard keeps its quorum, though the voters have one to spare': {
    breaks: ['promise 4', /db-4 was replaced with db-3 out, which costs the quorum of the copies of shard 1/],
    options: { topology: 'sharded', replicas: 5, skipGates: ['members-healthy'], waived: ['promise 1'] },
    given: lagsDuring('db-4', 'db-3', 4000),
    rig: ({ cluster }) =>
      distort(cluster.database, 'observe', ({ groups }) => groups.slice(1).forEach((shard) => (shard.need = 1))),
  },
  'a pod hands over every shard that it leads': {
    breaks: ['promise 6', /while it led the copies of shard/],
    options: { topology: 'sharded' },
    rig: ({ cluster }) => distort(cluster.database, 'observe', ({ groups }) => groups.splice(1)),
  },
  'a database with no leader keeps its quorum': {
    breaks: ['promise 4', /db-2 was replaced with db-1 out/],
    options: { topology: 'leaderless' },
    given: lagsDuring('db-2', 'db-1', 4000),
    rig: skipping('members-healthy', 'quorum'),
  },
  'a pod that has once restarted waits for the others too': {
    breaks: ['promise 1', /db-2 was replaced while db-1 could not carry load/],
    options: { database: false },
    given: (world) => {
      const { kubelet } = world.cluster;
      kubelet.lives.get('db-2')!.restarts.sidecar = 1;
      at(world, /excludes db-2/, () => kubelet.failProbe('db-1', 9000));
    },
    rig: skipping('pods-ready'),
  },
  'a fault that passes within the time-outs halts no run': {
    breaks: ['needless halt', /GateShut/],
    given: lagsDuring('db-2', 'db-1', 7000),
    rig: secretly({ rollout: { ...ROLLOUT, readyTimeout: '3s' } }),
  },
  'a good template gets through after an uninstall': {
    breaks: ['needless halt', /NotReady/],
    options: { policy: { rollout: ROLLOUT, upgrade: { remediation: { strategy: 'uninstall' } } } },
    commands: [{ verb: 'rollout', image: 'crash' }],
    rig: ({ cluster }) => (cluster.setup.images = { good: { neverReady: true } }),
  },
  'a good template gets through after a split is mended': {
    breaks: ['promise 5', /a good template was refused/],
    commands: [{ verb: 'rollout', image: 'rogue' }],
    rig: (world) => at(world, /rollout --image good/, () => (world.cluster.database.loginRefused = true)),
  },
  "a split does not excuse excluding a proxy's last pod, if no step has it": {
    breaks: ['last server', /db-0 was excluded at proxy-0/],
    commands: [{ verb: 'rollout', image: 'rogue' }],
    rig: (world) =>
      at(world, /^RunFailed/, () => {
        world.cluster.proxies[0].takeOut('db-1');
        world.cluster.after(1000, () => world.cluster.emit('order', 'proxy-0', 'exclude', 'db-0'));
      }),
  },
  'a scale that succeeds leaves no dead voter': {
    breaks: ['false success', /db-3 \(voter\)/],
    options: { replicas: 4 },
    commands: [{ verb: 'scale', by: -1 }],
    rig: (world) => at(world, /^RunSucceeded/, () => world.cluster.database.members.set('db-3', 'voter')),
  },
  'a scale starts no pod on a template whose upgrade was aborted': {
    breaks: ['promise 3', /a scale started db-3 on v2/],
    options: { database: false },
    commands: [
      { verb: 'rollout', image: 'v2', interrupt: { how: 'abort', afterMs: 1500 } },
      { verb: 'undo' },
      { verb: 'scale', by: 1 },
    ],
    // Only the controller's copy of the template is changed, so the agent has no reason to refuse.
    rig: (world) =>
      at(world, /scale --replicas/, () => {
        world.cluster.api.get('controllerrevisions', 'db-v1').data.spec.template = templateOf('db', 'v2');
      }),
  },
  'a failed upgrade is rolled back if the policy says so': {
    breaks: ['no rollback', /did not go back to v1/],
    options: { policy: { rollout: ROLLOUT, upgrade: { remediation: { strategy: 'rollback' } } } },
    commands: [{ verb: 'rollout', image: 'crash' }],
    rig: secretly({ upgrade: {} }),
  },
  'a pod is included again at a proxy that the policy no longer names': {
    breaks: ['left over', /db-2 serves, and is excluded at proxy-0/],
    commands: [{ verb: 'rollout', image: 'v2' }, { verb: 'change proxies' }, { verb: 'undo' }],
    rig: (world) => at(world, /rollout undo/, () => world.cluster.proxies[0].excluded.add('db-2')),
  },
  'a pod that is only starting is left to start': {
    breaks: ['starting pod', /db-2/],
    options: { database: false, adopted: true, admission: true, replicas: 2, startMs: 3000 },
    commands: [{ verb: 'grow and apply', image: 'v2' }],
    rig: (world) =>
      at(world, /creates db-2/, () =>
        world.cluster.after(1000, () => world.cluster.api.delete('agent', 'pods', 'db-2')),
      ),
  },
  'a member that lags is cured by a restart': {
    breaks: ['needless halt', /gate quorum stayed shut for db-1/],
    commands: [{ verb: 'sicken', slot: 0 }, { verb: 'restart' }],
    // With one more voter needed than there is, the sick member cannot be spared.
    rig: ({ cluster }) =>
      distort(cluster.database, 'observe', (answer) =>
        answer.groups.forEach((group) => group.seats.forEach((seat) => (seat.up = seat.pod === 'db-1'))),
      ),
  },
  'a scale does not halt for want of a member that it has': {
    breaks: ['needless halt', /does not list db-1/],
    commands: [{ verb: 'scale', by: 1 }],
    rig: (world) =>
      at(world, /includes db-3/, () =>
        distort(world.cluster.database, 'observe', (answer) => {
          answer.members = answer.members.filter(({ pod }) => pod !== 'db-1');
        }),
      ),
  },
  'a set that was released offline is not pinned again': {
    breaks: ['released', /the agent changed db/],
    commands: [{ verb: 'rollout', image: 'v2', interrupt: { how: 'release', afterMs: 1500 } }],
    rig: (world) => {
      const body = { spec: { updateStrategy: { rollingUpdate: { partition: 32767 } } } };
      const pin = () => world.cluster.api.patch('agent', 'statefulsets', 'db', { type: 'merge', body });
      at(world, /release --offline/, () => world.cluster.after(100, pin));
    },
  },
  'a run whose journal cannot be written is aborted, and frees its budget': {
    breaks: ['unwritable journal', /the budget of db is left/],
    commands: [{ verb: 'rollout', image: 'v2', interrupt: { how: 'abort with no journal', afterMs: 1500 } }],
    rig: (world) => at(world, /journal cannot be written/, () => (world.network.forbidden = 'poddisruptionbudgets')),
  },
};

test.each(Object.entries(CASES))(
  '%s',
  async (_, { breaks: [rule, message], options, commands, faults = [], given, rig }) => {
    const story = () => ({
      options: { ...USUAL, ...options },
      commands: commands ?? [{ verb: 'rollout' as const, image: 'v2' }],
      faults,
    });
    const honest = await play(story(), given);
    expect(honest.violations, honest.transcript.timed()).toEqual([]);
    const rigged = await play(story(), (world) => [given?.(world), rig(world)]);
    expect(rigged.violations[0], rigged.transcript.timed()).toEqual({ rule, message: expect.stringMatching(message) });
  },
);
