import type { GateName } from '../../shared/run/gates.js';
import { AgentProcess } from './agent-process.js';
import { Tally, type Excuse } from './checks/excuses.js';
import { Evictions } from './checks/evictions.js';
import { Facts, type Gap } from './checks/facts.js';
import { watchEvictions } from './checks/quorum.js';
import { Results } from './checks/results.js';
import { Steps } from './checks/steps.js';
import { pinOverPods } from './model/admission.js';
import type { Json } from './model/api-server.js';
import { Cluster, isBad, type Setup } from './model/cluster.js';
import { familyOf, imageOf, NEIGHBOUR, slotsOf, templateOf } from './model/objects.js';
import { Outside } from './model/outside.js';
import { EPOCH } from './model/timeline.js';
import { Person } from './person.js';
import { Transcript } from './transcript.js';

export interface Options extends Setup {
  /** What a scenario adds to the model's engine, its reports and its recognition, and the database's version in each image. */
  engine?: Json;
  reported?: Json;
  recognition?: Json;
  versions?: Record<string, string>;
  /** Laid over a policy that names the proxies. */
  policy?: Json;
  adopted?: boolean;
  /** The replica guard is on. */
  guarded?: boolean;
  /** There is no StatefulSet yet. */
  empty?: boolean;
  /** The replicas of a second StatefulSet, `far`, of the same database. */
  sibling?: number;
  /** The replicas of `db-reports`, which is no part of the database, and whose pods the selector of `db` matches. */
  neighbour?: number;
  /** A quota refuses the pods of the image `greedy`. */
  quota?: boolean;
  /** The spec of a budget that dbops does not keep. */
  foreignBudget?: object;
  /** For every run that a person starts. The checks are not told. */
  skipGates?: GateName[];
  /** Flags of each run that a story's commands start. */
  flags?: Json;
  /** Rules that are broken on purpose. */
  waived?: string[];
  skipIdle?: boolean;
  /** The policy's maintenance window opens this long after the world began, on the minute, and stays open. */
  windowOpensAt?: number;
}

/** What becomes of one changing call of the agent. */
export interface Fate {
  refuse?: number;
  loseAnswer?: boolean;
  delayMs?: number;
  after?: () => void;
}

export interface Violation {
  rule: string;
  message: string;
}

const DEFAULT_LIMITS = { minReady: '30s', drainTimeout: '10s', readyTimeout: '10m', proxyTimeout: '2m' };
const SMALL_QUOTA = { 'requests.ephemeral-storage': 100 };
const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000 };

/** A cluster, the agents that work in it, the people who use them, and the checks on all three. */
export class World {
  readonly cluster: Cluster;
  readonly transcript: Transcript;
  readonly facts: Facts;
  readonly outcomes: Results;
  readonly evictions: Evictions;
  readonly steps: Steps;
  readonly policy: Json;
  readonly ann = new Person(this, 'ann');
  readonly network = { downUntil: 0, status: 500, staleUntil: 0, expiredAt: 0, forbidden: '', journalFull: false };
  readonly outside = new Outside();
  readonly events: { set: string; type: string; reason: string; message: string }[] = [];
  readonly violations: Violation[] = [];
  readonly excuses = new Tally<Excuse>();
  /** How the runs ended, by command and result. */
  readonly results = new Tally();
  /** The Lease that owns the agent's right to create the set in a resize. */
  grantOwner?: string;
  proxiesChangedAt = 0;
  /** When a policy engine began to rewrite images. */
  rewriterCameAt = 0;
  agents: AgentProcess[] = [];
  leading?: AgentProcess;
  runs = 0;
  /** Evictors and people whose requests are still open. */
  asking = 0;
  beforeChange: (agent: AgentProcess) => Fate = () => ({});
  private absence?: Gap;
  private announcedAt = 0;
  private pods = 0;
  private readonly journals = new WeakMap<object, Json>();

