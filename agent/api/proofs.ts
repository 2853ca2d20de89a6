import { createHash, randomBytes } from 'node:crypto';
import { DbopsError } from '../../shared/errors.js';
import { hasStatus, type StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION, PROOF_PREFIX } from '../../shared/names.js';
import { proofAnnotation, proofRole, proofRoleName, proofWouldRewrite, type Challenge } from '../../shared/proof.js';
import { onLatest, rehearseAnyWrite, sameSpec } from '../../shared/set-write.js';
import { isSameJson } from '../../shared/same-json.js';
import { annotate, annotationOf, canonical, templateHash } from '../../shared/statefulset.js';
import type { Context } from '../controller/context.js';
import { unknownSet } from '../controller/plan/planner.js';

/** Sends the challenge, and resolves when the caller says that it has written it, or cannot. */
type SendChallenge = (challenge: Challenge) => Promise<unknown>;

/** Whether `set` is one write after `before`, and that write recorded that admission rewrites the template. */
const wasRewrittenByProof = (set: StatefulSet, before: StatefulSet): boolean =>
  set.metadata?.generation === (before.metadata?.generation ?? 0) + 1 &&
  !!annotationOf(set, ANNOTATION.rewritten)?.startsWith(templateHash(before.spec?.template));

/**
 * The API server passes no identity through a port-forward. So a caller shows the right to patch a set by writing a
 * challenge onto it, or onto a Role that holds that right. Each challenge is new, belongs to one request of one
 * connection, and is good once.
 */
export class Proofs {
  private readonly pending = new Set<string>();
  private readsRoles = false;

  constructor(private readonly ctx: Context) {}

  /** `writesBlindly`: the caller is of protocol 1, and would write the annotation whatever admission makes of that. */
  async demand(name: string, request: unknown, sendChallenge: SendChallenge, writesBlindly = false): Promise<void> {
    const { kube, cache } = this.ctx;
    const known = await cache.sets.getWhole(name);
    if (!known) throw unknownSet(this.ctx, name);
    if (writesBlindly) await this.refuseIfRewritten(known);
    const key = randomBytes(8).toString('hex');
    // The request's digest puts what was asked into the audit log, under the caller's name.
    const value = `${randomBytes(16).toString('hex')}:${createHash('sha256').update(canonical(request)).digest('hex').slice(0, 16)}`;
    const challenge = { key, value, role: !writesBlindly && (await this.canReadRoles(key)) };
    this.pending.add(proofAnnotation(key));
    // It stays pending until it has been read, or a concurrent request would remove it as a leftover.
    const set = await sendChallenge(challenge)
      .then(() => kube.get('statefulsets', name))
      .finally(() => this.pending.delete(proofAnnotation(key)));
    const annotated = set !== undefined && annotationOf(set, proofAnnotation(key)) === value;
    const proved = annotated || (challenge.role && (await this.hasProofRole(name, challenge)));
    // The caller's template was made from the one that the set had before the proof.
    if (annotated && wasRewrittenByProof(set, known)) cache.writer.noteRewrite(set, templateHash(known.spec?.template));
    if (set) await this.removeUsed(set, annotated);
    if (!proved) {
      throw new DbopsError(
        'refused',
        `The right to patch StatefulSet ${name} was not proved.`,
        `Check it with \`kubectl auth can-i patch statefulset/${name}\`.`,
      );
    }
  }

  /** The agent cannot pin the set for this caller, who has yet to prove anything. */
  private async refuseIfRewritten(known: StatefulSet): Promise<void> {
    const { kube } = this.ctx;
    const rewrite = await onLatest(kube, known, (set) => rehearseAnyWrite(kube, set));
    if (rewrite) throw proofWouldRewrite(rewrite, 'Upgrade the plugin: a newer one proves it without restarting pods.');
  }

  private async canReadRoles(key: string): Promise<boolean> {
    try {
      if (!this.readsRoles) await this.ctx.kube.get('roles', proofRoleName(key));
      this.readsRoles = true;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
    }
    return this.readsRoles;
  }

  private async hasProofRole(set: string, challenge: Challenge): Promise<boolean> {
    const { key, value } = challenge;
    const role = await this.ctx.kube.get('roles', proofRoleName(key));
    return (
      role?.metadata?.annotations?.[proofAnnotation(key)] === value &&
      isSameJson(role.rules, proofRole(set, challenge).rules)
    );
  }

  /** Removes this proof, and any that a crashed agent or a disconnected caller has left behind. */
  private async removeUsed(read: StatefulSet, wasWritten: boolean): Promise<void> {
    const { kube, cache } = this.ctx;
    await onLatest(kube, read, async (set) => {
      const used = Object.keys(set.metadata?.annotations ?? {}).filter(
        (each) => each.startsWith(PROOF_PREFIX) && !this.pending.has(each),
      );
      // A leftover is not worth a change of the template, least of all for a caller who has proved nothing.
      if (used.length === 0 || (!wasWritten && (await rehearseAnyWrite(kube, set)))) return;
      const ops = annotate(set, Object.fromEntries(used.map((each) => [each, undefined])));
      await cache.writer.write(set, [sameSpec(set), ...ops]);
    });
  }
}
