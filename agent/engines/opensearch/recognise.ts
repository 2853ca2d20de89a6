import { posix } from 'node:path';
import { parseDocument } from 'yaml';
import type { ContainerSpec } from '../../cluster/container-spec.js';
import { firstOf, literal } from '../../cluster/credential.js';
import type { TlsFiles } from '../../net/tls.js';
import { connectionOf, downgradeRule, portIn } from '../connection.js';
import type { EngineKind } from '../kind.js';
import { imageName } from '../signs.js';

type Setting = (key: string) => string | undefined;

const PASSWORDS = [
  'OPENSEARCH_INITIAL_ADMIN_PASSWORD',
  'OPENSEARCH_PASSWORD',
  'ELASTIC_PASSWORD',
  'ELASTICSEARCH_PASSWORD',
];

export const opensearch: EngineKind<'opensearch'> = {
  signs: {
    image: /^(opensearch|elasticsearch(-oss)?)$/,
    command: /(^|[\s/])(opensearch|elasticsearch)(\s+-E|$)|opensearch-docker-entrypoint/,
    probe: /_cluster\/health/,
    env: /^(discovery\.seed_hosts|node\.roles|(OPENSEARCH|ES)_JAVA_OPTS|(OPENSEARCH|ELASTICSEARCH)_CLUSTER_HOSTS)$/,
    ports: [9300],
  },
  optional: true,
  cannotShrink: {
    reason: 'a node must give up its shards and its vote before it goes, and dbops moves no shards',
    remedy:
      'Before shrinking, name the node in cluster.routing.allocation.exclude._name, wait until it has no shard, and exclude its vote.',
  },
  clients: {
    unheldHandOver: { effect: 'errors', reason: 'requests under way on a pod fail when it stops' },
    gainsFromProxy: false,
  },

  async recognise(candidate) {
    const { spec, access } = candidate;
    const isElastic = /elasticsearch/.test(imageName(spec.container) + spec.container.name);
    const product = isElastic ? 'Elasticsearch' : 'OpenSearch';
    const setting = await readSettings(spec, `${product.toLowerCase()}.yml`);
    const { connection, found } = connectionOf(candidate, product, {
      port: portIn(setting('http.port')) ?? spec.port('http', 'rest-api') ?? 9200,
      username: firstOf(spec.credential('OPENSEARCH_USERNAME'), literal(isElastic ? 'elastic' : 'admin')),
      password: spec.credential(...PASSWORDS),
      tls: tlsFiles(spec, setting, product.toLowerCase()),
    });
    return {
      ...found,
      downgrades: downgradeRule(candidate, product, 'patch'),
      open: async () => new (await import('./engine.js')).OpenSearchEngine(connection, access),
    };
  },
};

/** A setting is a variable of the same name, or in the file, where its dots may be written as nesting. */
async function readSettings(spec: ContainerSpec, file: string): Promise<Setting> {
  const flatten = (value: unknown, key: string): [string, string][] =>
    value !== null && typeof value === 'object'
      ? Object.entries(value).flatMap(([name, inner]) => flatten(inner, key ? `${key}.${name}` : name))
      : [[key, String(value)]];
  const settings = new Map(flatten(parseDocument((await spec.configKey(file)) ?? '').toJS(), ''));
  return (key) => spec.env(key) ?? settings.get(key);
}

function tlsFiles(spec: ContainerSpec, setting: Setting, program: string): TlsFiles | undefined {
  if (spec.enabled('DISABLE_SECURITY_PLUGIN') || setting('plugins.security.disabled') === 'true') return undefined;
  const stated = setting('plugins.security.ssl.http.enabled') ?? setting('xpack.security.http.ssl.enabled');
  // Given that password, the official image sets up TLS with demo certificates.
  const isDemo =
    spec.container.env?.some(({ name }) => name === PASSWORDS[0]) && !spec.enabled('DISABLE_INSTALL_DEMO_CONFIG');
  const isBitnami = spec.enabled('OPENSEARCH_ENABLE_REST_TLS', 'ELASTICSEARCH_ENABLE_REST_TLS');
  if (stated ? stated !== 'true' : !isDemo && !isBitnami) return undefined;
  const ca =
    setting('plugins.security.ssl.http.pemtrustedcas_filepath') ??
    setting('xpack.security.http.ssl.certificate_authorities') ??
    // The first of a list.
    setting('xpack.security.http.ssl.certificate_authorities.0') ??
    (isBitnami ? `/opt/bitnami/${program}/config/certs/ca.crt` : undefined);
  return { ca: ca ? spec.file(posix.resolve(`/usr/share/${program}/config`, ca)) : undefined };
}
