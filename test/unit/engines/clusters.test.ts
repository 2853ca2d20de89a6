/** How the engines that need no policy are recognised, and what they make of answers that a test cannot stage on a real server. */
import { describe, expect, test } from 'vitest';
import { hasOlderFormat, versionInTag } from '../../../agent/core/model/versions.js';
import { Departures } from '../../../agent/engines/galera/departures.js';
import { judge as judgeGalera, parseStatus } from '../../../agent/engines/galera/judge.js';
import { limitsOf } from '../../../agent/engines/galera/limits.js';
import { recognise } from '../../../agent/engines/index.js';
import { mayPublish } from '../../../agent/engines/nats/client.js';
import { judge as judgeNats } from '../../../agent/engines/nats/judge.js';
import { judge as judgeOpenSearch } from '../../../agent/engines/opensearch/judge.js';
import { judge as judgeRabbit } from '../../../agent/engines/rabbitmq/judge.js';
import { judge as judgeRedis } from '../../../agent/engines/redis-cluster/judge.js';
import { judge as judgeZooKeeper } from '../../../agent/engines/zookeeper/judge.js';
import { enginePolicy } from '../../../shared/policy/engine.js';
import { accessTo, podAt, setWith } from '../../contracts/access.js';
import { OTHER_PROTOCOLS } from '../../contracts/garbage.js';
import { useLoopback } from '../../contracts/loopback.js';
import { createServer } from 'node:net';
import { once } from 'node:events';

const ports = (...numbers: number[]) => numbers.map((containerPort) => ({ containerPort }));
const env = (values: object) => Object.entries(values).map(([name, value]) => ({ name, value }));
const fromSecret = (name: string) => ({ name, valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } });
const find = (container: object, policy = { type: 'auto' }, ...others) =>
  recognise(
    setWith('db', [{ name: 'db', image: 'example/db:1', ...container }, ...others]),
    enginePolicy.parse(policy),
    accessTo(),
  );

describe('recognition', () => {
  test("NATS's HTTPS monitoring port needs a CA", async () => {
    const found = find({ args: ['--https_port=8222'] }, { type: 'nats' });
    await expect(found).rejects.toThrow(/monitoring port with TLS, but its CA is in no Secret/);
  });

  test.each([
    [
      'redis-cluster',
      { ports: ports(6379, 16379), env: [...env({ VALKEY_NODES: 'db-0 db-1' }), fromSecret('VALKEY_PASSWORD')] },
      ['db'],
    ],
    [
      'galera',
      {
        ports: ports(3306, 4567),
        env: [...env({ MARIADB_GALERA_CLUSTER_NAME: 'a' }), fromSecret('MARIADB_ROOT_PASSWORD')],
      },
      ['db'],
    ],
    [
      'rabbitmq',
      { ports: ports(5672, 25672), env: [...env({ RABBITMQ_USE_LONGNAME: 'true' }), fromSecret('RABBITMQ_PASSWORD')] },
      ['db'],
    ],
    ['opensearch', { ports: ports(9200, 9300), env: env({ 'node.roles': 'data' }) }, []],
    ['nats', { ports: ports(4222, 6222), readinessProbe: { httpGet: { path: '/healthz?js-server-only=true' } } }, []],
    ['zookeeper', { ports: ports(2181, 2888), env: env({ ZOO_SERVERS: 'db-0:2888:3888::1' }) }, []],
  ])('%s is found under an image name that says nothing', async (type, container, secrets) => {
    const found = await find(container);
    expect(found).toMatchObject({ type, optional: true, needs: { secrets } });
    expect(found.cannotScale === undefined).toBe(['galera', 'rabbitmq', 'opensearch'].includes(type));
    expect(found.cannotShrink !== undefined).toBe(['rabbitmq', 'opensearch'].includes(type));
  });

  test.each(['mariadb:11.8', 'opensearchproject/opensearch-dashboards:3', 'natsio/nats-box:0.16'])(
    '%s has no engine',
    async (image) => {
      expect(await find({ image })).toMatchObject({ type: 'none' });
    },
  );

  test('a sidecar of theirs does not make another database ambiguous', async () => {
    expect(await find({ image: 'mongo:8.0' }, undefined, { name: 'bus', image: 'nats:2.10' })).toMatchObject({
      type: 'mongodb',
    });
  });

  test.each(['certs/ca.crt', '[certs/ca.crt]'])("Elasticsearch's CA is found where its file has %s", async (value) => {
    const folder = '/usr/share/elasticsearch/config';
    const volumeMounts = [
      { name: 'config', mountPath: `${folder}/elasticsearch.yml`, subPath: 'elasticsearch.yml' },
      { name: 'certs', mountPath: `${folder}/certs` },
    ];
    const set = setWith('db', [{ name: 'db', image: 'example/elasticsearch:8', volumeMounts }]);
    set.spec.template.spec.volumes = [
      { name: 'config', configMap: { name: 'config' } },
      { name: 'certs', secret: { secretName: 'certs' } },
    ];
    const file = `xpack.security.http.ssl: {enabled: true, certificate_authorities: ${value}}`;
    const access = accessTo({ configMaps: { config: { 'elasticsearch.yml': file } } });
    expect(await recognise(set, { type: 'auto' }, access)).toMatchObject({
      type: 'opensearch',
      needs: { secrets: ['certs'] },
    });
  });

  test('a CA that cannot be found is a warning, and a refusal once a policy names the engine', async () => {
    const demo = {
      image: 'opensearchproject/opensearch:3.5.0',
      env: [fromSecret('OPENSEARCH_INITIAL_ADMIN_PASSWORD')],
    };
    expect(await find(demo)).toMatchObject({ type: 'none', warning: { remedy: expect.stringContaining('tls: {ca:') } });
    await expect(find(demo, { type: 'opensearch' })).rejects.toMatchObject({ kind: 'refused' });
  });

  test.each([
    [{ command: ['bash', '-ec', 'if [[ $ID -eq 0 ]]; then\n  export MARIADB_GALERA_CLUSTER_BOOTSTRAP=yes\nfi'] }, true],
    [{ args: ['--wsrep-new-cluster'] }, true],
    [{ args: ['--wsrep_cluster_address=gcomm://'] }, true],
    [{ command: ['sh', '-c', 'peers || found=--wsrep-new-cluster; exec mariadbd $found'] }, false],
    [{ env: env({ MARIADB_GALERA_CLUSTER_BOOTSTRAP: 'no', MARIADB_GALERA_CLUSTER_ADDRESS: 'gcomm://db' }) }, false],
  ])('a Galera template with %j is refused: %s', async (container, refused) => {
    const { type, refusal } = await find({ image: 'example/mariadb-galera:11', ...container });
    expect([type, refusal !== undefined]).toEqual(['galera', refused]);
  });
});

