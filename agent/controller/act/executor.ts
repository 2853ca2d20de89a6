import type { JsonPatchOp, PodTemplate, StatefulSet } from '../../../shared/kube/api.js';
import { ANNOTATION, PIN } from '../../../shared/names.js';
import type { Policy } from '../../../shared/policy/schema.js';
import { onLatest, sameSpec } from '../../../shared/set-write.js';
import type { Journal } from '../../journal/format.js';
import {
  annotate,
  annotationOf,
  nameOf,
  ownStrategy,
  pinOps,
  templateHash,
  unchanged,
  unpinOps,
} from '../../../shared/statefulset.js';
import type { Context } from '../context.js';
import { outdated, type Observation } from '../../core/model/observation.js';
import type { Action, EngineCall, Note } from '../../core/model/turn.js';
import { Handover } from './handover.js';
import type { Lock } from '../../journal/lock.js';
import type { Observer } from '../observe/observer.js';
import { growClaim, managersOps, orphanSet, recreateSet } from './resize-writes.js';
import { jobManifest, templateOps, unmarkOps } from './writes.js';

/** What a decision was made on. Each write is conditional on it. */
export interface Snapshot {
  set: StatefulSet | undefined;
  obs: Observation;
  policy: Policy;
  journal: Journal;
}

const REMEMBERED_CALLS = 20;
const WHEN_DELETED = '/spec/persistentVolumeClaimRetentionPolicy/whenDeleted';

/** Carries out the core's actions. Each is safe to repeat. */
export class Executor {
  readonly handover: Handover;
  /** The keys of the latest calls that have succeeded. */
  succeededCalls: string[] = [];
  /** What went wrong on the way, until the next turn has journalled it. */
  warnings: Note[] = [];

  constructor(
    private readonly ctx: Context,
    private readonly observer: Observer,
    private readonly lock: Lock,
  ) {
    this.handover = new Handover(ctx, observer);
  }

  async perform(action: Action, snapshot: Snapshot): Promise<void> {
    const { kube, cache } = this.ctx;
    const { set, journal } = snapshot;
    if (action.kind === 'create-job')
      return void (await kube.create('jobs', jobManifest(journal.set, action.name, action.spec, this.lock.reference)));
    if (action.kind === 'delete-job') return kube.delete('jobs', action.name);
    if (action.kind === 'create-set') {
      const { manifest, run } = journal;
      const annotations = { ...manifest?.metadata?.annotations, [ANNOTATION.run]: run?.record.id };
      const body = {
        metadata: { ...manifest?.metadata, annotations },
        spec: { ...manifest?.spec, template: templateIn(journal, action.template) },
      };
      // Only an apply can be granted for a single name.
      return void cache.sets.put(await kube.patch('statefulsets', journal.set, { type: 'apply', body }));
    }
    if (action.kind === 'grow-claim') return growClaim(this.ctx, action.claim, action.size);
    if (action.kind === 'recreate-set') return recreateSet(this.ctx, journal);
    if (!set) throw new Error(`there is no StatefulSet ${journal.set}`);
    return this.performOn(set, action, snapshot);
  }

