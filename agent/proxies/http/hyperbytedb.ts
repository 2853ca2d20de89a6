import { secretsIn } from '../../net/calls.js';
import type { ProxyKind, ProxyPolicyOf } from '../kind.js';
import { HttpProxy } from './http.js';

const ADMIN_API: Pick<ProxyPolicyOf<'http'>, 'exclude' | 'include' | 'list'> = {
  // 409 is "already excluded". 404 is an IP that DNS has not brought yet, which is excluded once it is listed.
  exclude: { path: '/admin/backends/{{ip}}/exclude', status: [200, 404, 409] },
  include: { path: '/admin/backends/{{ip}}/include' },
  list: {
    path: '/admin/pool',
    address: 'addr',
    inFlight: 'inflight',
    excluded: { field: 'excluded', equals: true },
    up: { field: 'health', equals: 'active' },
  },
};

export const hyperbytedb: ProxyKind<'hyperbytedb'> = {
  open: (policy, access) => new HttpProxy({ ...policy, ...ADMIN_API, type: 'http' }, access),
  secrets: secretsIn,
  harmless: (policy) => !policy.headers && !policy.tls,
};
