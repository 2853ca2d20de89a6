import { systemClock, type Clock } from '../../../shared/clock.js';
import { ms } from '../../../shared/duration.js';
import { messageOf } from '../../../shared/errors.js';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf, podNames } from '../../../shared/statefulset.js';
import type { Access } from '../../cluster/access.js';
import { isAt, Unreachable } from '../../net/reach.js';
import type { Engine, Subject } from '../../core/model/engine.js';
import type { Topology } from '../../core/model/topology.js';
import { podIn, unobserved } from '../ask-pods.js';
import { followingPods } from '../following-pods.js';
import type { PolicyOf } from '../kind.js';
import { whyListIsUnreliable, NO_POD, problemOf } from '../members.js';
import { clusterSchema, isLeading, settingsSchema, statusSchema, type PatroniMember } from './answers.js';
import { PatroniApi, type PatroniEndpoint } from './api.js';
import { Delays } from './delays.js';
import { judge } from './judge.js';
import type { PatroniNode, PatroniSurvey } from './node.js';
import { departed, expireSlots, limitsOf, loweredTtl, retainsSlots } from './scaling.js';

const HEAD_START_MS = 100;
/** Patroni gives the candidate two seconds to answer before it refuses a switchover. */
const REFUSAL_MS = 5000;

type NodeAnswer = Pick<PatroniNode, 'status' | 'problem'>;
const ABSENT: NodeAnswer = { problem: NO_POD };
const isSilent = ({ status, problem }: NodeAnswer = {}): boolean => !status && problem?.health === 'unknown';

export class PatroniEngine implements Engine {
  readonly handOverMs: number;
  readonly membership = followingPods('resumes', (subject) => this.forgetDeparted(subject));
  private readonly api: PatroniApi;
  private readonly delays: Delays;
  private lastLeader?: string;

  constructor(
    private readonly endpoint: PatroniEndpoint & { usesRaft?: boolean },
    private readonly policy: PolicyOf<'patroni'>,
    private readonly access: Access,
    private readonly clock: Clock = systemClock,
  ) {
    this.api = new PatroniApi(endpoint, clock);
    this.delays = new Delays(policy.delayedMembers ?? [], clock);
    this.handOverMs = ms(policy.switchoverTimeout);
  }

  async observe(subject: Subject): Promise<Topology> {
    try {
      const survey = await this.survey(subject);
      const seen = this.judge(survey);
      return {
        ...seen,
        leftovers: [...departed(seen.members, subject.set), ...loweredTtl(survey.settings)],
        limits: limitsOf(seen.members, survey.settings, subject.set, this.endpoint.usesRaft === true),
      };
    } catch (error) {
      return unobserved(messageOf(error));
    }
  }

  async handOver(subject: Subject, from: string, candidates: string[]): Promise<void> {
    const { members, conflict, unsettled, error } = await this.observe(subject);
    const leader = members.find(({ role }) => role === 'leader');
    if (conflict || members.length === 0) throw new Error(`no switchover from ${from}: ${conflict ?? error}`);
    // The roles have flipped, or are flipping: a repeated call must not cut the hold short.
    if (leader?.pod !== from || leader.health === 'down') return;
    const pod = subject.pods.find((one) => nameOf(one) === from);
    const obstacle = error ?? unsettled;
    if (obstacle || !pod) throw new Error(`no switchover from ${from}: ${obstacle ?? 'its pod is gone'}`);
    const successor = candidates
      .map((candidate) => members.find((member) => member.pod === candidate))
      .find((member) => member?.canLead);
    if (!successor) throw new Error(`no switchover from ${from}: no candidate may take over now`);

    const answer = this.api.switchover(pod, leader.name, successor.name, REFUSAL_MS).catch((cause: unknown) => {
      // With no answer the request may still have been taken, so the hold must go on.
      if (cause instanceof Unreachable && !cause.gone) return { status: 202, text: '' };
      throw cause;
    });
    // Patroni looks for the outcome only once a second, and clients are waiting.
    let outcome;
    while (!(outcome = await Promise.race([answer, this.clock.sleep(HEAD_START_MS)]))) {
      if (await this.hasReleasedLock(pod, leader.name)) return;
    }
    if (outcome.status < 300 || /status unknown/.test(outcome.text) || (await this.hasReleasedLock(pod, leader.name)))
      return;
    // Only these two come with a sentence. Other bodies are pages, which may quote the request.
    const reason = [412, 503].includes(outcome.status) ? outcome.text.slice(0, 200) : `status ${outcome.status}`;
    throw new Error(`Patroni refused the switchover from ${leader.name} to ${successor.name}: ${reason}`);
  }

  close(): void {
    this.api.close();
  }

  private judge(survey: PatroniSurvey): Topology {
    const maxLagBytes = this.policy.maxLagBytes ?? survey.settings.maximum_lag_on_failover;
    return judge(this.delays.mark(survey, maxLagBytes), maxLagBytes);
  }

