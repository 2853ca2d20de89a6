import { expect, test } from 'vitest';
import { render } from '../../../agent/server/metrics.js';
import { Stage, USUAL } from '../../scenarios/stage.js';
import { World } from '../../sim/world.js';
import { readObjects } from '../../support/namespace.js';

test('each series that an example alert selects appears when its trouble does, and one trouble hides no other', async () => {
  const s = new Stage(await World.start({ ...USUAL, adopted: true }));
  await s.complete(s.ann.rollout('crash'));
  s.world.addBudget('chart', { maxUnavailable: 1 });
  const body = { metadata: { annotations: { 'dbops.dev/policy': 'nonsense: 1' } } };
  s.cluster.api.patch('helm', 'statefulsets', 'db', { type: 'merge', body });
  await s.wait(5000);

  const { text } = await render(s.world.leading!.service!.fleet.all(), new Map([['db', 1]]));

  const series = text.split('\n').filter((line) => line.endsWith('} 1'));
  expect(series).toContain('dbops_set_degraded{set="db",reason="PolicyInvalid"} 1');
  const { rules } = readObjects('manifests/examples/monitoring.yaml')[1].spec.groups[0];
  expect(rules).toHaveLength(4);
  for (const { expr } of rules) {
    const [, name, label, values] = /(dbops_\w+)(?:\{(\w+)=~?"(.*?)"\})?/.exec(expr)!;
    expect(series).toContainEqual(expect.stringMatching(`^${name}\\{${label ? `.*${label}="(${values})"` : ''}`));
  }
});
