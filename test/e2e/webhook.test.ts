// Adopted sets with `install --guard`: a harmful write is corrected or refused before it lands.
import { describe, expect, test } from 'vitest';
import { api } from '../support/api.js';
import { adopt, announced, GUARDED, messagesOf, partitionIn, podUids, QUICK } from '../support/adoption.js';
import { pinnedAt, recorded, relabel, scaleAgent, specOf } from '../support/adoption.js';
import { deployEtcd, ETCD_POLICY, etcdServing } from '../support/etcd.js';
import { askHaproxy } from '../support/haproxy.js';
import { helmRelease } from '../support/helm.js';
import { deployPlain, plainSet } from '../support/plain-set.js';
import { watchPods } from '../support/pod-watch.js';
import { podNames, report, setReady } from '../support/rollout.js';
import { useNamespace } from '../support/suite.js';
import { provideImages } from '../support/target.js';
import { waitFor } from '../support/wait.js';

const PIN = 32767;
const ns = useNamespace('webhook', async (ns) => {
  await provideImages('node:22-alpine');
  await Promise.all([ns.dbops('install --guard'), deployEtcd(ns)]);
});

const configuration = () =>
  api('GET', `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/dbops-agent.${ns.name}`);
const refused = async (command: string) => (await ns.spawn(`kubectl ${command}`).exits(1)).stderr;
const findings = async (set: string) =>
  (await report(ns, `doctor ${set}`)).sets[0].findings.map(({ level, check }) => `${level} ${check}`);

describe.concurrent('with the agent at work', () => {
  test.for(['client', 'server'] as const)(
    'a chart that renders replicas only on install upgrades with no pod touched (%s-side)',
    async (apply) => {
      const name = `drops-${apply}`;
      const helm = helmRelease(ns, name, apply, { policy: GUARDED });
      await helm();
      await recorded(ns, name, 2);
      // The pin is a later write than the record, and changes the generation too.
      await pinnedAt(ns, name, PIN);
      const { generation } = (await ns.get(`statefulsets/${name}`)).metadata;
      expect((await helm()).stderr).toMatch(/helm .* to 1, and dbops overrode that with 2/);
      // The spec never changed, so the controller had nothing to act on.
      expect(await ns.get(`statefulsets/${name}`)).toMatchObject({ metadata: { generation }, spec: { replicas: 2 } });
      await announced(ns, name, 'ReplicasOverridden');
      await ns.remove(`statefulsets/${name}`);
    },
  );

  test.for(['client', 'server'] as const)(
    'a chart that renders partition 0 is rolled by the agent, and status waits for the end (%s-side)',
    async (apply) => {
      const name = `zero-${apply}`;
      const helm = helmRelease(ns, name, apply, { policy: QUICK, renderPartition: true, replicasOnInstallOnly: false });
      await helm();
      await ns.ready(`app=${name}`, 2);
      await pinnedAt(ns, name, PIN);
      if (apply === 'server') {
        expect(await findings(name)).toEqual(expect.arrayContaining(['warning partition', 'ok webhook']));
        expect((await helm({ revision: 'b' }, { exit: 1 })).stderr).toMatch(/conflict.*partition/s);
      }
      const pods = await watchPods(ns, `app=${name}`);
      const { stderr } = await helm({ revision: 'b' }, { flags: apply === 'server' ? ['--force-conflicts'] : [] });
      expect(stderr).toContain('dbops keeps the partition pinned');
      const { run } = await report(ns, `rollout status ${name}`);
      expect(run.steps.map(({ kind, pod }) => `${kind} ${pod}`)).toEqual([`replace ${name}-1`, `replace ${name}-0`]);
      expect(await pods.stop()).toMatchObject({ replaced: [`${name}-1`, `${name}-0`], mostDown: 1 });
      expect(await partitionIn(ns, name)).toBe(PIN);
      await ns.remove(`statefulsets/${name}`);
    },
  );

  test.for([
    ['grown', 1, 2],
    ['shrunk', 2, 1],
  ] as const)('a set that an autoscaler has %s keeps that count', async ([name, from, to]) => {
    await deployPlain(ns, name, { replicas: from });
    await adopt(ns, name, GUARDED);
    // Its bounds move the count with no metrics at all.
    await ns.kubectl(`autoscale sts/${name} --min ${to} --max ${to}`);
    await recorded(ns, name, to);
    await ns.kubectl(`delete hpa/${name}`);
    expect(await messagesOf(ns, name, 'ReplicasOverridden')).toEqual([]);

    // `kubectl replace` names the version that it has just read, so a write of the status would fail it.
    await waitFor('the last status', async () => {
      const { metadata, status } = await ns.get(`statefulsets/${name}`);
      const counts = [status.replicas, status.availableReplicas];
      return status.observedGeneration === metadata.generation && counts.every((count) => count === to);
    });
    const { stderr } = await ns
      .spawn('kubectl replace -f -', { input: JSON.stringify(plainSet(name, { replicas: from })) })
      .exits(0);
    expect(stderr).toContain(`to ${from}, and dbops overrode that with ${to}`);
    expect(await ns.get(`statefulsets/${name}`)).toMatchObject({
      metadata: {
        annotations: { 'dbops.dev/policy': expect.stringContaining('guard'), 'dbops.dev/replicas': `${to}` },
      },
      spec: { replicas: to, updateStrategy: { rollingUpdate: { partition: PIN } } },
    });
  });

  test('a count from dbops scale is on purpose too', async () => {
    await deployPlain(ns, 'scaled', { replicas: 1 });
    await adopt(ns, 'scaled', GUARDED);
    await ns.dbops('scale scaled --replicas 2');
    expect((await ns.patch('statefulsets/scaled', { spec: { replicas: 1 } })).spec.replicas).toBe(2);
    await ns.remove('statefulsets/scaled');
  });

  test('incident 5: a second template change in mid-run is pinned in its own write, also on a set that is not adopted', async () => {
    await deployPlain(ns, 'running', { replicas: 2 });
    await ns.dbops('rollout restart running --min-ready 1h --detach');
    await pinnedAt(ns, 'running', 1);
    expect((await relabel(ns, 'running', 'b')).spec.updateStrategy.rollingUpdate.partition).toBe(PIN);
    await ns.dbops('rollout abort running');
    await ns.remove('statefulsets/running');
  });

  test('pods go two at a time after the first, and a tool that puts RollingUpdate back restarts none', async () => {
    const set = await deployPlain(ns, 'batch', { replicas: 4, probe: true });
    const { updateStrategy } = await specOf(ns, 'batch');
    const watch = await watchPods(ns, 'app=batch');
    // The new pods are Ready only when this test says so.
    const { command } = set.spec.template.spec.containers[0];
    command[2] = command[2].replace('touch /tmp/ready; ', '');
    const policy = ns.file('batch-policy.yaml', { rollout: { maxUnavailable: 2, minReady: '0s' } });
    const started = (pod: string) =>
      waitFor(`a new ${pod}`, () => watch.seen().lives.some((life) => life.name === pod && !life.original && life.ran));
    const makeReady = (pod: string) => started(pod).then(() => setReady(ns, pod, true));

    const run = ns.start(`rollout batch -f ${ns.file('batch.yaml', set)} --policy ${policy}`);
    await started('batch-3');
    expect(watch.seen().mostDown).toBe(1);
    await makeReady('batch-3');
    await Promise.all([started('batch-2'), started('batch-1')]);
    const { spec } = await ns.patch('statefulsets/batch', { spec: { updateStrategy } });
    expect(spec.updateStrategy).toEqual({ type: 'OnDelete' });
    for (const pod of podNames('batch', 2, 1, 0)) await makeReady(pod);
    await run.exits(0);

    expect(await watch.stop()).toMatchObject({ replaced: podNames('batch', 3, 2, 1, 0), mostDown: 2 });
    expect((await specOf(ns, 'batch')).updateStrategy).toEqual(updateStrategy);
    await ns.remove('statefulsets/batch');
  });

  test('a shrink that would cost quorum is refused, however it is written', async () => {
    await ns.dbops(['adopt', 'etcd', '--policy', ETCD_POLICY]);
    expect((await ns.get('poddisruptionbudgets/etcd')).spec.minAvailable).toBe(2);
    const before = await podUids(ns, 'etcd');
    expect(await refused('scale sts/etcd --replicas 1')).toContain(
      '1 of 3 voters would be up, and 2 are needed. `kubectl dbops scale etcd --replicas 1`',
    );
    expect(await refused('scale sts/etcd --replicas 0')).toContain(
      '0 of 3 voters would be up, and 2 are needed. To accept the outage, run `kubectl dbops release etcd`',
    );
    expect(await refused('patch sts/etcd -p {"spec":{"replicas":null}}')).toContain('it would cost quorum');
    await ns.kubectl('scale sts/etcd --replicas 2 --dry-run=server');
    expect(await podUids(ns, 'etcd')).toEqual(before);
  });

  test('a shrink that would delete volumes is refused, unless it is a scale', async () => {
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };
    const spec = {
      persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }],
    };
    await ns.apply(plainSet('stored', { replicas: 1, spec }));
    await adopt(ns, 'stored', QUICK);
    expect(await refused('patch sts/stored -p {"spec":{"replicas":0}}')).toContain('would delete their volumes');
    await ns.kubectl('scale sts/stored --replicas 0');
  });
});

