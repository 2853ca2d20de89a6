// `install --pod-label` and `--pod-annotation`. They are checked here, since --dry-run asks no server.
import { DbopsError } from '../../shared/errors.js';
import { POD_NAME_LABEL } from '../../shared/pods.js';
import { LABELS } from './access.js';
import { parsePairs } from './settings.js';

type Pairs = Record<string, string>;

const NAME = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const PREFIX = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const NAME_RULE = 'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';
/** Controllers find their pods by these. */
const RESERVED = [...Object.keys(LABELS), 'pod-template-hash', POD_NAME_LABEL];

function checkKey(flag: string, key: string): void {
  const [name = '', prefix, ...more] = key.split('/').reverse();
  if (!NAME.test(name) || more.length > 0 || (prefix !== undefined && !PREFIX.test(prefix))) {
    throw new DbopsError(
      'usage',
      `--${flag} "${key}" is not a valid key.`,
      `A key is ${NAME_RULE}. A domain and "/" may come before it.`,
    );
  }
  if (RESERVED.includes(key) || /(^|\.)dbops\.dev$/.test(prefix ?? '')) {
    throw new DbopsError('usage', `--${flag} cannot set ${key}, which dbops relies on.`, 'Choose another key.');
  }
}

export function parseLabels(values: string[] | undefined): Pairs | undefined {
  const labels = parsePairs('pod-label', values, 'sidecar.istio.io/inject=true');
  for (const [key, value] of Object.entries(labels ?? {})) {
    checkKey('pod-label', key);
    if (value === '' || NAME.test(value)) continue;
    throw new DbopsError('usage', `--pod-label ${key} cannot have the value "${value}".`, `A value is ${NAME_RULE}.`);
  }
  return labels;
}

/** One for each flag: a value may be a list with commas, or JSON. */
export function parseAnnotations(values: string[] | undefined): Pairs | undefined {
  const entry = (pair: string): [string, string] => {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined || value === undefined) {
      throw new DbopsError(
        'usage',
        `--pod-annotation "${pair}" is not KEY=VALUE.`,
        "Write it as in --pod-annotation linkerd.io/inject=enabled. Those that you give replace the earlier ones, and '' removes all.",
      );
    }
    checkKey('pod-annotation', key);
    return [key, value];
  };
  return values && Object.fromEntries(values.filter(Boolean).map(entry));
}
