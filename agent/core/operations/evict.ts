// The run that evictions get when the set has no other. Their steps are the loop's own, in ../states/evicting.ts.
import { leaveToBudget, recordVerdict } from '../model/memory.js';
import { podNamed } from '../model/observation.js';
import type { Evict } from '../model/operation.js';
import { finish } from '../model/transitions.js';
import { command, warn } from '../model/turn.js';
import type { OperationRules } from './operation.js';

export const evict: OperationRules<Evict> = {
  nextStep: () => undefined,
  check: () => [],
  stepsLeft: () => 0,
  resumeCommand: () => 'the drain',

  complete(t, { deleted }) {
    const back = t.run.record.steps.filter(({ result }) => result === 'done').map(({ pod }) => pod);
    if (back.length > 0)
      return finish(t, 'succeeded', `${back.join(' and ')} went, and ${back.length > 1 ? 'are' : 'is'} back.`);
    if (deleted && t.run.record.steps.length === 0)
      return finish(
        t,
        'aborted',
        'The pod had stopped before dbops could prepare it. A preStop sleep gives it the time.',
      );
    return finish(t, 'aborted', 'No pod was replaced, and all that was prepared for it is undone.');
  },

  haltAdvice: ({ obs }) => `See ${command('doctor', obs.name)}.`,

  // Only a pod that has come back on a pending template can fail.
  recover(t, _, { message, pod }) {
    const { name, set } = t.obs;
    const revision = podNamed(t.obs, pod ?? '')?.revision;
    if (set && revision === set.updateRevision)
      recordVerdict(t.memory, { template: set.hash, revision, verdict: 'failed' });
    const advice = `It came back on the pending template. Go back with ${command('rollout undo', name)}.`;
    return finish(t, 'failed', `Halted: ${message}. ${advice}`);
  },

  // After an abort only the budget decides, or the evictor's next try would start the run again.
  onEnd(t) {
    const { obs, run, memory, now } = t;
    const { controls } = run;
    if (controls.abort === undefined || controls.takenOver) return;
    for (const { uid } of [...obs.evictions, ...obs.pods.filter((pod) => pod.terminating)])
      leaveToBudget(memory, uid, now);
    for (const { name: pod, uid, terminating } of obs.pods)
      if (!terminating && obs.evictions.some((asked) => asked.uid === uid))
        warn(t, 'LeftToBudget', `Only the budget now decides on the eviction of ${pod}, so it may go unprepared`, {
          pod,
        });
  },
};
