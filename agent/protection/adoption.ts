import { DbopsError } from '../../shared/errors.js';
import type { StatefulSet } from '../../shared/kube/api.js';
import { ANNOTATION } from '../../shared/names.js';
import { parsePolicy } from '../../shared/policy/parse.js';
import { resolvePolicy } from '../../shared/policy/resolve.js';
import type { Policy, PolicyDocument } from '../../shared/policy/schema.js';
import type { Journal } from '../journal/format.js';
import { annotationOf, isAdopted, nameOf } from '../../shared/statefulset.js';
import type { Observation } from '../core/model/observation.js';

/** What the set's own annotations ask of dbops between runs. */
export interface Adoption {
  adopted: boolean;
  document?: PolicyDocument;
  policy: Policy;
  /** Set if the annotation cannot be parsed. The last valid policy is then used, so no protection is lost. */
  error?: DbopsError;
  remembered: Journal['adoption'];
}

const DEFAULTS = resolvePolicy();
/** The cache's limit is in characters, not entries: a request to the webhook can bring a policy of any size. */
const MAX_PARSED = 500_000;
let parsedSize = 0;
const parsed = new Map<string, Pick<Adoption, 'document' | 'policy'> | DbopsError>();

function parse(text: string, set: string): Pick<Adoption, 'document' | 'policy'> | DbopsError {
  const key = `${set}\n${text}`;
  let result = parsed.get(key);
  if (result) return result;
  try {
    const document = parsePolicy(text, `The annotation ${ANNOTATION.policy} of ${set}`);
    result = { document, policy: resolvePolicy(document) };
  } catch (error) {
    if (!(error instanceof DbopsError)) throw error;
    result = error;
  }
  // The parsed policy takes room too, however short its text is.
  const size = key.length + 1000;
  if (parsedSize + size > MAX_PARSED) {
    parsed.clear();
    parsedSize = 0;
  }
  parsedSize += size;
  parsed.set(key, result);
  return result;
}

function read(set: StatefulSet, text: string, remembered: Journal['adoption']): Adoption {
  const result = parse(text, nameOf(set));
  const base = { adopted: isAdopted(set), remembered };
  if (!(result instanceof DbopsError)) return { ...base, ...result };
  return { ...base, error: result, document: remembered.policy, policy: resolvePolicy(remembered.policy) };
}

/** Kept for each set object, since a turn needs it many times and a set is never changed in place. */
const adoptions = new WeakMap<StatefulSet, Adoption>();

export function adoptionOf(set: StatefulSet | undefined, remembered: Journal['adoption']): Adoption {
  const text = set && annotationOf(set, ANNOTATION.policy);
  if (!set || text === undefined) return { adopted: false, policy: DEFAULTS, remembered };
  const known = adoptions.get(set);
  if (known?.remembered === remembered) return known;
  const adoption = read(set, text, remembered);
  adoptions.set(set, adoption);
  return adoption;
}

/** `policy` is the run's. It cannot turn off the budget that the set has between runs. */
export function whenToKeepBudget(
  set: StatefulSet,
  adoption: Adoption,
  policy: Policy,
): Observation['budgets']['wanted'] {
  const asked = annotationOf(set, ANNOTATION.budget);
  if (asked === 'off') return 'never';
  if (asked === 'keep' || (adoption.adopted && adoption.policy.pdb.enable)) return 'always';
  return policy.pdb.enable ? 'in-runs' : 'never';
}
