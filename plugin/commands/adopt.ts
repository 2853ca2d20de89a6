import { Flags } from '@oclif/core';
import { resolvePolicy } from '../../shared/policy/resolve.js';
import type { Policy } from '../../shared/policy/schema.js';
import { recordedRewrite } from '../../shared/set-write.js';
import { partitionOf, replicasOf } from '../../shared/statefulset.js';
import { adoptOps, awaitAdoption, storedPolicy, type AdoptionProgress } from '../adoption/adopt.js';
import { hasPendingChange } from '../adoption/release.js';
import { describeRewrite, patchSet } from '../adoption/patch-set.js';
import { BaseCommand } from '../cli/base-command.js';
import { afterChange } from '../cli/failure.js';
import { durationFlag, outputFlag } from '../cli/flags.js';
import { nameArg } from '../cli/set-name.js';
import { checkAccess, toRoll } from '../doctor/access.js';
import { managerFindings, overwrittenPolicy } from '../doctor/adoption.js';
import { findWebhook, webhookFindings } from '../doctor/webhook.js';
import { readPolicy } from '../input/file.js';
import { refuseOnBlocker, withGrants } from '../runs/start.js';
import { existingSet } from '../runs/existing-set.js';
import { findingsView } from '../views/findings.js';
import { show } from '../views/terminal.js';

export default class Adopt extends BaseCommand {
  static override summary = 'Protect a set between runs: pin, budget, replica guard, automatic rollouts.';
  static override description =
    'It restarts nothing, but the agent rolls a change that is pending. Run it again to store another policy, ' +
    'or to record the present count as the right one.';
  static override examples = ['<%= config.bin %> adopt etcd', '<%= config.bin %> adopt etcd --policy policy.yaml'];
  static override args = { name: nameArg({ required: true }) };
  static override flags = {
    policy: Flags.string({
      helpValue: 'FILE',
      summary: 'The policy to store on the set, replacing any that it has. - reads standard input.',
    }),
    timeout: durationFlag({
      default: '30s',
      summary: 'How long to wait for the agent to pin the set and write its budget.',
    }),
    output: outputFlag,
  };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(Adopt);
    const { name } = args;
    const { clock, stderr } = this.io;
    const given = flags.policy === undefined ? undefined : await readPolicy(flags.policy, this.io);
    const connection = await this.connect(flags);
    const { kube, agent } = connection;
    const found = await existingSet(kube, name);
    const policy = resolvePolicy(given ?? storedPolicy(found));
    // Check access first, or a caller who cannot adopt would leave grants behind.
    refuseOnBlocker([await checkAccess(kube, toRoll(name), `adopt ${name}`)]);

    const checked = await withGrants(
      { kube, agent, clock, note: (text) => this.note(text) },
      (mayGrant) => agent.request('check', { set: name, policy: given, purpose: 'adopt', mayGrant }),
      (answer) => answer,
    );
    const findings = [
      ...checked.findings,
      ...(given ? overwrittenPolicy(found) : []),
      ...managerFindings(found, policy),
    ];
    show(stderr, this.io, findingsView(findings));
    const wasPending = await hasPendingChange(kube, found);
    const { rewrite } = await patchSet(kube, name, (set) => adoptOps(set, given), { mayPin: true });
    if (rewrite) this.note(describeRewrite(rewrite));
    const pending = wasPending || rewrite !== undefined;

    const progress = await afterChange(`${name} is adopted`, 'It is safe to run the command again.', async () => {
      const adopted = await awaitAdoption(connection, name, policy, this.io, flags.timeout);
      // The webhook can be seen at work only on a set that is adopted.
      const webhook = webhookFindings(adopted.set, policy, await findWebhook(kube, adopted.set), clock.now());
      show(stderr, this.io, findingsView(webhook));
      findings.push(...webhook);
      return adopted;
    });
    const { set, minAvailable } = progress;
    const guarded = policy.replicas.guard ? replicasOf(set) : undefined;
    const result = { set: name, partition: partitionOf(set), minAvailable, replicas: guarded, pending, findings };
    await this.report(flags.output, result, () => describe(progress, policy, pending && !rewrite).join('\n'));
  }
}

function describe(
  { set, status, minAvailable }: AdoptionProgress,
  { rollout, replicas }: Policy,
  pending: boolean,
): string[] {
  const { name } = status;
  const roll = `\`kubectl dbops rollout ${name}\``;
  const held = partitionOf(set) === undefined ? 'Under OnDelete it needs no pin.' : 'Its partition is pinned.';
  const change =
    rollout.auto && !recordedRewrite(set)
      ? `A change is pending, and the agent rolls it now. Follow it with \`kubectl dbops rollout status ${name}\`.`
      : `A change is pending. Roll it with ${roll}.`;
  return [
    `Adopted ${name}.`,
    `${held} ${rollout.auto ? 'The agent rolls a template change that anyone makes.' : `A template change waits for ${roll}.`}`,
    ...(minAvailable === undefined ? [] : [`PodDisruptionBudget ${name} keeps ${minAvailable} available.`]),
    ...(replicas.guard ? [`The guard holds replicas at ${replicasOf(set)}, until the next scale.`] : []),
    ...(pending ? [status.state === 'failed' ? status.message : change] : []),
  ];
}
