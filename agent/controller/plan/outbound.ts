// Whether the policy's checks and notices can go where it says.
import { allowCommand, isAllowed } from '../../../shared/allowed-urls.js';
import { messageOf } from '../../../shared/errors.js';
import type { Policy } from '../../../shared/policy/schema.js';
import type { SecretKey } from '../../../shared/policy/values.js';
import type { Finding } from '../../../shared/protocol/views.js';
import { warning } from '../../../shared/warning.js';
import { blocker } from '../../core/safety/checks.js';
import { queryUrl } from '../../net/prometheus.js';
import type { Context } from '../context.js';

const adminAllows = ({ outbound }: Context, prefix: string): string =>
  `An admin allows it with ${allowCommand(outbound.allowed, prefix)}.`;

/** No message holds any part of the URL: it is a secret. */
async function checkWebhook(ctx: Context, ref: SecretKey): Promise<Finding[]> {
  try {
    if (isAllowed((await ctx.access.secret(ref, true)).trim(), ctx.outbound.allowed)) return [];
    const message = `Key ${ref.key} of Secret ${ref.name} holds no URL that notices may go to.`;
    return [
      blocker(
        'notify',
        message,
        `An admin adds the start of that URL to the agent's list with --allow-url; see \`kubectl dbops install --help\`.`,
      ),
    ];
  } catch (error) {
    return [warning('notify', `No notice can be sent: ${messageOf(error)}.`)];
  }
}

export async function checkOutbound(ctx: Context, { rollout, notify }: Policy): Promise<Finding[]> {
  const forbidden = rollout.checks.filter(({ url }) => !isAllowed(queryUrl(url), ctx.outbound.allowed));
  return [
    ...forbidden.map(({ name, url }) =>
      blocker('checks', `Check ${name} may not ask ${url}.`, adminAllows(ctx, queryUrl(url))),
    ),
    ...(await Promise.all(notify.map(({ url }) => checkWebhook(ctx, url)))).flat(),
  ];
}
