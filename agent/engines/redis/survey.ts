import type { Pod } from '../../../shared/kube/api.js';
import { nameOf, podNames, selects } from '../../../shared/statefulset.js';
import type { Access } from '../../cluster/access.js';
import { Links } from '../../net/links.js';
import { hasEnded, Unreachable } from '../../net/reach.js';
import { absent, answerOf } from '../answer.js';
import { answersIn, type Asked } from '../ask-pods.js';
import type { Subject } from '../../core/model/engine.js';
import { NO_POD } from '../members.js';
import { RedisErrorReply, RedisLink } from './client.js';
import { findRefusals, type Refusals } from './commands.js';
import { findCheckingProxies, type CheckingProxy } from './haproxies.js';
import { readWriteRule, type WriteRule } from './temporary-settings.js';
import { failedSave, parseGroups, parseId, parseInfo, parsePeers, parseReplicas, parseTilt } from './replies.js';
import type { MonitoredGroup, Peer, Replica, ServerInfo } from './replies.js';
import type { RoleSettings, RedisSettings } from './settings.js';

export interface ServerView {
  info: ServerInfo;
  /** Asked of a primary only. */
  rule?: WriteRule;
  /** It answers MISCONF, since it cannot save its data. */
  misconf?: boolean;
  /** Absent until they could be checked. */
  refusals?: Refusals;
}

export interface SentinelView {
  id: string;
  tilt: boolean;
  group: MonitoredGroup;
  replicas: Replica[];
  peers: Peer[];
}

export interface RedisSurvey {
  servers: Asked<ServerView>[];
  sentinels: Asked<SentinelView>[];
}

export type Answered<T> = T & { name: string; pod: Pod };
export type RedisServer = Answered<ServerView>;
export type Sentinel = Answered<SentinelView>;

export const answered = <T>(answers: Asked<T>[]): Answered<T>[] =>
  answersIn(answers).map(({ name, pod, value }) => ({ ...value, name, pod }));

const REFUSALS_RECHECK_MS = 10_000;

/** Connections to every server and Sentinel. Each call may take `timeoutMs`. */
export class RedisClients {
  private readonly links: Record<'servers' | 'sentinels', Links<RedisLink>>;
  private readonly checked = new Map<string, { uid?: string; at: number; refusals: Refusals }>();

  constructor(
    private readonly settings: RedisSettings,
    private readonly access: Access,
    private readonly timeoutMs: number,
  ) {
    this.links = {
      servers: this.serverLinks(),
      sentinels: new Links(settings.sentinels.credentials, RedisLink.open),
    };
  }

  /** Sentinel closes every connection of a server that it reconfigures, so `work` may be run a second time. */
  async server<T>(pod: Pod, work: (link: RedisLink) => Promise<T>): Promise<T> {
    const started = performance.now();
    const attempt = (timeoutMs: number) => this.links.servers.use(pod, this.settings.servers.port, timeoutMs, work);
    try {
      return await attempt(this.timeoutMs);
    } catch (error) {
      const left = this.timeoutMs - (performance.now() - started);
      if (!(error instanceof Unreachable) || error.gone || left < this.timeoutMs / 10) throw error;
      return attempt(left);
    }
  }

  sentinel<T>(pod: Pod, work: (link: RedisLink) => Promise<T>): Promise<T> {
    return this.links.sentinels.use(pod, this.settings.sentinels.port, this.timeoutMs, work);
  }

  info(pod: Pod): Promise<ServerInfo> {
    return this.server(pod, async (link) => parseInfo(await link.call('INFO')));
  }

  async survey(subject: Subject): Promise<RedisSurvey> {
    const [servers, sentinels] = await Promise.all([
      this.askAll(subject, 'servers', async (pod) => {
        const deadline = performance.now() + this.timeoutMs;
        const view = await this.server(pod, askServer);
        return { ...view, refusals: await this.refusalsOf(pod, Math.max(1, deadline - performance.now())) };
      }),
      this.askAll(subject, 'sentinels', (pod) => this.sentinel(pod, (link) => askSentinel(link, this.settings))),
    ]);
    return { servers, sentinels };
  }

