import { BaseCommand } from '../../cli/base-command.js';
import { outputFlag } from '../../cli/flags.js';
import { nameArg } from '../../cli/set-name.js';
import { existingSet } from '../../runs/existing-set.js';
import { historyView } from '../../views/history.js';
import { screenOf, show } from '../../views/terminal.js';

export default class History extends BaseCommand {
  static override summary = 'List past runs, each with a timeline.';
  static override examples = [
    '<%= config.bin %> rollout history etcd',
    '<%= config.bin %> rollout history etcd -o json',
  ];
  static override args = { name: nameArg({ required: true }) };
  static override flags = { output: outputFlag };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(History);
    const { agent, kube } = await this.connect(flags);
    const { runs } = await agent.request('history', { set: args.name });
    if (runs.length === 0) {
      await existingSet(kube, args.name);
      this.note(`dbops has made no run on ${args.name}.`);
    }
    const { stdout, env } = this.io;
    if (flags.output) await this.report(flags.output, { set: args.name, runs });
    else show(stdout, this.io, historyView(runs, screenOf(stdout, env).columns));
  }
}
