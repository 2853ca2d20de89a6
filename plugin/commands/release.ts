import { Flags } from '@oclif/core';
import { ownStrategy } from '../../shared/statefulset.js';
import { awaitBudgetGone, releaseOnline } from '../adoption/release-online.js';
import { describeRewrite } from '../adoption/patch-set.js';
import { proxyCommands } from '../adoption/proxy-commands.js';
import { hasPendingChange, releaseSet } from '../adoption/release.js';
import { BaseCommand } from '../cli/base-command.js';
import { durationFlag, outputFlag } from '../cli/flags.js';
import { nameArg } from '../cli/set-name.js';
import { scoped } from '../cli/suggested.js';
import { existingSet } from '../runs/existing-set.js';

export default class Release extends BaseCommand {
  static override summary = 'End an adoption, and give the set its own update strategy back.';
  static override description =
    "A chart's next upgrade does not undo it. If a change is pending, Kubernetes then rolls it, undrained and unchecked.";
  static override examples = ['<%= config.bin %> release etcd', '<%= config.bin %> release etcd --offline'];
  static override args = { name: nameArg({ required: true }) };
  static override flags = {
    offline: Flags.boolean({
      summary: 'Do it with no agent, also in mid-run, and print the commands that free the proxies.',
    }),
    timeout: durationFlag({ default: '30s', summary: 'How long to wait for the agent to remove its budget.' }),
    output: outputFlag,
  };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(Release);
    const { name } = args;
    const connection = await this.connect(flags);
    const { kube } = connection;
    const set = await existingSet(kube, name);
    const pending = ownStrategy(set) !== undefined && (await hasPendingChange(kube, set));
    const commands = flags.offline ? await proxyCommands(kube, set, scoped('kubectl', this.io.scope)) : [];
    const at = this.io.clock.now();
    const { done, rewrite, budgeted } = flags.offline
      ? { ...(await releaseSet(kube, name, { by: 'release', at })), budgeted: false }
      : await releaseOnline(connection, name, at);

    // Before the wait, which may fail: pods are being replaced already.
    if (rewrite) {
      this.note(describeRewrite(rewrite));
    } else if (pending) {
      this.note(
        `Warning: not every pod of ${name} is on its template. Kubernetes now replaces them, undrained and unchecked. ` +
          `To hold them back again, run \`kubectl dbops adopt ${name}\`.`,
      );
    }
    if (budgeted) {
      await awaitBudgetGone(connection.agent, name, this.io, flags.timeout);
      done.push(`removed PodDisruptionBudget ${name}`);
    }
    const summary = done.length ? `Released ${name}: ${done.join(', ')}.` : `dbops keeps nothing on ${name}.`;
    const freeing =
      'A proxy may still hold requests or exclude a pod. Once the pods are healthy, these commands free it:';
    await this.report(flags.output, { set: name, done, pending: pending || !!rewrite, commands }, () =>
      [summary, ...(commands.length ? [freeing, '', ...commands] : [])].join('\n'),
    );
  }
}
