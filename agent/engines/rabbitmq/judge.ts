import * as z from 'zod';
import { setOfPod } from '../../core/model/observation.js';
import type { Group, Member, Topology } from '../../core/model/topology.js';
import { answersIn, groupBy, silentMember, someOf, type Asked } from '../ask-pods.js';
import { HEALTHY, joinClauses, lagging, majority, majorityOf, type MemberHealth } from '../members.js';

const text = z.string().max(600);

export const overview = z.object({ node: text, rabbitmq_version: text });
export const nodeList = z.array(
  z.object({
    name: text,
    running: z.boolean().optional(),
    being_drained: z.boolean().optional(),
    partitions: z.array(text).optional(),
    mem_alarm: z.boolean().optional(),
    disk_free_alarm: z.boolean().optional(),
  }),
);
export const queueList = z.array(
  z.object({
    name: text,
    vhost: text,
    type: text.optional(),
    node: text.optional().catch(undefined),
    exclusive: z.boolean().optional(),
    auto_delete: z.boolean().optional(),
    members: z.array(text).optional(),
    online: z.array(text).optional(),
  }),
);

/** What would lose its majority without the node that is asked. Unlike `online`, it goes by each member's own state. */
export const criticalQueues = z.object({
  status: text,
  queues: z.array(z.object({ name: text, virtual_host: text })).default([]),
});

/** Asks for these fields alone. */
export const columnsOf = ({ shape }: z.ZodObject): string => `columns=${Object.keys(shape).join()}`;

export type NodeOverview = z.infer<typeof overview>;
export type RabbitNode = z.infer<typeof nodeList>[number];
type Queue = z.infer<typeof queueList>[number];

/** The first label of a node's host: its pod's name, in a StatefulSet. */
export const hostOf = (node: string): string => node.replace(/^.*@/, '').replace(/\..*/, '');

const queueName = ({ vhost, name }: Queue): string => (vhost === '/' ? name : `${vhost}/${name}`);
const isReplicated = ({ members = [] }: Queue): boolean => members.length > 1;

/** The node's problem, if the cluster knows of one. */
function listedProblemOf({ running, being_drained }: RabbitNode): MemberHealth | undefined {
  if (!running) return { health: 'down', detail: 'the cluster does not see it running' };
  return being_drained ? { health: 'down', detail: 'it is in maintenance mode' } : undefined;
}

function noteOn(node: RabbitNode, queues: Queue[]): string | undefined {
  // A queue that ends with its connection or its consumers is made again by its client.
  const single = queues.filter(
    (queue) =>
      !isReplicated(queue) &&
      !queue.exclusive &&
      !queue.auto_delete &&
      (queue.members?.[0] ?? queue.node) === node.name,
  );
  const notes = [
    single.length > 0 &&
      `it has the only copy of queue ${someOf(single.map(queueName))}, which is away while it restarts`,
    node.mem_alarm && 'its memory alarm blocks publishers',
    node.disk_free_alarm && 'its disk alarm blocks publishers',
  ];
  return joinClauses(notes);
}

interface RabbitSurvey {
  set: string;
  asked: Asked<NodeOverview>[];
  critical: Asked<z.infer<typeof criticalQueues>>[];
  /** These two are as one node of the cluster lists them. */
  nodes: RabbitNode[];
  queues: Queue[];
}

function vetoOn(pod: string, { critical, nodes, queues }: RabbitSurvey): string | undefined {
  const answer = critical.find(({ name }) => name === pod)?.answer;
  if (!answer?.ok) return answer?.detail;
  // With fewer than three members no wait would help. An entry that is not a queue, such as the metadata store, has a
  // member on each node.
  const endangered = answer.value.queues.filter(({ name, virtual_host }) => {
    const queue = queues.find((each) => each.name === name && each.vhost === virtual_host);
    return (queue?.members ?? nodes).length >= 3;
  });
  return endangered.length > 0
    ? `without it, ${someOf(endangered.map(({ name }) => name))} would have no majority`
    : undefined;
}

export function judge(survey: RabbitSurvey): Topology {
  const { set, asked, nodes, queues } = survey;
  const answers = answersIn(asked);
  const replicated = queues.filter(isReplicated);
  const listed = nodes.map((node): Member => {
    const podName = answers.find(({ value }) => value.node === node.name)?.name ?? hostOf(node.name);
    const own = asked.find(({ name }) => name === podName);
    const offline = replicated.filter(
      ({ members, online }) => members?.includes(node.name) && !online?.includes(node.name),
    );
    // A drained node has stopped listening, so the cluster's word comes first.
    const health =
      listedProblemOf(node) ??
      (own && !own.answer.ok ? { health: own.answer.health, detail: own.answer.detail } : undefined) ??
      (offline.length > 0 ? lagging(`its copy of queue ${someOf(offline.map(queueName))} is not online`) : HEALTHY);
    const version = own?.answer.ok ? own.answer.value.rabbitmq_version : undefined;
    // After a shrink by hand the node is still listed, and growing again brings it back.
    const isScaledAway = !node.running && podName !== set && setOfPod(podName) === set;
    return {
      name: node.name,
      pod: own || isScaledAway ? podName : undefined,
      role: 'follower',
      canLead: false,
      ...health,
      version,
      veto: health.health === 'healthy' ? vetoOn(podName, survey) : undefined,
      note: noteOn(node, queues),
    };
  });
  const unlisted = asked
    .filter(({ name }) => !listed.some(({ pod }) => pod === name))
    .map(({ name, answer }): Member =>
      answer.ok
        ? { name, pod: name, role: 'unknown', canLead: false, ...lagging('it has not joined the cluster') }
        : silentMember(name, answer),
    );

  // Queues with the same members in the same state are one group.
  const alike = groupBy(replicated, ({ members = [], online = [] }) =>
    [members, online].map((list) => [...list].sort()).join('/'),
  );
  const ofQueues = alike.map((same): Group => {
    const [{ members = [], online = [] }] = same;
    const seats = members.map((name) => {
      const { pod, health } = listed.find((member) => member.name === name) ?? {};
      return { name, pod, up: online.includes(name) && (health === 'healthy' || health === 'lagging') };
    });
    return { name: `copies of queue ${someOf(same.map(queueName))}`, need: majorityOf(seats.length), seats };
  });
  const split = nodes.find(({ partitions = [] }) => partitions.length > 0);
  return {
    clusterId: nodes.map(({ name }) => name).sort()[0],
    members: [...listed, ...unlisted],
    // The metadata store and the stream coordinator need a majority of the nodes.
    groups: [majority('nodes', listed), ...ofQueues],
    holdsEvictions: true,
    conflict: split && `${split.name} is partitioned from ${split.partitions?.join(' and ')}`,
  };
}
