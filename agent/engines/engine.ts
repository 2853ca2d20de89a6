import type { Pod, StatefulSet } from '../../shared/kube/api.js';
import type { EnginePolicy } from '../../shared/policy/engine.js';
import type { Access } from '../cluster/access.js';

export interface Member {
  /** The database's own name for it. */
  name: string;
  /** Its pod in this namespace, which may belong to another StatefulSet or not exist at the moment. */
  pod?: string;
  role: 'leader' | 'follower' | 'learner' | 'arbiter' | 'unknown';
  /** `healthy` includes caught up. `down` is known not to serve. `unknown` could not be asked, as with a refused login. */
  health: 'healthy' | 'lagging' | 'down' | 'unknown';
  /** Why it is not healthy, with numbers: "4,120 entries behind". Never a secret. */
  detail?: string;
  /** It could legally take over now. */
  canLead: boolean;
}

/** A group of which `need` must stay up: the voters, the Sentinels, the copies of the data. */
export interface Quorum {
  /** Plural, for messages: "voters". */
  name: string;
  need: number;
  /** Everyone who counts, up or not. `up` means healthy and caught up. */
  seats: { name: string; pod?: string; up: boolean }[];
}

export interface Members {
  /** Equal for StatefulSets that are parts of one database. */
  clusterId?: string;
  /** One for each pod that is a member. Empty if nobody could be asked. */
  members: Member[];
  /** The main one first. Empty if nobody could be asked. */
  quorums: Quorum[];
  /** Two leaders, or a member with a cluster of its own. If it lasts, the run halts. */
  conflict?: string;
  /** Why no healthy member should be taken now, though all look well: "no synchronous standby yet". */
  unsettled?: string;
  /** The database has no leader by design. */
  leaderless?: boolean;
  /** Why nobody could be asked, or a refused login. Never a secret. */
  error?: string;
}

/** What an engine is looking at. `pods` are the set's own that exist, terminating ones too, lowest ordinal first. */
export interface Subject {
  set: StatefulSet;
  pods: Pod[];
}

/**
 * One database. An instance lives as long as its set's template and policy stay the same, and may keep connections.
 * Calls may overlap. Every call is bounded in time, and every changing one is safe to repeat.
 */
export interface Engine {
  /** Never throws. Called every 50 to 250 ms during a step: a dead pod must not slow it by more than a second. */
  observe(subject: Subject): Promise<Members>;
  /**
   * Asks the leader in pod `from` to hand over, never by force. `candidates` are pods that may lead, best for the run
   * first. Proxies are holding requests meanwhile, so be quick. The loop then confirms through `observe`.
   */
  handOver(subject: Subject, from: string, candidates: string[]): Promise<void>;
  /** How long the roles may take to flip after `handOver` has returned. */
  readonly handOverMs: number;
  /** Undoes what `handOver` may have left, such as priorities or paused writes. Also called by a successor agent. */
  tidy?(subject: Subject): Promise<void>;
  /** Absent if the engine does not support `scale`. */
  readonly membership?: {
    /** Adds the member of a pod that does not exist yet, as a learner. */
    add(subject: Subject, pod: string): Promise<void>;
    promote(subject: Subject, pod: string): Promise<void>;
    remove(subject: Subject, pod: string): Promise<void>;
  };
  close?(): void;
}

/** What a policy and a pod spec say about the database. Finding out asks no database and reads no Secret. */
export interface Recognition {
  type: Exclude<EnginePolicy['type'], 'auto'>;
  /** For people: "etcd on port 2379 with TLS, from the container's command". */
  found: string;
  /** What the agent must be granted. `exec` covers the set's own pods. */
  needs: { secrets: string[]; exec: boolean };
  /** Absent for `none`. */
  open?: () => Promise<Engine>;
}

/** Throws a DbopsError when a database is recognised but its settings cannot be told. */
export type Recognise = (set: StatefulSet, policy: EnginePolicy, access: Access) => Promise<Recognition>;
