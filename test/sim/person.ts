import { releaseSet } from '../../plugin/adoption/release.js';
import { prove } from '../../plugin/connection/proof.js';
import { writeStart } from '../../plugin/runs/start-write.js';
import { DbopsError } from '../../shared/errors.js';
import { KubeError, type Kube } from '../../shared/kube/api.js';
import { OPS, type Op } from '../../shared/protocol/ops.js';
import { templateHash } from '../../shared/statefulset.js';
import { directKube } from './link.js';
import { copy, type Json } from './model/api-server.js';
import { imageOf, templateOf } from './model/objects.js';
import type { World } from './world.js';

/** What came of a command: the agent's answer, or why there is none. */
export type Outcome = Json;

/** Someone with the plugin. Each command resolves once the agent has answered, or a time-out is over. */
export class Person {
  /** Their laptop closes between the reservation and the write. */
  vanishes = false;
  /** They may create Roles. */
  isAdmin = true;

  constructor(
    private readonly world: World,
    readonly name: string,
    readonly set = 'db',
    private readonly mayPatch = true,
  ) {}

  /** Without an image, it takes the pending change. */
  rollout(image?: string, flags = {}) {
    const base = templateHash(this.world.cluster.api.get('statefulsets', this.set)?.spec.template);
    const change = image && { template: templateOf(this.set, image), base };
    return this.start(`rollout${image ? ` --image ${image}` : ''}`, { kind: 'rollout', change }, flags);
  }

  /** A template differs by its image alone here, so a restart gives the image a new suffix. */
  restart(flags = {}) {
    const { api } = this.world.cluster;
    const { template } = api.get('statefulsets', this.set).spec;
    const image = `${imageOf(template).split('-')[0]}-r${api.version}`;
    const change = { template: templateOf(this.set, image), base: templateHash(template) };
    return this.start('rollout restart', { kind: 'restart', change }, flags);
  }

  releaseOffline() {
    const { world } = this;
    world.say(this.name, '$ release --offline');
    return this.reported(() =>
      releaseSet(directKube(world.cluster, 'release'), this.set, { by: 'release', at: world.now }),
    );
  }

  install(image: string, flags = {}, replicas?: number) {
    const { cluster } = this.world;
    cluster.api.create(this.name, 'statefulsets', cluster.manifest(this.set, image, replicas));
    return this.start(`rollout -f ${image}.yaml`, { kind: 'install' }, flags);
  }

  undo(toRevision?: number) {
    return this.start(
      `rollout undo${toRevision ? ` --to-revision ${toRevision}` : ''}`,
      { kind: 'undo', toRevision },
      {},
    );
  }

  retry(flags = {}) {
    return this.start('rollout retry', { kind: 'retry' }, flags);
  }

  scale(replicas: number, flags = {}) {
    return this.start(`scale --replicas ${replicas}`, { kind: 'scale', replicas }, flags);
  }

  async restartPods(pods: string[], flags = {}) {
    const { steps, cluster } = this.world;
    // The agent takes the pods that it finds, between the command and its answer.
    const note = () => pods.forEach((pod) => steps.named.add(cluster.api.get('pods', pod)?.metadata.uid));
    note();
    const command = `rollout restart --pod ${pods.join(' --pod ')}`;
    return this.start(command, { kind: 'restart-pods', pods }, flags).finally(note);
  }

  switchover(choice: { to?: string; from?: string } = {}) {
    const shown = Object.entries(choice).map(([flag, pod]) => (pod ? ` --${flag} ${pod}` : ''));
    return this.start(`switchover${shown.join('')}`, { kind: 'switchover', ...choice }, {});
  }

  resize(size: string) {
    return this.start(`resize --size ${size}`, { kind: 'resize', volume: 'data', size }, {});
  }

