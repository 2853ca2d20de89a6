import { commandLine } from '../../../shared/pods.js';
import { nameOf, replicasOf } from '../../../shared/statefulset.js';
import type { ContainerSpec } from '../../cluster/container-spec.js';
import { firstOf, literal } from '../../cluster/credential.js';
import { blocker } from '../../core/safety/checks.js';
import { connectionOf, downgradeRule, portIn, settingIn } from '../connection.js';
import { NOT_RECOGNISED, type EngineKind } from '../kind.js';
import { imageName } from '../signs.js';
import { limitsOf } from './limits.js';

const VARIABLES = /^(MARIADB_GALERA_\w+|XTRABACKUP_PASSWORD|WSREP_\w+)$/;
const GALERA_PORT = 4567;

export const galera: EngineKind<'galera'> = {
  signs: {
    image: /^(mariadb(-galera)?|galera|percona-xtradb-cluster)$/,
    command: /--wsrep[-_]|(^|[\s/])(mariadbd|mysqld)(\s|$)/,
    probe: /wsrep|clustercheck/,
    env: VARIABLES,
    ports: [GALERA_PORT, 4568],
  },
  optional: true,
  clients: {
    unheldHandOver: { effect: 'closed-connections', reason: 'each connection to the old writer is closed' },
    gainsFromProxy: false,
  },

  async recognise(candidate) {
    const { set, spec, auto } = candidate;
    const files = await Promise.all(['my.cnf', 'galera.cnf', 'node.cnf'].map((key) => spec.configKey(key)));
    // MySQL takes a dash and an underscore for the same.
    const config = files.join('\n').replace(/^[ \t]*[\w-]+/gm, (key) => key.replaceAll('-', '_'));
    const option = (key: string) => spec.flag(key.replaceAll('_', '[-_]')) ?? settingIn(config, key);
    if (auto && !isGalera(spec) && option('wsrep_cluster_address') === undefined) return NOT_RECOGNISED;

    const bitnamiTls = spec.enabled('MARIADB_ENABLE_TLS');
    const ca = spec.file(bitnamiTls ? spec.env('MARIADB_TLS_CA_FILE') : option('ssl_ca'));
    const needsTls = /^(|1|on|true)$/i.test(option('require_secure_transport') ?? 'off');
    const { connection, found } = connectionOf(candidate, 'Galera', {
      port: portIn(option('port'), spec.env('MARIADB_PORT_NUMBER')) ?? spec.port('mysql', 'mariadb') ?? 3306,
      username: firstOf(spec.credential('MARIADB_ROOT_USER'), literal('root')),
      password: spec.credential('MARIADB_ROOT_PASSWORD', 'MYSQL_ROOT_PASSWORD'),
      tls: needsTls ? { ca } : undefined,
    });
    const address = option('wsrep_cluster_address');
    const bootstrap = bootstrapSetting(spec, address);
    const limits = limitsOf(nameOf(set), bootstrap, spec.env('MARIADB_GALERA_CLUSTER_ADDRESS') ?? address);
    const message = `The template of ${nameOf(set)} has ${bootstrap}, so a pod that restarts would found a second cluster.`;
    return {
      ...found,
      refusal:
        bootstrap && replicasOf(set) > 1
          ? blocker('bootstrap', message, 'Take that out of the template, and roll the result.')
          : undefined,
      downgrades: downgradeRule(candidate, 'Galera', 'minor'),
      open: async () => new (await import('./engine.js')).GaleraEngine(connection, limits),
    };
  },
};

/** A plain MariaDB or MySQL has the same image and command. */
const isGalera = ({ container }: ContainerSpec): boolean =>
  /galera|xtradb-cluster/.test(imageName(container)) ||
  /wsrep/.test(commandLine(container)) ||
  (container.env ?? []).some(({ name }) => VARIABLES.test(name)) ||
  (container.ports ?? []).some(({ containerPort }) => containerPort === GALERA_PORT);

/** What makes a server start a cluster of its own. A script that passes the flag is taken to know when. */
function bootstrapSetting(spec: ContainerSpec, address: string | undefined): string | undefined {
  const { command = [], args = [] } = spec.container;
  const variable = 'MARIADB_GALERA_CLUSTER_BOOTSTRAP';
  const isExported = new RegExp(`^\\s*export ${variable}=["']?(yes|true|1)`, 'm').test(
    [...command, ...args].join('\n'),
  );
  if (isExported || spec.enabled(variable)) return `${variable}=yes`;
  if ([...command, ...args].some((word) => /^--wsrep[-_]new[-_]cluster$/.test(word))) return '--wsrep-new-cluster';
  // Bitnami's configuration file has the empty address, and its start script fills that in from the variable.
  const given =
    spec.env('MARIADB_GALERA_CLUSTER_ADDRESS') ?? (command.some((word) => /sh$/.test(word)) ? undefined : address);
  return given === 'gcomm://' ? 'the empty cluster address gcomm://' : undefined;
}
