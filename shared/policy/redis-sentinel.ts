import * as z from 'zod';
import { engineCommon, loginPolicy, podSelector, port, previousPassword, secretKey, tlsOrNot } from './values.js';

/** The commands that Sentinel or dbops sends to a server. */
export const RENAMEABLE = [
  'CONFIG',
  'SLAVEOF',
  'REPLICAOF',
  'CLIENT',
  'MULTI',
  'EXEC',
  'INFO',
  'PING',
  'AUTH',
] as const;

export const redisSentinelPolicy = z.strictObject({
  type: z.literal('redis-sentinel'),
  ...engineCommon,
  port: port.optional(),
  auth: loginPolicy.optional(),
  tls: tlsOrNot.optional().describe('For the servers and the Sentinels alike.'),
  selector: podSelector.optional().describe('Labels of server pods outside this StatefulSet, in this namespace.'),
  sentinel: z
    .strictObject({
      port: port.optional(),
      auth: loginPolicy.optional(),
      previousPassword: previousPassword.describe("The Sentinels' old password, if it was not the servers'."),
      selector: podSelector.optional().describe('Labels of Sentinel pods outside this StatefulSet, in this namespace.'),
    })
    .optional(),
  masterName: z.string().min(1).optional().describe('Needed only if the Sentinels monitor several groups.'),
  renamedCommands: z
    .partialRecord(z.enum(RENAMEABLE), z.union([z.string().min(1), secretKey]))
    .optional()
    .describe(
      'The names that the Sentinels were given with `sentinel rename-command`, if the pod spec does not show them.',
    ),
  maxLagBytes: z.int().min(0).optional().describe('A replica further behind is not caught up. 1048576 by default.'),
});
