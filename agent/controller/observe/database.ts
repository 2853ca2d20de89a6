import { DbopsError, messageOf } from '../../../shared/errors.js';
import type { StatefulSet } from '../../../shared/kube/api.js';
import { enginePolicy, type EnginePolicy } from '../../../shared/policy/engine.js';
import { isSameJson } from '../../../shared/same-json.js';
import { nameOf, templateHash } from '../../../shared/statefulset.js';
import type { Context } from '../context.js';
import type { Observation } from '../../core/model/observation.js';
import type { Engine, Subject } from '../../core/model/engine.js';
import { anyMemberAnswers } from '../../core/model/topology.js';
import { versionsOf } from '../../core/model/versions.js';
import type { Recognition } from '../../engines/recognition.js';
import { withListeners } from '../../net/containers.js';
import { budgetsOf } from '../../protection/budget/survey.js';

/** A set's engine, opened again whenever its template or policy changes. */
export class Database {
  recognition?: Recognition;
  private opened?: { template: string; policy: EnginePolicy; engine?: Engine };
  /** The set's UID and the engine's type, once a member has answered. Until then, an optional engine that no policy names counts as none. */
  private answeredAs?: string;

  constructor(private readonly ctx: Context) {}

  /** Undefined when only readiness is checked. */
  async engine(set: StatefulSet, policy: EnginePolicy): Promise<Engine | undefined> {
    const template = `${set.metadata?.uid}/${templateHash(set.spec?.template)}`;
    if (this.opened?.template === template) {
      const { policy: opened, engine } = this.opened;
      if (isSameJson(policy, opened)) return engine;
      // A run names the engine that `auto` has found, and that is the same one.
      const wasAuto = isSameJson(opened, { type: 'auto' });
      if (wasAuto && isSameJson(policy, enginePolicy.parse({ type: this.recognition?.type }))) return engine;
    }
    this.recognition = await this.ctx.recognise(set, policy, this.ctx.access);
    // A cached password that still works would hide a rotation. The engine reports what cannot be read.
    await Promise.allSettled(this.recognition.needs.secrets.map((name) => this.ctx.access.secrets(name, true)));
    const engine = await this.recognition.open?.();
    this.close();
    this.opened = { template, policy, engine };
    return engine;
  }

  subject(set: StatefulSet): Subject {
    const pods = this.ctx.cache.podsOf(nameOf(set));
    const listeners = this.recognition?.listeners;
    return { set, pods: listeners ? pods.map((pod) => withListeners(pod, listeners)) : pods };
  }

  async observe(set: StatefulSet, policy: EnginePolicy): Promise<Observation['database']> {
    try {
      const engine = await this.engine(set, policy);
      if (!engine) return undefined;
      const subject = this.subject(set);
      const topology = await engine.observe(subject);
      const { optional, downgrades: rule, refusal, cannotScale, cannotShrink } = this.recognition ?? {};
      const identity = `${set.metadata?.uid}/${this.recognition?.type}`;
      if (anyMemberAnswers(topology)) this.answeredAs = identity;
      const isOnlyGuess = policy.type === 'auto' && optional && this.answeredAs !== identity;
      // A budget of ours shows that it has answered an earlier agent.
      if (isOnlyGuess && !budgetsOf(this.ctx.cache, set, subject.pods).own) return undefined;
      const earlierLogins = this.recognition?.logins?.flatMap((login) => login.earlierAt(this.ctx.access.pods()));
      const { membership } = engine;
      return {
        ...topology,
        canScale: membership !== undefined,
        scaling: membership && {
          followsPods: membership.followsPods,
          formerData: membership.formerData,
          afterGrowth: membership.afterGrowth,
        },
        cannotScale,
        cannotShrink,
        hasMaintenance: engine.maintenance !== undefined,
        rebalances: engine.rebalance !== undefined,
        toleratesFragileGroups: optional,
        refusal,
        earlierLogins,
        versions: rule && versionsOf(rule, subject.pods, topology.members),
      };
    } catch (error) {
      const remedy = error instanceof DbopsError ? ` ${error.remedy}` : '';
      return { members: [], groups: [], canScale: true, error: `${messageOf(error)}${remedy}`.replace(/\.$/, '') };
    }
  }

  close(): void {
    this.opened?.engine?.close?.();
    this.opened = undefined;
  }
}
