// A PgBouncer for Patroni, which dbops pauses around a switchover.
import { DbopsError } from '../../shared/errors.js';
import type { Pod, Service } from '../../shared/kube/api.js';
import { isKeptByDatabase, selectsAny } from '../../shared/set-services.js';
import { nameOf } from '../../shared/statefulset.js';
import { primaryRouter } from './primary-router.js';
import { flow, lines } from './text.js';
import { header, proxyManifest, referenceTo, secretVariable, type ProxyRequest } from './workload.js';

const IMAGE = 'ghcr.io/cloudnative-pg/pgbouncer:1.24.1';
const PORT = 6432;
const FOLDER = '/etc/pgbouncer';
export const PROBE = 'dbops_probe';

const CONSOLE = `console() { psql --host=/run/pgbouncer --port=${PORT} --username=pgbouncer --csv --tuples-only --command="$1"; }`;

const START = `\
entry() { printf '"%s" "%s"\\n' "$1" "$(printf %s "$2" | sed 's/"/""/g')"; }
umask 077
{ entry "$LOOKUP_USER" "$LOOKUP_PASSWORD"; entry "$ADMIN_USER" "$ADMIN_PASSWORD"; } | uniq >/run/pgbouncer/users.txt
exec pgbouncer /etc/pgbouncer/pgbouncer.ini`;

const WATCHDOG = `\
# PgBouncer never ends a pause by itself. This ends one, whoever began it, after PAUSE_LIMIT seconds with no sign of
# life from dbops. While dbops holds requests, it sends a command every 2 seconds on a connection named dbops-hold.
${CONSOLE}
trap exit INT TERM
since= seen=
while :; do
  sleep 2 & wait
  # The last two columns are "paused" and "disabled".
  paused=$(console 'SHOW DATABASES' | sed -n 's/,.*,1,[01]$//p')
  [ -n "$paused" ] || { since=; continue; }
  # The times at which that connection was opened and last used.
  signs=$(console 'SHOW CLIENTS' | grep dbops-hold | grep -o ' [0-9][0-9]:[0-9][0-9]:[0-9][0-9]')
  [ "$signs" = "$seen" ] || since=
  seen=$signs
  [ $(($(date +%s) - \${since:=$(date +%s)})) -ge "$PAUSE_LIMIT" ] || continue
  for database in $paused; do console "RESUME \\"$database\\""; done
  since=
done`;

const STOP = `\
# Once the Service has dropped this pod, each connection is closed between two transactions, so that its pool opens another.
${CONSOLE}
sleep 2
console "SET client_idle_timeout = '0.01'"
while console 'SHOW CLIENTS' | cut -d, -f3 | grep -qvx -e pgbouncer -e ${PROBE}; do sleep 1; done
touch /run/pgbouncer/idle`;

const UNTIL_IDLE = 'until test -e /run/pgbouncer/idle; do sleep 1; done';

const isPrimaryLabel = ([key, value]: [string, string]): boolean =>
  /role$/.test(key) && /^(master|primary)$/.test(value);

/** The Service that follows the primary. Where there is none, and Patroni labels its pods, one is added. */
function primaryService(request: ProxyRequest, services: Service[], pods: Pod[]) {
  const { set, endpoint, name } = request;
  const existing = services.find((service) => {
    const followsRole = Object.entries(service.spec?.selector ?? {}).some(isPrimaryLabel) && selectsAny(service, pods);
    return service.spec?.ports?.length && (followsRole || isKeptByDatabase(service, set));
  });
  if (existing) {
    const ports = existing.spec?.ports ?? [];
    const { port } = ports.find((each) => [each.port, each.targetPort].includes(endpoint.port)) ?? ports[0] ?? endpoint;
    return { route: { host: nameOf(existing), port } };
  }
  const role = pods.flatMap(({ metadata }) => Object.entries(metadata?.labels ?? {})).find(isPrimaryLabel);
  if (!role) {
    throw new DbopsError(
      'refused',
      `No Service leads to the primary of ${nameOf(set)}, and no pod is labelled as the primary, so PgBouncer could not find it.`,
      'Wait until Patroni has a primary. If it keeps its state outside Kubernetes, have an on_role_change callback label the pod role=primary.',
    );
  }
  const text = `# The primary, by the label that Patroni gives it.
${header('Service', 'v1', `${name}-main`, request)}
spec:
  selector: ${flow({ ...set.spec?.selector.matchLabels, [role[0]]: role[1] })}
  ports:
    - {name: postgresql, port: ${endpoint.port}}`;
  return { route: { host: `${name}-main`, port: endpoint.port }, text };
}

function loginFor(purpose: string, request: ProxyRequest) {
  const { username = 'postgres', password } = request.endpoint.logins.find((login) => login.purpose === purpose) ?? {};
  return { username, password: referenceTo(`the password of user ${username}`, password, request) };
}

