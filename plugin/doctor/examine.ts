import { clientsFinding } from '../../shared/clients.js';
import { DbopsError } from '../../shared/errors.js';
import { hazards } from '../../shared/hazards.js';
import { hasStatus, type StatefulSet } from '../../shared/kube/api.js';
import type { PolicyDocument } from '../../shared/policy/schema.js';
import type { Finding } from '../../shared/protocol/received.js';
import type { Target } from '../../shared/protocol/views.js';
import { nameOf, podNames, replicasOf } from '../../shared/statefulset.js';
import { VERSION } from '../../shared/version.js';
import { explain } from '../cli/failure.js';
import type { Agent } from '../connection/agent.js';
import type { Connection } from '../connection/connect.js';
import { describeGrants, installCommandFor } from '../install/grants.js';
import { existingSet } from '../runs/existing-set.js';
import { isBlocker } from '../views/findings.js';
import { checkAccess, TO_CONNECT, toRoll } from './access.js';
import { examineAdoption } from './adoption.js';
import { ownerlessGrants } from './run-grants.js';
import { examineMesh, readNamespaceContents } from './mesh.js';

/** What `doctor -o json` prints. `findings` are those of the namespace. */
export interface Diagnosis {
  namespace: string;
  blocked: boolean;
  findings: Finding[];
  /** `unasked`: the set has no pods, or its database could not be asked, so nothing is known of a rollout. */
  sets: { name: string; findings: Finding[]; unasked: boolean }[];
}

/** Sets examined at a time: each has the agent ask every member and proxy. */
const BATCH = 4;

/** One check's failure is a finding, and hides no other. */
function blocker(check: string, error: unknown): Finding {
  const { message, remedy } = explain(error);
  return { check, level: 'blocker', message, remedy };
}

async function checkAgent(agent: Agent): Promise<Finding> {
  try {
    const version = await agent.version();
    if (version === VERSION)
      return { check: 'agent', level: 'ok', message: `The agent answers, and is version ${version}.` };
    return {
      check: 'agent',
      level: 'warning',
      message: `The agent is version ${version}, and the plugin ${VERSION}. They work together.`,
      remedy: "Upgrade the older one. `kubectl dbops install` gives the agent this plugin's version.",
    };
  } catch (error) {
    return blocker('agent', error);
  }
}

interface AgentReport {
  findings: Finding[];
  targets?: Target[];
  unasked?: boolean;
}

async function askAgent(agent: Agent, set: string, policy: PolicyDocument | undefined): Promise<AgentReport> {
  try {
    const { findings, missing, targets, clients, unasked } = await agent.request('check', {
      set,
      policy,
      purpose: 'rollout',
      mayGrant: true,
    });
    const lacking = describeGrants(missing);
    if (clients) findings.push(clientsFinding(clients));
    if (!lacking) return { findings, targets, unasked };
    const message = `The agent may not yet ${lacking}, so its checks are incomplete.`;
    const remedy = `A rollout or an adoption grants that with your rights. ${installCommandFor(missing)} does it now.`;
    return { findings: [...findings, { check: 'grants', level: 'warning', message, remedy }], targets, unasked: true };
  } catch (error) {
    return {
      findings: [blocker(error instanceof DbopsError && error.kind === 'usage' ? 'policy' : 'agent', error)],
      unasked: true,
    };
  }
}

/** Checks one set, or all. It changes nothing and grants nothing. */
export async function examine({ kube, agent }: Connection, name?: string, policy?: PolicyDocument): Promise<Diagnosis> {
  const access = await checkAccess(kube, TO_CONNECT, 'connect to the agent');
  const findings = isBlocker(access) ? [access] : [access, await checkAgent(agent)];
  const reachable = !findings.some(isBlocker);
  findings.push(...(await ownerlessGrants(kube)));

  let found: StatefulSet[] = [];
  try {
    found = name === undefined ? (await kube.list('statefulsets')).items : [await existingSet(kube, name)];
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    findings.push(blocker('access', error));
  }

  const contents = await readNamespaceContents(kube);
  const examineSet = async (set: StatefulSet): Promise<Diagnosis['sets'][number]> => {
    const [rights, fromAgent, adoption] = await Promise.all([
      checkAccess(kube, toRoll(nameOf(set)), `roll ${nameOf(set)}`),
      reachable ? askAgent(agent, nameOf(set), policy) : undefined,
      examineAdoption(kube, set),
    ]);
    const mesh = examineMesh(podNames(set), fromAgent?.targets ?? [], contents);
    const reported = fromAgent?.findings ?? [];
    // The agent reports the hazards that lose data itself, so leave those out here.
    const otherHazards = hazards(set).filter(({ message }) => !reported.some((finding) => finding.message === message));
    return {
      name: nameOf(set),
      findings: [rights, ...reported, ...mesh, ...otherHazards, ...adoption],
      unasked: fromAgent === undefined || (fromAgent.unasked ?? replicasOf(set) === 0),
    };
  };
  const sets: Diagnosis['sets'] = [];
  for (let from = 0; from < found.length; from += BATCH) {
    sets.push(...(await Promise.all(found.slice(from, from + BATCH).map(examineSet))));
  }
  const blocked = [...findings, ...sets.flatMap((set) => set.findings)].some(isBlocker);
  return { namespace: kube.namespace, blocked, findings, sets };
}
