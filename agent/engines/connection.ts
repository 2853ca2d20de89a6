// Works out how to connect to a database from its policy, and from what its container's spec has shown.
import { posix } from 'node:path';
import { DbopsError } from '../../shared/errors.js';
import type { LoginPolicy, SecretKey, TlsPolicy } from '../../shared/policy/values.js';
import { nameOf } from '../../shared/statefulset.js';
import { fromPolicy, secretsOf, type Credential } from '../cluster/credential.js';
import type { DowngradeRule } from '../core/model/versions.js';
import { passwordLogin, type PasswordLogin } from '../net/login.js';
import { tlsFrom, type Tls, type TlsFiles } from '../net/tls.js';
import type { Candidate, EngineType } from './kind.js';

export interface Connection {
  port: number;
  login: PasswordLogin;
  tls?: Tls;
}

interface SpecConnection {
  port: number;
  username?: Credential;
  password?: Credential;
  /** Set if that port wants TLS. */
  tls?: TlsFiles;
}

type ConnectionCandidate = Omit<Candidate<EngineType>, 'policy'> & {
  policy: { type: string; port?: number; auth?: LoginPolicy; previousPassword?: SecretKey; tls?: TlsPolicy | false };
};

export const missingCa = (set: string, product: string, type: string): DbopsError =>
  new DbopsError(
    'refused',
    `${set} runs ${product} with TLS, but its CA is in no Secret or ConfigMap that the container mounts.`,
    `Put the CA into a Secret, and name that in the policy: engine: {type: ${type}, tls: {ca: {name: ${set}-ca, key: ca.crt}}}.`,
  );

/** The policy wins over `inSpec`. `found` has the fields of a `Recognition` that follow from the connection. */
export function connectionOf({ set, policy, access }: ConnectionCandidate, product: string, inSpec: SpecConnection) {
  const name = nameOf(set);
  const usesTls = policy.tls !== false && (policy.tls ?? inSpec.tls) !== undefined;
  if (usesTls && !policy.tls && !inSpec.tls?.ca) throw missingCa(name, product, policy.type);
  const tls = usesTls ? tlsFrom(access, policy.tls || undefined, inSpec.tls) : undefined;
  const login = passwordLogin(access, `${policy.type}/${name}`, {
    username: fromPolicy(access, policy.auth?.username) ?? inSpec.username,
    password: fromPolicy(access, policy.auth?.password) ?? inSpec.password,
    previousPassword: policy.previousPassword,
  });
  const connection: Connection = { port: policy.port ?? inSpec.port, login, tls };
  const found = {
    found: `${product} on port ${connection.port}${tls ? ' with TLS' : ''}${login.origin ? `, password from ${login.origin}` : ''}`,
    ports: [connection.port],
    needs: { secrets: secretsOf(login, tls), exec: false },
    logins: [login],
  };
  return { connection, found };
}

export const downgradeRule = (
  { spec, policy }: Pick<ConnectionCandidate, 'spec'> & { policy: { allowDowngrade?: boolean } },
  product: string,
  changes: DowngradeRule['changes'],
): DowngradeRule | undefined =>
  policy.allowDowngrade ? undefined : { product, changes, container: spec.container.name };

/** The first of these texts that is a port's number. */
export const portIn = (...texts: (string | undefined)[]): number | undefined =>
  texts.map(Number).find((port) => Number.isInteger(port) && port > 0 && port < 65536);

/** A TLS Secret that is mounted whole has its CA beside the certificate. */
export const caBeside = (certFile: string | undefined): string | undefined =>
  certFile && posix.join(posix.dirname(certFile), 'ca.crt');

/** The last value of `key` in a file of `key = value` lines. */
export const settingIn = (text: string | undefined, key: string): string | undefined =>
  [...(text ?? '').matchAll(/^[ \t]*([\w.-]+)[ \t]*=[ \t]*["']?([^\s"'#]*)/gm)].findLast(
    ([, name]) => name === key,
  )?.[2];