export function pgbouncerForPatroni(request: ProxyRequest, services: Service[], pods: Pod[]): string {
  const { name, port, endpoint } = request;
  const { tls } = endpoint;
  const service = primaryService(request, services, pods);
  const router = primaryRouter(request, services, service.route, FOLDER);
  const { host, port: serverPort } = (router ?? service).route;
  const route = `host=${host} port=${serverPort}`;
  const [admin, lookup] = [loginFor('check', request), loginFor('user-lookup', request)];
  const settings = lines(
    '[databases]',
    `* = ${route}`,
    '; Never paused: dbops asks through it whether the route leads to the new primary yet.',
    `${PROBE} = ${route} dbname=postgres pool_size=1`,
    '',
    '[pgbouncer]',
    'listen_addr = *',
    `listen_port = ${PORT}`,
    'unix_socket_dir = /run/pgbouncer',
    'max_client_conn = 1000',
    "; Users and their passwords are PostgreSQL's own. For a user with a SCRAM password, md5 means SCRAM.",
    tls ? 'auth_type = hba\nauth_hba_file = /etc/pgbouncer/hba.conf' : 'auth_type = md5',
    'auth_file = /run/pgbouncer/users.txt',
    `auth_user = ${lookup.username}`,
    `admin_users = ${admin.username}`,
    '; In session mode a pause would have to wait for every client to leave.',
    'pool_mode = transaction',
    'ignore_startup_parameters = extra_float_digits',
    "; The probe's first try often comes too early, and by default the next is 15 seconds later.",
    'server_login_retry = 0.1',
    'log_connections = 0',
    'log_disconnections = 0',
    tls && 'client_tls_sslmode = allow\nclient_tls_cert_file = /tls/server.crt\nclient_tls_key_file = /tls/server.key',
    // PgBouncer would look for a default file that an image may lack.
    tls && `client_tls_ca_file = /tls/${tls.ca ? 'ca' : 'server'}.crt`,
    tls?.ca
      ? 'server_tls_sslmode = verify-ca\nserver_tls_ca_file = /tls/ca.crt'
      : `server_tls_sslmode = ${tls ? 'require' : 'prefer'}`,
  );
  const access = lines(
    '# Clients need TLS. dbops reaches the console and the probe by IP, which no certificate names.',
    ...['0.0.0.0/0', '::/0'].flatMap((from) => [
      `hostssl all all ${from} md5`,
      `host "pgbouncer",${PROBE} "${admin.username}" ${from} md5`,
    ]),
  );
  const variables = (prefix: string, { username, password }: typeof admin): string[] => [
    `- ${flow({ name: `${prefix}_USER`, value: username })}`,
    secretVariable(`${prefix}_PASSWORD`, password),
  ];
  return proxyManifest(request, {
    about: lines(
      `Clients reach the primary at ${name}:${port}, with their PostgreSQL logins.`,
      "It pools by transaction, so a session's state, such as SET, LISTEN and advisory locks, does not last.",
      tls &&
        `It shows clients the database's certificate, so that must name the Service ${name} too. Restart it after a renewal.`,
    ),
    files: {
      'pgbouncer.ini': settings,
      ...(tls && { 'hba.conf': access }),
      ...router?.files,
      'start.sh': START,
      'watchdog.sh': WATCHDOG,
      'stop.sh': STOP,
    },
    folder: FOLDER,
    scratch: '/run/pgbouncer',
    tlsFiles: {
      ...(tls && {
        'server.crt': referenceTo('the certificate', tls.cert, request),
        'server.key': referenceTo("the certificate's key", tls.key, request),
      }),
      ...(tls?.ca && { 'ca.crt': tls.ca }),
    },
    // One user for all containers: it may use the console over the socket with no password.
    user: 65534,
    clientPort: PORT,
    agentPort: PORT,
    others: service.text ? [service.text] : [],
    containers: [
      {
        name: 'pgbouncer',
        image: request.image ?? IMAGE,
        command: ['sh', '/etc/pgbouncer/start.sh'],
        env: [...variables('ADMIN', admin), ...variables('LOOKUP', lookup)],
        preStop: {
          why: 'A node drain takes proxies too. This one serves until its clients have moved to another.',
          line: UNTIL_IDLE,
        },
      },
      {
        name: 'watchdog',
        // It needs psql, and the cluster can pull this image already.
        image: endpoint.image ?? 'postgres:17-alpine',
        command: ['sh', '/etc/pgbouncer/watchdog.sh'],
        env: [
          "# Below your clients' time-outs. A hand-over may take longer, as long as the agent is alive.",
          '- {name: PAUSE_LIMIT, value: "8"}',
        ],
        preStop: { why: 'Moves the clients to another pod.', line: 'sh /etc/pgbouncer/stop.sh' },
      },
      ...(router
        ? [{ ...router.container, preStop: { why: 'PgBouncer needs it until then.', line: UNTIL_IDLE } }]
        : []),
    ],
  });
}
