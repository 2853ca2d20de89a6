import { DbopsError } from '../../../shared/errors.js';
import type { Container, Pod } from '../../../shared/kube/api.js';
import type { LoginPolicy } from '../../../shared/policy/values.js';
import type { Endpoint } from '../../../shared/protocol/survey.js';
import { nameOf } from '../../../shared/statefulset.js';
import { commandLine } from '../../../shared/pods.js';
import { passwordLogin } from '../../net/login.js';
import { tlsFrom, type Tls } from '../../net/tls.js';
import { noDatabase, type EngineKind, type Candidate } from '../kind.js';
import { ContainerSpec } from '../../cluster/container-spec.js';
import { fromPolicy, secretKeyOf, secretsOf, type Credential } from '../../cluster/credential.js';
import { bestContainer, imageName, type Signs } from '../signs.js';
import { readLayout, type Layout } from './layout.js';
import { findRenames } from './renames.js';
import type { RoleSettings, RedisSettings } from './settings.js';

export const signs: Signs = {
  image: /^(redis|valkey)(-sentinel|-cluster|-stack-server)?$/,
  command: /(^|[\s/])(redis|valkey)-(server|sentinel)(\s|$)/,
  probe: /(redis|valkey)-cli/,
  env: /^(REDIS|VALKEY)_(REPLICATION_MODE|MASTER_SET|PRIMARY_SET|DATA_DIR|NODES|SENTINEL_QUORUM)$/,
  ports: [6379, 26379],
};

export const DEFAULT_MAX_LAG_BYTES = 1024 * 1024;

export const productOf = (container: Container): 'Redis' | 'Valkey' =>
  /valkey/.test(imageName(container) + commandLine(container)) ? 'Valkey' : 'Redis';

const isSentinel = (container: Container): boolean =>
  /(^|-)sentinel$/.test(container.name) ||
  /-sentinel$/.test(imageName(container)) ||
  /(^|[\s/])((redis|valkey)-sentinel|--sentinel|start-sentinel\.sh)(\s|$)/.test(commandLine(container)) ||
  (container.ports?.length === 1 && container.ports[0]?.containerPort === 26379);

/** A sidecar may borrow the image for its `redis-cli`. A server also has a port, a command of its own, or its name. */
const isServer = (container: Container): boolean =>
  !isSentinel(container) &&
  (Boolean(container.ports?.length) || !container.command || /(redis|valkey)-server/.test(commandLine(container)));

const sentinelIn = (containers: Container[] = []) => bestContainer(containers.filter(isSentinel), signs, 1);
const serverIn = (containers: Container[] = []) => bestContainer(containers.filter(isServer), signs);

