import type { Interfaces } from '@oclif/core';
import { DbopsError } from '../../shared/errors.js';
import { isStatefulSetType } from './set-name.js';

type FlagTable = Interfaces.FlagInput;

/** Whether the next word is this flag's value. */
export function takesValue(word: string, flags: FlagTable): boolean {
  return Object.entries(flags).some(
    ([name, flag]) => flag.type === 'option' && (word === `--${name}` || (flag.char && word === `-${flag.char}`)),
  );
}

/** Rewrites what kubectl takes and oclif does not: `--watch=false`, `--dry-run=client` and `sts etcd`. */
export function inOclifSpelling(argv: string[], flags: FlagTable): string[] {
  const result: string[] = [];
  for (const [index, word] of argv.entries()) {
    const [, name = '', value = ''] = /^--([^=]+)=(.*)$/s.exec(word) ?? /^-(\w)=(.*)$/s.exec(word) ?? [];
    const [long, flag] = Object.entries(flags).find(([key, { char }]) => key === name || char === name) ?? [];
    const isValue = takesValue(argv[index - 1] ?? '', flags);
    if (flag?.type === 'boolean' && !isValue) {
      if (parseBoolean(long ?? name, value)) result.push(`--${long}`);
      else if (flag.allowNo) result.push(`--no-${long}`);
    } else if (isValue || !isStatefulSetType(word) || !hasArgument(argv.slice(index + 1), flags)) {
      result.push(word);
    }
  }
  return result;
}

/** Whether any word is neither a flag nor a flag's value. */
export const hasArgument = (argv: string[], flags: FlagTable): boolean =>
  argv.some((word, index) => !word.startsWith('-') && !takesValue(argv[index - 1] ?? '', flags));

function parseBoolean(flag: string, value: string): boolean {
  if (/^(true|t|1)$/i.test(value) || (flag === 'dry-run' && /^(client|server)$/.test(value))) return true;
  if (/^(false|f|0)$/i.test(value) || (flag === 'dry-run' && value === 'none')) return false;
  throw new DbopsError('usage', `--${flag}=${value} is neither true nor false.`, `Write --${flag} or --${flag}=false.`);
}
