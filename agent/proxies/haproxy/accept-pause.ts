// With a frontend's `maxconn` at 0, new connections wait in the kernel's queue. That works in TCP mode, and needs nothing
// in the configuration. The frontend's own limit is kept in a variable, so that any agent can put it back.
import type { Clock } from '../../../shared/clock.js';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import { HOLD_LEASE_MS } from '../renewals.js';
import { valueIn } from './hold.js';
import type { HaproxyTarget } from './queries.js';
import { begin, EXPERIMENTAL, excerpt, run, type Command } from './runtime.js';
import { parseSections, type Section } from './servers.js';

/** The rows of frontends and backends. */
const SHOW_SECTIONS = ['show', 'stat', -1, 3, -1];
const MARGIN_MS = 100;

/** When the last pause's timer fires, by proxy pod and backend. Global, since a timer can outlast its run. */
const timers = new Map<string, number>();

/** Before 3.0, a pause could not end by itself. Before 3.0.6, HAProxy deadlocks when a frontend's `maxconn` is raised again. */
export function canPause(version: string): boolean {
  const [major = 0, minor = 0, patch = 0] = /^(\d+)\.(\d+)\.(\d+)/.exec(version)?.slice(1).map(Number) ?? [];
  return major > 3 || (major === 3 && (minor > 0 || patch >= 6));
}

/** A frontend, and the variable for its limit. */
interface Frontend extends Section {
  variable: string;
}

/** Makes new connections to a backend wait. */
export class AcceptPause {
  constructor(
    private readonly target: HaproxyTarget & { frontend?: string },
    private readonly clock: Clock,
    private readonly leaseMs = HOLD_LEASE_MS,
  ) {}

  /** An earlier pause's timer cannot be called off, and would end the next pause early. */
  async awaitEarlierTimer(at: Pod): Promise<void> {
    for (const [key, firesAt] of timers) if (firesAt <= this.clock.now()) timers.delete(key);
    const firesAt = timers.get(this.timerKey(at));
    if (firesAt) await this.clock.sleep(firesAt - this.clock.now());
  }

  /** False if this HAProxy is too old. */
  async start(at: Pod): Promise<boolean> {
    const { port, frontend } = this.target;
    const { frontends, version } = await this.read(at);
    if (!canPause(version)) return false;
    if (frontends.length === 0) throw new Error(`${nameOf(at)} has no frontend ${frontend ?? 'in TCP mode'}`);
    const open = frontends.filter(({ limit }) => limit > 0);
    if (open.length === 0) return true;
    const save = open.flatMap(({ variable, limit }) => [
      ['set', 'var', variable, `int(${limit})`],
      ['get', 'var', variable],
    ]);
    const saved = await run(at, port, EXPERIMENTAL, ...save);
    if (!valueIn(saved)) throw new Error(`${nameOf(at)} did not set a variable: ${excerpt(saved)}`);

    // The commands that end the pause are sent with it, so HAProxy runs them even if the agent dies.
    const timer = [['wait', `${this.leaseMs}ms`], ...open.flatMap((one) => reopen(one, one.limit))];
    const { answer } = await begin(
      at,
      port,
      EXPERIMENTAL,
      ['set', 'timeout', 'cli', Math.ceil((2 * this.leaseMs) / 1000)],
      ...open.map((one) => setLimit(one, 0)),
      ['show', 'cli', 'level'],
      ...timer,
    );
    timers.set(this.timerKey(at), this.clock.now() + this.leaseMs + MARGIN_MS);
    if (!answer.startsWith('admin')) throw new Error(`${nameOf(at)} did not pause new connections: ${excerpt(answer)}`);
    return true;
  }

  /** A frontend that someone else has closed has no saved limit, and stays closed. */
  async end(at: Pod): Promise<void> {
    const { port } = this.target;
    for (const frontend of (await this.read(at)).frontends.filter(({ limit }) => limit === 0)) {
      const limit = valueIn(await run(at, port, EXPERIMENTAL, ['get', 'var', frontend.variable]));
      const answer = limit ? await run(at, port, EXPERIMENTAL, ...reopen(frontend, limit)) : '';
      if (answer.trim()) throw new Error(`${nameOf(at)} did not reopen ${frontend.name}: ${excerpt(answer)}`);
    }
  }

  private async read(at: Pod): Promise<{ frontends: Frontend[]; version: string }> {
    const { port, backend, frontend } = this.target;
    const answer = await run(at, port, ['show', 'version'], SHOW_SECTIONS);
    const sections = parseSections(answer);
    const own = sections?.backends.find(({ name }) => name === backend);
    if (!sections || !own) throw new Error(`${nameOf(at)} gave no figures for ${backend}: ${excerpt(answer)}`);
    // HAProxy does not tell which frontends lead to a backend. Only a `listen` section, which is both, leaves no doubt.
    const listens = sections.frontends.filter(({ id }) => id === own.id);
    const isListen = ({ id }: Section): boolean => sections.backends.some((other) => other.id === id);
    const possible = listens.length > 0 ? listens : sections.frontends.filter((one) => one.isTcp && !isListen(one));
    const chosen = frontend ? sections.frontends.filter(({ name }) => name === frontend) : possible;
    return {
      frontends: chosen.map((one) => ({ ...one, variable: `proc.dbops_maxconn_${own.id}_${one.id}` })),
      version: answer.split('\n', 1).join(),
    };
  }

  private timerKey(at: Pod): string {
    return `${at.metadata?.uid}/${this.target.backend}`;
  }
}

const setLimit = ({ name }: Frontend, limit: number): Command => ['set', 'maxconn', 'frontend', name, limit];

const reopen = (frontend: Frontend, limit: number): Command[] => [
  setLimit(frontend, limit),
  ['set', 'var', frontend.variable, 'int(0)'],
];
