import { Flags } from '@oclif/core';
import { DbopsError } from '../../../shared/errors.js';
import { isPodOf } from '../../../shared/pods.js';
import { nameOf, selectorOf } from '../../../shared/statefulset.js';
import { BaseCommand } from '../../cli/base-command.js';
import { nameArg } from '../../cli/set-name.js';
import { generateProxy } from '../../generate/proxy.js';
import { proxyNameFor } from '../../generate/starting-pods.js';
import { existingSet } from '../../runs/existing-set.js';

export default class GenerateProxy extends BaseCommand {
  static override summary = 'Print an HAProxy or PgBouncer that hides restarts from clients.';
  static override description =
    "Two pods behind the Service NAME-proxy, on the database's port. It refers to the database's own Secrets, and changes nothing.";
  static override examples = ['<%= config.bin %> generate proxy etcd | kubectl apply -f -'];
  static override args = { name: nameArg({ required: true }) };
  static override flags = {
    image: Flags.string({ helpValue: 'IMAGE', summary: 'The image of HAProxy or PgBouncer.' }),
    'router-image': Flags.string({ helpValue: 'IMAGE', summary: 'The image of the HAProxy beside PgBouncer.' }),
    name: Flags.string({ helpValue: 'NAME', summary: 'Call the proxy this, in place of NAME-proxy.' }),
  };

  async run(): Promise<void> {
    const { args, flags } = await this.parse(GenerateProxy);
    const { image, 'router-image': routerImage, name = proxyNameFor(args.name) } = flags;
    for (const flag of ['image', 'router-image'] as const) {
      if (flags[flag] !== undefined && !/^\S+$/.test(flags[flag]))
        throw new DbopsError(
          'usage',
          `--${flag} "${flags[flag]}" is not an image.`,
          'Give one such as haproxy:3.0-alpine.',
        );
    }
    if (!/^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(name))
      throw new DbopsError(
        'usage',
        `"${name}" cannot name a Service.`,
        'Pass --name with lower-case letters, digits and "-".',
      );
    const { kube, agent } = await this.connect(flags);
    const set = await existingSet(kube, args.name);
    const [survey, services, pods] = await Promise.all([
      agent.request('survey', { set: args.name }),
      kube.list('services'),
      kube.list('pods', selectorOf(set.spec?.selector.matchLabels ?? {})),
    ]);
    const taken = services.items.find((service) => nameOf(service) === name && service.spec?.selector?.app !== name);
    if (taken) {
      const message = `There is a Service ${name} already, which applying this proxy would take over.`;
      throw new DbopsError('refused', message, 'Give the proxy another name with --name.');
    }
    const own = pods.items.filter((pod) => isPodOf(args.name, pod));
    this.io.stdout.write(
      generateProxy(survey, { set, name, image, routerImage, namespace: kube.namespace }, services.items, own),
    );
    if (survey.routingDrivers) this.note(`This is for other clients: ${survey.routingDrivers} need no proxy.`);
    this.note(
      `Apply it, and point clients at ${name}. Then \`kubectl dbops generate policy ${args.name}\` prints the policy.`,
    );
  }
}
