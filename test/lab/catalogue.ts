/** Everything that the lab installs, and every stand-in image that it can load. */
import { mongosh } from './mongosh.js';
import { toolsBin } from './paths.js';

export const DEBIAN_PACKAGES = {
  cluster: [
    'containerd',
    'runc',
    'containernetworking-plugins',
    'iptables',
    'conntrack',
    'iproute2',
    'socat',
    'openssl',
    'procps',
    'busybox-static',
  ],
  etcd: ['etcd-server', 'etcd-client', 'haproxy'],
  postgres: ['patroni', 'postgresql-15', 'pgbouncer'],
  redis: ['redis-server', 'redis-sentinel'],
  nats: ['nats-server'],
  images: ['buildah'],
};

/** Each entry gets a prefix of its own, so that two versions of one program can coexist. */
export const CONDA_PACKAGES = {
  kubernetes: ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'coredns'],
  node: ['nodejs=22'],
  helm3: ['kubernetes-helm=3'],
  helm4: ['kubernetes-helm=4'],
  valkey: ['valkey-server=9'],
  mongodb: ['mongodb=8.0'],
  krew: ['kubectl-krew'],
  prometheus: ['prometheus'],
};
export type Prefix = keyof typeof CONDA_PACKAGES;

export interface StandIn {
  /** Go to /usr/local/bin with their libraries. A bare name is looked up in `prefix`, or else among Debian's. */
  programs?: string[];
  prefix?: Prefix;
  /** Files and folders copied to the same path, with the libraries of the programs among them. */
  paths?: string[];
  /** Text files by absolute path, all executable. */
  files?: Record<string, string>;
  /** False where the real image has no shell, so that no example comes to rely on one. */
  shell?: boolean;
  /** Accounts besides root, by name. */
  users?: Record<string, number>;
  user?: string;
  entrypoint?: string[];
  command?: string[];
  stopSignal?: string;
}

export const SANDBOX_IMAGE = 'registry.k8s.io/pause:3.10';

const etcd: StandIn = { programs: ['etcd', 'etcdctl'], shell: false, command: ['etcd'] };

const PYTHON_MODULES = 'patroni psycopg2 psutil yaml urllib3 dateutil six.py click prettytable wcwidth'.split(' ');
const patroni: StandIn = {
  programs: ['/usr/lib/postgresql/15/bin/psql'],
  paths: [
    '/usr/bin/python3.11',
    '/usr/lib/python3.11',
    ...PYTHON_MODULES.map((name) => `/usr/lib/python3/dist-packages/${name}`),
    '/usr/lib/postgresql/15/bin',
    ...['plpgsql', 'dict_snowball', 'libpqwalreceiver'].map((name) => `/usr/lib/postgresql/15/lib/${name}.so`),
    '/usr/share/postgresql/15',
    '/usr/share/zoneinfo/UTC',
    '/usr/share/zoneinfo/Etc',
  ],
  files: {
    '/usr/local/bin/patroni': [
      '#!/usr/bin/python3.11',
      'from patroni.__main__ import main',
      "if __name__ == '__main__': main()",
    ].join('\n'),
  },
  users: { postgres: 101 },
};

/** By the name of the public image that each one stands in for. */
export const STAND_INS: Record<string, StandIn> = {
  [SANDBOX_IMAGE]: { entrypoint: ['sh', '-c', 'trap exit TERM; sleep 2147483647 & wait'] },
  'busybox:1.36': { command: ['sh'] },
  'busybox:1.37': { command: ['sh'] },
  'node:22-alpine': { prefix: 'node', programs: ['node'], users: { node: 1000 }, command: ['node'] },
  'quay.io/coreos/etcd:v3.4.23': etcd,
  'gcr.io/etcd-development/etcd:v3.4.23': etcd,
  'nats:2.9.10-alpine': { programs: ['nats-server'] },
  'haproxy:2.6-alpine': { programs: ['haproxy'], users: { haproxy: 99 }, user: 'haproxy', stopSignal: 'SIGUSR1' },
  'ghcr.io/zalando/spilo-15:3.0-p1': patroni,
  'ghcr.io/cloudnative-pg/pgbouncer:1.18.0': { programs: ['pgbouncer'] },
  'postgres:15-alpine': { programs: ['/usr/lib/postgresql/15/bin/psql'] },
  'redis:7.0-alpine': { programs: ['redis-server', 'redis-cli'], users: { redis: 999 } },
  'valkey/valkey:9.1-alpine': {
    prefix: 'valkey',
    programs: ['valkey-server', 'valkey-cli'],
    users: { valkey: 999 },
    files: Object.fromEntries(
      ['server', 'cli'].map((name) => [`/usr/local/bin/redis-${name}`, `#!/bin/sh\nexec valkey-${name} "$@"\n`]),
    ),
  },
  'mongo:8.0': {
    prefix: 'mongodb',
    programs: ['mongod', `${toolsBin('node')}/node`],
    users: { mongodb: 999 },
    get files() {
      return { '/usr/local/bin/mongosh': mongosh() };
    },
  },
};
