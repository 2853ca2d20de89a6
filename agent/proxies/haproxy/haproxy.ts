import { systemClock, type Clock } from '../../../shared/clock.js';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { ProxyKind, ProxyPolicyOf } from '../kind.js';
import type { Backend, BackendState, Proxy, ProxyState } from '../../core/model/proxy.js';
import { serviceAt } from '../../../shared/pod-services.js';
import { ipsOf, isUpInOneFamily, serviceIpsOf } from '../addresses.js';
import { AcceptPause } from './accept-pause.js';
import { CheckHistory } from './check-history.js';
import { explain } from './explain.js';
import { Hold, valueIn } from './hold.js';
import { readLoad, readServers, showLoad } from './queries.js';
import { excerpt, run, type Command } from './runtime.js';
import { namedPod, serversOf, type HaproxyServer } from './servers.js';
import { SingleWriter } from './single-writer.js';

export const haproxy: ProxyKind<'haproxy'> = {
  open: (policy) => new Haproxy(policy),
  secrets: () => [],
  harmless: () => true,
};

/** Excludes with `drain`, so health checks go on, and a server in `maint` is known to be someone else's doing. */
export class Haproxy implements Proxy {
  readonly holding?: Hold;
  readonly switching?: Proxy['switching'];
  readonly singleWriter?: SingleWriter;
  /** Servers have been seen at pods' own IPs, not behind a Service each, so any other address is stale. */
  private usesPodIps = false;
  /** The backend's number as last seen, so that one connection can ask for everything. A reload may change it. */
  private readonly backendIds = new WeakMap<Pod, number | undefined>();
  private readonly checks = new CheckHistory();

  constructor(
    private readonly policy: ProxyPolicyOf<'haproxy'>,
    clock: Clock = systemClock,
  ) {
    if (policy.holdVariable) this.holding = new Hold(policy, policy.holdVariable, clock);
    if (policy.singleWriter) this.singleWriter = new SingleWriter(policy, clock);
    if (policy.routes !== 'leader') return;
    const pause = new AcceptPause(policy, clock);
    this.switching = {
      prepare: (at) => pause.awaitEarlierTimer(at),
      suspend: async (at, leader) => {
        const paused = await pause.start(at);
        if (paused) await this.endSessions(at, leader);
        return paused;
      },
      resume: async (at, leader) => {
        try {
          if (leader) await this.routeTo(at, leader);
        } finally {
          await pause.end(at);
        }
      },
    };
  }

  async observe(at: Pod, backends: Backend[]): Promise<ProxyState> {
    const variable = this.policy.holdVariable;
    const lastBackendId = this.backendIds.get(at);
    this.backendIds.delete(at);
    const asked = [
      ...(variable ? [['get', 'var', variable]] : []),
      ...(lastBackendId === undefined ? [] : [showLoad(lastBackendId)]),
    ];
    const { servers, answer } = await readServers(at, this.policy, ['show', 'cli', 'level'], ...asked);
    if (/^(user|operator)\n/.test(answer)) throw new Error(`the runtime socket of ${nameOf(at)} needs "level admin"`);
    const value = valueIn(answer);
    if (variable && value === undefined) {
      throw new Error(`${nameOf(at)} has no variable ${variable}; declare it with "set-var ${variable} int(0)"`);
    }
    const backendId = servers[0]?.backendId;
    this.backendIds.set(at, backendId);
    const load = await readLoad(at, this.policy, servers, lastBackendId === backendId ? answer : undefined);
    const podIps = new Set(backends.flatMap(ipsOf));
    this.usesPodIps ||= servers.some(({ address }) => address && podIps.has(address));
    const states = backends.flatMap((backend): [string, BackendState][] => {
      const own = serversOf(backend, servers);
      if (own.length === 0) return [];
      for (const server of own) this.checks.note(at, server, backend);
      const isCurrent = (server: HaproxyServer): boolean => this.isCurrent(server, backend);
      const state = {
        excluded: own.every(({ excluded }) => excluded),
        up: isUpInOneFamily(own, (server) => server.up && isCurrent(server)),
        inFlight: own.reduce((sum, { name }) => sum + (load.get(name) ?? 0), 0),
      };
      const rising = own.some((server) => this.mayMarkUp(at, server, backend)) && { rising: true };
      return [[backend.name, { ...state, ...rising, ...explain(this.policy, own, state, isCurrent) }]];
    });
    const listed = new Set(states.map(([name]) => name));
    const isUnlisted = backends.some(({ name, ip }) => ip && !listed.has(name));
    const listsOthers = servers.some(({ address, host }) => (address ? !podIps.has(address) : host && isUnlisted));
    return { backends: Object.fromEntries(states), held: value === 1, listsOthers };
  }

  close(): void {
    this.holding?.close();
  }

