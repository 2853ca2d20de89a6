// The states that run the policy's Jobs: `preflight` and `testing`.
import { ms } from '../../../../shared/duration.js';
import { ignoresTestFailures } from '../../../../shared/policy/resolve.js';
import type { JobRecord } from '../../../../shared/run/record.js';
import type { Rollout } from '../../model/operation.js';
import { working, type StateOf } from '../../model/run.js';
import { enterState } from '../../model/transitions.js';
import {
  act,
  expiresAt,
  fail,
  halt,
  tell,
  waitFor,
  warn,
  withError,
  type LiveTurn,
  type Outcome,
} from '../../model/turn.js';
import { closedWindow } from '../../safety/windows.js';
import { strategyOf } from '../../strategies/index.js';
import { succeed } from './attempts.js';

type JobState = StateOf<'preflight' | 'testing'>;

const MAX_JOB_RECORDS = 40;

const describe = ({ stage, name, message }: JobRecord): string => `${stage} job ${name} failed: ${message}`;

/** Runs the state's jobs one by one, up to the first failure that is not ignored. Returns their records when none is left. */
function runJobs(t: LiveTurn, state: JobState, ignoreFailures: boolean): Outcome | JobRecord[] {
  const { run, obs, now } = t;
  const { id, attempt } = run.record;
  const stage = state.name === 'preflight' ? 'before' : 'test';
  const { jobs, timeout } = run.policy[stage];
  const records = run.record.jobs.filter((record) => record.stage === stage && record.attempt === attempt);
  const job = ignoreFailures || records.every(({ passed }) => passed) ? jobs[records.length] : undefined;
  if (!job) return records;

  const name = `dbops-${id}-${attempt}-${stage}-${job.name}`;
  if (!state.job) {
    state.job = { name, since: now };
    tell(t, 'JobStarted', `Running ${stage} job ${job.name}`);
  }
  const seen = obs.job?.name === name ? obs.job : undefined;
  const until = expiresAt(t, state.job.since, ms(timeout));
  const ended = seen?.state === 'passed' || seen?.state === 'failed';
  if (!ended && now < until) {
    if (!seen || seen.state === 'absent') return act({ kind: 'create-job', name, spec: job.spec });
    return waitFor(`job/${name}`, `${stage} job ${job.name} is running${seen.message && `: ${seen.message}`}`, until);
  }
  const passed = seen?.state === 'passed';
  const late = withError(t, `not done after ${timeout}${seen?.message ? ` (${seen.message})` : ''}`);
  const message = ended ? seen.message : late;
  const record: JobRecord = { name: job.name, stage, attempt, passed, message, log: seen?.log ?? [] };
  run.record.jobs = [...run.record.jobs, record].slice(-MAX_JOB_RECORDS);
  run.obsoleteJob = name;
  state.job = undefined;
  if (passed) tell(t, 'JobPassed', `${stage} job ${job.name} passed`, { lines: record.log });
  else warn(t, 'JobFailed', describe(record), { lines: record.log });
  return 'again';
}

export function preflight(t: LiveTurn, operation: Rollout, state: JobState): Outcome {
  // No pod may move while a backup runs.
  const pin = strategyOf(t.obs.set).holdAll(t.obs.set);
  if (pin) return act(pin);
  // A backup that is taken days before the change would be of little use. A repair waits for no window.
  const closed = !state.job && t.obs.pods.every(({ ready }) => ready) ? closedWindow(t) : undefined;
  if (closed) return { wait: { key: 'gate/window', gate: 'window', message: `the jobs must wait: ${closed.message}` } };
  const records = runJobs(t, state, false);
  if (!Array.isArray(records)) return records;
  const failed = records.find(({ passed }) => !passed);
  if (failed) {
    return halt(
      { reason: 'BeforeJobFailed', message: describe(failed) },
      (resume) => `No pod was touched, and the change is pending. Fix the job and run ${resume}.`,
    );
  }
  operation.backedUp = true;
  return enterState(t, working(t.now));
}

export function runTests(t: LiveTurn, operation: Rollout, state: JobState): Outcome {
  const ignored = ignoresTestFailures(t.run.policy, operation.kind === 'install' ? 'install' : 'upgrade');
  const records = runJobs(t, state, ignored);
  if (!Array.isArray(records)) return records;
  const failed = records.find(({ passed }) => !passed);
  operation.tested = !failed ? 'passed' : ignored ? 'ignored' : 'failed';
  if (failed && !ignored) return fail({ reason: 'TestFailed', message: describe(failed) });
  if (failed) warn(t, 'TestFailureIgnored', `Going on, as the policy asks, though ${describe(failed)}`);
  return succeed(t, operation);
}
