import type { Json } from './api-server.js';
import type { Cluster } from './cluster.js';
import { imageOf, isEnding, NEIGHBOUR, ownedBy, setOf } from './objects.js';
import { stamp } from './timeline.js';

/** What an image does. One that is not listed runs well. */
export interface Behaviour {
  unpullable?: boolean;
  neverReady?: boolean;
  /** A container crashes this long after each start: the sidecar, unless `crashing` says otherwise. */
  crashMs?: number;
  crashing?: Container;
  /** Its database's container exits this often before it first runs well. */
  startupCrashes?: number;
  /** How long its member takes to catch up. */
  syncMs?: number;
  /** It forms a cluster of its own. */
  rogue?: boolean;
  shutdownMs?: number;
  /** Its preStop hook removes its member. */
  leavesOnStop?: boolean;
}

type Container = 'db' | 'sidecar';

/** One pod as it really is, which its status shows a moment later. */
export interface Life {
  name: string;
  uid: string;
  image: string;
  does: Behaviour;
  ip?: string;
  up: Record<Container, boolean>;
  restarts: Record<Container, number>;
  /** Its readiness probe is being failed by this many faults. */
  failing: number;
  warm: boolean;
  /** It has been warm at some time. */
  started: boolean;
  synced: boolean;
  /** Its member stays behind until its container is restarted. */
  stuck: boolean;
  ready: boolean;
  readyChangedAt: number;
  bornAt: number;
  startedAt: Record<Container, number>;
  endedAt: Record<Container, number>;
  ending: boolean;
}

const BACKOFF_MS = 10_000;

/** Runs the pods of StatefulSets and Jobs. */
export class Kubelet {
  readonly lives = new Map<string, Life>();
  /** How the Job of this name ends. */
  jobOutcome = (name: string): 'pass' | 'fail' | 'hang' =>
    /fail/.test(name) ? 'fail' : /hang/.test(name) ? 'hang' : 'pass';
  /** Each crash of a container but those usual at its start, and when the container was to start again. */
  readonly crashes: { pod: string; at: number; until: number }[] = [];
  private addresses = 0;

  constructor(private readonly cluster: Cluster) {
    cluster.api.listeners.push(({ kind, name, before, after }) => {
      if (kind === 'jobs' && !before) this.runJob(after);
      if (kind !== 'pods' || !after) return;
      if (!before && after.metadata.labels['controller-revision-hash']) this.admit(after);
      if (before && isEnding(after) && !isEnding(before)) this.stop(name);
    });
  }

  /** The container ends now, and is started again. */
  crash(name: string, container: Container, downMs = 300, { usual = false } = {}) {
    const life = this.lives.get(name);
    if (!life?.up[container]) return;
    life.up[container] = false;
    life.endedAt[container] = this.cluster.time.now;
    if (container === 'db') life.warm = life.synced = life.stuck = false;
    if (!usual) this.crashes.push({ pod: name, at: this.cluster.time.now, until: this.cluster.time.now + downMs });
    this.publish(life);
    this.later(life, downMs, () => {
      life.restarts[container]++;
      this.start(life, container);
    });
  }

  failProbe(name: string, ms: number) {
    const life = this.lives.get(name);
    if (!life) return;
    life.failing++;
    this.later(life, ms, () => life.failing--);
  }

  /** Works out readiness. Called after every change in the cluster. */
  probe() {
    const { setup, database, time } = this.cluster;
    for (const life of this.lives.values()) {
      const alone = !setup.readyNeedsLeader || setOf(life.name) === NEIGHBOUR;
      const peers = alone || (database.isQuorate && database.isUp(life.name));
      const ready = life.warm && life.up.sidecar && life.failing === 0 && !life.does.neverReady && peers;
      if (ready === life.ready) continue;
      Object.assign(life, { ready, readyChangedAt: time.now });
      this.publish(life);
    }
  }

  private later(life: Life, ms: number, run: () => void) {
    this.cluster.after(ms, () => !life.ending && run());
  }

