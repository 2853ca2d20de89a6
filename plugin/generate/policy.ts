// A policy from what the agent has found, with the reasons as comments.
import type { PolicyDocument } from '../../shared/policy/schema.js';
import { lookUp, type Open } from '../../shared/protocol/received.js';
import type { FoundProxy, Lack, Survey } from '../../shared/protocol/survey.js';
import { plain } from '../cli/plain.js';
import { toYaml } from '../cli/yaml.js';
import { ADMIN_PORT, ADMIN_SOCKET, HAPROXY_FOLDER, HOLD_GLOBALS, HOLD_LUA, HOLD_RULE, HOLD_VARIABLE } from './hold.js';
import { PROBE } from './pgbouncer.js';
import { comment, flow, indent, lines } from './text.js';

const snippet = (...text: string[]): string => indent(lines(...text), 4);

const ADVICE: Record<Lack, (set: string) => string> = {
  'admin-socket': () =>
    lines(
      'It has no admin socket that the agent can reach. Add to its "global" section:',
      snippet(ADMIN_SOCKET),
      `That port has no login, so keep ${ADMIN_PORT} to the agent's pods with a NetworkPolicy.`,
    ),
  'pod-servers': (set) =>
    lines(
      'It reaches the pods through one Service, so it cannot leave one out. Give it "resolvers" and a server for each pod:',
      snippet(`server ${set}-0 ${set}-0.SERVICE.NAMESPACE.svc.cluster.local:PORT check resolvers NAME init-addr none`),
    ),
  hold: () =>
    lines(
      'It cannot hold requests, so some fail while leadership moves. Add to its "global" section:',
      snippet(...HOLD_GLOBALS),
      'Add to its frontend:',
      snippet(HOLD_RULE),
      `Mount this as ${HAPROXY_FOLDER}/hold.lua, and add "holdVariable: ${HOLD_VARIABLE}" below:`,
      snippet(HOLD_LUA),
    ),
  'http-mode': (set) =>
    lines(
      'It passes whole connections on, so those to a pod that stops or no longer leads are closed.',
      `No proxy avoids that for Redis. For etcd and Patroni, "kubectl dbops generate proxy ${set}" prints one that does.`,
    ),
  'newer-version': () => 'To switch the route in a hand-over of Redis, dbops needs HAProxy 3.0.6 or later.',
  'admin-login': () =>
    lines(
      'No user of admin_users has a password that its pods take from a Secret. Add to pgbouncer.ini:',
      snippet('admin_users = dbops'),
      'Give that user a password in its auth_file, and name the Secret that holds it below:',
      snippet('auth: {username: dbops, password: {name: SECRET, key: KEY}}'),
    ),
  'transaction-mode': () =>
    lines(
      'In session mode a pause must wait for every client to leave. Set in pgbouncer.ini:',
      snippet('pool_mode = transaction'),
    ),
  probe: () =>
    lines(
      'It has no probe, so clients wait for all of routeTimeout in a switchover. Add to pgbouncer.ini:',
      snippet(
        '[databases]',
        `${PROBE} = host=THE-SAME-HOST dbname=postgres pool_size=1`,
        '[pgbouncer]',
        'server_login_retry = 0.1',
      ),
    ),
  watchdog: (set) =>
    `Only the agent would end a pause. "kubectl dbops generate proxy ${set}" has a sidecar that ends one if the agent stops.`,
};

const entryText = (entry: object): string =>
  `- ${indent(lines(...Object.entries(entry).map(([key, value]) => `${key}: ${flow(value)}`)), 2).trimStart()}`;

function proxyText(set: string, { type, pods, entry, usable, lacks, unasked, inPolicy }: Open<FoundProxy>): string {
  const backend = typeof entry.backend === 'string' ? `, backend ${entry.backend}` : '';
  const state = inPolicy
    ? 'It is named above.'
    : !usable
      ? 'dbops cannot use it yet.'
      : unasked
        ? `It could not be asked: ${unasked}.`
        : 'It answers.';
  const advice = lacks.map((lack) => lookUp(ADVICE, lack)?.(set) ?? `It lacks: ${lack}.`);
  const about = comment(plain(lines(`${type} in ${pods.join(', ')}${backend}. ${state}`, ...advice)));
  return inPolicy ? about : lines(about, usable ? entryText(entry) : comment(entryText(entry)));
}

/** All that the set's own policy has is kept, since `adopt --policy` replaces it. */
export function generatePolicy(set: string, survey: Open<Survey>, stored: PolicyDocument = {}): string {
  const { proxies: named, ...rest } = stored;
  const kept = Array.isArray(named) ? named : [];
  const { found, proxies, unknown, routingDrivers } = survey;
  const hasEntries = kept.length > 0 || proxies.some(({ usable, inPolicy }) => usable && !inPolicy);
  const none = routingDrivers
    ? `No proxy leads to ${set}, and ${routingDrivers} need none.`
    : `No running HAProxy or PgBouncer leads to ${set}.${survey.endpoint ? ` "kubectl dbops generate proxy ${set}" prints one.` : ''}`;
  const text = lines(
    comment(
      plain(
        lines(`A policy for ${set}. Pass it as --policy to doctor, rollout or adopt.`, `Found: ${found}.`, ...unknown),
      ),
    ),
    Object.keys(rest).length > 0 && toYaml(rest).trimEnd(),
    proxies.length === 0 && kept.length === 0 && comment(none),
    hasEntries ? 'proxies:' : 'proxies: []',
    kept.length > 0 && indent(toYaml(kept).trimEnd(), 2),
    ...proxies.map((proxy) => indent(proxyText(set, proxy), 2)),
  );
  return `${text}\n`;
}
