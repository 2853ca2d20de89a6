import type { Clock } from '../../shared/clock.js';
import { DbopsError, messageOf } from '../../shared/errors.js';
import { hasStatus, type StatefulSet } from '../../shared/kube/api.js';
import { isAdmissionRefusal, isRefusal } from '../../shared/kube/refusals.js';
import type { Reservation, RunRequest } from '../../shared/protocol/ops.js';
import type { Finding, Open, Plan } from '../../shared/protocol/received.js';
import type { Grants } from '../../shared/protocol/views.js';
import { afterChange } from '../cli/failure.js';
import type { Connection } from '../connection/connect.js';
import { describeGrants, grant, isEmpty } from '../install/grants.js';
import { isBlocker } from '../views/findings.js';
import { writeStart } from './start-write.js';

export interface StartContext extends Pick<Connection, 'kube' | 'agent'> {
  clock: Clock;
  note: (text: string) => void;
}

/** Without a reservation, there was nothing to do. */
export interface Started {
  plan: Plan;
  reservation?: Open<Reservation>;
}

/** How long the API server may take to honour a new Role. */
const GRANT_MS = 10_000;

export function refuseOnBlocker(findings: Finding[]): void {
  const blockers = findings.filter(isBlocker);
  if (blockers.length === 0) return;
  const remedies = blockers.flatMap(({ remedy }) => remedy ?? []).join('\n');
  throw new DbopsError(
    'refused',
    blockers.map(({ message }) => message).join('\n'),
    remedies || 'Nothing was changed.',
  );
}

/** Repeats `ask`, granting what the agent lacks, until it lacks nothing. One grant can reveal the need for another. */
export async function withGrants<T>(
  { kube, clock, note }: StartContext,
  ask: (mayGrant: boolean) => Promise<T>,
  needs: (answer: T) => { missing: Grants; findings: Finding[] },
): Promise<T> {
  const given = new Set<string>();
  for (let deadline = Infinity; ;) {
    const answer = await ask(true);
    const { missing, findings } = needs(answer);
    refuseOnBlocker(findings);
    if (isEmpty(missing)) return answer;
    const wanted = describeGrants(missing);
    if (!given.has(wanted)) {
      given.add(wanted);
      try {
        note((await grant(kube, missing)) ?? '');
      } catch (error) {
        // The agent may be able to do without, by rolling on readiness alone.
        const without = error instanceof DbopsError ? await ask(false) : undefined;
        if (!without || !isEmpty(needs(without).missing)) throw error;
        refuseOnBlocker(needs(without).findings);
        return without;
      }
      deadline = clock.now() + GRANT_MS;
    } else if (clock.now() < deadline) {
      await clock.sleep(200);
    } else {
      const remedy = 'Check that the cluster authorises by RBAC, and see `kubectl dbops doctor`.';
      throw new DbopsError('refused', `The agent still cannot ${wanted}, though it was granted that.`, remedy);
    }
  }
}

/**
 * Reserves the lock and writes the change, which starts the run. A caller who loses a race for the lock has changed
 * nothing.
 */
export async function startRun(context: StartContext, request: RunRequest): Promise<Started> {
  const started = await reserveRun(context, request);
  if (started.reservation) await writeReserved(context, request.set, started.reservation);
  return started;
}

export const planRun = (context: StartContext, request: RunRequest): Promise<Plan> =>
  withGrants(
    context,
    (mayGrant) => context.agent.request('plan', { ...request, mayGrant }),
    (plan) => plan,
  );

export const reserveRun = (context: StartContext, request: RunRequest): Promise<Started> =>
  withGrants(
    context,
    (mayGrant) => context.agent.request('reserve', { ...request, mayGrant }),
    // Once there is a reservation, asking again would be refused by its own lock.
    ({ plan, reservation }) =>
      reservation ? { findings: [], missing: { secrets: [], exec: [], uninstall: [] } } : plan,
  );

/** If it fails, the reservation is cancelled. */
export async function writeReserved(
  { kube, agent, note }: StartContext,
  set: string,
  reservation: Open<Reservation>,
): Promise<void> {
  let writing = false;
  try {
    const granted = await grant(kube, reservation.grants, reservation.lock);
    if (granted) note(granted);
    writing = true;
    await writeStart(kube, set, reservation.patch as Reservation['patch']);
  } catch (error) {
    // Only the agent can tell whether a write with no answer has landed.
    const cancelled = await agent.request('cancel', { set, run: reservation.run }).catch(() => undefined);
    if (!cancelled?.started) throw writing ? notWritten(set, error, cancelled !== undefined) : error;
  }
}

/**
 * Plans first, so that nothing is applied for a run that would be refused. A `new-pod` blocker does not count: the
 * objects about to be applied may be all that the pod lacks.
 */
export async function startAfterApplying<T>(
  context: StartContext,
  requests: RunRequest[],
  apply: () => Promise<string[]>,
  begin: () => Promise<T>,
): Promise<T> {
  for (const request of requests) {
    await withGrants(
      context,
      (mayGrant) => context.agent.request('plan', { ...request, mayGrant }),
      ({ missing, findings }) => ({ missing, findings: findings.filter(({ check }) => check !== 'new-pod') }),
    );
  }
  return afterChange(
    "The file's other objects may have been applied",
    'It is safe to run the command again.',
    async () => {
      const applied = await apply();
      if (applied.length > 0) context.note(`Applied ${applied.join(', ')}.`);
      return begin();
    },
  );
}

function notWritten(set: string, error: unknown, cancelled: boolean): unknown {
  if (isAdmissionRefusal(error)) return error;
  // A failed `test` in a JSON Patch is a 422.
  if (hasStatus(error, 409, 422)) {
    const message = `${set} changed while the run was being set up, so nothing was written: ${error.message}`;
    return new DbopsError('refused', message, 'Run the command again.');
  }
  if (isRefusal(error)) return error;
  return cancelled
    ? new DbopsError('pending', `The change was not written: ${messageOf(error)}`, 'Run the command again.')
    : new DbopsError(
        'pending',
        `It is not known whether the change was written: ${messageOf(error)}`,
        `If it was, the run goes on without you. See \`kubectl dbops rollout status ${set}\`.`,
      );
}

/** Starts the run of a set that this command has just created. `outcome` and `advice` word the error if that fails. */
export async function startOnCreatedSet(
  context: StartContext,
  request: RunRequest,
  { outcome, advice }: { outcome: string; advice: string },
): Promise<Started> {
  try {
    return await startRun(context, request);
  } catch (error) {
    const remedy = error instanceof DbopsError ? `${error.remedy} ${advice}` : advice;
    // Not `refused`, which would say that nothing was changed.
    throw new DbopsError('pending', `${outcome}: ${messageOf(error)}`, remedy);
  }
}

/** The right to act on a set is proven on the set itself, so an install creates it before it reserves the lock. */
export async function startInstall(context: StartContext, request: RunRequest, set: StatefulSet): Promise<Started> {
  await planRun(context, request);
  await context.kube.create('statefulsets', set);
  context.note(`Created StatefulSet ${request.set}.`);
  const withoutManifest: RunRequest = { ...request, intent: { kind: 'install' } };
  return startOnCreatedSet(context, withoutManifest, {
    outcome: `${request.set} was created, but no run is checking it`,
    advice: `\`kubectl dbops rollout status ${request.set}\` waits for its pods.`,
  });
}
