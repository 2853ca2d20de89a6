// Mistakes on the command line, in plainer words than oclif's parser has.
import { DbopsError } from '../../shared/errors.js';
import { suggest } from '../../shared/suggest.js';
import { COMMANDS } from '../commands/index.js';

const meant = (word: string | undefined): string => (word ? `Did you mean ${word}? ` : '');
const verbsOf = (id: string): string[] =>
  Object.keys(COMMANDS).flatMap((other) => (other.startsWith(`${id}:`) ? other.split(':').slice(1) : []));

export function unknownCommand(word: string | undefined): DbopsError {
  const remedy = '`kubectl dbops --help` lists them.';
  if (word === undefined) return new DbopsError('usage', 'Name a command.', remedy);
  const commands = Object.keys(COMMANDS).filter((id) => !id.includes(':'));
  const near = verbsOf('rollout').includes(word) ? `rollout ${word}` : suggest(word, commands);
  return new DbopsError('usage', `There is no command "${word}".`, meant(near) + remedy);
}

/** The parser adds advice of its own to every error, ours included. `stray` is the first word that is no verb. */
export function asUsage(error: Error, id: string, stray: string | undefined, flags: string[]): DbopsError {
  const message = error.message.replace(/\nSee more help with --help$/, '');
  const parsing = /^Parsing (--\S+) \n\t/;
  if (error instanceof DbopsError) return new DbopsError(error.kind, message.replace(parsing, ''), error.remedy);

  const command = `kubectl dbops ${id.replace(':', ' ')}`;
  const help = `See \`${command} --help\`.`;
  if (/^Missing 1 required arg/.test(message)) {
    return new DbopsError('usage', `Name the StatefulSet, as in \`${command} NAME\`.`, help);
  }
  const flag = /^Nonexistent flags?: --([\w-]+)/.exec(message)?.[1];
  const nearFlag = flag && suggest(flag, flags);
  const nearVerb = message.startsWith('Unexpected argument') ? suggest(stray ?? '', verbsOf(id)) : undefined;
  return new DbopsError('usage', message.replace(parsing, '$1: '), meant(nearFlag ? `--${nearFlag}` : nearVerb) + help);
}
