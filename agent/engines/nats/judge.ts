import { seatsOf, type Group, type Member, type Seat, type Topology } from '../../core/model/topology.js';
import { answersIn, groupBy, nobodyAnswers, silentMember, someOf, type Asked } from '../ask-pods.js';
import { HEALTHY, joinClauses, lagging, lagIn, majorityOf } from '../members.js';
import type { RaftView, RaftReplica, NatsServer } from './monitor.js';

/** Under load, `current` is false whenever an entry is on its way. */
const MAX_LAG = 500;
const MAX_SILENCE_NS = 3e9;

const isCurrent = ({ offline, current, lag, active }: RaftReplica): boolean =>
  !offline && active < MAX_SILENCE_NS && (current || (active > 0 && lag <= MAX_LAG));

type Report = RaftView & { server: NatsServer };

/** The leader's report says who is current. If there is none, each server's own health check does. */
function groupOf(
  reports: [Report, ...Report[]],
  asked: Asked<NatsServer>[],
  podsByServer: ReadonlyMap<string, string>,
): Group {
  const fromLeader = reports.find(({ leader, server }) => leader === server.name);
  const { label, leader, replicas, cluster_size: size = 0 } = fromLeader ?? reports[0];
  const names = [
    ...reports.map(({ server }) => server.name),
    ...replicas.map(({ name }) => name),
    ...(leader ? [leader] : []),
  ];
  const known = [...new Set(names)].sort().map((name): Seat => {
    const own = asked.find((each) => each.name === (podsByServer.get(name) ?? name));
    const replica = fromLeader?.replicas.find((each) => each.name === name);
    const isWell = !own || (own.answer.ok && (fromLeader !== undefined || !own.answer.value.problem));
    return { name, pod: own?.name, up: isWell && leader !== undefined && (!replica || isCurrent(replica)) };
  });
  // Only its leader lists the meta group's members.
  const isLedElsewhere = known.some(({ name, pod }) => name === leader && !pod);
  const unnamed = Array.from({ length: Math.max(0, size - known.length) }, (_, at) => ({
    name: `another server (${at + 1})`,
    up: isLedElsewhere,
  }));
  const seats = [...known, ...unnamed];
  return {
    name: `members of ${label}`,
    need: majorityOf(seats.length),
    seats,
    elects: true,
    leader: fromLeader || isLedElsewhere ? leader : undefined,
  };
}

/** `podsByServer` has the pod that each server was last seen in. */
export function judge(
  asked: Asked<NatsServer>[],
  podsByServer: ReadonlyMap<string, string>,
  canMove: (group: RaftView) => boolean,
): Topology {
  const answers = answersIn(asked);
  if (answers.length === 0) return nobodyAnswers(asked);
  const reports = answers.flatMap(({ value: server }) => server.groups.map((group) => ({ ...group, server })));
  const all = groupBy(reports, ({ label }) => label).map((same) => ({
    view: same[0],
    group: { ...groupOf(same, asked, podsByServer), electsOnStop: !canMove(same[0]) },
  }));
  const replicated = all.filter(({ group }) => group.seats.length > 1);
  const labelsOf = (some: typeof all): string => someOf(some.map(({ view }) => view.label));

  const members = asked.map(({ name: pod, answer }): Member => {
    if (!answer.ok) return silentMember(pod, answer);
    const { name, version, problem } = answer.value;
    const behind = replicated.filter(
      ({ group }) => group.leader && group.seats.some((seat) => seat.pod === pod && !seat.up),
    );
    const led = replicated.filter(({ group }) => group.leader === name);
    const unmovable = led.filter(({ group, view }) => group.electsOnStop && !view.stepsDownSlowly);
    const single = all.filter(
      ({ view, group }) => view.label.startsWith('stream') && group.seats.length === 1 && group.seats[0]?.pod === pod,
    );
    const notes = [
      single.length > 0 && `it has the only copy of ${labelsOf(single)}, which is away while it restarts`,
      unmovable.length > 0 &&
        `no login in engine.auth or engine.accounts may move the leader of ${labelsOf(unmovable)}, so that is elected when it stops`,
    ];
    const lags = reports
      .filter(({ leader, server }) => leader === server.name)
      .flatMap(({ replicas }) => replicas.flatMap((replica) => (replica.name === name ? replica.lag : [])));
    const detail = problem ?? (behind.length > 0 ? `it is not current in ${labelsOf(behind)}` : undefined);
    return {
      name,
      pod,
      role: led.length > 0 ? 'leader' : 'follower',
      version,
      // In the group in which it is furthest behind.
      lag: lags.length > 0 ? lagIn('entries', Math.max(...lags)) : undefined,
      ...(detail ? lagging(detail) : HEALTHY),
      canLead: !detail,
      note: joinClauses(notes),
    };
  });
  // Servers without JetStream share no state.
  const groups =
    replicated.length > 0
      ? replicated.map(({ group }) => group)
      : [{ name: 'servers', need: 1, seats: seatsOf(members) }];
  return { members, groups };
}
