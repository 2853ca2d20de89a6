import type { Credential } from '../../cluster/credential.js';
import type { PasswordLogin } from '../../net/login.js';
import type { Tls } from '../../net/tls.js';

/** The servers or the Sentinels: which pods run them, and how to connect. */
export interface RoleSettings {
  /** The set's own pods run one. */
  own: boolean;
  selector?: Record<string, string>;
  port: number;
  credentials: { login: PasswordLogin; tls?: Tls };
}

/** By command, in capitals: the name under which the Sentinels know it. A new name is a secret, and is never shown. */
export type Renames = Record<string, Credential | undefined>;

export interface RedisSettings {
  servers: RoleSettings;
  sentinels: RoleSettings;
  masterName?: string;
  renames?: Renames;
  maxLagBytes: number;
}
