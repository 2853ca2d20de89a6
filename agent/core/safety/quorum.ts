// The only quorum arithmetic. The gates, the budget and the replica guard all ask here.
import { isSeatOf, type Group, type Seat, type Topology } from '../model/topology.js';

interface Shortfall {
  group: Group;
  /** The seats that would still be up. */
  up: number;
  /** Every other seat is up, so no wait would help: the group is too small for this loss. */
  unavoidable: boolean;
}

interface LossVerdict {
  ok: boolean;
  shortfalls: Shortfall[];
}

const isAmong = ({ pod }: Seat, pods: readonly string[]): boolean => pod !== undefined && pods.includes(pod);

/** How many more seats than it needs the group has up, without these pods. Below zero, it has lost quorum. */
export const margin = (group: Group, without: readonly string[] = []): number => seatsUp(group, without) - group.need;

export const seatsUp = ({ seats }: Group, without: readonly string[] = []): number =>
  seats.filter((seat) => seat.up && !isAmong(seat, without)).length;

/**
 * Whether every group in which one of `pods` has a seat keeps its quorum without all of them. A seat that is not up
 * still counts as a loss, since a member that lags may be voting.
 */
export function canLose({ groups }: Pick<Topology, 'groups'>, pods: readonly string[]): LossVerdict {
  const shortfalls = groups
    .filter((group) => group.seats.some((seat) => isAmong(seat, pods)) && margin(group, pods) < 0)
    .map((group) => ({
      group,
      up: seatsUp(group, pods),
      unavoidable: group.seats.every((seat) => seat.up || isAmong(seat, pods)),
    }));
  return { ok: shortfalls.length === 0, shortfalls };
}

/** The group as it would be if each seat were as `isUp` says. */
export const assuming = (group: Group, isUp: (seat: Seat) => boolean): Group => ({
  ...group,
  seats: group.seats.map((seat) => ({ ...seat, up: isUp(seat) })),
});

/** The groups as they will be once these pods, which may still answer, have gone. */
export const afterLosing = ({ groups }: Topology, pods: readonly string[]): Pick<Topology, 'groups'> => ({
  groups: groups.map((group) => assuming(group, (seat) => seat.up && !isAmong(seat, pods))),
});

/** Groups that cannot spare a single seat, even with all of them up. */
export const fragileGroups = ({ groups }: Topology): Group[] =>
  groups.filter((group) => margin(assuming(group, () => true)) <= 0);

/** Some group has too many members down for it to have a leader, which is more than an election under way. */
export function hasLostQuorum(topology: Topology | undefined): boolean {
  const { members = [], groups = [] } = topology ?? {};
  const isDown = (seat: Seat): boolean => members.some((member) => member.health === 'down' && isSeatOf(seat, member));
  const isLed = ({ elects, leader }: Group): boolean =>
    elects ? leader !== undefined : members.some(({ role }) => role === 'leader');
  return groups.some((group) => !isLed(group) && margin(assuming(group, (seat) => !isDown(seat))) < 0);
}

export const describeShortfall = ({ group: { name, seats, need }, up }: Shortfall): string =>
  `${up} of ${seats.length} ${name} would be up, and ${need} ${need === 1 ? 'is' : 'are'} needed`;