  constructor(readonly options: Options) {
    const proxy = {
      type: 'haproxy',
      selector: { app: 'proxy' },
      backend: 'db',
      holdVariable: 'proc.hold',
      ...(options.routes && { routes: options.routes }),
    };
    this.policy = {
      proxies: options.proxies > 0 ? [proxy] : [],
      ...(options.guarded && { replicas: { guard: true } }),
      ...options.policy,
    };
    if (options.windowOpensAt) {
      const from = new Date(EPOCH + options.windowOpensAt).toISOString().slice(11, 16);
      this.policy.rollout = { ...this.policy.rollout, windows: [{ from, to: '24:00' }] };
    }
    this.cluster = new Cluster(options);
    this.transcript = new Transcript(this.cluster);
    this.facts = new Facts(this.cluster);
    this.steps = new Steps(this);
    this.evictions = new Evictions(this, this.steps.traffic);
    this.outcomes = new Results(this);
    watchEvictions(this);
    this.cluster.on('changed', () => this.agents.forEach((agent) => agent.stir()));
    this.cluster.api.listeners.push(({ kind }) => this.agents.forEach(({ watches }) => watches.get(kind)?.()));
  }

  /** Resolves with the database up and the agent at work. The transcript begins there. */
  static async start(options: Options) {
    const world = new World(options);
    const { cluster } = world;
    const { api } = cluster;
    const sets = options.empty ? [] : [cluster.manifest('db', 'v1')];
    if (options.sibling) sets.push(cluster.manifest('far', 'v1', options.sibling));
    for (const set of sets) {
      const adoption = {
        'dbops.dev/policy': JSON.stringify(world.policy),
        'dbops.dev/replicas': `${set.spec.replicas}`,
      };
      if (options.adopted) set.metadata.annotations = adoption;
      api.create('setup', 'statefulsets', set);
    }
    if (options.neighbour)
      sets.push(api.create('setup', 'statefulsets', cluster.manifest(NEIGHBOUR, 'other', options.neighbour)));
    if (options.quota) cluster.quota.set(SMALL_QUOTA);
    if (options.foreignBudget) world.addBudget('chart', options.foreignBudget);
    const available = ({ metadata }: Json) => api.get('statefulsets', metadata.name).status?.availableReplicas;
    await world.until(() => sets.every((set) => available(set) === slotsOf(set).length));
    await world.pass(60_000);
    world.startAgent();
    await world.pass(1000);
    world.transcript.lines.length = 0;
    return world;
  }

  get now() {
    return this.cluster.time.now;
  }

  /** One of the policy's times, in milliseconds. */
  limit(key: keyof typeof DEFAULT_LIMITS) {
    const duration = this.policy.rollout?.[key] ?? DEFAULT_LIMITS[key];
    return parseFloat(duration) * UNIT_MS[duration.at(-1)];
  }

  get isBeforeWindow() {
    return this.now < EPOCH + (this.options.windowOpensAt ?? 0);
  }

  get minReadyMs() {
    return ((this.options.spec as Json)?.minReadySeconds ?? 0) * 1000;
  }

  /** No rollout of it can succeed. */
  cannotRun(image: string) {
    return isBad(image) || (!!this.options.quota && familyOf(image) === 'greedy');
  }

  isAdopted(set = 'db') {
    const annotations = this.cluster.api.get('statefulsets', set)?.metadata.annotations ?? {};
    return 'dbops.dev/policy' in annotations && !('dbops.dev/released' in annotations);
  }

  /** The journal as it is stored, for tests of what it holds. The checks read only its events. */
  journal(set = 'db') {
    const map = this.cluster.api.get('configmaps', `dbops-journal-${set}`);
    if (map && !this.journals.has(map)) this.journals.set(map, JSON.parse(map.data.journal));
    return map && this.journals.get(map);
  }

  /** False if `ms` passed first. A broken promise ends the wait too. */
  until(done: () => unknown, ms = 3_600_000) {
    this.cluster.react();
    const known = this.violations.length;
    return this.cluster.time.run(ms, () => this.violations.length > known || !!done());
  }

  pass(ms: number) {
    return this.until(() => false, ms);
  }

  /** Lets time pass until a person's command has its answer. */
  async answer(command: Promise<Json>): Promise<Json> {
    let outcome: { value: Json } | undefined;
    void command.then((value) => (outcome = { value }));
    await this.until(() => outcome);
    return outcome?.value;
  }

