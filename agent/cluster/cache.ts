import type { DisruptionBudget, Kube, Pod, StatefulSet } from '../../shared/kube/api.js';
import { owningSet, POD_NAME_LABEL } from '../../shared/pods.js';
import { nameOf, podNames, replicasOf, selects } from '../../shared/statefulset.js';
import { SetStore } from './set-store.js';
import { SetWriter } from './set-writer.js';
import { Store } from './store.js';
import { trimBudget, trimPod } from './trim.js';

/** Saves each set's turn a search through every pod of the namespace. */
interface PodIndex {
  of: Pod[];
  bySet: Map<string, Pod[]>;
  byNameLabel: Map<string, Pod[]>;
  terminating: string[];
}

function buildPodIndex(pods: Pod[]): PodIndex {
  const index: PodIndex = { of: pods, bySet: new Map(), byNameLabel: new Map(), terminating: [] };
  const add = (groups: Map<string, Pod[]>, key: string | undefined, pod: Pod): void => {
    if (key !== undefined) groups.set(key, [...(groups.get(key) ?? []), pod]);
  };
  for (const pod of pods) {
    add(index.bySet, owningSet(pod), pod);
    add(index.byNameLabel, pod.metadata?.labels?.[POD_NAME_LABEL], pod);
    if (pod.metadata?.deletionTimestamp) index.terminating.push(nameOf(pod));
  }
  return index;
}

/** The namespace as three watches show it, whatever the number of sets. `trim.ts` says what is kept of each object. */
export class Cache {
  /** Counts the fresh reads, which come before each plan and each destructive action. */
  refreshes = 0;
  /** A new symbol whenever an object comes, goes or gets a new version. What is worked out from them holds until then. */
  version = Symbol();
  readonly sets: SetStore;
  readonly pods: Store<'pods'>;
  readonly budgets: Store<'poddisruptionbudgets'>;
  /** Writes to a set, and stores the answer. */
  readonly writer: SetWriter;
  /** Called with the name of each set that a change may concern. */
  onChange: (set: string) => void = () => undefined;
  private indexed = buildPodIndex([]);

  constructor(kube: Kube) {
    this.sets = new SetStore(kube, (set) => this.setChanged(set));
    this.writer = new SetWriter(kube, this.sets, () => (this.version = Symbol()));
    this.pods = new Store(kube, 'pods', (pod, before) => this.podChanged(pod, before), trimPod);
    this.budgets = new Store(
      kube,
      'poddisruptionbudgets',
      (now, before) => this.budgetChanged(now, before),
      trimBudget,
    );
  }

  get stores(): (Store<'statefulsets'> | Store<'pods'> | Store<'poddisruptionbudgets'>)[] {
    return [this.sets, this.pods, this.budgets];
  }

  /** Lowest ordinal first. The pods of a set that has been deleted are still found. */
  podsOf(set: string): Pod[] {
    return (this.index.bySet.get(set) ?? []).toSorted((a, b) => ordinalOf(a) - ordinalOf(b));
  }

  /** The pod of this name, and any copy that has kept its labels. */
  podsLabelled(name: string): Pod[] {
    return this.index.byNameLabel.get(name) ?? [];
  }

  terminatingPods(): string[] {
    return this.index.terminating;
  }

  /** Reads afresh all that concerns a set. Budgets come before pods, so that an eviction shows in one or the other. */
  async refresh(name: string, otherParts: string[] = []): Promise<StatefulSet | undefined> {
    const known = this.sets.get(name);
    const [set] = await Promise.all([this.sets.read(name), this.budgets.refresh()]);
    const parts = [set ?? known, ...otherParts.flatMap((other) => this.sets.get(other) ?? [])];
    await Promise.all(parts.map((part) => this.pods.refresh(part?.spec?.selector.matchLabels, POD_NAME_LABEL)));
    this.refreshes++;
    return set;
  }

  private get index(): PodIndex {
    if (this.indexed.of !== this.pods.all()) this.indexed = buildPodIndex(this.pods.all());
    return this.indexed;
  }

  private setChanged(set: StatefulSet): void {
    this.version = Symbol();
    this.onChange(nameOf(set));
  }

  private podChanged(pod: Pod, before?: Pod): void {
    this.version = Symbol();
    const set = owningSet(pod) ?? (before && owningSet(before));
    if (set !== undefined) this.onChange(set);
  }

  private budgetChanged(budget: DisruptionBudget, before?: DisruptionBudget): void {
    this.version = Symbol();
    for (const set of this.sets.all()) {
      const covers = templatePodLabels(set).some(
        (labels) => selects(budget.spec?.selector, labels) || selects(before?.spec?.selector, labels),
      );
      if (covers || nameOf(set) === nameOf(budget)) this.onChange(nameOf(set));
    }
  }
}

export const ordinalOf = (pod: Pod): number => Number(nameOf(pod).split('-').at(-1));

const labelsBySet = new WeakMap<StatefulSet, Record<string, string>[]>();

/** The labels of each pod that the set's template would make. A set of no replicas stands for its first pod. */
export function templatePodLabels(set: StatefulSet): Record<string, string>[] {
  const labels =
    labelsBySet.get(set) ??
    podNames(set, Math.max(1, replicasOf(set))).map((name) => ({
      ...set.spec?.template.metadata?.labels,
      [POD_NAME_LABEL]: name,
    }));
  labelsBySet.set(set, labels);
  return labels;
}