  private admit(pod: Json) {
    const { cluster } = this;
    const { name, uid } = pod.metadata;
    const image = imageOf(pod);
    const life: Life = {
      name,
      uid,
      image,
      does: cluster.behaviourOf(image),
      up: { db: false, sidecar: false },
      restarts: { db: 0, sidecar: 0 },
      failing: 0,
      warm: false,
      started: false,
      synced: false,
      stuck: false,
      ready: false,
      readyChangedAt: cluster.time.now,
      bornAt: cluster.time.now,
      startedAt: { db: 0, sidecar: 0 },
      endedAt: { db: 0, sidecar: 0 },
      ending: false,
    };
    this.lives.set(name, life);
    this.later(life, cluster.lag(200), () => {
      life.ip = `10.0.0.${++this.addresses}`;
      if (life.does.unpullable) return this.publish(life);
      this.start(life, 'sidecar');
      this.start(life, 'db');
    });
  }

  private start(life: Life, container: Container) {
    const { cluster } = this;
    const { crashMs, crashing = 'sidecar', syncMs, startupCrashes = cluster.setup.startupCrashes ?? 0 } = life.does;
    const starts = life.restarts[container];
    const again = (ms: number, run: () => void) =>
      this.later(life, ms, () => life.up[container] && life.restarts[container] === starts && run());
    const crash = (usual = false) => this.crash(life.name, container, starts === 0 ? 300 : BACKOFF_MS, { usual });
    life.up[container] = true;
    life.startedAt[container] = cluster.time.now;
    this.publish(life);
    if (container === crashing && crashMs !== undefined) again(crashMs, crash);
    if (container === 'sidecar') return;
    if (starts < startupCrashes) return again(50, () => crash(true));
    if (cluster.database.hasStaleVolume(life.name)) return again(50, crash);
    const { startMs = 0 } = cluster.setup;
    again(startMs + cluster.lag(100), () => (life.warm = life.started = true));
    again(syncMs ?? startMs + cluster.lag(200), () => (life.synced = true));
  }

  private stop(name: string) {
    const { cluster } = this;
    const life = this.lives.get(name);
    if (!life) return void cluster.after(10, () => cluster.api.erase('kubelet', 'pods', name));
    life.ending = true;
    if (life.does.leavesOnStop) cluster.database.members.delete(name);
    const ms = life.does.shutdownMs ?? cluster.lag(100);
    cluster.after(ms / 2, () => (life.up.db = life.warm = false));
    cluster.after(ms, () => {
      this.lives.delete(name);
      cluster.api.erase('kubelet', 'pods', name);
    });
  }

  private publish(life: Life) {
    const { api } = this.cluster;
    const endOf = (name: Container) => ({ reason: 'Error', exitCode: 1, finishedAt: stamp(life.endedAt[name]) });
    const stateOf = (name: Container) => {
      if (life.up[name]) return { running: { startedAt: stamp(life.startedAt[name]) } };
      if (life.does.unpullable) return { waiting: { reason: 'ErrImagePull', message: `${life.image} is not found` } };
      return life.restarts[name] > 0
        ? { waiting: { reason: 'CrashLoopBackOff' } }
        : { terminated: { exitCode: 1, finishedAt: endOf(name).finishedAt } };
    };
    const lastTransitionTime = stamp(life.readyChangedAt);
    const status = {
      phase: life.does.unpullable ? 'Pending' : 'Running',
      podIP: life.ip,
      conditions: [{ type: 'Ready', status: life.ready ? 'True' : 'False', lastTransitionTime }],
      containerStatuses: (['db', 'sidecar'] as const).map((name) => ({
        name,
        ready: name === 'db' ? life.ready || (life.warm && !life.up.sidecar) : life.up.sidecar,
        restartCount: life.restarts[name],
        state: stateOf(name),
        lastState: life.restarts[name] > 0 ? { terminated: endOf(name) } : undefined,
      })),
    };
    this.cluster.after(10, () => {
      if (this.lives.get(life.name) === life) api.setStatus('kubelet', 'pods', life.name, status);
    });
  }

  private runJob(job: Json) {
    const { api } = this.cluster;
    const { name } = job.metadata;
    const outcome = this.jobOutcome(name);
    const metadata = {
      name: `${name}-${job.metadata.uid}`,
      labels: { 'job-name': name },
      ownerReferences: ownedBy(job, 'Job'),
    };
    api.create('kubelet', 'pods', { metadata, spec: { containers: [{ name: 'job' }] }, status: { phase: 'Running' } });
    if (outcome === 'hang') return;
    const end = outcome === 'pass' ? { type: 'Complete' } : { type: 'Failed', reason: 'BackoffLimitExceeded' };
    this.cluster.after(500, () => api.setStatus('kubelet', 'jobs', name, { conditions: [{ ...end, status: 'True' }] }));
  }
}
