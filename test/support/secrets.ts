import { expect } from 'vitest';
import { AGENT_SELECTOR, connectToAgent } from './agent.js';
import type { Namespace } from './namespace.js';

/** The bytes of the agent's answer to every question about a set, and of the replay of its last two runs. */
async function framesAbout(ns: Namespace, set: string) {
  const client = await connectToAgent(ns);
  const questions = {
    status: {},
    history: {},
    budget: {},
    check: { purpose: 'rollout' },
    plan: { intent: { kind: 'rollout' }, actor: 'test' },
    watch: { after: 0 },
  };
  for (const [op, params] of Object.entries(questions)) {
    expect(await client.request(op, { set, ...params }), op).toMatchObject({ type: 'result' });
  }
  // The status follows the last event.
  while ((await client.next()).type !== 'status');
  return client.received();
}

/** After a run that succeeded: looks for each secret, plain and in base64, wherever the agent and the plugin write. */
export async function expectNoTrace(ns: Namespace, set: string, ...secrets: string[]) {
  const places = {
    frames: await framesAbout(ns, set),
    journals: await ns.kubectl('get configmaps -o json'),
    'Events and annotations': await ns.kubectl('get events,leases,statefulsets,poddisruptionbudgets -o json'),
    log: await ns.kubectl(`logs -l ${AGENT_SELECTOR} --tail=-1`),
    output: ns.processes.flatMap(({ command, output }) => (command[1] === 'dbops' ? [output] : [])).join(),
  };
  for (const [place, text] of Object.entries(places)) {
    expect(text, place).toContain('pods are on revision');
    // JSON escapes a quote, and a journal is JSON inside JSON.
    const unescaped = text.replaceAll('\\', '');
    const found = secrets.flatMap((secret) => [secret, btoa(secret)]).filter((form) => unescaped.includes(form));
    expect(found, place).toEqual([]);
  }
}
