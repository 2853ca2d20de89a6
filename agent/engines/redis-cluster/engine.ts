import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { Access } from '../../cluster/access.js';
import type { Engine, Subject } from '../../core/model/engine.js';
import { leaderOf, type Topology } from '../../core/model/topology.js';
import { Links } from '../../net/links.js';
import { isAt } from '../../net/reach.js';
import { answerOf, withInitialRetries } from '../answer.js';
import { askPods } from '../ask-pods.js';
import type { Connection } from '../connection.js';
import { RedisLink } from '../redis/client.js';
import { until } from '../until.js';
import { judge } from './judge.js';
import { askNode, isSuspected, type ClusterNode } from './node.js';
import { staleAddresses } from './stale-addresses.js';
import { reportsIn, type RedisClusterSurvey } from './survey.js';
import { startElection, whyNoElection } from './votes.js';

const OBSERVE_MS = 900;
const COMMAND_MS = 3000;
const MEET_MS = 1000;
/** The replica gives a failover up after five seconds. */
const FAILOVER_MS = 7000;
/** A former primary tells clients where the shard has gone. Once it has stopped, they must find out by failing. */
const REDIRECT_MS = 1500;

export class RedisClusterEngine implements Engine {
  readonly handOverMs = 5000;
  private readonly links: Links<RedisLink>;
  private readonly lastSeen = new Map<string, { pod: string; self?: ClusterNode }>();
  private redirecting?: { pod: string; until: number };

  constructor(
    private readonly connection: Connection,
    private readonly maxLagBytes: number,
    private readonly access: Access,
  ) {
    this.links = new Links(connection, RedisLink.open);
  }

  readonly observe = withInitialRetries(async (subject) => {
    const topology = this.judge(await this.survey(subject, OBSERVE_MS));
    const { redirecting } = this;
    const former = topology.members.find(({ pod }) => pod === redirecting?.pod);
    if (former && redirecting && performance.now() < redirecting.until)
      former.veto ??= 'it is sending clients to the new primary';
    return topology;
  });

  async handOver(subject: Subject, from: string, candidates: string[]): Promise<void> {
    const { groups, error } = this.judge(await this.survey(subject, COMMAND_MS));
    if (error) throw new Error(error);
    const shard = groups.find((group) => leaderOf(group)?.pod === from);
    if (!shard) return;
    const target = candidates.find((name) => shard.seats.some(({ pod, up }) => pod === name && up));
    if (!target) throw new Error(`no replica of ${from} is caught up`);
    await this.failOver(subject, target);
    this.redirecting = { pod: from, until: performance.now() + REDIRECT_MS };
  }

  async introduce(subject: Subject): Promise<void> {
    await this.mendAddresses(subject, await this.survey(subject, OBSERVE_MS));
  }

  async rebalance(subject: Subject, leaders: string[]): Promise<void> {
    const { groups, unsettled, error } = this.judge(await this.survey(subject, COMMAND_MS));
    if (unsettled ?? error) throw new Error(unsettled ?? error);
    for (const shard of groups.filter(({ elects }) => elects)) {
      const former = shard.seats.find(({ pod = '' }) => leaders.includes(pod));
      if (!former?.pod || leaders.includes(leaderOf(shard)?.pod ?? '')) continue;
      if (!former.up) throw new Error(`${former.pod} is not caught up`);
      await this.failOver(subject, former.pod);
    }
  }

  close(): void {
    this.links.close();
  }

  private judge(survey: RedisClusterSurvey): Topology {
    return judge(survey, this.lastSeen, this.maxLagBytes);
  }

  /** Makes a replica its shard's primary. The old one pauses its clients until the offsets match. */
  private async failOver(subject: Subject, target: string): Promise<void> {
    const survey = await this.survey(subject, COMMAND_MS);
    const replica = reportsIn(survey).find((report) => report.name === target);
    if (!replica?.self.follows) throw new Error(`${target} is no replica that answers`);
    const { self, pod } = replica;
    const allSee = (follows: string | undefined) => async () => {
      const views = reportsIn(await this.survey(subject, OBSERVE_MS)).map(({ nodes }) =>
        nodes.find(({ id }) => id === self.id),
      );
      return (
        views.length > 0 && views.every((node) => node?.connected && node.follows === follows && !isSuspected(node))
      );
    };
    const refusal = whyNoElection(replica);
    if (refusal) throw new Error(`${target} cannot take over: ${refusal}`);
    await this.mendAddresses(subject, survey);
    // A primary votes only for a node that it knows as a replica.
    if (!(await until(COMMAND_MS, allSee(self.follows))))
      throw new Error(`not every node knows ${target} as a replica`);
    await this.links.use(pod, this.connection.port, COMMAND_MS, (link) => startElection(link, replica));
    if (!(await until(FAILOVER_MS, allSee(undefined))))
      throw new Error(`the nodes did not all accept ${target} as a primary`);
  }

  /** What is not mended in a moment is left to gossip. */
  private async mendAddresses(subject: Subject, survey: RedisClusterSurvey): Promise<void> {
    const meetings = staleAddresses(survey).map(({ pod, current: { ip, port, busPort } }) =>
      this.links.use(pod, this.connection.port, OBSERVE_MS, (link) => link.call('CLUSTER', 'MEET', ip, port, busPort)),
    );
    if (meetings.length === 0) return;
    await Promise.allSettled(meetings);
    await until(MEET_MS, async () => staleAddresses(await this.survey(subject, OBSERVE_MS)).length === 0);
  }

  /** Asks the set's own pods, and then the namespace's other pods that they are connected to. */
  private async survey(subject: Subject, timeoutMs: number): Promise<RedisClusterSurvey> {
    const ask = (pod: Pod) => this.links.use(pod, this.connection.port, timeoutMs, askNode);
    const own = await askPods(subject, ask);
    for (const { self, name } of reportsIn(own)) this.lastSeen.set(self.id, { pod: name, self });
    const everyPod = this.access.pods();
    const nodes = reportsIn(own).flatMap((report) => report.nodes);
    // The address of a node that is not connected may be another pod's by now.
    for (const { id, ip } of nodes.filter((node) => node.connected && !this.lastSeen.has(node.id))) {
      const pod = everyPod.find((each) => isAt(each, ip));
      if (pod) this.lastSeen.set(id, { pod: nameOf(pod) });
    }
    const listed = new Set(nodes.map(({ id }) => this.lastSeen.get(id)?.pod));
    const elsewhere = everyPod.filter(
      (pod) => listed.has(nameOf(pod)) && !own.some(({ name }) => name === nameOf(pod)),
    );
    const others = await Promise.all(
      elsewhere.map(async (pod) => ({ name: nameOf(pod), pod, answer: await answerOf(ask(pod)) })),
    );
    this.links.keep([...subject.pods, ...elsewhere]);
    return [...own, ...others];
  }
}
