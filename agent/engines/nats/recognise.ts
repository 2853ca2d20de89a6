import { nameOf } from '../../../shared/statefulset.js';
import { fromPolicy, secretsOf } from '../../cluster/credential.js';
import { passwordLogin, type PasswordLogin } from '../../net/login.js';
import { tlsFrom, type Tls } from '../../net/tls.js';
import { missingCa, portIn } from '../connection.js';
import type { EngineKind } from '../kind.js';

export interface NatsSettings {
  port: number;
  monitorPort: number;
  isMonitorSecure: boolean;
  /** For whichever port turns out to want it. */
  tls?: Tls;
  /** One with no user is a token, and one with no password is no login at all. */
  logins: PasswordLogin[];
}

/** Where the official chart mounts the certificate of the client port. */
const CHART_CERTIFICATES = '/etc/nats-certs/nats';

export const nats: EngineKind<'nats'> = {
  signs: {
    image: /^nats(-server)?$/,
    command: /(^|[\s/])nats-server(\s|$)/,
    probe: /js-(server|enabled)-only/,
    ports: [6222],
  },
  optional: true,
  cannotScale: {
    reason: "the servers' routes are in their configuration, and streams keep their peers when a server goes",
    remedy:
      'Roll out the new routes before growing. After stopping a server, run `nats server cluster peer-remove` for it.',
  },
  clients: {
    unheldHandOver: { effect: 'errors', reason: 'a publish fails while its stream has no leader' },
    unproxied: {
      effect: 'errors',
      reason:
        "NATS's clients reconnect by themselves, and must publish again what they sent while a stream had no leader",
    },
    gainsFromProxy: false,
  },

  async recognise({ set, spec, policy, access }) {
    const config = (await spec.configKey('nats.conf')) ?? (await spec.configKey('nats-server.conf')) ?? '';
    const setting = (key: string) =>
      new RegExp(`(?:^|[\\s{,])"?${key}"?\\s*[:= ]\\s*"?([^\\s",}]+)`, 'm').exec(config)?.[1];
    const port = policy.port ?? portIn(spec.flag('port')) ?? spec.port('nats', 'client') ?? 4222;
    const securePort = portIn(spec.flag('https_port'), setting('https_port'));
    const monitorPort =
      policy.monitorPort ??
      securePort ??
      portIn(spec.flag('http_port'), setting('http_port')) ??
      spec.port('monitor', 'monitoring') ??
      8222;
    const ca = spec.file(setting('ca_file')) ?? spec.file(`${CHART_CERTIFICATES}/ca.crt`);
    const tls = policy.tls !== false && (policy.tls ?? ca) ? tlsFrom(access, policy.tls, { ca }) : undefined;
    if (!tls && (policy.monitorTls ?? monitorPort === securePort))
      throw missingCa(nameOf(set), "NATS's monitoring port", policy.type);

    const { auth, accounts = [], previousPassword } = policy;
    const servers = `nats/${nameOf(set)}`;
    const password = fromPolicy(access, auth?.password) ?? spec.credential('NATS_SYSTEM_PASSWORD', 'SYSTEM_PASSWORD');
    const username = fromPolicy(access, auth?.username) ?? spec.credential('NATS_SYSTEM_USER', 'SYSTEM_USER');
    const named = [
      ...(password ? [{ username, password }] : []),
      ...accounts.map((account) =>
        'token' in account
          ? { password: fromPolicy(access, account.token) }
          : { username: fromPolicy(access, account.username), password: fromPolicy(access, account.password) },
      ),
    ].map((given, at) => passwordLogin(access, `${servers}/${at}`, { ...given, previousPassword }));
    const logins = [...named, passwordLogin(access, `${servers}/anonymous`, {})];
    const settings: NatsSettings = {
      port,
      monitorPort,
      isMonitorSecure: policy.monitorTls ?? securePort !== undefined,
      tls,
      logins,
    };
    return {
      found: `NATS on port ${port}, monitored on ${monitorPort}${named[0]?.origin ? `, password from ${named[0].origin}` : ''}`,
      ports: [port, monitorPort],
      needs: { secrets: secretsOf(...logins, tls), exec: false },
      logins: named,
      open: async () => new (await import('./engine.js')).NatsEngine(settings),
    };
  },
};
