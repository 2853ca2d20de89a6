// A backend that uses one server at a time: the first that is up, with those marked `backup` last.
import type { Clock } from '../../../shared/clock.js';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { Backend, Proxy } from '../../core/model/proxy.js';
import { AcceptPause } from './accept-pause.js';
import { readServers, showLoad, type HaproxyTarget } from './queries.js';
import { excerpt, run } from './runtime.js';
import { parseBackups, serversOf, type HaproxyServer } from './servers.js';

const isUsable = ({ up, excluded }: HaproxyServer): boolean => up && !excluded;

export class SingleWriter implements NonNullable<Proxy['singleWriter']> {
  private readonly pause: AcceptPause;

  constructor(
    private readonly target: HaproxyTarget & { frontend?: string },
    clock: Clock,
  ) {
    this.pause = new AcceptPause(target, clock);
  }

  async wouldMove(at: Pod, verb: 'exclude' | 'include', backend: Backend): Promise<boolean> {
    // The place of a pod that a scale has removed is included too, and must not become the writer.
    if (verb === 'include' && backend.ip === undefined) return false;
    const servers = await this.inOrder(at);
    const own = serversOf(backend, servers);
    // Until HAProxy has the pod's address, the order to include it fails.
    const returns = (server: HaproxyServer): boolean =>
      verb === 'include' && own.includes(server) && server.drained && server.address !== undefined;
    const first = servers.find((server) => isUsable(server) || returns(server));
    return first !== undefined && own.includes(first);
  }

  prepare(at: Pod): Promise<void> {
    return this.pause.awaitEarlierTimer(at);
  }

  async suspend(at: Pod): Promise<void> {
    await this.pause.start(at);
  }

  async closeOthers(at: Pod, included: Backend[]): Promise<void> {
    const servers = await this.inOrder(at);
    const path = ({ name }: HaproxyServer): string => `${this.target.backend}/${name}`;
    // Left to its checks, it would come up later, while clients still write to another.
    const rising = included
      .filter(({ ip }) => ip !== undefined)
      .flatMap((backend) => serversOf(backend, servers))
      .filter(({ up, excluded }) => !up && !excluded);
    const writer = servers.find((server) => isUsable(server) || rising.includes(server));
    if (!writer) return;
    const answer = await run(
      at,
      this.target.port,
      ...rising.map((server) => ['set', 'server', path(server), 'health', 'up']),
      ...servers
        .filter((server) => server !== writer)
        .map((server) => ['shutdown', 'sessions', 'server', path(server)]),
    );
    if (answer.trim()) throw new Error(`${nameOf(at)} did not move its clients to ${writer.name}: ${excerpt(answer)}`);
  }

  resume(at: Pod): Promise<void> {
    return this.pause.end(at);
  }

  private async inOrder(at: Pod): Promise<HaproxyServer[]> {
    const { servers } = await readServers(at, this.target);
    const backups = servers[0]
      ? (parseBackups(await run(at, this.target.port, showLoad(servers[0].backendId))) ?? [])
      : [];
    return servers.sort((a, b) => Number(backups.includes(a.name)) - Number(backups.includes(b.name)));
  }
}
