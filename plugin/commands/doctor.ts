import { EXIT } from '../../shared/errors.js';
import { BaseCommand } from '../cli/base-command.js';
import { outputFlag } from '../cli/flags.js';
import { nameArg } from '../cli/set-name.js';
import { examine } from '../doctor/examine.js';
import { readPolicy } from '../input/file.js';
import { policyFlag } from '../runs/flags.js';
import { diagnosisView } from '../views/diagnosis.js';
import { show } from '../views/terminal.js';

export default class Doctor extends BaseCommand {
  static override summary = 'Check access, agent, engine, proxies and hazards.';
  static override description =
    'Without NAME, it checks every StatefulSet. It changes nothing, and exits 3 if a finding would block a rollout.';
  static override examples = ['<%= config.bin %> doctor', '<%= config.bin %> doctor etcd --policy policy.yaml'];
  static override args = { name: nameArg() };
  static override flags = { policy: policyFlag, output: outputFlag };

  async run(): Promise<number> {
    const { args, flags } = await this.parse(Doctor);
    const policy = flags.policy === undefined ? undefined : await readPolicy(flags.policy, this.io);
    const diagnosis = await examine(await this.connect(flags), args.name, policy);
    if (flags.output) await this.report(flags.output, diagnosis);
    else show(this.io.stdout, this.io, diagnosisView(diagnosis));
    return diagnosis.blocked ? EXIT.refused : EXIT.done;
  }
}
