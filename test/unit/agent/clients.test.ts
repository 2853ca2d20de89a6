import { expect, test } from 'vitest';
import { forecastClients } from '../../../agent/controller/plan/clients.js';
import { recognise } from '../../../agent/engines/index.js';
import { accessTo, setWith } from '../../contracts/access.js';

const IMAGES = {
  etcd: ['etcd'],
  patroni: ['spilo'],
  redis: ['redis', 'redis-sentinel'],
  mongodb: ['mongo'],
  none: ['app'],
};
const ROLLOUT = [
  { pod: 'db-1', kind: 'replace' },
  { pod: 'db-0', kind: 'replace', handoverTo: 'db-1' },
];
const [FOLLOWER] = ROLLOUT;
const SWITCHOVER = { pod: 'db-0', kind: 'switchover', handoverTo: 'db-1' };

const proxy = (type: string, canRoute: boolean, canHold: boolean) => ({
  type,
  label: type,
  podName: 'p',
  canRoute,
  canHold,
});
const HOLDING = proxy('haproxy', true, true);
const DRAINING = proxy('haproxy', true, false);
const TO_LEADER = { ...DRAINING, routes: 'leader' };
const BOUNCER = proxy('pgbouncer', false, true);
const found = (type: string, rest: object) => ({
  type,
  pods: ['p'],
  entry: {},
  lacks: [],
  usable: true,
  inPolicy: true,
  ...rest,
});

async function forecast(
  engine: keyof typeof IMAGES,
  {
    members = 3,
    need = Math.floor(members / 2) + 1,
    proxies = [],
    steps = ROLLOUT,
    around = [],
  }: { members?: number; need?: number; proxies?: object[]; steps?: object[]; around?: object[] },
) {
  const containers = IMAGES[engine].map((image) => ({
    name: image,
    image,
    args: engine === 'mongodb' ? ['--replSet=rs'] : [],
  }));
  const { clients: habits, open } = await recognise(setWith('db', containers), { type: 'auto' }, accessTo());
  const names = Array.from({ length: members }, (_, n) => `db-${n}`);
  const seats = names.map((pod) => ({ name: pod, pod, up: true }));
  const database = open && { members: seats, groups: [{ name: 'voters', seats, need }] };
  const obs = {
    name: 'db',
    set: { name: 'db', replicas: members },
    pods: names.map((name) => ({ name, ready: true })),
    database,
    proxies,
  };
  return forecastClients({ obs, steps, habits, found: around } as never);
}

test.for([
  ['etcd', 'no proxy', {}, 'errors', 'generate proxy db'],
  ['etcd', 'a hold', { proxies: [HOLDING] }, 'pause'],
  ['etcd', 'a hold, and only a follower goes', { proxies: [HOLDING], steps: [FOLLOWER] }, 'nothing'],
  [
    'etcd',
    'no hold',
    { proxies: [DRAINING], around: [found('haproxy', { byConnection: false })] },
    'errors',
    'generate policy db',
  ],
  ['etcd', 'TCP mode, and only a follower goes', { proxies: [DRAINING], steps: [FOLLOWER] }, 'closed-connections'],
  ['etcd', 'a hold and two members', { proxies: [HOLDING], members: 2 }, 'errors', 'three members'],
  ['etcd', 'three members that are all needed', { proxies: [HOLDING], need: 3 }, 'errors', 'until one can be spared'],
  ['etcd', 'a hold and two members, in a switchover', { proxies: [HOLDING], members: 2, steps: [SWITCHOVER] }, 'pause'],
  ['etcd', 'a proxy that cannot be asked', { proxies: [{ ...HOLDING, error: 'refused' }] }, 'errors'],
  [
    'etcd',
    'a second proxy that the policy leaves out',
    { proxies: [HOLDING], around: [found('haproxy', { inPolicy: false })] },
    'errors',
    'generate policy db',
  ],
  ['etcd', 'no proxy, in a scale-out', { steps: [{ pod: 'db-3', kind: 'add' }] }, 'nothing'],
  ['patroni', 'no proxy', {}, 'errors', 'generate proxy db'],
  ['patroni', 'PgBouncer', { proxies: [BOUNCER] }, 'pause'],
  [
    'patroni',
    'PgBouncer in session mode',
    { proxies: [BOUNCER], around: [found('pgbouncer', { byConnection: true })] },
    'errors',
    'generate policy db',
  ],
  ['patroni', 'HAProxy alone', { proxies: [DRAINING] }, 'errors'],
  ['redis', 'no proxy', {}, 'closed-connections', 'generate proxy db'],
  ['redis', 'HAProxy', { proxies: [TO_LEADER] }, 'closed-connections'],
  ['redis', 'an HAProxy that routes to all', { proxies: [DRAINING] }, 'errors'],
  [
    'redis',
    'an old HAProxy',
    { proxies: [TO_LEADER], around: [found('haproxy', { byConnection: true, lacks: ['newer-version'] })] },
    'errors',
    'generate policy db',
  ],
  [
    'redis',
    'an HAProxy with no socket',
    { around: [found('haproxy', { inPolicy: false, usable: false })] },
    'errors',
    'generate policy db',
  ],
  ['mongodb', 'no proxy', {}, 'pause'],
  ['none', 'no proxy', { steps: [FOLLOWER] }, 'errors', 'a proxy that can drain'],
  ['none', 'an HTTP proxy', { proxies: [proxy('http', true, false)], steps: [FOLLOWER] }, 'nothing'],
  [
    'none',
    'one pod',
    { proxies: [proxy('http', true, false)], members: 1, steps: [{ pod: 'db-0', kind: 'replace' }] },
    'errors',
    'three members',
  ],
] as [keyof typeof IMAGES, string, object, string, string?][])(
  '%s with %s',
  async ([engine, , situation, effect, remedy]) => {
    const seen = await forecast(engine, situation);
    expect([seen.effect, seen.remedy]).toEqual([effect, remedy && expect.stringContaining(remedy)]);
  },
);