  startAgent(pod = `agent-${++this.pods}`) {
    this.agents.push(new AgentProcess(this, pod));
  }

  /** An agent has the lead, and has begun its work. */
  agentServes() {
    if (this.absence) this.absence.to = this.now;
    this.absence = undefined;
    this.catchUpOnEvents();
  }

  /** An agent that dies just after a journal write makes no Events of it. Viewers still see them, and so do the checks. */
  private catchUpOnEvents() {
    const lately = this.events.slice(-5).map(({ message }) => message);
    for (const event of this.journal()?.events ?? []) {
      if (event.at < this.announcedAt || lately.includes(event.message)) continue;
      this.steps.onEvent(event);
      this.evictions.onEvent(event);
    }
    this.announcedAt = this.now;
  }

  /** Kills it. Its container comes back, or else a new pod does, which must wait for the Lease. */
  restart(agent = this.leading!, { downMs = 300, newPod = false } = {}) {
    if (!agent.alive) return;
    agent.alive = false;
    if (agent === this.leading) this.absence ??= this.facts.gap('agent away');
    this.agents = this.agents.filter((other) => other !== agent);
    if (this.agents.length === 0)
      this.cluster.time.after(downMs, () => this.startAgent(newPod ? undefined : agent.pod));
  }

  /** As Helm or `kubectl apply` does, with no word to the agent. */
  edit(spec: { image?: string; replicas?: number }, by = 'helm') {
    const { image, ...rest } = spec;
    const body = { spec: { ...rest, ...(image && { template: templateOf('db', image) }) } };
    if (this.cluster.api.get('statefulsets', 'db'))
      this.cluster.api.patch(by, 'statefulsets', 'db', { type: 'merge', body });
  }

  /** As `kubectl delete --cascade=orphan`. Returns how the chart makes the set again, by default as it was. */
  orphan() {
    const { cluster } = this;
    const former = cluster.api.get('statefulsets', 'db');
    const { spec } = former;
    cluster.controller.orphan('helm', 'db');
    return ({ image = imageOf(spec.template), withPolicy = false } = {}) => {
      const set = cluster.manifest('db', image, spec.replicas);
      if (withPolicy) set.metadata.annotations = { 'dbops.dev/policy': JSON.stringify(this.policy) };
      const isGuarded = this.options.admission && cluster.api.get('pods', 'db-0');
      cluster.api.create('helm', 'statefulsets', isGuarded ? pinOverPods(former, set) : set);
    };
  }

  addBudget(name: string, spec: object) {
    const budget = { metadata: { name }, spec: { ...spec, selector: { matchLabels: { app: 'db' } } } };
    this.cluster.api.create('helm', 'poddisruptionbudgets', budget);
  }

  say(who: string, text: string) {
    this.transcript.say(who, text);
  }

  announce(event: Json) {
    const { type, reason, message, involvedObject } = event;
    this.announcedAt = this.now;
    this.events.push({ set: involvedObject.name, type, reason, message });
    this.say(type === 'Warning' ? 'warning' : 'event', `${reason}: ${message}`);
    this.steps.onEvent(event);
    this.evictions.onEvent(event);
    this.outcomes.onEvent(this.events.at(-1));
    return event;
  }

  /** The agent catches every error and tries again, which would hide a bug of its own. */
  logged(fields: Json, message: string) {
    const text = `${message} ${fields.error ?? ''}`;
    if (/Cannot read|is not (a function|iterable|defined)|has no template|newer agent/.test(text))
      this.violate('crash', text);
  }

  /** A check has failed. The first excuse that applies is counted, and with none the rule is broken. */
  judge(rule: string, message: string, ...excuses: (Excuse | false | undefined)[]) {
    const excuse = excuses.find(Boolean);
    if (excuse) this.excuses.count(excuse);
    else this.violate(rule, message);
  }

  violate(rule: string, message: string) {
    if (this.options.waived?.includes(rule)) return;
    this.violations.push({ rule, message });
    this.say('BROKEN', `${rule}: ${message}`);
  }
}
