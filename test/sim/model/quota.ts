import { KubeError } from '../../../shared/kube/api.js';
import type { ApiServer, Json } from './api-server.js';
import type { Timeline } from './timeline.js';

const STORAGE = 'requests.ephemeral-storage';

/** Storage is in Mi. A pod that requests none passes a quota on it. */
export type Limits = Partial<Record<'pods' | typeof STORAGE, number>>;

const usageOf = (resource: string, { spec }: Json): number =>
  resource === 'pods' ? 1 : parseInt(spec?.containers[0].resources?.requests['ephemeral-storage'] ?? '0');
const quantity = (resource: string, amount: number) => `${amount}${resource === STORAGE && amount > 0 ? 'Mi' : ''}`;

/** The ResourceQuota `cap`, its controller, and the admission plugin that enforces it. */
export class Quota {
  limits: Limits = {};
  /** When the room for a set's pods may last have become less. */
  shrankAt = 0;

  constructor(
    private readonly api: ApiServer,
    private readonly time: Timeline,
  ) {
    api.listeners.push(({ kind, by, before, after }) => {
      if (kind !== 'pods' || (before && after)) return;
      // A pod that is no StatefulSet's takes room too.
      if (!before && by !== 'controller') this.shrankAt = time.now;
      this.publish();
    });
  }

  /** With no limits, it is deleted. */
  set(limits: Limits = {}) {
    this.limits = limits;
    this.shrankAt = this.time.now;
    this.api.erase('admin', 'resourcequotas', 'cap');
    if (Object.keys(limits).length === 0) return;
    const hard = this.quantities((resource) => limits[resource]);
    this.api.create('admin', 'resourcequotas', { metadata: { name: 'cap' }, spec: { hard } });
    this.publish();
  }

  /** Throws the API server's refusal. */
  admit(pod: Json) {
    for (const [resource, limit] of Object.entries(this.limits)) {
      const amounts = { requested: usageOf(resource, pod), used: this.used(resource), limited: limit };
      if (amounts.requested === 0 || amounts.requested + amounts.used <= limit) continue;
      const terms = Object.entries(amounts).map(
        ([word, amount]) => `${word}: ${resource}=${quantity(resource, amount)}`,
      );
      throw new KubeError(403, `pods "${pod.metadata.name}" is forbidden: exceeded quota: cap, ${terms.join(', ')}`);
    }
  }

  /** Whether a pod of this template would be let in once `old` has gone. */
  fitsInPlaceOf(template: Json, old: Json) {
    return Object.entries(this.limits).every(([resource, limit]) => {
      const requested = usageOf(resource, template);
      return requested === 0 || requested + this.used(resource) - usageOf(resource, old) <= limit;
    });
  }

  private used(resource: string) {
    return this.api.list('pods').reduce((sum, pod) => sum + usageOf(resource, pod), 0);
  }

  private quantities(amountOf: (resource: string) => number) {
    return Object.fromEntries(Object.keys(this.limits).map((name) => [name, quantity(name, amountOf(name))]));
  }

  private publish() {
    const hard = this.api.get('resourcequotas', 'cap')?.spec.hard;
    if (hard)
      this.api.setStatus('quota', 'resourcequotas', 'cap', { hard, used: this.quantities((name) => this.used(name)) });
  }
}