describe.each(['redis-cluster', 'galera', 'rabbitmq', 'opensearch', 'nats', 'zookeeper'])(
  '%s at the wrong port',
  (type) => {
    const loopback = useLoopback();
    test.each(Object.entries(OTHER_PROTOCOLS).map((entry, at) => [...entry, at + 1] as const))(
      'names the pod, and trusts nothing of %s',
      async (_, bytes, host) => {
        const server = createServer((socket) =>
          socket
            .on('error', () => {})
            .resume()
            .end(bytes),
        ).listen(17002, loopback.ip(host));
        await once(server, 'listening');
        loopback.defer(() => server.close());
        const engine = await (
          await find({}, { type, port: 17002, ...(type === 'nats' && { monitorPort: 17002 }) })
        ).open!();
        const seen = await engine.observe({ set: setWith('db', [], {}, 1), pods: [podAt('db-0', loopback.ip(host))] });
        engine.close?.();
        expect(seen).toEqual({ members: [], groups: [], error: expect.stringContaining('db-0') });
      },
    );
  },
);

test.each([
  ['minor', '4.0.9', '4.1.0', true],
  ['minor', '4.1.0', '4.1.3', false],
  ['minor', '4', '4.1.3', false],
  ['patch', '2.9.0', '2.19.1', true],
  ['patch', '2.19.1', '2.19.1', false],
  [['7.2', '7.4'], '7.2.5', '8.0.1', true],
  [['7.2', '7.4'], '7.4.0', '8.0.1', false],
] as const)('with changes at %j, %s has an older format than %s: %s', (changes, older, newer, expected) => {
  expect(hasOlderFormat({ product: '', container: '', changes: changes as never }, older, newer)).toBe(expected);
});

test.each([
  ['rabbitmq:4.0-management', '4.0'],
  ['example:5000/db:v2.19.1-debian-12-r3@sha256:00', '2.19.1'],
  ['example:5000/db', undefined],
  ['db:4f2a9c1', undefined],
])('the version in %s is %s', (image, version) => expect(versionInTag(image)).toBe(version));

test.each([
  [{ allow: ['orders.>'] }, false],
  [{ allow: ['$JS.API.STREAM.>'] }, true],
  [{ allow: ['$JS.API.*'] }, false],
  [{ deny: ['$JS.API.*.LEADER.STEPDOWN.*'] }, false],
  [undefined, true],
])('a NATS login with the permissions %j may move a leader: %s', (publish, expected) => {
  expect(mayPublish({ account: 'A', permissions: { publish } }, '$JS.API.STREAM.LEADER.STEPDOWN.S')).toBe(expected);
});

