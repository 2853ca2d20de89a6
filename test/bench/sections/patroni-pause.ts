import type { Namespace } from '../../support/namespace.js';
import { deployPatroni, PATRONI_POLICY, patroniServing, startSqlWriters } from '../../support/postgres.js';
import { atMost, spread, type Section } from '../section.js';

const ROUTER = 'host=127.0.0.1 port=5433';

/** The slowest write of each switchover. */
async function pauses(ns: Namespace, count: number) {
  const slowest: number[] = [];
  while (slowest.length < count) {
    await patroniServing(ns);
    const clients = await startSqlWriters(ns);
    await ns.dbops(['switchover', 'postgres', '--policy', PATRONI_POLICY]);
    const { failed, lost, slowestMs } = await clients.stop();
    if (failed.length + lost > 0) throw new Error(`${lost} writes were lost, and these failed: ${failed.join('; ')}`);
    slowest.push(slowestMs);
  }
  return slowest;
}

async function routeThroughService(ns: Namespace) {
  const settings: string = (await ns.get('configmaps/pgbouncer')).data['pgbouncer.ini'];
  if (!settings.includes(ROUTER)) throw new Error(`The example's PgBouncer no longer has ${ROUTER}`);
  await ns.patch('configmaps/pgbouncer', { data: { 'pgbouncer.ini': settings.replaceAll(ROUTER, 'host=postgres') } });
  await ns.kubectl('rollout restart deployment/pgbouncer');
  await ns.kubectl('rollout status deployment/pgbouncer');
  await ns.ready('app=pgbouncer', 2);
}

export const patroniPause: Section = {
  about: "a switchover's pause behind the generated PgBouncer, and behind one that uses the primary's Service",
  count: { of: 'switchovers each way', default: 20 },
  async run(ns, count) {
    await deployPatroni(ns, { proxies: 2 });
    const generated = await pauses(ns, count);
    await routeThroughService(ns);
    return [
      { what: 'generated', measured: spread(generated, 'ms'), target: atMost(Math.max(...generated), 2000, 'ms') },
      { what: 'through the Service', measured: spread(await pauses(ns, count), 'ms') },
    ];
  },
};