test('an admin of the namespace may upgrade a guarded agent, but not take its webhook away', async () => {
  const admin = await ns.user('owner', 'admin');
  const before = await configuration();
  await admin.dbops('install --requests cpu=10m');
  expect(await findings('grown')).toContain('ok webhook');
  expect(await configuration()).toEqual(before);
  for (const command of ['install --no-guard', 'uninstall']) {
    expect((await admin.dbops(command, { exit: 3 })).stderr).toContain('admin of the cluster');
  }
});

test('a dead agent blocks only the specs of adopted sets, and release --offline frees one and its proxy', async () => {
  await deployPlain(ns, 'free', { replicas: 1 });
  await scaleAgent(ns, 0);
  await relabel(ns, 'free', 'b');
  await ns.kubectl('scale sts/free --replicas 0');
  await ns.kubectl('label sts/etcd team=db');
  const change = 'patch sts/etcd -p {"spec":{"minReadySeconds":1}}';
  expect(await refused(change)).toContain('adopted.guard.dbops.dev');

  const [proxy] = await ns.list('pods', 'app=haproxy');
  await askHaproxy(
    ns,
    proxy.metadata.name,
    'set server etcd/etcd-1 state drain; experimental-mode on; set var proc.dbops_hold int(1)',
  );
  const { commands } = await report(ns, 'release etcd --offline');
  await ns.kubectl(change);
  expect(await partitionIn(ns, 'etcd')).toBe(0);
  expect(await ns.get('poddisruptionbudgets/etcd')).toBeUndefined();
  await ns.spawn(['bash', '-c', commands.join('\n')]).result;
  await etcdServing(ns);

  await ns.dbops('uninstall');
  await expect(configuration()).rejects.toMatchObject({ status: 404 });
  expect((await specOf(ns, 'grown')).updateStrategy.rollingUpdate.partition).toBe(0);
});