  private async performOn(
    set: StatefulSet,
    action: Exclude<Action, { kind: `${string}-job` | 'create-set' | 'grow-claim' | 'recreate-set' }>,
    { obs, policy, journal }: Snapshot,
  ): Promise<void> {
    const { kube, cache, fence } = this.ctx;
    const { database, proxies, backend } = this.observer;
    const change = async (ops: JsonPatchOp[], pinned = false): Promise<void> =>
      void (await cache.writer.write(set, [unchanged(set), ...ops], { pinned }));

    switch (action.kind) {
      case 'pin':
        return change(pinOps(set, action.to), action.to === PIN && isRacingController(obs));
      case 'unpin':
        return change(unpinOps(set));
      case 'forget-strategy':
        return change(annotate(set, { [ANNOTATION.strategy]: undefined }));
      case 'unmark': {
        const ops = unmarkOps(annotationOf(set, ANNOTATION.run) ?? '');
        return void (await onLatest(kube, set, (latest) => cache.writer.write(latest, [sameSpec(latest), ...ops])));
      }
      case 'write-template':
        return this.writeTemplate(set, templateIn(journal, action.template));
      case 'set-replicas': {
        const guarded = annotationOf(set, ANNOTATION.replicas) !== undefined;
        const recorded = guarded ? annotate(set, { [ANNOTATION.replicas]: String(action.replicas) }) : [];
        return change([...recorded, { op: 'add', path: '/spec/replicas', value: action.replicas }]);
      }
      case 'replace':
        await proxies.cut(backend(action.pod), obs.proxies);
        if (action.partition !== undefined) return change(pinOps(set, action.partition));
        await kube.delete('pods', action.pod, { uid: action.uid });
        return void (await cache.pods.read(action.pod));
      case 'admit':
        await proxies.cut(backend(action.pod), obs.proxies);
        fence();
        return this.ctx.evictions.admit(action.uid);
      case 'disconnect':
        await proxies.cut(backend(action.pod), obs.proxies);
        return this.noteSuccess(action);
      case 'handover':
        for (const refusal of await this.handover.run(set, policy, action))
          this.warn('HoldFailed', `Handed over with no hold at ${refusal}`);
        return;
      case 'join':
      case 'leave': {
        const { membership } = (await database.engine(set, policy.engine)) ?? {};
        if (!membership) throw new Error('this engine cannot change its membership');
        if (action.kind === 'leave') await proxies.cut(backend(action.pod), obs.proxies);
        fence();
        await membership[action.kind](database.subject(set), action.pod);
        return this.noteSuccess(action);
      }
      case 'begin-maintenance':
      case 'end-maintenance':
      case 'introduce':
      case 'rebalance':
        return this.callEngine(set, action);
      case 'set-retention':
        return change([{ op: 'add', path: WHEN_DELETED, value: action.whenDeleted }]);
      case 'orphan-set':
        return orphanSet(this.ctx, set, journal);
      case 'restore-managers':
        await change(managersOps(journal));
        return this.noteSuccess(action);
      case 'delete-set': {
        const { uid, resourceVersion } = set.metadata ?? {};
        await kube.delete('statefulsets', nameOf(set), { uid, resourceVersion });
        return void (await cache.sets.read(nameOf(set)));
      }
    }
  }

  /** A set that is gone has left nobody to call. */
  async callEngine(set: StatefulSet | undefined, call: EngineCall): Promise<void> {
    const { database } = this.observer;
    if (set) {
      const engine = await database.engine(set, call.engine);
      const subject = database.subject(set);
      this.ctx.fence();
      if (call.kind === 'rebalance') await engine?.rebalance?.(subject, call.leaders);
      else if (call.kind === 'introduce') await engine?.introduce?.(subject);
      else await engine?.maintenance?.[call.kind === 'begin-maintenance' ? 'begin' : 'end'](subject, call.pod);
    }
    this.noteSuccess(call);
  }

  readonly warn = (reason: string, message: string): void =>
    void this.warnings.push({ level: 'warning', reason, message });

  private noteSuccess({ key }: { key?: string }): void {
    if (key !== undefined) this.succeededCalls = [...this.succeededCalls, key].slice(-REMEMBERED_CALLS);
  }

  private async writeTemplate(set: StatefulSet, template: PodTemplate): Promise<void> {
    const ops = [unchanged(set), ...templateOps(set, template, ownStrategy(set) !== undefined)];
    const { stored, rewrite } = await this.ctx.cache.writer.write(set, ops, { pinned: true });
    if (rewrite && templateHash(stored.spec?.template) === templateHash(set.spec?.template))
      throw new Error('an admission webhook turns it back into the template that the set has');
  }
}

/** The controller is about to take a pod, or may be. */
const isRacingController = ({ set, ...obs }: Observation): boolean =>
  !set?.observed || outdated({ ...obs, set }).length > 0;

function templateIn(journal: Journal, hash: string): Journal['templates'][string] {
  const template = journal.templates[hash];
  if (!template) throw new Error(`the journal has no template ${hash}`);
  return template;
}
