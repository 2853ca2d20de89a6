import { Flags } from '@oclif/core';
import { DbopsError, EXIT } from '../../../shared/errors.js';
import { lookUp, type SetStatus } from '../../../shared/protocol/received.js';
import { BaseCommand } from '../../cli/base-command.js';
import { nameArg } from '../../cli/set-name.js';
import { followFlags } from '../../runs/flags.js';
import { follow } from '../../runs/follow.js';
import { noSuchSet } from '../../runs/existing-set.js';
import { setsView, statusView } from '../../views/status.js';
import { show } from '../../views/terminal.js';

const CODES: Record<string, number> = {
  current: EXIT.done,
  failed: EXIT.failed,
  // Reached only when a run has uninstalled the set. One that was never there is refused.
  missing: EXIT.failed,
  rolling: EXIT.pending,
  paused: EXIT.pending,
  pending: EXIT.pending,
};

/** A state that this plugin does not know is waited out while a run is under way, and is otherwise no success. */
const exitCodeOf = ({ state, run }: SetStatus): number =>
  lookUp(CODES, state) ?? (run && !run.result ? EXIT.pending : EXIT.failed);

export default class Status extends BaseCommand {
  static override summary = 'Wait until every pod is really updated. Without NAME, list all sets.';
  static override description =
    'Exits 0 when every pod is updated and Ready, 1 when the last run did not succeed, and 4 when there is no result yet.';
  static override examples = [
    '<%= config.bin %> rollout status',
    '<%= config.bin %> rollout status etcd --timeout 15m',
    '<%= config.bin %> rollout status etcd --watch=false -o json',
  ];
  static override args = { name: nameArg() };
  static override flags = {
    watch: Flags.boolean({ char: 'w', default: true, allowNo: true, summary: 'Wait. With --watch=false, look once.' }),
    ...followFlags,
  };

  async run(): Promise<number> {
    const { args, flags } = await this.parse(Status);
    const { agent, kube } = await this.connect(flags);
    const { stdout } = this.io;
    const { sets } = await agent.request('status', { set: args.name });
    if (args.name === undefined) {
      if (flags.output) await this.report(flags.output, { sets });
      else if (sets.length) show(stdout, this.io, setsView(sets));
      else this.note(`There is no StatefulSet in namespace "${kube.namespace}".`);
      return EXIT.done;
    }

    const [first] = sets;
    if (!first || first.state === 'missing') throw noSuchSet(args.name, kube.namespace);
    let status = first;
    let end = 'reached';
    if (flags.watch && exitCodeOf(first) === EXIT.pending) {
      const finishedRun = first.run?.result && first.run.id;
      ({ end } = await follow(
        agent,
        { set: args.name },
        {
          shows: (event) => event.run !== finishedRun,
          reached: (frame) => {
            if (frame.type === 'status') status = frame.status;
            return exitCodeOf(status) === EXIT.pending ? undefined : status;
          },
        },
        this.io,
        flags.timeout,
      ));
    }

    const again = `Wait again with \`kubectl dbops rollout status ${args.name}\`.`;
    if (end === 'interrupted') {
      this.note(`\nDetached. ${again}`);
      return EXIT.detached;
    }
    if (flags.output) await this.report(flags.output, status);
    else show(stdout, this.io, statusView(status));
    if (end === 'timeout') throw new DbopsError('pending', `No result for ${args.name} after ${flags.timeout}.`, again);
    return exitCodeOf(status);
  }
}
