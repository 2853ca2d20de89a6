import pg from 'pg';
import * as z from 'zod';
import { systemClock, type Clock } from '../../../shared/clock.js';
import { ms } from '../../../shared/duration.js';
import type { Pod } from '../../../shared/kube/api.js';
import { nameOf } from '../../../shared/statefulset.js';
import type { ProxyPolicyOf } from '../kind.js';
import type { Backend, Proxy, ProxyState } from '../../core/model/proxy.js';
import { Renewals } from '../renewals.js';
import { hasSeveralProcesses, visitProcesses } from './processes.js';
import { COMMAND_MS, CONSOLE, PgBouncerErrorReply, QueryTimeout, type Query, type Sessions } from './sessions.js';

/** The watchdog from `generate proxy` leaves a pause alone while a console connection of this name keeps sending commands. */
const HEARTBEAT_NAME = 'dbops-hold';
/** The watchdog's limit. */
const LEASE_MS = 8000;
const SEVERAL_PROCESSES = {
  why: 'several PgBouncer processes share its port (so_reuseport), and there is no sure way to pause and resume them all',
  remedy: 'Run one process in each pod, and more pods.',
};
const PROBE_INTERVAL_MS = 25;
const PROBE = 'SELECT pg_catalog.pg_is_in_recovery() AS standby, pg_catalog.host(pg_catalog.inet_server_addr()) AS ip';

// A bare PAUSE or RESUME, as an empty name would make, acts on the whole process.
const databaseName = z.string().regex(/^[^\0]+$/);
const databasesSchema = z.array(z.object({ name: databaseName, paused: z.coerce.number() })).min(1);
const poolsSchema = z.array(z.object({ database: databaseName }));
const settingsSchema = z.array(z.object({ key: z.string(), value: z.string().nullable() }));
const probeSchema = z.tuple([z.object({ standby: z.boolean(), ip: z.string().nullable() })]);

const sharesPort = (settings: z.infer<typeof settingsSchema>): boolean =>
  settings.some(({ key, value }) => key === 'so_reuseport' && value !== '0');

/**
 * PgBouncer has no control for single servers, so it only holds. It pauses database by database: unlike a pause of the
 * whole process, that shows in every version's SHOW DATABASES, and leaves the probe and other clusters running.
 */
export class PgBouncer implements Proxy {
  readonly holding = {
    prepare: async (at: Pod) => void (await Promise.all([this.checkForSeveralProcesses(at), this.beat(at)])),
    hold: (at: Pod) => this.hold(at),
    release: (at: Pod, leader?: Backend) => this.release(at, leader).finally(() => this.renewals.stop(at)),
  };
  /** By the name of each pod whose set-up has been checked. */
  private readonly checkedPods = new Map<string, { uid?: string; sharesPort: boolean; several?: boolean }>();
  private readonly renewals = new Renewals(LEASE_MS);

  constructor(
    private readonly policy: ProxyPolicyOf<'pgbouncer'>,
    private readonly sessions: Sessions,
    private readonly clock: Clock = systemClock,
  ) {}

  async observe(at: Pod): Promise<ProxyState> {
    const databases = await this.databases(at);
    const held = databases.some(({ paused }) => paused);
    if (!held) await this.checkSetup(at);
    // From 1.23 on, a PgBouncer that is told to stop waits for all clients to disconnect, including dbops.
    if (!held && at.metadata?.deletionTimestamp) this.sessions.closeAt(at);
    const cannotHold = this.checked(at)?.several ? SEVERAL_PROCESSES : undefined;
    return { backends: {}, held, cannotHold, earlierLogins: this.sessions.earlierLogins(at) };
  }

  close(): void {
    this.renewals.stopAll();
    this.sessions.close();
  }

  private async hold(at: Pod): Promise<void> {
    if (this.checked(at)?.several ?? (await this.checkForSeveralProcesses(at))) throw new Error(SEVERAL_PROCESSES.why);
    // Before the pause, so that the watchdog cannot take this one for an earlier one that has run out.
    await this.beat(at);
    this.renewals.start(at, () => this.beat(at));
    const listed = await this.databases(at);
    const names = [...listed.map(({ name }) => name), ...(await this.unlisted(at, listed))];
    const deadline = this.clock.now() + ms(this.policy.pauseTimeout);
    for (const name of names) {
      try {
        // PAUSE answers once every server connection is closed. On a paused database it does the same.
        await this.command(at, `PAUSE ${pg.escapeIdentifier(name)}`, Math.max(100, deadline - this.clock.now()));
      } catch (error) {
        // The pause stays in force after its command has failed, and would only keep clients waiting.
        await this.resume(at, names).catch(() => undefined);
        if (!(error instanceof QueryTimeout)) throw error;
        throw new Error(
          `${nameOf(at)} could not pause ${name} within ${this.policy.pauseTimeout}: ` +
            'a transaction is still open, or a client is connected in session mode',
        );
      }
    }
    this.renewals.throwIfLapsed(at);
  }

  private async beat(at: Pod): Promise<void> {
    await this.sessions.query(at, CONSOLE, 'SHOW VERSION', COMMAND_MS, HEARTBEAT_NAME);
  }

  private checked(at: Pod): { sharesPort: boolean; several?: boolean } | undefined {
    const known = this.checkedPods.get(nameOf(at));
    return known?.uid === at.metadata?.uid ? known : undefined;
  }

