/** Every reason for which a check that has failed is let off. Each is something that no agent could prevent. */
export const EXCUSES = {
  race: "it changed in the 150 ms between the agent's last look and its write",
  'agent frozen': 'it changed while the agent was frozen, between its look and its write',
  'slow write': "it changed while the agent's write was on its way",
  'not yet polled': 'an eviction came within 3.5 s of a change that only a poll shows',
  'agent away': 'an eviction came while no agent was there to correct the budget',
  'API server down': 'an eviction came before the agent could reach the API server to correct the budget',
  'budget forbidden': 'an eviction came before the agent was allowed to correct the budget',
  'stale budget status': 'the disruption controller had yet to see that a pod was not Ready',
  'no webhook': "the controller acted on someone else's template before the agent could pin the set",
  'new policy engine': "a policy engine arrived between a write's dry run and the write",
  'rewritten at the end': 'a policy engine kept the new revision from being recorded, and dbops warned of that',
  'no spare voter': 'the group needs every one of its members, which dbops says first',
  'database down': 'the voters had lost their quorum, so a repair took nothing from a shard that still had its own',
  'blind repair': 'no pod was Ready and no member could be asked, so a repair could not know their state',
  'blind eviction': 'no pod was Ready and no member could be asked, so the budget could not know their state',
  'recent dry run': 'the quota shrank in the 2 s since the new pod was last tried',
  'pod terminating': 'a pod that was terminating handed over without waiting for a proxy that had just failed',
  'only pod': 'a set of one pod, or a route to the leader of one voter, has nowhere else to send requests',
  'only follower': 'a proxy routes to the followers of a set of two, which dbops says first',
  'split in mid-step':
    'the members were not one cluster, and dbops then keeps a pod excluded even if a proxy has no other',
  'no successor': 'a leader that is not Ready was repaired, and no other member could lead',
  'only route': 'a proxy that routes to the leader alone was given a leader that is not Ready',
  'proxy timed out': 'a proxy still refused after proxyTimeout, and the policy says to continue',
  'hold refused': 'a proxy refused to hold more than once, and the policy says to continue',
  'drain timed out': 'a request outlasted drainTimeout',
  'eviction timed out': 'an eviction was held for evictions.timeout, after which only the budget decides',
  'left to the budget': 'a pod could not be prepared, or a person aborted that, and dbops said so',
  'unfinished step': 'a pod that had not passed its step was replaced without a wait, which takes nothing from clients',
  'guard repair': 'the replica guard took back a pod that nobody had asked for, with no drain',
  'stale reservation': 'a caller gave up on a frozen agent, and its reservation had 20 s to run',

  'halt: bad image': 'the run met an image that fails',
  'halt: failing job': 'a job of the policy fails',
  'halt: container crashed': 'the pod that the run blamed had crashed',
  'halt: count changed': 'someone else changed the count in mid-run',
  'halt: no way back': 'a policy engine rewrites the template of a rollback into the one that has failed',
  'halt: template contested': 'someone else kept writing a template in mid-run',
  'halt: long faults': 'the faults of the run, added up, outlasted the time-out that struck',
  'halt: stalled hand-over': 'a fault made clients wait for a hand-over that failed, and no other kind of try was left',
  'halt: no journal': 'the journal could not be written for as long as a run waits for it',
  'halt: needs a person': 'the cluster was in a state that only a person can mend',

  'mended: split': 'a person made the members one cluster again',
  'mended: member list': 'a person matched the members to the pods, after `scale` had said that it could not',
  'mended: stale volume': "a person emptied a former member's volume",
  'mended: lagging members': 'a person cured members that lag, when replacing one would have cost quorum',
  'mended: unready voter': 'a person cured a voter that kept a later pod from being created, and could not be spared',
  'mended: foreign budget': 'a person deleted a budget that could never allow a disruption',
} as const;

export type Excuse = keyof typeof EXCUSES;

/** Counts by name. */
export class Tally<Name extends string = string> extends Map<Name, number> {
  count(name: Name, times = 1) {
    this.set(name, (this.get(name) ?? 0) + times);
  }
}