const asked = (...values) =>
  values.map((value, at) => ({
    name: `db-${at}`,
    pod: podAt(`db-${at}`, '10.0.0.1'),
    answer: value
      ? { ok: true as const, value }
      : { ok: false as const, health: 'down' as const, detail: 'refused', loginRefused: false },
  }));

describe('Galera', () => {
  const node = (size: number, state = 'Synced') =>
    parseStatus(
      Object.entries({
        version: '11.8.3-MariaDB',
        wsrep_provider_name: 'Galera',
        wsrep_cluster_status: 'Primary',
        wsrep_ready: 'ON',
      }),
      Object.entries({
        wsrep_cluster_state_uuid: 'one',
        wsrep_cluster_size: String(size),
        wsrep_local_state_comment: state,
      }),
    );

  test('neither a donor nor its silent joiner may stop', () => {
    const { members } = judgeGalera(asked(node(3), node(3, 'Donor/Desynced'), undefined));
    expect(members.map(({ veto }) => veto !== undefined)).toEqual([false, true, true]);
  });

  test('the receive queue is the lag', () => {
    const [member] = judgeGalera(asked({ ...node(1), wsrep_local_recv_queue: 12 })).members;
    expect(member).toMatchObject({ health: 'healthy', lag: { amount: 12, unit: 'entries' } });
  });

  test('a node that is still counted after its pod has gone is a leftover, and an arbitrator is none', () => {
    const departures = new Departures();
    const leftovers = (pods: number, size: number) =>
      departures.leftoversIn(judgeGalera(asked(...Array(pods).fill(node(size)))));
    expect([leftovers(4, 5), leftovers(3, 5), leftovers(3, 4)]).toEqual([[], ['the cluster still counts 5 nodes'], []]);
  });

  test.each([
    [undefined, 'gcomm://db-0.db,db-1.db:4567?pc.wait_prim=no', [{ max: 4 }]],
    [undefined, 'gcomm://db.shop.svc', []],
    [undefined, 'gcomm://db-0.db,db-headless', []],
    [undefined, undefined, []],
    ['--wsrep-new-cluster', 'gcomm://db.shop.svc', [{ max: 0 }]],
  ])('with %s and the address %s, growth has the limits %j', (bootstrap, address, limits) => {
    expect(limitsOf('db', bootstrap, address)).toMatchObject(limits);
  });

  test('a clean stop does not lower the quorum', () => {
    expect(judgeGalera(asked(node(1), undefined, undefined)).groups).toMatchObject([{ need: 2 }]);
  });

  test('a second bootstrap is a conflict, though it has the same history', () => {
    expect(judgeGalera(asked(node(1), node(2), node(2))).conflict).toContain('db-0 in one of 1');
  });
});

test('ZooKeeper waits for the followers that its leader does not count as in sync', () => {
  const [leader, follower] = [
    { mode: 'leader', zxid: 0x2_0000_0000n, syncedFollowers: 1 },
    { mode: 'follower', zxid: 0x1_0000_0005n },
  ];
  const { unsettled, members } = judgeZooKeeper(asked(leader, follower, follower), new Set());
  expect([unsettled, members[1].health]).toEqual(['the leader has 1 of its 2 followers in sync', 'healthy']);
});

test("a ZooKeeper server's lag is its transactions behind the leader, in this epoch", () => {
  const followers = [0x2_0000_0060n, 0x1_0000_0900n, 0x2_0000_0065n].map((zxid) => ({ mode: 'follower', zxid }));
  const { members } = judgeZooKeeper(asked({ mode: 'leader', zxid: 0x2_0000_0064n }, ...followers), new Set());
  expect(members.map(({ lag }) => lag)).toEqual([
    undefined,
    ...[4, 100, 0].map((amount) => ({ amount, unit: 'entries' })),
  ]);
});

test("a NATS server's lag is the most that any group's leader reports of it", () => {
  const group = (label: string, lags: Record<string, number>) => ({
    label,
    leader: 'db-0',
    replicas: Object.entries(lags).map(([name, lag]) => ({ name, lag, current: lag === 0, offline: false, active: 1 })),
  });
  const servers = asked(
    {
      name: 'db-0',
      groups: [group('stream A', { 'db-1': 7, 'db-2': 0 }), group('stream B', { 'db-1': 40, 'db-2': 0 })],
    },
    // A follower's word does not count.
    { name: 'db-1', groups: [group('stream A', { 'db-0': 900, 'db-2': 900 })] },
    { name: 'db-2', groups: [] },
  );
  expect(judgeNats(servers, new Map(), () => true).members.map(({ lag }) => lag)).toEqual([
    undefined,
    { amount: 40, unit: 'entries' },
    { amount: 0, unit: 'entries' },
  ]);
});

