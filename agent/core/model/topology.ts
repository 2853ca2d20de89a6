// What an engine reports of a database. It may have no leader, one, or many.

export interface Member {
  /** The database's own name for it. */
  name: string;
  /** Its pod in this namespace, which may belong to another StatefulSet or not exist at the moment. */
  pod?: string;
  /** A `leader` leads at least one group, or claims to. */
  role: 'leader' | 'follower' | 'learner' | 'arbiter' | 'unknown';
  /** `healthy` includes caught up, or behind by design. `down` is known not to serve. `unknown` could not be asked, as with a refused login. */
  health: 'healthy' | 'lagging' | 'down' | 'unknown';
  /** Why it is not healthy, with numbers: "4,120 entries behind". Never a secret. */
  detail?: string;
  /** How far it is behind its leader, where the database says so. */
  lag?: { amount: number; unit: 'bytes' | 'entries' | 'seconds' };
  /** It could legally take over now. */
  canLead: boolean;
  /** Why not, where its health does not say: "it is tagged nofailover". */
  whyNotLead?: string;
  /** The reason lies in the database's configuration, so neither a wait nor a restart would end it. */
  neverLeads?: boolean;
  /** What the database says of it that its health does not: "it waits for a restart to apply max_connections". */
  note?: string;
  /** It is listed, and the engine's `join` has more to do before it is a full member. */
  joining?: boolean;
  /** Why its pod must not stop now: "it is sending a snapshot", or "a restart would start its first sync again". */
  veto?: string;
  /** The server's version, as "3.5.0". */
  version?: string;
  /** In an upgrade, it must have the new version before the members of this StatefulSet do. */
  upgradesFirst?: boolean;
}

export interface Seat {
  name: string;
  pod?: string;
  /** Healthy and caught up. */
  up: boolean;
}

/** Members of which `need` must stay up: the voters, the Sentinels, the copies of a shard. */
export interface Group {
  /** Plural, for messages: "voters". No two groups of a database share a name. */
  name: string;
  need: number;
  /** Everyone who counts, up or not. */
  seats: Seat[];
  /** The group has a leader by design. */
  elects?: boolean;
  /** The name of the seat that leads. Absent while none does, or two claim to. */
  leader?: string;
  /** The engine cannot move this group's leader. The others elect a new one when it stops. */
  electsOnStop?: boolean;
}

/** Why a scale is not possible, or needs care. `reason` is a clause, and `remedy` a whole sentence. */
export interface ScaleObstacle {
  reason: string;
  remedy: string;
}

/** The set must not shrink below `min` replicas, or grow beyond `max`. */
export interface CountLimit extends ScaleObstacle {
  min?: number;
  max?: number;
  /** The engine cannot see whether the remedy has been applied, so the plan only warns. */
  warnsOnly?: boolean;
}

/** How a database's members come and go. */
export interface Scaling {
  /** A member joins by starting, and can be forgotten only once its pod is gone. Otherwise the list changes first. */
  followsPods?: boolean;
  /** What a new pod does with a former member's data. Absent if it cannot join with that. */
  formerData?: 'resumes' | 'replaces';
  /** What a new member does not take on by itself. The plan warns of it. */
  afterGrowth?: ScaleObstacle;
}

export interface Topology {
  /** Equal for StatefulSets that are parts of one database. */
  clusterId?: string;
  /** One for each pod that is a member. Empty if nobody could be asked. */
  members: Member[];
  /** The main one first. Empty if they could not all be counted. */
  groups: Group[];
  /** Two leaders of one group, or a member with a cluster of its own. If it lasts, the run halts. */
  conflict?: string;
  /** Why no member should be stopped now, though all look well: "no synchronous standby yet". */
  unsettled?: string;
  /** `unsettled` and a member's `veto` hold up an eviction too, for as long as dbops may hold one up. */
  holdsEvictions?: boolean;
  /** Servers have answered, though they could not tell the members: the database is unwell, and the settings are right. */
  reached?: boolean;
  /** Why nobody could be asked, or a refused login. Never a secret. */
  error?: string;
  /** What the database still keeps of members whose pods are gone: "the Sentinel in db-0 still lists 10.0.0.7:6379". */
  leftovers?: string[];
  /** Members that have an old address for another, which the engine's `introduce` mends. One sentence for each. */
  staleAddresses?: string[];
  limits?: CountLimit[];
  /** These come from the engine's `membership` and from its kind, and not from `observe`. */
  scaling?: Scaling;
  cannotScale?: ScaleObstacle;
  cannotShrink?: ScaleObstacle;
}

export const anyMemberAnswers = ({ members, reached }: Topology): boolean =>
  reached === true || members.some(({ health }) => health === 'healthy' || health === 'lagging');

export const seatsOf = (members: Member[]): Seat[] =>
  members.map(({ name, pod, health }) => ({ name, pod, up: health === 'healthy' }));

/** Makes `group` the one that a database with a single leader elects that leader from. */
export function electing(group: Group, members: Member[]): Group {
  const [leader, rival] = members.filter(({ role }) => role === 'leader');
  const seat = leader && !rival ? group.seats.find((candidate) => isSeatOf(candidate, leader)) : undefined;
  return { ...group, elects: true, leader: seat?.name };
}

export const isSeatOf = (seat: Seat, { name, pod }: Member): boolean =>
  seat.name === name || (pod !== undefined && seat.pod === pod);

export const hasSeat = ({ seats }: Group, pod: string): boolean => seats.some((seat) => seat.pod === pod);

export const leaderOf = ({ seats, leader }: Group): Seat | undefined => seats.find(({ name }) => name === leader);

/** The groups that have a leader by design. An engine that could not count its groups may still know who leads. */
export const electingGroups = ({ members, groups }: Topology): Group[] =>
  groups.length > 0
    ? groups.filter(({ elects }) => elects)
    : [electing({ name: 'members', need: 0, seats: seatsOf(members) }, members)];

/** While two members claim a group, each of them counts as leading it. */
export function groupsLedBy(topology: Topology, pod: string): Group[] {
  const claims = topology.members.some((member) => member.pod === pod && member.role === 'leader');
  const contested = (group: Group): boolean =>
    claims && group.leader === undefined && topology.conflict !== undefined && hasSeat(group, pod);
  return electingGroups(topology).filter((group) => leaderOf(group)?.pod === pod || contested(group));
}

/** Who leads the named groups now. Undefined until each of them has a leader other than `from`. */
export function newLeaders(topology: Topology, from: string, names: string[] = []): Seat[] | undefined {
  const all = electingGroups(topology).filter(({ electsOnStop }) => !electsOnStop);
  const named = all.filter(({ name }) => names.includes(name));
  // An engine may stop, or start, being able to count its groups in mid-hand-over. Then all that it knows of must agree.
  const groups = named.length > 0 && named.length === names.length ? named : all;
  const leaders = groups.flatMap((group) => leaderOf(group) ?? []);
  const moved = leaders.length > 0 && leaders.length === groups.length && leaders.every(({ pod }) => pod !== from);
  return moved ? leaders : undefined;
}
