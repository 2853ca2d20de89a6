import { parseDocument } from 'yaml';
import { DbopsError } from '../../../shared/errors.js';
import type { Endpoint } from '../../../shared/protocol/survey.js';
import { nameOf } from '../../../shared/statefulset.js';
import { commandLine } from '../../../shared/pods.js';
import { passwordLogin } from '../../net/login.js';
import { tlsFrom, type Tls } from '../../net/tls.js';
import { caBeside } from '../connection.js';
import { noDatabase, type EngineKind, type Candidate } from '../kind.js';
import type { ContainerSpec } from '../../cluster/container-spec.js';
import { fromPolicy, secretsOf } from '../../cluster/credential.js';
import { autoTlsRefusal } from './auto-tls.js';

type Setting = (flag: string) => string | undefined;

export const etcd: EngineKind<'etcd'> = {
  signs: {
    image: /^(bitnami-)?etcd(-(amd64|arm64|fips))?$/,
    command: /^(\S*\/)?etcd(\s+-|$)|(^|[\s/])etcd\s[^]*--(listen-client-urls|initial-cluster|config-file)/,
    probe: /\betcdctl\b|\/etcd\/healthcheck/,
    env: /^ETCD_(LISTEN_(CLIENT|PEER)_URLS|INITIAL_CLUSTER)$/,
    ports: [2380],
  },
  clients: {
    unheldHandOver: { effect: 'errors', reason: 'the writes that etcd drops while leadership moves time out' },
    gainsFromProxy: true,
  },

  async recognise(candidate) {
    const { set, spec, policy, access } = candidate;
    // A gRPC proxy or a gateway runs the same program, and is no member.
    if (/(^|[\s/])(grpc-proxy|gateway) start\b/.test(commandLine(spec.container))) {
      return noDatabase(`${nameOf(set)} runs an etcd proxy, not members`);
    }
    const setting = await settingsOf(spec);
    const url = clientUrl(setting);
    const port = policy.port ?? url?.port ?? spec.port('client', 'etcd-client', 'etcd') ?? 2379;
    const secure = policy.tls === undefined ? (url?.secure ?? Boolean(setting('cert-file'))) : policy.tls !== false;
    const tls = secure ? tlsOf(candidate, setting) : undefined;
    const username = fromPolicy(access, policy.auth?.username);
    const password = fromPolicy(access, policy.auth?.password) ?? spec.credential('ETCD_ROOT_PASSWORD');
    const { previousPassword } = policy;
    const login = passwordLogin(access, `etcd/${nameOf(set)}`, { username, password, previousPassword });
    const extras = [tls && 'TLS', password && 'a password'].filter(Boolean).join(' and ');
    return {
      found: `etcd on port ${port}${extras && ` with ${extras}`}, in container ${spec.container.name}`,
      ports: [port],
      endpoint: { port, tls: secure ? tlsReferences(spec, setting) : undefined, logins: [] },
      needs: { secrets: secretsOf(tls, login), exec: false },
      logins: [login],
      open: async () => new (await import('./etcd.js')).Etcd({ port, tls, login }, access),
    };
  },
};

/** As etcd reads them: a configuration file replaces flags and variables altogether. */
async function settingsOf(spec: ContainerSpec): Promise<Setting> {
  const given: Setting = (flag) => spec.flag(flag) ?? spec.env(`ETCD_${flag.toUpperCase().replaceAll('-', '_')}`);
  const text = await spec.configFile(given('config-file') ?? '');
  if (text === undefined) return given;
  const file = parseDocument(text);
  return (flag) => {
    const value = file.get(flag) ?? file.getIn(['client-transport-security', flag]);
    return typeof value === 'string' || typeof value === 'boolean' ? String(value) : undefined;
  };
}

/** URLs may still hold variables, so they are not parsed as URLs. The agent cannot reach a pod's loopback. */
function clientUrl(setting: Setting): { port?: number; secure: boolean } | undefined {
  const urls = setting('listen-client-http-urls') ?? setting('listen-client-urls') ?? setting('advertise-client-urls');
  const url = urls?.split(',').find((candidate) => /^https?:\/\/(?!127\.|localhost\b|\[::1\])/.test(candidate));
  if (!url) return undefined;
  const port = /:(\d+)\/?$/.exec(url)?.[1];
  return { port: port ? Number(port) : undefined, secure: url.startsWith('https') };
}

/** A flag with no value is on. */
const isOn = (value = 'false'): boolean => /^(true|1|)$/.test(value);

/** etcd asks for a client certificate as soon as it trusts a CA. */
const asksForCertificate = (setting: Setting): boolean =>
  Boolean(setting('trusted-ca-file')) || isOn(setting('client-cert-auth'));

function tlsReferences(spec: ContainerSpec, setting: Setting): Endpoint['tls'] {
  const from = (path?: string) => spec.file(path)?.from;
  const certFile = setting('cert-file');
  const own = { cert: from(certFile), key: from(setting('key-file')) };
  const ofEtcdctl = { cert: from(spec.env('ETCDCTL_CERT')), key: from(spec.env('ETCDCTL_KEY')) };
  return {
    ...own,
    ca: from(setting('trusted-ca-file')) ?? from(spec.env('ETCDCTL_CACERT')) ?? from(caBeside(certFile)),
    client: asksForCertificate(setting) ? (ofEtcdctl.cert ? ofEtcdctl : own) : undefined,
  };
}

function tlsOf({ set, spec, policy, access }: Candidate<'etcd'>, setting: Setting): Tls {
  const given = policy.tls || {};
  const file = (path?: string) => spec.file(path);
  const [certFile, caFile] = [setting('cert-file'), setting('trusted-ca-file')];
  if (!certFile && !given.ca && isOn(setting('auto-tls'))) {
    throw autoTlsRefusal(nameOf(set), spec);
  }
  const ca = file(spec.env('ETCDCTL_CACERT')) ?? file(caFile) ?? file(caBeside(certFile));
  const mutual = asksForCertificate(setting);
  const pair = [
    { cert: file(spec.env('ETCDCTL_CERT')), key: file(spec.env('ETCDCTL_KEY')) },
    { cert: file(certFile), key: file(setting('key-file')) },
  ].find(({ cert, key }) => mutual && cert && key);
  if (mutual && !pair && !given.cert) {
    throw new DbopsError(
      'refused',
      `${nameOf(set)} asks for client certificates, and its own do not come from a Secret.`,
      'Name them in the policy: engine: {type: etcd, tls: {ca, cert, key}}, each as {name, key}.',
    );
  }
  return tlsFrom(access, given, { ca, ...pair });
}
