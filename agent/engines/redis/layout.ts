import { posix } from 'node:path';
import type { TlsFiles } from '../../net/tls.js';
import type { ContainerSpec } from '../../cluster/container-spec.js';
import type { Credential } from '../../cluster/credential.js';
import { portIn } from '../connection.js';
import { imageName } from '../signs.js';

/** What one container's flags, variables and mounted configuration say. */
export interface Layout {
  port?: number;
  password?: Credential;
  /** Set if it serves TLS only. */
  tls?: TlsFiles;
  asksForCertificate: boolean;
  masterName?: string;
  clustered: boolean;
}

/** Bitnami's variables, for both products. */
const either = (...names: string[]): string[] => names.flatMap((name) => [`REDIS_${name}`, `VALKEY_${name}`]);
const SERVER_PASSWORDS = [...either('PASSWORD', 'MASTER_PASSWORD', 'PRIMARY_PASSWORD'), 'AUTH', 'REDISCLI_AUTH'];

const ROLES = {
  server: { prefix: '', files: ['redis.conf', 'valkey.conf'], ports: ['redis', 'valkey'], passwords: SERVER_PASSWORDS },
  sentinel: {
    prefix: 'SENTINEL_',
    files: ['sentinel.conf'],
    ports: ['sentinel', 'redis-sentinel', 'valkey-sentinel'],
    passwords: ['SENTINELAUTH', 'SENTINEL_PASSWORD', ...either('SENTINEL_PASSWORD'), ...SERVER_PASSWORDS],
  },
};

export async function readLayout(role: keyof typeof ROLES, spec: ContainerSpec): Promise<Layout> {
  const { prefix, files, ports, passwords } = ROLES[role];
  const config = await mountedConfig(spec, files);
  const variables = (...names: string[]) => either(...names.map((name) => prefix + name));
  const option = (name: string, ...names: string[]) =>
    spec.flag(name) ?? spec.env(...variables(...names)) ?? config.get(name);
  const file = (name: string, variable: string) => spec.file(option(name, variable));

  const plain = option('port', 'PORT_NUMBER', 'PORT');
  const secure = spec.enabled(...variables('TLS_ENABLED')) || (plain === '0' && option('tls-port') !== undefined);
  const declared = spec.port(...(secure ? ports.map((name) => `${name}-tls`) : []), ...ports);
  const only = spec.container.ports?.length === 1 ? spec.container.ports[0]?.containerPort : undefined;
  const flagged = spec.flag('requirepass');
  return {
    port: portIn(secure ? option('tls-port', 'TLS_PORT_NUMBER', 'TLS_PORT') : plain) ?? declared ?? only,
    // What a shell would compute, as in "$(cat file)", is not the password.
    password: (flagged && !/\$\(.*\s|`/.test(flagged) && spec.valueOf(flagged)) || spec.credential(...passwords),
    tls: secure
      ? {
          ca: file('tls-ca-cert-file', 'TLS_CA_FILE'),
          cert: file('tls-cert-file', 'TLS_CERT_FILE'),
          key: file('tls-key-file', 'TLS_KEY_FILE'),
        }
      : undefined,
    asksForCertificate: !/^(no|optional|false)$/.test(option('tls-auth-clients', 'TLS_AUTH_CLIENTS') ?? 'yes'),
    masterName: spec.env(...either('MASTER_SET', 'PRIMARY_SET')),
    clustered:
      option('cluster-enabled') === 'yes' ||
      imageName(spec.container).endsWith('-cluster') ||
      spec.env(...either('NODES')) !== undefined,
  };
}

/** Redis rewrites its configuration, so charts run it on a copy. The original is in one of the container's mounts. */
async function mountedConfig(spec: ContainerSpec, files: string[]): Promise<Map<string, string>> {
  const paths = (spec.container.volumeMounts ?? []).flatMap(({ mountPath }) =>
    files.map((file) => (posix.basename(mountPath) === file ? mountPath : posix.join(mountPath, file))),
  );
  for (const path of paths) {
    const text = await spec.configFile(path);
    if (text === undefined) continue;
    const lines = [...text.matchAll(/^[ \t]*([\w-]+)[ \t]+["']?([^\s"']+)/gm)];
    return new Map(lines.map(([, name = '', value = '']) => [name.toLowerCase(), value]));
  }
  return new Map();
}