describe('RabbitMQ', () => {
  function membersOf(pods: number, running: Record<string, boolean>) {
    const overviews = Array.from({ length: pods }, (_, at) => ({ node: `rabbit@db-${at}.db` }));
    const nodes = Object.entries(running).map(([host, running]) => ({ name: `rabbit@${host}.db`, running }));
    return judgeRabbit({ set: 'db', asked: asked(...overviews), nodes, queues: [], critical: [] }).members;
  }

  test('a new node that answers and that the cluster does not list is not healthy', () => {
    expect(membersOf(3, { 'db-0': true, 'db-1': true })[2]).toMatchObject({
      pod: 'db-2',
      health: 'lagging',
      detail: 'it has not joined the cluster',
    });
  });

  test("a node that was scaled away and not forgotten keeps its pod's name, and a stranger gets none", () => {
    const members = membersOf(1, { 'db-0': true, 'db-1': false, 'db-2': true, 'other-1': false });
    expect(members.map(({ pod }) => pod)).toEqual(['db-0', 'db-1', undefined, undefined]);
  });
});

describe('OpenSearch with a yellow index', () => {
  function seen(versions: string[], reason: string, roles = ['cluster_manager', 'data']) {
    const nodes = versions.map((version, at) => ({ id: `n${at}`, name: `db-${at}`, pod: `db-${at}`, version, roles }));
    const copies = [
      { state: 'STARTED', primary: true, node: 'n2' },
      { state: 'UNASSIGNED', primary: false, unassigned_info: { reason } },
    ];
    const cluster_coordination = { last_committed_config: ['n0', 'n1', 'n2'], voting_config_exclusions: [] };
    const state = {
      cluster_uuid: 'one',
      master_node: 'n0',
      nodes: {},
      metadata: { cluster_coordination },
      routing_table: { indices: { logs: { shards: { 0: copies } } } },
    };
    return judgeOpenSearch({
      asked: asked(...nodes.map(({ name }) => ({ name, cluster_uuid: 'one' }))),
      state,
      nodes,
      allocation: 'all',
    });
  }

  test.each(['INDEX_CREATED', 'NODE_LEFT'])(
    'goes on in an upgrade, while only an older node could take the replica (%s)',
    (reason) => {
      const { unsettled, members, groups } = seen(['2.19.1', '2.19.1', '3.5.0'], reason);
      expect([unsettled, members.map(({ health }) => health)]).toEqual([undefined, ['healthy', 'healthy', 'healthy']]);
      expect(groups[1]).toMatchObject({ need: 1, seats: [{ up: false }, { pod: 'db-2', up: true }] });
    },
  );

  test('waits once another node has the new version', () => {
    const { unsettled, members } = seen(['2.19.1', '3.5.0', '3.5.0'], 'INDEX_CREATED');
    expect([unsettled, members[1].health]).toEqual(['not every copy of logs has started', 'lagging']);
  });
});

describe('Redis Cluster', () => {
  const node = (id, place) => ({ id, flags: [], epoch: 1, connected: true, movingSlots: [], ...place });

  test.each([
    ['one', { amount: 300, unit: 'bytes' }],
    ['another', undefined],
  ])('a replica with the history %s has the lag %j', (master_replid, lag) => {
    const nodes = [node('primary', { firstSlot: 0 }), node('replica', { follows: 'primary' })];
    const infos = [
      { role: 'master', master_replid: 'one', master_repl_offset: 1000 },
      { role: 'slave', master_replid, master_link_status: 'up', slave_repl_offset: 700 },
    ];
    const survey = asked(...infos.map((info, at) => ({ self: nodes[at], nodes, info, isClusterUp: true })));
    expect(judgeRedis(survey, new Map(), 1024).members.map((member) => member.lag)).toEqual([undefined, lag]);
  });

  test.each([
    ['had become a replica, and told nobody', { follows: 'new' }],
    ['was the primary until then', { firstSlot: 0 }],
  ])('a silent node keeps its seat, though it %s', (_, place) => {
    const nodes = [node('new', { firstSlot: 0 }), node('old', {})];
    const report = { self: nodes[0], nodes, info: { role: 'master' }, isClusterUp: true };
    const survey = [
      { name: 'db-0', pod: {}, answer: { ok: true, value: report } },
      { name: 'db-1', answer: { ok: false, health: 'unknown', detail: 'no answer' } },
    ];
    const { groups } = judgeRedis(survey, new Map([['old', { pod: 'db-1', self: node('old', place) }]]), 1);
    expect(groups[0].seats).toMatchObject([
      { pod: 'db-0', up: true },
      { pod: 'db-1', up: false },
    ]);
  });
});
