// Why the API server refused a request. The status does not tell: RBAC and a quota both answer 403, a webhook picks its
// own, and a ValidatingAdmissionPolicy answers 422. So this goes by the server's words.
import { hasStatus, KubeError } from './api.js';

const REMEDIES: [RegExp, (name: string) => string][] = [
  [
    /failed calling webhook "([^"]+)"/,
    (name) => `The API server gets no answer from admission webhook ${name}. Bring up its server, and try again.`,
  ],
  [
    /admission webhook "([^"]+)" denied/,
    (name) => `Change what admission webhook ${name} objects to, or ask its owner for an exception.`,
  ],
  [
    /ValidatingAdmissionPolicy '([^']+)'/,
    (name) => `Change what ValidatingAdmissionPolicy ${name} objects to, or ask its owner for an exception.`,
  ],
  [
    /exceeded quota: ([\w.-]+)/,
    (name) => `Ask for less, make room, or have the quota raised. \`kubectl describe quota ${name}\` shows its use.`,
  ],
  [
    /failed quota: ([\w.-]+)/,
    (name) => `Give each container the requests and limits that ResourceQuota ${name} counts.`,
  ],
  [
    /usage per (?:Container|Pod|PersistentVolumeClaim)|limit to request ratio/,
    () => "Keep to the namespace's LimitRange, which `kubectl describe limitrange` shows.",
  ],
  [
    /violates PodSecurity "([^"]+)"/,
    (level) => `Make the pod meet Pod Security level ${level}, or have the namespace's level changed.`,
  ],
  [/security context constraint/, () => "Make the pod meet a security context constraint of its ServiceAccount's."],
  [/serviceaccount "([^"]+)" not found/, (name) => `Create ServiceAccount ${name}, or name one that exists.`],
  [/no PriorityClass with name (\S+)/, (name) => `Create PriorityClass ${name}, or name one that exists.`],
  [/RuntimeClass "([^"]+)" not found/, (name) => `Create RuntimeClass ${name}, or name one that exists.`],
  [
    /in namespace (\S+) because it is being terminated/,
    (name) => `Namespace ${name} is being deleted, so nothing can be created in it. Name another with -n.`,
  ],
  // RBAC's refusals go on with the user's name.
  [
    / is forbidden: (?![Uu]ser ")/,
    () => "The cluster's admission refuses this, whoever asks. Change what it objects to.",
  ],
];

/** What to do about a refusal by admission. Undefined for any other error, a lack of rights included. */
export function admissionRemedy(error: unknown): string | undefined {
  if (!(error instanceof KubeError)) return undefined;
  for (const [pattern, remedy] of REMEDIES) {
    const match = pattern.exec(error.message);
    if (match) return remedy(match[1] ?? '');
  }
  return undefined;
}

export const isAdmissionRefusal = (error: unknown): boolean => admissionRemedy(error) !== undefined;

/** The write has not landed, and never will. After any other error, such as a time-out in etcd, it still may. */
export const isRefusal = (error: unknown): boolean =>
  error instanceof KubeError && ((error.status >= 400 && error.status < 500) || isAdmissionRefusal(error));

/** A refusal that more rights would lift. */
export const lacksRight = (error: unknown): error is KubeError => hasStatus(error, 403) && !isAdmissionRefusal(error);

/** The object breaks the API's own rules, so no cluster would ever take it. */
export const isInvalid = (error: unknown): error is KubeError =>
  hasStatus(error, 400, 422) && !isAdmissionRefusal(error);
