import { FAULTS, type Fault } from './faults.js';
import { Dice } from './model/dice.js';
import type { Options } from './world.js';

export type Command =
  | { verb: 'rollout' | 'install' | 'apply'; image: string }
  | { verb: 'scale'; replicas: number }
  | { verb: 'undo' | 'retry' };

/** All that a seed decides. Playing the same story gives the same transcript. */
export interface Story {
  options: Options;
  commands: Command[];
  faults: Fault[];
}

const job = (name: string) => ({ name, spec: { template: {} } });

function policyOf(dice: Dice) {
  const remediation = () => ({ retries: dice.pick(0, 0, 1), skipLastRemediation: dice.chance(0.15) });
  const onProxyTimeout = dice.pick('continue', 'halt');
  return {
    rollout: { minReady: '2s', drainTimeout: '1s', readyTimeout: '20s', proxyTimeout: '16s', onProxyTimeout },
    ...(dice.chance(0.4) && {
      upgrade: { remediation: { ...remediation(), strategy: dice.pick('rollback', 'rollback', 'uninstall') } },
    }),
    ...(dice.chance(0.3) && { install: { remediation: remediation() } }),
    ...(dice.chance(0.1) && { before: { jobs: [job('backup')] } }),
    ...(dice.chance(0.1) && { test: { enable: true, jobs: [job(dice.pick('smoke', 'fail'))] } }),
  };
}

function commandsOf(dice: Dice, { replicas, database, adopted }: Options): Command[] {
  const bad = ['crash', 'unpullable', 'unready', ...(database ? ['lagging', 'rogue'] : [])];
  const image = dice.chance(0.35) ? dice.pick(...bad) : 'v2';
  const kind = dice.next();
  if (kind < 0.07 && !adopted) return [{ verb: 'install', image }];
  if (kind < 0.25) {
    const to = replicas + dice.pick(1, 1, 2, -1, -1, -2);
    const there = { verb: 'scale', replicas: to < 1 ? replicas + 1 : to } as const;
    return dice.chance(0.3) ? [there, { verb: 'scale', replicas }] : [there];
  }
  const first = { verb: adopted && dice.chance(0.5) ? 'apply' : 'rollout', image } as const;
  return dice.chance(image === 'v2' ? 0.1 : 0.4) ? [first, { verb: dice.pick('undo', 'undo', 'retry') }] : [first];
}

export function storyOf(seed: number): Story {
  const dice = new Dice(Math.imul(seed, 0x9e3779b1));
  const database = dice.chance(0.8);
  const options: Options = {
    seed,
    skipIdle: true,
    replicas: dice.pick(1, 2, 3, 3, 3, 3, 3, 3, 4, 5),
    strategy: dice.pick('RollingUpdate', 'RollingUpdate', 'OnDelete'),
    management: dice.pick('OrderedReady', 'Parallel'),
    firstOrdinal: dice.pick(0, 0, 0, 8),
    database,
    proxies: dice.pick(0, 1, 1, 2),
    admission: dice.chance(0.5),
    adopted: dice.chance(0.4),
    policy: policyOf(dice),
  };
  if (dice.chance(0.2)) options.spec = { revisionHistoryLimit: 0 };
  if (dice.chance(0.08)) options.foreignBudget = { maxUnavailable: 1 };
  // Under OrderedReady, such members could not even start.
  if (database && options.management === 'Parallel' && dice.chance(0.3)) options.readyNeedsLeader = true;
  if (options.adopted && dice.chance(0.4)) options.guarded = true;
  const commands = commandsOf(dice, options);
  if (commands[0].verb === 'install') options.empty = true;
  else if (database && commands[0].verb !== 'scale' && dice.chance(0.06)) options.sibling = 2;

  // Faults come in bursts, since most bugs need two at once.
  const names = Object.keys(FAULTS) as Fault['name'][];
  const calls = dice.pick(25, 20 * options.replicas) * commands.length;
  let atCall = 0;
  const faults = Array.from({ length: dice.pick(1, 3, 4, 6, 8, 10) }, (_, index) => {
    atCall = index > 0 && dice.chance(0.5) ? atCall + dice.between(0, 6) : dice.between(0, calls);
    const ms = dice.pick(100, 500, 500, 2000, 2000, 7000, 25_000);
    return {
      name: dice.pick(...names),
      atCall,
      slot: dice.between(0, options.replicas - 1),
      ms,
      pick: dice.between(0, 59),
    };
  });
  if (database && dice.chance(0.25)) options.routes = dice.pick('leader', 'leader', 'followers');
  if (dice.chance(0.15)) options.flags = dice.pick({ pauseAfter: 1 }, { pauseBeforeLeader: true });
  return { options, commands, faults: faults.sort((a, b) => a.atCall - b.atCall) };
}