export const redisSentinel: EngineKind<'redis-sentinel'> = {
  signs,
  clients: {
    unheldHandOver: {
      effect: 'closed-connections',
      reason: 'each connection to the old primary is closed, and may lose the request that it has under way',
    },
    routingDrivers: {
      name: 'drivers that go through Sentinel',
      behaviour: 'lose their connection, and wait until they have found the new primary',
      effect: 'closed-connections',
    },
    gainsFromProxy: true,
  },
  relative: async (spec) =>
    !sentinelIn(spec.pod?.containers) && (await readLayout('server', spec)).clustered ? 'redis-cluster' : undefined,
  async recognise(candidate) {
    const { set, spec, policy, access, auto } = candidate;
    const containers = spec.pod?.containers;
    const sentinel = sentinelIn(containers);
    const named = policy.container !== undefined && !isSentinel(spec.container) ? spec.container : undefined;
    const server = named ?? serverIn(containers) ?? (sentinel ? undefined : spec.container);
    const layoutOf = async (role: 'server' | 'sentinel', container: Container | undefined) =>
      container && readLayout(role, await ContainerSpec.read(spec.pod, container, access));
    const [serverLayout, sentinelLayout] = [await layoutOf('server', server), await layoutOf('sentinel', sentinel)];

    if (auto && !sentinel) {
      const watcher = access.pods().find(({ spec }) => sentinelIn(spec?.containers) && !serverIn(spec?.containers));
      if (!watcher) return noDatabase('Redis with no Sentinel, so there is no failover to ask for');
      throw new DbopsError(
        'refused',
        `${nameOf(set)} runs Redis, and ${nameOf(watcher)} runs a Sentinel that may monitor it.`,
        `If it does, say so in the policy: engine: {type: redis-sentinel, sentinel: {selector: ${labelsOf(watcher)}}}. ` +
          'If not: engine: {type: none}.',
      );
    }
    if (!server && !policy.selector) {
      const watched = access.pods().find(({ spec }) => serverIn(spec?.containers) && !sentinelIn(spec?.containers));
      throw new DbopsError(
        'refused',
        `${nameOf(set)} runs Sentinels, but not the servers that they monitor.`,
        `Name the servers' pods in the policy: engine: {type: redis-sentinel, selector: ${labelsOf(watched)}}.`,
      );
    }

    const loginOf = (role: 'servers' | 'sentinels', given: typeof policy.sentinel, found: Credential | undefined) =>
      passwordLogin(access, `redis/${nameOf(set)}/${role}`, {
        username: fromPolicy(access, given?.auth?.username),
        password: fromPolicy(access, given?.auth?.password) ?? found,
        previousPassword: given?.previousPassword ?? policy.previousPassword,
      });
    const serverPassword =
      fromPolicy(access, policy.auth?.password) ?? serverLayout?.password ?? sentinelLayout?.password;
    const sentinelPassword = sentinelLayout?.password ?? serverLayout?.password ?? serverPassword;
    const servers: RoleSettings = {
      own: server !== undefined,
      selector: policy.selector,
      port: policy.port ?? serverLayout?.port ?? 6379,
      credentials: {
        login: loginOf('servers', policy, serverPassword),
        tls: tlsOf(candidate, serverLayout, sentinelLayout),
      },
    };
    const sentinels: RoleSettings = {
      own: sentinel !== undefined || !policy.sentinel?.selector,
      selector: policy.sentinel?.selector,
      port: policy.sentinel?.port ?? sentinelLayout?.port ?? 26379,
      credentials: {
        login: loginOf('sentinels', policy.sentinel, sentinelPassword),
        tls: tlsOf(candidate, sentinelLayout, serverLayout),
      },
    };
    const renames = await findRenames(candidate);
    const settings: RedisSettings = {
      renames,
      servers,
      sentinels,
      masterName: policy.masterName ?? sentinelLayout?.masterName,
      maxLagBytes: policy.maxLagBytes ?? DEFAULT_MAX_LAG_BYTES,
    };
    const main = server ?? spec.container;

    return {
      found: `${productOf(main)} ${describe(servers)}, with Sentinel ${describe(sentinels)}`,
      needs: {
        secrets: secretsOf(
          ...[servers, sentinels].flatMap(({ credentials: { login, tls } }) => [login, tls]),
          ...Object.values(renames),
        ),
        exec: false,
      },
      endpoint: servers.own ? endpointOf(servers, serverLayout, policy.auth, serverPassword) : undefined,
      logins: [servers.credentials.login, sentinels.credentials.login],
      listeners: [
        ...(servers.own ? [{ port: servers.port, container: main.name }] : []),
        ...(sentinels.own ? [{ port: sentinels.port, container: (sentinel ?? main).name }] : []),
      ],
      open: async () => new (await import('./engine.js')).RedisEngine(settings, access),
    };
  },
};

function endpointOf(
  { port, credentials }: RoleSettings,
  layout: Layout | undefined,
  login: LoginPolicy | undefined,
  password: Credential | undefined,
): Endpoint {
  const own = { cert: layout?.tls?.cert?.from, key: layout?.tls?.key?.from };
  const username = typeof login?.username === 'string' ? login.username : undefined;
  return {
    port,
    tls: credentials.tls && { ...own, ca: layout?.tls?.ca?.from, client: layout?.asksForCertificate ? own : undefined },
    logins: password ? [{ purpose: 'check', username, password: secretKeyOf(password) }] : [],
  };
}

function tlsOf(
  { set, policy, access }: Candidate<'redis-sentinel'>,
  own: Layout | undefined,
  other: Layout | undefined,
): Tls | undefined {
  const files = own ? own.tls : other?.tls;
  const tls = policy.tls === false || !(policy.tls ?? files) ? undefined : tlsFrom(access, policy.tls, files ?? {});
  if (tls && !policy.tls && !files?.ca) {
    throw new DbopsError(
      'refused',
      `${nameOf(set)} serves TLS, but its CA is in no Secret or ConfigMap that the pod mounts.`,
      'Name it in the policy: engine: {type: redis-sentinel, tls: {ca: {name: SECRET, key: ca.crt}}}.',
    );
  }
  return tls;
}

function describe({ port, selector, credentials }: RoleSettings): string {
  const extras = [credentials.tls && 'TLS', credentials.login.origin && `password from ${credentials.login.origin}`];
  const notes = extras.filter(Boolean).join(', ');
  return `on port ${port}${selector ? ` in pods with ${flow(selector)}` : ''}${notes && ` (${notes})`}`;
}

const flow = (labels: Record<string, string>): string =>
  `{${Object.entries(labels)
    .map(([key, value]) => `${key}: ${value}`)
    .join(', ')}}`;

/** Leaves out what differs between pods or revisions. */
function labelsOf(pod: Pod | undefined): string {
  const labels = Object.entries(pod?.metadata?.labels ?? {}).filter(([key]) => !/hash$|pod-|version$|chart$/.test(key));
  return labels.length > 0 ? flow(Object.fromEntries(labels)) : '{LABEL: VALUE}';
}