  /** True if there are several. It asks anew each time, since a process can be started beside the first. */
  private async checkForSeveralProcesses(at: Pod): Promise<boolean> {
    const known = this.checked(at);
    const shared = known?.sharesPort ?? sharesPort(await this.show(at, 'CONFIG', settingsSchema));
    const several = shared && (await hasSeveralProcesses(this.sessions, at));
    if (known) known.several = several;
    return several;
  }

  private async release(at: Pod, leader?: Backend): Promise<void> {
    const listed = await this.databases(at);
    const paused = listed.filter((database) => database.paused).map(({ name }) => name);
    if (paused.length > 0) await this.awaitRoute(at, leader);
    await this.resume(at, paused);
    const unlisted = await this.unlisted(at, listed);
    await this.resume(at, unlisted);
    // The pause may be in another process: one may have been started since, and an older agent pauses whichever it meets.
    if (!(await this.checkForSeveralProcesses(at))) return;
    await visitProcesses(this.sessions, at, async (query) => {
      const own = databasesSchema.parse(await query('SHOW DATABASES')).filter(({ name }) => this.covers(name));
      const names = [...own.filter((database) => database.paused).map(({ name }) => name), ...unlisted];
      await this.resume(at, names, query);
    });
  }

  /** One that fails does not keep the others paused. */
  private async resume(at: Pod, names: string[], query: Query = (text) => this.command(at, text)): Promise<void> {
    let failure: Error | undefined;
    for (const name of names) {
      await query(`RESUME ${pg.escapeIdentifier(name)}`).catch((error: Error) => {
        if (!(error instanceof PgBouncerErrorReply)) throw error;
        if (!/is not paused|no such database/.test(error.message)) failure ??= error;
      });
    }
    if (failure) throw failure;
  }

  /**
   * A Service follows the primary a moment late. Resumed before that, PgBouncer would reach no server and turn clients
   * away, or reach the old primary and pool read-only connections. Never throws.
   */
  private async awaitRoute(at: Pod, leader?: Backend): Promise<void> {
    const { probe, routeTimeout } = this.policy;
    if (probe === undefined) return leader ? this.clock.sleep(ms(routeTimeout)) : undefined;
    const deadline = this.clock.now() + ms(routeTimeout);
    while (this.clock.now() < deadline) {
      try {
        const [server] = probeSchema.parse(await this.sessions.query(at, probe, PROBE, deadline - this.clock.now()));
        // A standby cluster's leader stays in recovery.
        if (!server.standby || server.ip === leader?.ip) return;
        await this.command(at, `RECONNECT ${pg.escapeIdentifier(probe)}`);
      } catch {
        // There is no route yet.
      }
      await this.clock.sleep(PROBE_INTERVAL_MS);
    }
  }

  /** Checks the admin login and the probe once for each pod. A mistake would otherwise show only during a hand-over. */
  private async checkSetup(at: Pod): Promise<void> {
    if (this.checked(at)) return;
    const settings = await this.show(at, 'CONFIG', settingsSchema);
    const admins = settings.find(({ key }) => key === 'admin_users')?.value?.split(/[\s,]+/);
    if (!admins?.includes(this.sessions.username(at))) {
      throw new Error(`${nameOf(at)} would refuse a PAUSE: the user in auth is not among its admin_users`);
    }
    const { probe } = this.policy;
    if (probe !== undefined) {
      await this.sessions.query(at, probe, PROBE, COMMAND_MS).catch((error: Error) => {
        // Anything else means that the primary is away, which is no fault of the proxy.
        if (!/no such database|authentication failed|does not exist|pg_hba/.test(error.message)) return;
        throw new Error(`the probe database ${probe} cannot be used: ${error.message}`);
      });
    }
    const several = sharesPort(settings) && (await hasSeveralProcesses(this.sessions, at));
    this.checkedPods.set(nameOf(at), { uid: at.metadata?.uid, sharesPort: sharesPort(settings), several });
  }

  /** Those that a hold covers. */
  private async databases(at: Pod): Promise<z.infer<typeof databasesSchema>> {
    return (await this.show(at, 'DATABASES', databasesSchema)).filter(({ name }) => this.covers(name));
  }

  /** A database that a `*` entry made drops out of SHOW DATABASES once it has been idle, even while it is paused. */
  private async unlisted(at: Pod, listed: { name: string }[]): Promise<string[]> {
    const names = this.policy.databases ?? (await this.show(at, 'POOLS', poolsSchema)).map(({ database }) => database);
    return [...new Set(names)].filter((name) => this.covers(name) && !listed.some((other) => other.name === name));
  }

  private covers(name: string): boolean {
    const { databases, probe } = this.policy;
    return databases?.includes(name) ?? (name !== CONSOLE && name !== probe);
  }

  private async show<T>(at: Pod, what: string, schema: z.ZodType<T>): Promise<T> {
    const rows = schema.safeParse(await this.command(at, `SHOW ${what}`));
    if (!rows.success) throw new Error(`${nameOf(at)} did not answer SHOW ${what} as PgBouncer does`);
    return rows.data;
  }

  private command(at: Pod, text: string, timeoutMs = COMMAND_MS): Promise<unknown[]> {
    return this.sessions.query(at, CONSOLE, text, timeoutMs);
  }
}
