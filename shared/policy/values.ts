import * as z from 'zod';
import { DURATION } from '../duration.js';

export const duration = z.string().regex(DURATION, 'must be a duration with a unit, such as 30s or 1m30s');
export const port = z.int().min(1).max(65535);
export const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/, 'must be a Kubernetes name: lower-case letters, digits, "-" and "."');
export const secretKey = z.strictObject({ name: objectName, key: z.string().regex(/^[-._a-zA-Z0-9]+$/) });
export type SecretKey = z.infer<typeof secretKey>;

export const previousPassword = secretKey
  .optional()
  .describe('While a password is rotated: the old one, for the pods that refuse the new one.');

export const podSelector = z
  .record(z.string(), z.string())
  .refine((labels) => Object.keys(labels).length > 0, 'must name at least one label');

/** Keys that every proxy has. */
export const proxyCommon = {
  selector: podSelector.describe('Labels of the proxy pods, in this namespace.'),
  routes: z
    .enum(['all', 'leader', 'followers'])
    .default('all')
    .describe('Which members the proxy sends requests to, by its own health checks.'),
};

/** Keys that every engine with a database has. */
export const engineCommon = {
  container: objectName.optional().describe("The database's container, if it cannot be told from the pod spec."),
  previousPassword,
};

export const tlsPolicy = z
  .strictObject({
    ca: secretKey.optional().describe("The authority that signed the server's certificate."),
    cert: secretKey.optional().describe('A client certificate.'),
    key: secretKey.optional().describe("The client certificate's key."),
    serverName: objectName.optional().describe("The name in the server's certificate, if it is none of the pod's."),
  })
  .refine(({ cert, key }) => !cert === !key, 'must have both cert and key, or neither');
export type TlsPolicy = z.infer<typeof tlsPolicy>;

/** `false` overrules what the pod spec suggests, and `{}` turns TLS on with the files that the pod mounts. */
export const tlsOrNot = z.union([z.literal(false), tlsPolicy]);

/** Policies are not secret, so a password is always a reference. */
export const loginPolicy = z.strictObject({
  username: z.union([z.string().min(1), secretKey]).optional(),
  password: secretKey,
});
export type LoginPolicy = z.infer<typeof loginPolicy>;
