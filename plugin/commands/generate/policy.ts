import { storedPolicy } from '../../adoption/adopt.js';
import { BaseCommand } from '../../cli/base-command.js';
import { nameArg } from '../../cli/set-name.js';
import { generatePolicy } from '../../generate/policy.js';
import { existingSet } from '../../runs/existing-set.js';
import { awaitProxyPods } from '../../generate/starting-pods.js';

export default class GeneratePolicy extends BaseCommand {
  static override summary = 'Print a policy with the proxies that lead to a set.';
  static override description =
    "It keeps what the set's own policy has, and says what each proxy lacks. It changes nothing, and prints no secret.";
  static override examples = ['<%= config.bin %> generate policy etcd > policy.yaml'];
  static override args = { name: nameArg({ required: true }) };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(GeneratePolicy);
    const { name } = args;
    const { kube, agent } = await this.connect(flags);
    const stored = storedPolicy(await existingSet(kube, name));
    await awaitProxyPods(kube, name, this.io);
    const survey = await agent.request('survey', { set: name });
    // In a pipe, nobody would read the comments.
    for (const sentence of survey.unknown) this.note(sentence);
    for (const { type, pods } of survey.proxies.filter(({ usable, inPolicy }) => !usable && !inPolicy)) {
      this.note(
        `${type} in ${pods.join(', ')} is left out, as dbops cannot use it yet. The policy's comments say what it lacks.`,
      );
    }
    this.io.stdout.write(generatePolicy(name, survey, stored));
  }
}