  /** By set, in order, its new image. The laptop closes after `writes` of them are written. */
  rollSeveral(images: Record<string, string>, writes = Infinity) {
    const { world } = this;
    const sets = Object.keys(images);
    world.say(this.name, `$ rollout ${sets.join(' ')} -f ${Object.values(images).join('-')}.yaml`);
    return this.reported(async () => {
      const reservations: Json[] = [];
      for (const set of sets) {
        const base = templateHash(world.cluster.api.get('statefulsets', set).spec.template);
        const intent = { kind: 'rollout', change: { template: templateOf(set, images[set]), base } };
        const together = { sets, first: reservations[0]?.run };
        const request = { set, intent, together, actor: this.name, policy: world.policy };
        reservations.push((await this.request('reserve', request)).reservation);
      }
      for (const [index, { patch }] of reservations.slice(0, writes).entries()) {
        await new Promise<void>((resolve) => world.cluster.after(500, resolve));
        await writeStart(this.kube, sets[index], patch);
      }
      return reservations;
    });
  }

  control(verb: 'pause' | 'resume' | 'abort') {
    this.world.say(this.name, `$ rollout ${verb}`);
    // The agent may obey a request whose answer comes too late for its caller.
    if (verb === 'abort' && this.mayPatch) this.world.outcomes.note('abort', 30_000);
    return this.reported(() => this.request('control', { verb, actor: this.name }));
  }

  request(op: Op, given = {}): Promise<Json> {
    const { time } = this.world.cluster;
    const service = this.world.leading?.alive ? this.world.leading.service : undefined;
    if (!service) return Promise.reject(new KubeError(0, 'the agent cannot be reached'));
    const params: Json = OPS[op].params.parse(copy({ set: this.set, ...given }));
    const demand = async (set: string) => {
      let tidy: Awaited<ReturnType<typeof prove>>;
      const answer = async (challenge: Json) => {
        if (this.mayPatch) tidy = await prove(this.kube, set, challenge, op === 'plan' || op === 'check');
      };
      await service.proofs.demand(set, params, answer).finally(() => tidy?.());
    };
    const caller = { prove: demand, reserved: this.reserved, follow() {} };
    return new Promise((resolve, reject) => {
      const timer = time.after(5000, () => reject(new KubeError(0, 'the agent does not answer')));
      void service.handlers[op](params, caller)
        .then(resolve, reject)
        .finally(() => (timer.run = undefined));
    });
  }

  private readonly reserved = new Set<string>();

  /** The API server under this person's name. It answers at once. */
  private get kube() {
    const { api } = this.world.cluster;
    const kube: Partial<Kube> = {
      namespace: 'sim',
      get: async (kind, name) => api.get(kind, name),
      patch: async (kind, name, patch, options) => api.patch(this.name, kind, name, copy(patch), options),
      delete: async (kind, name) => api.delete(this.name, kind, name),
      create: async (kind, object) => {
        if (!this.isAdmin) throw new KubeError(403, `${kind} is forbidden`);
        return api.create(this.name, kind, copy(object));
      },
    };
    return kube as Kube;
  }

  private start(command: string, intent: Json, flags: Json) {
    const { world } = this;
    const { policy, skipGates = world.options.skipGates, ...rest } = flags;
    const shown = Object.keys(flags).length > 0 ? ` ${JSON.stringify(flags)}` : '';
    world.say(this.name, `$ ${command}${this.set === 'db' ? '' : ` (${this.set})`}${shown}`);
    const request = { intent, actor: this.name, policy: { ...world.policy, ...policy }, skipGates, ...rest };
    if (this.mayPatch && intent.kind === 'undo') world.outcomes.note('takeover');
    return this.reported(async () => {
      const result = await this.request('reserve', request);
      const { plan, reservation } = result;
      for (const { message } of plan.findings) world.say(this.name, `notice: ${message}`);
      if (!reservation) world.say(this.name, 'nothing to do');
      if (!reservation || this.vanishes) return result;
      world.grantOwner = reservation.grants.claims && reservation.lock.name;
      await new Promise<void>((resolve) => world.cluster.after(world.cluster.lag(20), resolve));
      try {
        await writeStart(this.kube, this.set, reservation.patch);
      } catch (error) {
        await this.request('cancel', { run: reservation.run });
        throw error;
      }
      return result;
    });
  }

  private async reported(work: () => Promise<Json>): Promise<Outcome> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof DbopsError || error instanceof KubeError) && !/journal/.test(String(error)))
        this.world.violate('crash', `a command threw: ${(error as Error).stack}`);
      const { message, remedy } = error as DbopsError;
      const refused = remedy ? `${message} ${remedy}` : message;
      this.world.say(this.name, `refused: ${refused}`);
      return { refused };
    }
  }
}