  checkingProxies(): Promise<CheckingProxy[]> {
    return findCheckingProxies(this.access);
  }

  close(): void {
    for (const links of Object.values(this.links)) links.close();
  }

  private serverLinks(): Links<RedisLink> {
    const { servers, renames } = this.settings;
    return new Links(servers.credentials, (pod, port, credentials) => RedisLink.open(pod, port, credentials, renames));
  }

  /** The check leaves a transaction open, so it has a connection of its own. */
  private async refusalsOf(pod: Pod, timeoutMs: number): Promise<Refusals | undefined> {
    const last = this.checked.get(nameOf(pod));
    const known = last?.uid === pod.metadata?.uid ? last : undefined;
    if (known && performance.now() - known.at < REFUSALS_RECHECK_MS) return known.refusals;
    const { port, credentials } = this.settings.servers;
    const links = this.serverLinks();
    const check = (link: RedisLink) => findRefusals(link, credentials.login.acceptedBy(pod)?.username);
    const answer = await answerOf(links.use(pod, port, timeoutMs, check));
    links.close();
    if (!answer.ok) return known?.refusals;
    this.checked.set(nameOf(pod), { uid: pod.metadata?.uid, at: performance.now(), refusals: answer.value });
    return answer.value;
  }

  private askAll<T>(subject: Subject, part: 'servers' | 'sentinels', ask: (pod: Pod) => Promise<T>) {
    const pods = [...podsRunning(subject, this.settings[part], this.access)];
    this.links[part].keep(pods.flatMap(([, pod]) => pod ?? []));
    return Promise.all(
      pods.map(async ([name, pod]): Promise<Asked<T>> => {
        return { name, pod, answer: pod ? await answerOf(ask(pod)) : absent(NO_POD.detail) };
      }),
    );
  }
}

function podsRunning(
  { set, pods }: Subject,
  { own, selector }: RoleSettings,
  access: Access,
): Map<string, Pod | undefined> {
  const ownNames = new Set(pods.map(nameOf));
  const others = (selector ? access.pods() : []).filter(
    (pod) => !ownNames.has(nameOf(pod)) && !hasEnded(pod) && selects({ matchLabels: selector }, pod.metadata?.labels),
  );
  return new Map([
    ...(own ? podNames(set) : []).map((name) => [name, undefined] as const),
    ...[...(own ? pods : []), ...others].map((pod) => [nameOf(pod), pod] as const),
  ]);
}

async function askServer(link: RedisLink): Promise<ServerView> {
  const info = parseInfo(await link.call('INFO'));
  const rule = info.role === 'master' ? await readWriteRule(link) : undefined;
  return { info, rule, misconf: failedSave(info) !== undefined && (await answersMisconf(link)) };
}

/** Whether a failed save stops writes depends on the server's settings. If it does, PING is refused too. */
async function answersMisconf(link: RedisLink): Promise<boolean> {
  try {
    await link.call('PING');
    return false;
  } catch (error) {
    if (error instanceof RedisErrorReply) return error.code === 'MISCONF';
    throw error;
  }
}

async function askSentinel(link: RedisLink, { masterName }: RedisSettings): Promise<SentinelView> {
  const groups = parseGroups(await link.call('SENTINEL', 'MASTERS'));
  const [group, another] = groups.filter(({ name }) => masterName === undefined || name === masterName);
  if (!group || another) {
    const names = groups.map(({ name }) => name).join(', ');
    if (!names) throw new Error('it monitors nothing');
    throw new Error(`it monitors ${names}; set engine.masterName in the policy to this database's group`);
  }
  const [id, info, replicas, peers] = await Promise.all([
    link.call('SENTINEL', 'MYID'),
    link.call('INFO', 'sentinel'),
    link.call('SENTINEL', 'REPLICAS', group.name),
    link.call('SENTINEL', 'SENTINELS', group.name),
  ]);
  return { id: parseId(id), tilt: parseTilt(info), group, replicas: parseReplicas(replicas), peers: parsePeers(peers) };
}
