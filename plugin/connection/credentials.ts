import { accessSync, constants } from 'node:fs';
import { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from '../../shared/errors.js';
import type { ApiAccess } from '../../shared/kube/transport.js';
import { badKubeconfig, type Cluster, type User } from './kubeconfig.js';
import type { Login } from './login.js';
import type { ClusterTarget } from './target.js';

/** Node sends headers as Latin-1, and the server reads them as UTF-8. */
const utf8 = (value: string): string => Buffer.from(value).toString('latin1');

/** The library can impersonate a user, but no group, UID or extra field. */
export function impersonation(user: User): ApiAccess['headers'] {
  const extra = Object.entries(user['as-user-extra'] ?? {});
  if (!user.as) {
    if (!user['as-uid'] && !user['as-groups']?.length && !extra.length) return {};
    throw badKubeconfig('A group or a UID cannot be impersonated without a user (--as).');
  }
  return {
    'impersonate-user': utf8(user.as),
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(user['as-groups']?.length && { 'impersonate-group': user['as-groups'].map(utf8) }),
    ...Object.fromEntries(extra.map(([key, list]) => [`impersonate-extra-${encodeURIComponent(key)}`, list.map(utf8)])),
  };
}

function checkReadable(path: string): void {
  try {
    accessSync(path, constants.R_OK);
  } catch (error) {
    throw badKubeconfig(`Cannot read a file that the kubeconfig names: ${messageOf(error)}`);
  }
}

/** Refuses what kubectl refuses, where the library would pick one of two settings or fail with no remedy. */
function checkCertificates(entry: Cluster & User): void {
  const fields = ['certificate-authority', 'client-certificate', 'client-key'] as const;
  const [authority, certificate, key] = fields.map((field) => {
    const [path, data] = [entry[field], entry[`${field}-data`]];
    if (path && data) throw badKubeconfig(`The kubeconfig has both ${field} and ${field}-data.`);
    if (path) checkReadable(path);
    return path || data;
  });
  if (authority && entry['insecure-skip-tls-verify']) {
    throw badKubeconfig('The kubeconfig has both a certificate authority and insecure-skip-tls-verify.');
  }
  if (certificate && !key) throw badKubeconfig('The kubeconfig has a client certificate but no client key.');
}

/** The one that kubectl would send of a token file, a token and a password. */
function storedSecret({ token, tokenFile, username, password = '' }: User): User | undefined {
  if (tokenFile) {
    try {
      checkReadable(tokenFile);
      // The library ignores a user's tokenFile, but follows this one as it rotates.
      return { 'auth-provider': { name: 'tokenFile', config: { tokenFile } } };
    } catch (error) {
      if (!token) throw error;
    }
  }
  if (token) return { token };
  return username ? { username, password } : undefined;
}

function kubeConfig(cluster: Cluster, user: User): KubeConfig {
  const [config, name] = [new KubeConfig(), 'selected'];
  const contexts = [{ name, context: { cluster: name, user: name } }];
  config.loadFromString(JSON.stringify({ clusters: [{ name, cluster }], users: [{ name, user }], contexts }));
  config.setCurrentContext(name);
  return config;
}

/** `login` runs the user's exec plugin or auth provider. It runs once, however many requests wait for it. */
export function configOf(target: ClusterTarget, login: () => Promise<Login>, now: () => number): ApiAccess['config'] {
  const { cluster, user } = target;
  if (!cluster.server.startsWith('https:')) {
    // Like kubectl, send no secret in the clear. The library refuses plain HTTP unless it is called insecure.
    const plain = { server: cluster.server, 'proxy-url': cluster['proxy-url'], 'insecure-skip-tls-verify': true };
    return () => Promise.resolve(kubeConfig(plain, {}));
  }
  checkCertificates({ ...cluster, ...user });
  const { token, tokenFile, username, password, as, exec, 'auth-provider': provider, ...certificate } = user;
  const hasCertificate = user['client-certificate'] || user['client-certificate-data'];

  const load = async (): Promise<{ config: KubeConfig; expires?: number }> => {
    const secret = storedSecret(user);
    const needsLogin = !secret && (provider || (exec && !hasCertificate));
    const { expires, ...credentials }: Login = needsLogin ? await login() : { ...secret };
    return { config: kubeConfig(cluster, { ...certificate, ...credentials }), expires };
  };
  let latest: ReturnType<typeof load> | undefined;
  return async (rejected) => {
    const seen = latest;
    const last = await seen?.catch(() => undefined);
    if (last && !rejected && now() < (last.expires ?? Infinity)) return last.config;
    if (!latest || latest === seen) latest = load();
    return (await latest).config;
  };
}
