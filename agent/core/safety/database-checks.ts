// What the database itself says before a run: who can never lead, and what its members report.
import type { Finding, Plan } from '../../../shared/protocol/views.js';
import { warning } from '../../../shared/warning.js';
import type { LiveObservation } from '../model/observation.js';
import { skipsGate } from '../model/run.js';
import { isSeatOf, type Group, type Member } from '../model/topology.js';
import type { LiveTurn } from '../model/turn.js';
import { blocker } from './checks.js';
import { groupsToHandOver } from './succession.js';

/** One sentence for each thing that is said, however many members say it. */
function grouped(members: Member[], said: (member: Member) => string | undefined): string[] {
  const texts = new Set(members.flatMap((member) => said(member) ?? []));
  const namesOf = (text: string): string[] =>
    members.filter((member) => said(member) === text).map(({ pod, name }) => pod ?? name);
  return [...texts].map((text) => `${namesOf(text).join(', ')}: ${text}`);
}

/** What members report that is no fault, as "db-1: it has a restart pending". */
export const memberNotes = ({ database }: LiveObservation): string[] =>
  grouped(database?.members ?? [], ({ note }) => note);

export const checkMemberNotes = (obs: LiveObservation): Finding[] =>
  memberNotes(obs).map((note) => warning('members', `${note}.`));

/** The `successor` gate would shut for good, but only after the other pods had been restarted for nothing. */
export function checkSuccession({ obs, run }: LiveTurn, steps: Plan['steps']): Finding[] {
  if (skipsGate(run, 'successor')) return [];
  const members = obs.database?.members ?? [];
  const leaving = steps.filter(({ kind }) => kind === 'replace' || kind === 'remove');
  return leaving.flatMap(({ pod }) => {
    const othersIn = ({ seats }: Group): Member[] =>
      members.filter((member) => member.pod !== pod && seats.some((seat) => isSeatOf(seat, member)));
    const barred = groupsToHandOver(obs, pod)
      .map(othersIn)
      .find((others) => others.length > 0 && others.every(({ neverLeads }) => neverLeads));
    if (!barred) return [];
    const reasons = grouped(barred, ({ whyNotLead }) => whyNotLead).join('. ');
    return blocker(
      'successor',
      `${pod} leads, and no other member could take over. ${reasons}.`,
      `Change that in the running database first. With --skip-gate successor, ${pod} is stopped even if nobody can take over by then, and clients see an outage.`,
    );
  });
}
