// The agent's writes to a StatefulSet, and what it knows of admission's part in them.
import { KubeError, type JsonPatchOp, type Kube, type PodTemplate, type StatefulSet } from '../../shared/kube/api.js';
import { recordedRewrite, rehearse, templateOp, writeRehearsed, type Written } from '../../shared/set-write.js';
import { nameOf, templateHash } from '../../shared/statefulset.js';
import type { Store } from './store.js';

/** All are `templateHash`es. */
interface Origins {
  stored: string;
  /** Admission has made `stored` of each of these, in one write or several. */
  from: string[];
  /** These have had their dry run. */
  asked: string[];
}

const MAX_ORIGINS = 10;

export class SetWriter {
  private readonly origins = new Map<string, Origins>();

  constructor(
    private readonly kube: Kube,
    private readonly sets: Store<'statefulsets'>,
    /** Called when `originsOf` may have a new answer. */
    private readonly changed: () => void,
  ) {}

  /** `pinned`: the ops hold every pod back themselves, so there is no need to wait for a dry run. */
  async write(set: StatefulSet, ops: JsonPatchOp[], { pinned = false } = {}): Promise<Written> {
    const written = await writeRehearsed(this.kube, set, ops, pinned ? undefined : await rehearse(this.kube, set, ops));
    if (written.rewrite) this.noteRewrite(written.stored, templateHash(written.rewrite.intended));
    this.sets.put(written.stored);
    return written;
  }

  /** A write that was meant to leave the template `intended` has left `stored`. */
  noteRewrite(stored: StatefulSet, intended: string): void {
    const last = this.origins.get(nameOf(stored));
    const from = [...(last?.stored === intended ? last.from : []), intended].slice(-MAX_ORIGINS);
    this.origins.set(nameOf(stored), { stored: templateHash(stored.spec?.template), from, asked: [] });
    this.changed();
  }

  /** The templates that admission is known to have turned into the one that the set has. */
  originsOf(set: StatefulSet): string[] {
    const known = this.origins.get(nameOf(set));
    const recorded = recordedRewrite(set);
    return [
      ...(known?.stored === templateHash(set.spec?.template) ? known.from : []),
      ...(recorded ? [recorded.from] : []),
    ];
  }

  /** For a write whose answer this agent has not seen: tries each candidate in a dry run, once, for `originsOf`. */
  async trace(set: StatefulSet, candidates: PodTemplate[]): Promise<void> {
    const stored = templateHash(set.spec?.template);
    const last = this.origins.get(nameOf(set));
    const known = last?.stored === stored ? last : { stored, from: [], asked: [] };
    for (const candidate of candidates) {
      const hash = templateHash(candidate);
      if (hash === stored || known.asked.includes(hash) || this.originsOf(set).includes(hash)) continue;
      const admitted = await this.admitted(set, candidate);
      if (!admitted) continue;
      known.asked.push(hash);
      if (templateHash(admitted) === stored) known.from.push(hash);
      this.origins.set(nameOf(set), known);
      this.changed();
    }
  }

  /** The template as the server would store it. Undefined if it does not say: the write itself then gets the reason. */
  async admitted(set: StatefulSet, template: PodTemplate): Promise<PodTemplate | undefined> {
    try {
      const rewrite = await rehearse(this.kube, set, [templateOp(template)]);
      return rewrite ? rewrite.result.spec?.template : template;
    } catch (error) {
      if (error instanceof KubeError) return undefined;
      throw error;
    }
  }
}
