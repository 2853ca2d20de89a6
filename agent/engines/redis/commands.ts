/**
 * Finds the commands of a hand-over that a server would refuse. Sentinel promotes a replica with one transaction and
 * ignores the answer, so a single renamed or denied command lets it accept a failover that never happens.
 */
import { keepErrorReply, RedisErrorReply, type RedisLink } from './client.js';

export interface Refusals {
  /** Why Sentinel could not promote it, with the remedy. */
  asReplica?: string;
  /** Why dbops could not hand over from it, with the remedy. It follows the server's name. */
  asPrimary?: string;
}

type Verdict = 'unknown' | 'denied' | undefined;
type Command = readonly [name: string, ...args: string[]];

/** Each is only queued in a transaction that never runs. Where MULTI is refused, its arguments are invalid instead. */
const PROBES = {
  SLAVEOF: ['SLAVEOF', 'nowhere', 'no-port'],
  REPLICAOF: ['REPLICAOF', 'nowhere', 'no-port'],
  'CLIENT KILL': ['CLIENT', 'KILL', 'TYPE', 'no-type'],
  'CLIENT PAUSE': ['CLIENT', 'PAUSE', 'no-time', 'WRITE'],
  'CLIENT UNPAUSE': ['CLIENT', 'UNPAUSE'],
  'CONFIG REWRITE': ['CONFIG', 'REWRITE'],
} as const;
const TAKES_NO_ARGUMENT = ['CLIENT UNPAUSE', 'CONFIG REWRITE'];
const COMMANDS = { ...PROBES, MULTI: ['MULTI'], EXEC: ['EXEC'] } as const;
type Name = keyof typeof COMMANDS;
type Verdicts = Partial<Record<Name, Verdict>>;

const IN_PROMOTION = ['SLAVEOF', 'CONFIG REWRITE', 'CLIENT KILL', 'EXEC'] as const;

async function replyTo(link: RedisLink, [name, ...args]: Command): Promise<unknown> {
  return link.call(name, ...args).catch(keepErrorReply);
}

const verdictOn = (reply: unknown): Verdict =>
  reply instanceof RedisErrorReply ? (reply.isUnknown ? 'unknown' : reply.isDenied ? 'denied' : undefined) : undefined;

/** What the server says to each command from this connection's user. */
async function probe(link: RedisLink): Promise<Verdicts> {
  const verdicts: Verdicts = {};
  const begun = await replyTo(link, COMMANDS.MULTI);
  verdicts.MULTI = verdictOn(begun);
  if (begun === 'OK') {
    verdicts.EXEC = verdictOn(await replyTo(link, COMMANDS.EXEC));
    // Whether or not EXEC has ended the first transaction, one is open after this.
    await replyTo(link, COMMANDS.MULTI);
  }
  await Promise.all(
    Object.entries(PROBES).map(async ([name, command]) => {
      const needsBadArgument = begun !== 'OK' && TAKES_NO_ARGUMENT.includes(name);
      verdicts[name as Name] = verdictOn(await replyTo(link, needsBadArgument ? [...command, 'unwanted'] : command));
    }),
  );
  return verdicts;
}

/** The user that the Sentinels log in as, if their connections can be seen. */
async function sentinelUser(link: RedisLink): Promise<string | undefined> {
  const list = await replyTo(link, ['CLIENT', 'LIST', 'TYPE', 'pubsub']);
  return typeof list === 'string' ? / name=sentinel-\S+ .* user=(\S+)/.exec(list)?.[1] : undefined;
}

/** What another user is denied. Empty before Redis 7, or if dbops may not ask. */
async function deniedTo(link: RedisLink, user: string): Promise<Name[]> {
  const denied: Name[] = [];
  for (const name of ['MULTI', ...IN_PROMOTION] as const) {
    const reply = await replyTo(link, ['ACL', 'DRYRUN', user, ...COMMANDS[name]]);
    if (verdictOn(reply)) break;
    if (typeof reply === 'string' && reply !== 'OK') denied.push(name);
  }
  return denied;
}

const grant = (name: Name, user: string): string =>
  `give user ${user} +${name.toLowerCase().replace(' ', '|')} on every server`;

function whyNotPromotable(verdicts: Verdicts, denied: Name[], user: string): string | undefined {
  const verdict = (name: Name): Verdict =>
    verdicts[name] === 'unknown' ? 'unknown' : denied.includes(name) ? 'denied' : undefined;
  // With no MULTI, the commands run one by one, and only the first matters.
  const name = (verdict('MULTI') ? (['SLAVEOF'] as const) : IN_PROMOTION).find(verdict);
  if (!name) return undefined;
  if (verdict(name) === 'denied')
    return `its ACL denies ${name}, which Sentinel sends to promote it: ${grant(name, user)}`;
  const [command] = COMMANDS[name];
  return (
    `it has ${command} renamed or removed, which Sentinel sends to promote it: put ${command} back, or add ` +
    `"sentinel rename-command GROUP ${command} NEW-NAME" to every Sentinel; if they have that, set engine.renamedCommands`
  );
}

function whyNotDemotable(verdicts: Verdicts, user: string): string | undefined {
  const needed: Name[] = ['CLIENT PAUSE', 'CLIENT UNPAUSE', 'CLIENT KILL'];
  const name = [...needed, ...(verdicts.SLAVEOF ? (['REPLICAOF'] as const) : [])].find((one) => verdicts[one]);
  if (!name) return undefined;
  const need = 'which dbops needs to hand over without losing writes';
  return verdicts[name] === 'denied'
    ? `denies ${name}, ${need}: ${grant(name, user)}`
    : `has ${COMMANDS[name][0]} renamed or removed, ${need}: put it back, or name it in engine.renamedCommands`;
}

/** Changes nothing, but leaves `link` in a transaction. `user` is the one that it is logged in as. */
export async function findRefusals(link: RedisLink, user = 'default'): Promise<Refusals> {
  const theirs = (await sentinelUser(link)) ?? 'default';
  const deniedToOther = theirs === user ? undefined : await deniedTo(link, theirs);
  const verdicts = await probe(link);
  const denied = deniedToOther ?? (Object.keys(COMMANDS) as Name[]).filter((name) => verdicts[name] === 'denied');
  return { asReplica: whyNotPromotable(verdicts, denied, theirs), asPrimary: whyNotDemotable(verdicts, user) };
}

/** Makes the server a replica. The command has two names, and either may be renamed or denied. */
export async function follow(link: RedisLink, host: string, port: number): Promise<void> {
  await link.call('REPLICAOF', host, port).catch((error: unknown) => {
    if (!verdictOn(error)) throw error;
    return link.call('SLAVEOF', host, port);
  });
}
