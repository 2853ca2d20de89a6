import type { Pod, StatefulSet } from '../../../shared/kube/api.js';
import type { Scaling, Topology } from './topology.js';

/** What an engine is looking at. `pods` are the set's own that exist, terminating ones too, lowest ordinal first. */
export interface Subject {
  set: StatefulSet;
  pods: Pod[];
}

/** The proxy pods that route to the leader alone. They are for a database whose former leader refuses writes at once. */
export interface LeaderRoutes {
  /** Call it before clients wait. */
  prepare(): Promise<void>;
  /**
   * Closes their connections to the leader, and makes new ones wait until the hand-over has ended. Never throws. Returns
   * the names of the proxy pods at which that worked.
   */
  suspend(): Promise<string[]>;
}

export interface Membership extends Scaling {
  /**
   * Takes the next step towards full membership. Called before the pod exists until its member is listed, and again
   * once that member is healthy, for as long as it is `joining`. Never called under `followsPods`.
   */
  join(subject: Subject, pod: string): Promise<void>;
  /**
   * Called until the member is no longer listed. Its pod may be gone already. Under `followsPods` it is called only once
   * the pod is gone: until it has succeeded, and then for as long as there are `leftovers`.
   */
  leave(subject: Subject, pod: string): Promise<void>;
}

/**
 * One database. An instance lives as long as its set's template and policy stay the same, and may keep connections.
 * Calls may overlap. Every call is bounded in time, and every changing one is safe to repeat.
 */
export interface Engine {
  /** Never throws. Called every 50 to 250 ms during a step: a dead pod must not slow it by more than a second. */
  observe(subject: Subject): Promise<Topology>;
  /**
   * Asks the member in pod `from` to hand over every group that it leads, never by force. `candidates` are the pods
   * that may take over, best for the run first. Proxies are holding requests meanwhile, so be quick. The caller then
   * confirms through `observe`. `failed` are pods to which a try has stalled clients and failed: an engine that cannot
   * steer the choice away from them must refuse at once. Absent if no group has a leader that can be moved.
   */
  handOver?(
    subject: Subject,
    from: string,
    candidates: string[],
    failed?: string[],
    routes?: LeaderRoutes,
  ): Promise<void>;
  /** How long the new leaders may take to show after `handOver` has returned. */
  readonly handOverMs?: number;
  /** Undoes what `handOver` may have left, such as priorities or paused writes. Also called by a successor agent. */
  tidy?(subject: Subject): Promise<void>;
  /** Absent if the database needs no notice of a restart. */
  readonly maintenance?: {
    /** The last call before the pod stops. */
    begin(subject: Subject, pod: string): Promise<void>;
    /**
     * Undoes `begin`, once the new pod's member answers or the step has ended in any way. It is repeated until it
     * succeeds, perhaps by a successor agent.
     */
    end(subject: Subject, pod: string): Promise<void>;
  };
  /** For a database whose every member takes writes: waits a moment, until each has applied what any has committed. */
  awaitApplied?(subject: Subject): Promise<void>;
  /** Tells members each other's new addresses. Called in a run, once for each list of `staleAddresses` that it sees. */
  introduce?(subject: Subject): Promise<void>;
  /** Spreads leadership again, after a run's last restart. `leaders` are the pods that led before its first. */
  rebalance?(subject: Subject, leaders: string[]): Promise<void>;
  /** Absent if the engine does not support `scale`. */
  readonly membership?: Membership;
  close?(): void;
}
