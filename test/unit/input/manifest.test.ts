import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { parseManifest } from '../../../plugin/input/manifest.js';
import { notApplied, replaced, restarted, withImages } from '../../../plugin/runs/template.js';
import { statefulSet } from '../cli/fixtures.js';

const parse = (text: string, name?: string) => parseManifest({ text, source: 'm.yaml' }, name);
const stream = (...objects: object[]) => objects.map((object) => stringify(object)).join('---\n');
const set = statefulSet();
const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'etcd' } };

describe('a manifest gives the same set', () => {
  const { apiVersion, kind, ...untyped } = set;
  test.for<[string, string, string[]]>([
    ['alone', stream(set), []],
    ['as JSON', JSON.stringify(set), []],
    ['from helm template', `---\n# Source: a.yaml\n---\n${stream(service, set)}---\n`, ['Service/etcd']],
    ['in a List', stream({ apiVersion: 'v1', kind: 'List', items: [service, set] }), ['Service/etcd']],
    ["in the API server's list", JSON.stringify({ kind: 'StatefulSetList', items: [untyped] }), []],
    ['in a JSON array', JSON.stringify([set, service]), ['Service/etcd']],
    ['beside a policy', stream({ engine: 'etcd' }, set), ['the document on line 1']],
  ])('%s', ([, text, others]) => {
    const manifest = parse(text);
    expect([manifest.name, manifest.set, manifest.others]).toEqual(['etcd', set, others]);
  });
});

test('scalars mean what they mean to kubectl', () => {
  const text = `${stream(set)}base: &base {a: 1}\nx: {<<: *base, mode: 0644, flag: yes, day: 2024-01-02, port: 80:30, dir: ., id: e1}`;
  expect(parse(text).set).toHaveProperty('x', {
    a: 1,
    mode: 420,
    flag: true,
    day: '2024-01-02',
    port: '80:30',
    dir: '.',
    id: 'e1',
  });
});

test('NAME picks one of several sets', () => {
  const text = stream(set, statefulSet('redis'));
  expect(parse(text, 'redis')).toMatchObject({ name: 'redis', others: ['StatefulSet/etcd'] });
  expect(() => parse(text)).toThrow('several StatefulSets: etcd, redis');
  expect(() => parse(text, 'pg')).toThrow('no StatefulSet named pg');
});

test.for([
  [stream(service), 'holds no StatefulSet, only Service'],
  [stream(set, set), /holds StatefulSet etcd twice, on lines 1 and \d+/],
  [stream({ ...set, apiVersion: 'apps.kruise.io/v1beta1' }), 'line 1: apiVersion'],
  [stream({ kind: 'List', items: [{ ...set, spec: { replicas: 1 } }] }), 'line 7: spec.template'],
] as const)('a manifest that is no whole StatefulSet is refused (%#)', ([text, message]) => {
  expect(() => parse(text)).toThrow(message);
});

test("an unknown key of the set's own metadata is refused", () => {
  expect(() => parse(stream({ ...set, metadata: { name: 'etcd', namepsace: 'prod' } }))).toThrow(
    expect.objectContaining({
      kind: 'usage',
      message: 'm.yaml, line 5: unknown field "metadata.namepsace".',
      remedy: 'Did you mean namespace?',
    }),
  );
});

describe('changing a template', () => {
  const { template } = set.spec;

  test('--image reaches init containers, and leaves the original alone', () => {
    const { spec } = withImages(template, ['etcd=etcd:2', 'setup=registry:5000/b@sha256:ab']);
    expect([spec?.containers[0].image, spec?.initContainers?.[0].image]).toEqual([
      'etcd:2',
      'registry:5000/b@sha256:ab',
    ]);
    expect(template).toEqual(statefulSet().spec.template);
  });

  test.for([
    [['etcd:2'], 'Write it as in --image etcd=etcd:2.'],
    [['etcd='], 'Write it as in --image etcd=IMAGE.'],
    [['etdc=x'], 'Did you mean etcd?'],
    [['postgres=x'], 'Its containers are: etcd, setup.'],
    [['etcd=a', 'etcd=b'], 'Keep one of them.'],
  ] as [string[], string][])('--image %j is refused', ([images, remedy]) => {
    expect(() => withImages(template, images)).toThrow(expect.objectContaining({ kind: 'usage', remedy }));
  });

  test('two restarts in one second differ', () => {
    expect(restarted(template, 1000)).not.toEqual(restarted(template, 1001));
  });

  test('the same file after a restart changes nothing, but any other annotation goes', () => {
    const live = restarted(template, 0);
    expect(replaced(live, template)).toEqual(live);
    expect(replaced({ ...template, metadata: { annotations: { a: 'b' } } }, template)).toEqual(template);
  });

  test('what a file says and -f leaves out is named', () => {
    const spec = { ...set.spec, replicas: 5, minReadySeconds: 3 };
    expect(notApplied(parse(stream(service, { ...set, spec })), set)).toEqual([
      'Not applied from m.yaml: Service/etcd. Use kubectl apply for those.',
      'm.yaml has replicas: 5, and etcd stays at 3. To change the count, run `kubectl dbops scale etcd --replicas 5`.',
      'Only the pod template is applied. m.yaml also differs in spec.minReadySeconds.',
    ]);
  });

  test("the server's defaults and dbops' pin are no difference", () => {
    const file = { ...set, spec: { ...set.spec, updateStrategy: { rollingUpdate: { partition: 0 } } } };
    const live = {
      metadata: { annotations: { 'dbops.dev/strategy': '{"type":"RollingUpdate","rollingUpdate":{"partition":0}}' } },
      spec: { ...set.spec, revisionHistoryLimit: 10, updateStrategy: { rollingUpdate: { partition: 32767 } } },
    };
    expect(notApplied(parse(stream(file)), live)).toEqual([]);
  });
});