  private async forgetDeparted(subject: Subject): Promise<void> {
    const survey = await this.survey(subject);
    const { nodes, settings } = survey;
    const [listed] = departed(this.judge(survey).members, subject.set);
    if (listed) throw new Error(listed);
    const leader = nodes.find((node) => isLeading(node.listed?.role));
    if (!leader) throw new Error('no member holds the leader lock');
    if (!retainsSlots(leader, settings) && loweredTtl(settings).length === 0) return;
    const away = nodes.find((node) => !node.listed);
    if (away) throw new Error(`${away.name} is away, and would lose its replication slot too`);
    // The password goes only to the set's own pods. A leader elsewhere runs its cycle in its own time.
    const own = [leader, ...nodes].find(({ pod, status }) => status && subject.pods.some((one) => nameOf(one) === pod));
    await expireSlots(this.api, podIn(subject, own?.pod ?? leader.name), settings, this.clock);
  }

  private async hasReleasedLock(pod: Pod, leader: string): Promise<boolean> {
    const cluster = await this.api.get(pod, '/cluster', clusterSchema).catch(() => undefined);
    return cluster?.members.every(({ name, role }) => name !== leader || !isLeading(role)) ?? false;
  }

  /** Throws if no member can say what the store holds. */
  private async survey({ set, pods }: Subject): Promise<PatroniSurvey> {
    if (pods.length === 0) throw new Error(`${nameOf(set)} has no pods`);
    // The primary's position is read first. Otherwise whatever is written meanwhile would count as lag.
    const first = pods.find((pod) => nameOf(pod) === this.lastLeader);
    const early = first && this.ask(first, true);
    const headStart = Promise.race([early, this.clock.sleep(HEAD_START_MS)]);
    const asked = pods.map((pod) => {
      const answer = early && pod === first ? early : headStart.then(() => this.ask(pod, true));
      return { pod, answer };
    });
    const { cluster, settings } = await this.readStore(asked);

    const own = new Set([...podNames(set), ...pods.map(nameOf)]);
    const answers = new Map(await Promise.all(asked.map(async (one) => [nameOf(one.pod), await one.answer] as const)));
    const everyPod = [...pods, ...this.access.pods()];
    const nodes = await Promise.all(
      cluster.members.map(async (listed): Promise<PatroniNode> => {
        const pod = podOf(listed, everyPod, answers);
        const name = pod ? nameOf(pod) : own.has(listed.name) ? listed.name : undefined;
        if (name) own.delete(name);
        const answer = pod ? (answers.get(nameOf(pod)) ?? (await this.ask(pod, false))) : name ? ABSENT : {};
        return { name: listed.name, pod: name, listed, ...answer };
      }),
    );
    const silent = pods.filter((pod) => own.has(nameOf(pod)) && isSilent(answers.get(nameOf(pod))));
    const unreliable = whyListIsUnreliable(
      nodes.map(({ name }) => name),
      silent,
    );
    if (unreliable) for (const node of nodes) node.problem ??= { health: 'unknown', detail: unreliable };
    for (const name of own) {
      const { status, problem } = answers.get(name) ?? ABSENT;
      nodes.push({ name, pod: name, status, problem });
    }
    this.lastLeader = nodes.find(({ listed }) => isLeading(listed?.role))?.pod;
    nodes.sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
    return { nodes, cluster, settings };
  }

  /**
   * Reads the store through the first pod that has answered, or else the next. A dead pod then costs one time-out, not
   * two.
   */
  private async readStore(asked: { pod: Pod; answer: Promise<NodeAnswer> }[]): Promise<Omit<PatroniSurvey, 'nodes'>> {
    const waiting = new Set(asked);
    let reason: string | undefined;
    while (waiting.size > 0) {
      const next = await Promise.race([...waiting].map((one) => one.answer.then(() => one)));
      waiting.delete(next);
      const { status, problem } = await next.answer;
      try {
        if (!status) throw new Error(problem?.detail);
        const [cluster, settings] = await Promise.all([
          this.api.get(next.pod, '/cluster', clusterSchema),
          this.api.get(next.pod, '/config', settingsSchema),
        ]);
        return { cluster, settings };
      } catch (error) {
        reason ??= messageOf(error);
      }
    }
    throw new Error(reason);
  }

  /** The password is sent only to the set's own pods. */
  private async ask(pod: Pod, own: boolean): Promise<NodeAnswer> {
    let status;
    try {
      status = await this.api.get(pod, '/health', statusSchema);
      if (own) await this.api.login(pod);
      return { status };
    } catch (error) {
      const login = status !== undefined && !(error instanceof Unreachable);
      return { status, problem: { ...problemOf(error), login } };
    }
  }
}

/** Names come before addresses: a listed address may have passed to another pod. */
function podOf({ name, host }: PatroniMember, pods: Pod[], answers: Map<string, NodeAnswer>): Pod | undefined {
  return (
    pods.find((pod) => nameOf(pod) === name || answers.get(nameOf(pod))?.status?.patroni.name === name) ??
    pods.find((pod) => host?.startsWith(`${nameOf(pod)}.`)) ??
    pods.find((pod) => host !== undefined && isAt(pod, host) && answers.has(nameOf(pod)))
  );
}
