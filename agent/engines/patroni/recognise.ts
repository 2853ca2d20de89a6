import { DbopsError } from '../../../shared/errors.js';
import { port as portNumber } from '../../../shared/policy/values.js';
import { nameOf } from '../../../shared/statefulset.js';
import { passwordLogin } from '../../net/login.js';
import { tlsFrom, type Tls } from '../../net/tls.js';
import { caBeside } from '../connection.js';
import type { EngineKind, Candidate } from '../kind.js';
import type { ContainerSpec } from '../../cluster/container-spec.js';
import { firstOf, fromPolicy, secretsOf } from '../../cluster/credential.js';
import { probesOf } from '../signs.js';
import { readConfiguration, type Configuration } from './configuration.js';
import { endpointOf } from './endpoint.js';

const DEFAULT_PORT = 8008;
const HEALTH_PATH = /^\/(patroni|readiness|liveness|health)\b/;

export const patroni: EngineKind<'patroni'> = {
  // Port 5432 and pg_isready are no signs: plain PostgreSQL and repmgr have them too.
  signs: {
    image: /(^|-)(spilo|patroni)(-|$)/,
    command: /(^|[\s;&]|bin\/)patroni(\s|$)/,
    probe: /^\/patroni$|patronictl/,
    env: /^(PATRONI|SPILO)_/,
    ports: [DEFAULT_PORT],
  },
  clients: {
    unheldHandOver: { effect: 'errors', reason: 'connections are closed and refused for the seconds of a switchover' },
    gainsFromProxy: true,
  },

  async recognise(candidate) {
    const { set, spec, policy, access } = candidate;
    const configuration = await readConfiguration(spec);
    const { port, source } = findPort(candidate, configuration);
    const tls = findTls(candidate, configuration);
    const username =
      fromPolicy(access, policy.auth?.username) ??
      firstOf(spec.credential('PATRONI_RESTAPI_USERNAME'), configuration.login('username'));
    const password =
      fromPolicy(access, policy.auth?.password) ??
      firstOf(spec.credential('PATRONI_RESTAPI_PASSWORD'), configuration.login('password'));
    const { previousPassword } = policy;
    const login = passwordLogin(access, `patroni/${nameOf(set)}`, { username, password, previousPassword });
    const usesRaft = !!configuration.raft || !!spec.container.env?.some(({ name }) => name.startsWith('PATRONI_RAFT_'));
    return {
      found: `Patroni on port ${port}${tls ? ' with TLS' : ''}, ${source}`,
      ports: [port],
      endpoint: { ...endpointOf(spec, configuration), primaryCheck: { port, path: '/primary', tls: !!tls } },
      needs: { secrets: secretsOf(tls, login), exec: false },
      logins: [login],
      async open() {
        const { PatroniEngine } = await import('./engine.js');
        return new PatroniEngine({ port, tls, login, usesRaft }, policy, access);
      },
    };
  },
};

function findPort({ set, spec, policy }: Candidate<'patroni'>, { restapi }: Configuration) {
  const listenPort = (address?: string) => address?.replace(/.*:/, '');
  const probed = healthProbe(spec)?.port;
  const clues: [string | number | undefined, string][] = [
    [policy.port, 'the policy'],
    [listenPort(spec.env('PATRONI_RESTAPI_LISTEN')), 'PATRONI_RESTAPI_LISTEN'],
    [listenPort(restapi?.listen), 'its configuration'],
    [spec.env('APIPORT'), 'APIPORT'],
    [typeof probed === 'string' ? spec.port(probed) : probed, "the container's probe"],
    [spec.port('patroni', 'restapi'), "the container's ports"],
  ];
  const [value, clue] = clues.find(([found]) => found !== undefined) ?? [];
  if (clue === undefined) return { port: DEFAULT_PORT, source: 'its default' };
  const port = portNumber.safeParse(Number(value)).data;
  if (port) return { port, source: `from ${clue}` };
  throw new DbopsError(
    'refused',
    `${nameOf(set)} runs Patroni, but ${clue} gives no valid port for its REST API.`,
    'Give it in the policy: engine: {type: patroni, port: 8008}.',
  );
}

const healthProbe = (spec: ContainerSpec) =>
  probesOf(spec.container).find(({ httpGet }) => HEALTH_PATH.test(httpGet?.path ?? ''))?.httpGet;

function findTls({ spec, policy, access }: Candidate<'patroni'>, { restapi, ctl }: Configuration): Tls | undefined {
  const certfile =
    spec.env('PATRONI_RESTAPI_CERTFILE') ?? restapi?.certfile ?? spec.env('SSL_RESTAPI_CERTIFICATE_FILE');
  const inline = spec.container.env?.some(({ name }) => name === 'SSL_RESTAPI_CERTIFICATE');
  if (!(policy.tls ?? (certfile || inline || healthProbe(spec)?.scheme === 'HTTPS'))) return undefined;

  const file = (...paths: (string | undefined)[]) => firstOf(...paths.map((path) => spec.file(path)));
  const ca =
    file(spec.env('PATRONI_CTL_CACERT'), ctl?.cacert, spec.env('PATRONI_RESTAPI_CAFILE'), restapi?.cafile) ??
    firstOf(spec.credential('SSL_RESTAPI_CA'), file(caBeside(certfile)));
  // Patroni checks any certificate that it is shown, so none is sent unless it asks.
  const asks = /^(optional|required)$/.test(spec.env('PATRONI_RESTAPI_VERIFY_CLIENT') ?? restapi?.verify_client ?? '');
  const keyfile = spec.env('PATRONI_RESTAPI_KEYFILE') ?? restapi?.keyfile ?? spec.env('SSL_RESTAPI_PRIVATE_KEY_FILE');
  const client = asks && {
    cert: file(spec.env('PATRONI_CTL_CERTFILE') ?? ctl?.certfile ?? certfile),
    key: file(spec.env('PATRONI_CTL_KEYFILE') ?? ctl?.keyfile ?? keyfile),
  };
  return tlsFrom(access, policy.tls || undefined, { ca, ...client });
}