  readonly routing = {
    exclude: async (at: Pod, backend: Backend): Promise<void> => {
      // `drain` would end a `maint`.
      const open = (servers: HaproxyServer[]) =>
        serversOf(backend, servers).filter(({ maint, drained }) => !maint && !drained);
      const commands = open((await readServers(at, this.policy)).servers).map((server) =>
        this.set(server, 'state', 'drain'),
      );
      if (commands.length === 0) return;
      const { servers, answer } = await readServers(at, this.policy, ...commands);
      if (open(servers).length > 0) throw new Error(`${nameOf(at)} did not drain ${backend.name}: ${excerpt(answer)}`);
    },

    cut: async (at: Pod, backend: Backend): Promise<void> => {
      const commands = serversOf(backend, (await readServers(at, this.policy)).servers)
        .filter(({ excluded }) => excluded)
        // Marked down, it also loses the sticky sessions that a drain lets through.
        .flatMap((server) => [...this.markDown(server), this.shutDownSessions(server)]);
      if (commands.length === 0) return;
      const answer = await run(at, this.policy.port, ...commands);
      if (answer.trim())
        throw new Error(`${nameOf(at)} did not end the sessions of ${backend.name}: ${excerpt(answer)}`);
    },

    include: async (at: Pod, backend: Backend, ...formerIps: string[]): Promise<void> => {
      const [formerIp] = formerIps;
      const { servers: before } = await readServers(at, this.policy);
      const own = serversOf(backend, before);
      // A drain stays with its slot, and would catch the next pod that DNS puts there.
      const vacated = before.filter(
        (server) =>
          !own.includes(server) &&
          (server.address === undefined || formerIps.includes(server.address)) &&
          !serviceAt(backend.services, server.address, server.host)?.addresses.length &&
          !namedPod({ ...server, name: server.host ? '' : server.name }, backend.name),
      );
      // With no health check, nothing else keeps requests from an old slot's dead address.
      const stale = [...own, ...vacated.filter(({ address, checked }) => address && !checked)].find(
        (server) => server.drained && backend.ip && !this.isCurrent(server, backend, formerIps),
      );
      if (stale) {
        throw new Error(
          `${nameOf(at)} has ${stale.address ?? 'no address'} for ${backend.name}, not yet ${backend.ip}`,
        );
      }
      const isTrusted = (server: HaproxyServer): boolean =>
        formerIp === backend.ip || this.checks.hasPassedFor(at, server, backend);
      const mine = [...own, ...vacated].filter(({ drained, maint }) => drained && !maint);
      const unchecked = mine.filter((server) => !isTrusted(server));
      const commands = [
        ...unchecked.flatMap((server) => this.markDown(server)),
        ...mine.map((server) => this.set(server, 'state', 'ready')),
        ...own
          .filter((server) => this.mayMarkUp(at, server, backend))
          .map((server) => this.set(server, 'health', 'up')),
      ];
      if (commands.length > 0) {
        const { servers, answer } = await readServers(at, this.policy, ...commands);
        if (servers.some(({ name, drained }) => drained && mine.some((server) => server.name === name))) {
          throw new Error(`${nameOf(at)} did not include ${backend.name}: ${excerpt(answer)}`);
        }
        for (const server of unchecked) this.checks.startAnew(at, server, backend);
      }
      if (own.some(({ maint }) => maint)) {
        throw new Error(`someone else has put ${backend.name} into maintenance at ${nameOf(at)}, and it stays there`);
      }
    },
  };

  private async endSessions(at: Pod, backend: Backend): Promise<void> {
    const own = serversOf(backend, (await readServers(at, this.policy)).servers);
    if (own.length === 0) throw new Error(`${nameOf(at)} does not list ${backend.name}`);
    const answer = await run(at, this.policy.port, ...own.map((server) => this.shutDownSessions(server)));
    if (answer.trim()) throw new Error(`${nameOf(at)} did not end the sessions of ${backend.name}: ${excerpt(answer)}`);
  }

  /** Anticipates the checks. They go on, so nothing is left to undo. */
  private async routeTo(at: Pod, leader: Backend): Promise<void> {
    const { servers } = await readServers(at, this.policy);
    const own = serversOf(leader, servers);
    const usable = own.filter((server) => server.checked && !server.refused && this.isCurrent(server, leader));
    const others = servers.filter((server) => server.checked && !own.includes(server));
    const commands = [
      ...usable.map((server) => this.set(server, 'health', 'up')),
      // A pause that ran out early may have let connections through to the former leader.
      ...others.flatMap((server) => [...this.markDown(server), this.shutDownSessions(server)]),
    ];
    if (commands.length > 0) await run(at, this.policy.port, ...commands);
  }

  private shutDownSessions(server: HaproxyServer): Command {
    return ['shutdown', 'sessions', 'server', this.path(server)];
  }

  /** UP may be left over from the old pod. Once it is marked down, the server must pass its checks again. */
  private markDown(server: HaproxyServer): Command[] {
    return server.checked && (server.up || server.rising) ? [this.set(server, 'health', 'down')] : [];
  }

  /**
   * One check shows that HAProxy reaches the pod, and dbops has judged its health, so the rest of `rise` adds only time.
   * Where checks pick a writer, the one that passed may be from before the member took its role.
   */
  private mayMarkUp(at: Pod, server: HaproxyServer, backend: Backend): boolean {
    if (this.policy.routes === 'leader' || this.policy.singleWriter) return false;
    return server.rising && this.isCurrent(server, backend) && this.checks.hasPassedFor(at, server, backend);
  }

  private isCurrent({ address }: HaproxyServer, backend: Backend, formerIps: string[] = []): boolean {
    if (backend.ip === undefined || address === undefined) return false;
    const isOwn = [...ipsOf(backend), ...serviceIpsOf(backend)].includes(address);
    return isOwn || (!this.usesPodIps && !formerIps.includes(address));
  }

  private path(server: HaproxyServer): string {
    return `${this.policy.backend}/${server.name}`;
  }

  private set(server: HaproxyServer, ...words: string[]): Command {
    return ['set', 'server', this.path(server), ...words];
  }
}
