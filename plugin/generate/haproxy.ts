// An HAProxy for etcd, which it can drain and hold, or for Redis, whose primary it finds.
import type { Service } from '../../shared/kube/api.js';
import type { KeyReference } from '../../shared/protocol/survey.js';
import { HAPROXY_IMAGE, RESOLVED, section, servers } from './haproxy-parts.js';
import { ADMIN_PORT, ADMIN_SOCKET, HAPROXY_FOLDER, HOLD_GLOBALS, HOLD_LUA, HOLD_RULE } from './hold.js';
import { lines } from './text.js';
import { NAMESPACE_VARIABLE, proxyManifest, referenceTo, secretVariable, type ProxyRequest } from './workload.js';

interface TlsParts {
  files: Record<string, KeyReference>;
  /** Options of `bind` and of `default-server`, each with a space before it. */
  bind: string;
  server: string;
  about?: string;
}

/** HAProxy must see requests to hold them, so it ends TLS and starts it again. It finds a key beside its certificate. */
function tlsOf(request: ProxyRequest): TlsParts {
  const { tls } = request.endpoint;
  if (!tls) return { files: {}, bind: '', server: '' };
  const need = (what: string, reference: KeyReference | undefined) => referenceTo(what, reference, request);
  const files = {
    'ca.pem': need('the CA', tls.ca),
    'server.pem': need('the certificate', tls.cert),
    'server.pem.key': need("the certificate's key", tls.key),
    ...(tls.client && {
      'client.pem': need('a client certificate', tls.client.cert),
      'client.pem.key': need("the client certificate's key", tls.client.key),
    }),
  };
  return {
    files,
    bind: ` ssl crt /tls/server.pem${tls.client ? ' verify required ca-file /tls/ca.pem' : ''}`,
    server: ` ssl verify required ca-file /tls/ca.pem${tls.client ? ' crt /tls/client.pem' : ''}`,
    about: lines(
      `It shows clients the database's certificate, so that must name the Service ${request.name} too. Restart it after a renewal.`,
      tls.client &&
        "It checks clients' certificates, and the database sees only the proxy's: log users in by password.",
    ),
  };
}

function manifest(
  request: ProxyRequest,
  tls: TlsParts,
  own: { about: string; globals?: string[]; sections: string[]; files?: Record<string, string>; env?: string[] },
): string {
  const configuration = lines(
    section(
      'global',
      'maxconn 4000',
      'hard-stop-after 5s',
      '# No login: the NetworkPolicy below keeps this port to the agent.',
      `# For pods with IPv6 addresses: stats socket :::${ADMIN_PORT} v4v6 level admin`,
      ADMIN_SOCKET,
      'stats maxconn 50',
      ...(own.globals ?? []),
    ),
    '# A replaced pod has a new address.',
    section('resolvers kubernetes', 'parse-resolv-conf', 'timeout resolve 250ms', 'hold valid 250ms'),
    ...own.sections,
  ).trimEnd();
  return proxyManifest(request, {
    about: lines(own.about, tls.about),
    files: { ...own.files, 'haproxy.cfg': configuration },
    folder: HAPROXY_FOLDER,
    tlsFiles: tls.files,
    user: 99,
    clientPort: request.endpoint.port,
    agentPort: ADMIN_PORT,
    containers: [
      {
        name: 'haproxy',
        image: request.image ?? HAPROXY_IMAGE,
        command: ['haproxy', '-W', '-db', '-f', `${HAPROXY_FOLDER}/haproxy.cfg`],
        env: [NAMESPACE_VARIABLE, ...(own.env ?? [])],
        preStop: {
          why: 'A node drain takes proxies too. Once the Service has dropped this pod, it ends its connections gently.',
          line: 'sleep 2; kill -USR1 1; sleep 6',
        },
      },
    ],
  });
}

export function haproxyForEtcd(request: ProxyRequest, services: Service[]): string {
  const tls = tlsOf(request);
  const secure = request.endpoint.tls !== undefined;
  const backend = (name: string, options: string, check?: string): string =>
    section(
      `backend ${name}`,
      'balance roundrobin',
      'option httpchk GET /health',
      check,
      'timeout check 2s',
      `default-server check inter 500ms downinter 100ms rise 1 ${RESOLVED}${tls.server}${options}`,
      servers(request, services),
    );
  return manifest(request, tls, {
    about: `Clients reach etcd at ${request.name}:${request.port}, by gRPC or through its JSON gateway.`,
    globals: HOLD_GLOBALS,
    files: { 'hold.lua': HOLD_LUA },
    sections: [
      section(
        'defaults',
        'mode http',
        'timeout connect 1s',
        'timeout http-request 30s',
        '# A watch may be silent for long.',
        'timeout client 1h',
        'timeout server 1h',
        '# When HAProxy stops, it tells a client with its next answer to connect anew.',
        'option idle-close-on-response',
      ),
      section(
        'frontend clients',
        `bind *:${request.endpoint.port}${tls.bind}${secure ? ' alpn h2,http/1.1' : ''}`,
        HOLD_RULE,
        'use_backend etcd-grpc if { req.hdr(content-type) -m beg application/grpc }',
        'default_backend etcd',
      ),
      backend('etcd', ''),
      // With no TLS, etcd takes all of HTTP/2 for gRPC, so the check must use HTTP/1.
      secure
        ? backend('etcd-grpc', ' alpn h2 check-alpn http/1.1')
        : backend('etcd-grpc', ' proto h2', 'http-check connect proto h1'),
    ],
  });
}

export function haproxyForRedis(request: ProxyRequest, services: Service[]): string {
  const tls = tlsOf(request);
  const [login] = request.endpoint.logins;
  // With its length before it, a password may hold any character.
  const word = (variable: string): string => `$%[env(${variable}),length]\\r\\n%[env(${variable})]\\r\\n`;
  return manifest(request, tls, {
    about: `Clients that know nothing of Sentinel reach the primary at ${request.name}:${request.port}.`,
    env: login && [
      `- {name: CHECK_USER, value: ${JSON.stringify(login.username ?? 'default')}}`,
      secretVariable('CHECK_PASSWORD', referenceTo('the password', login.password, request)),
    ],
    sections: [
      section(
        'listen primary',
        'mode tcp',
        `bind *:${request.endpoint.port}${tls.bind}`,
        'timeout connect 1s',
        'timeout client 1h',
        'timeout server 1h',
        'timeout check 2s',
        'option tcp-check',
        login && `tcp-check send-lf *3\\r\\n$4\\r\\nAUTH\\r\\n${word('CHECK_USER')}${word('CHECK_PASSWORD')}`,
        login && 'tcp-check expect string +OK',
        '# With no QUIT, the check of a replica would last until its time-out.',
        'tcp-check send INFO\\ replication\\r\\nQUIT\\r\\n',
        'tcp-check expect string role:master',
        `default-server check inter 500ms fall 2 rise 1 on-marked-down shutdown-sessions ${RESOLVED}${tls.server}`,
        servers(request, services),
      ),
    ],
  });
}
