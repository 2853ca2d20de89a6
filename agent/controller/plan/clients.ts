// What clients will see of a run. Where it cannot be told, the forecast is the worse of the possibilities.
import type { FoundProxy } from '../../../shared/protocol/survey.js';
import { CLIENT_EFFECTS, type ClientForecast, type Plan } from '../../../shared/protocol/views.js';
import type { StandaloneDatabase } from '../../../shared/standalone.js';
import { isUnobserved, podNamed, type LiveObservation, type ProxyView } from '../../core/model/observation.js';
import { moreMembers } from '../../core/safety/checks.js';
import { fragileGroups } from '../../core/safety/quorum.js';
import type { ClientHabits } from '../../engines/recognition.js';

interface ClientSituation {
  obs: LiveObservation;
  steps: Plan['steps'];
  /** Absent with no engine, and with one that says nothing of its clients. */
  habits?: ClientHabits;
  standalone?: StandaloneDatabase;
  /** The namespace's proxies that lead to the set. */
  found: FoundProxy[];
}

interface Situation extends ClientSituation {
  /** A pod that serves is stopped. */
  stops: boolean;
  handsOver: boolean;
}

const UNHELD: ClientForecast = { effect: 'errors', reason: 'requests may fail while leadership moves' };

const showLines = (set: string): string => `\`kubectl dbops generate policy ${set}\` prints the lines that it lacks.`;

function useProxy({ obs: { name }, habits }: Situation): string {
  if (!habits?.gainsFromProxy) return 'Put a proxy that can drain in front of it, and name that in the policy.';
  return `\`kubectl dbops generate proxy ${name}\` prints a proxy to apply, and \`kubectl dbops generate policy ${name}\` then the policy for it.`;
}

function outage({ obs, standalone, stops }: Situation): ClientForecast[] {
  if (!stops) return [];
  const { name, replicas } = obs.set;
  if (standalone) {
    const reason = `${name} is ${standalone.name}, so nothing takes over while its primary restarts`;
    return [{ effect: 'errors', reason, remedy: 'Restart it when clients can spare it, or add a failover.' }];
  }
  const [group] = obs.database ? fragileGroups(obs.database) : [];
  const alone = replicas === 1 && (obs.database?.members.length ?? 0) <= 1;
  if (!group && !alone) return [];
  const reason =
    group && !alone
      ? `${name} needs ${group.need} of its ${group.seats.length} ${group.name}, so it is down while one restarts`
      : `${name} has one pod, so it is down while that restarts`;
  const grow = obs.database?.canScale && replicas < 3 ? ` \`kubectl dbops scale ${name} --replicas 3\` adds them.` : '';
  return [{ effect: 'errors', reason, remedy: `${moreMembers(obs)}.${grow}` }];
}

function leftOut({ obs: { name }, found }: Situation): ClientForecast[] {
  return found
    .filter(({ inPolicy }) => !inPolicy)
    .map(({ type, pods, entry, usable }) => {
      const backend = typeof entry.backend === 'string' ? ` (backend ${entry.backend})` : '';
      return {
        effect: 'errors',
        reason: `${type} in ${pods.join(', ')}${backend} leads to ${name} and is not in the policy, so it goes on using a pod that stops or no longer leads`,
        remedy: usable
          ? `\`kubectl dbops generate policy ${name}\` prints a policy with it, to pass as --policy here or to adopt.`
          : showLines(name),
      };
    });
}

function withNoProxy(situation: Situation): ClientForecast {
  const { obs, habits, handsOver } = situation;
  if (habits?.unproxied) return habits.unproxied;
  const remedy = useProxy(situation);
  const drivers = habits?.routingDrivers;
  if (drivers) {
    const others = 'A client that is tied to one pod or goes through a plain Service sees errors';
    const reason = `${drivers.name} ${drivers.behaviour}. ${others}`;
    return { effect: drivers.effect, reason, ...(habits.gainsFromProxy && { remedy }) };
  }
  const cause = handsOver
    ? (habits?.unheldHandOver ?? UNHELD).reason
    : 'requests under way on a pod fail when it stops';
  return {
    effect: 'errors',
    reason: `no proxy ${obs.database ? 'drains or holds' : 'drains'} for ${obs.name}, so ${cause}`,
    remedy,
  };
}

function through(proxy: ProxyView, situation: Situation): ClientForecast {
  const { obs, habits, found, stops, handsOver } = situation;
  const { label, error, cannotHold, canHold, canRoute, podName, type, routes } = proxy;
  if (error) return { effect: 'errors', reason: `${label} cannot be asked, so it neither drains nor holds` };
  const configured = found.filter((each) => each.inPolicy && each.type === type && each.pods.includes(podName));
  // Only an HAProxy in HTTP mode can have a hold.
  const byConnection =
    configured.length > 0 ? configured.some((each) => each.byConnection) : type === 'haproxy' && !canHold;
  const remedy = configured.length > 0 && habits?.gainsFromProxy ? showLines(obs.name) : undefined;

  if (handsOver && (!canHold || cannotHold || byConnection)) {
    // An engine's milder forecast holds only behind a proxy whose route dbops can switch.
    const switches = routes === 'leader' && !configured.some(({ lacks }) => lacks.includes('newer-version'));
    const own = canRoute ? habits?.unheldHandOver : undefined;
    const { effect, reason } = own && (switches || own.effect === 'errors') ? own : UNHELD;
    return { effect, reason: `${label} cannot hold requests, so ${reason}`, ...(effect === 'errors' && { remedy }) };
  }
  if (stops && canRoute && byConnection) {
    const reason = `${label} passes whole connections on, so those to a pod are closed when its drain ends`;
    return { effect: 'closed-connections', reason };
  }
  if (handsOver) return { effect: 'pause', reason: 'the proxy holds requests while leadership moves' };
  return { effect: 'nothing', reason: canRoute ? 'the proxy drains each pod first' : 'the leader stays as it is' };
}

const severity = ({ effect }: ClientForecast): number => CLIENT_EFFECTS.indexOf(effect);

/** The worst that any client sees. */
export function forecastClients(given: ClientSituation): ClientForecast {
  const { obs, steps } = given;
  const stops = steps.some(({ kind, pod }) => ['replace', 'remove'].includes(kind) && podNamed(obs, pod)?.ready);
  // Of a database that has not been asked, any pod may be the leader.
  const handsOver = steps.some(({ handoverTo }) => handoverTo !== undefined) || (stops && isUnobserved(obs));
  if (!stops && !handsOver) return { effect: 'nothing', reason: 'no pod that serves is stopped' };
  const situation = { ...given, stops, handsOver };
  const byProxies = [...leftOut(situation), ...obs.proxies.map((proxy) => through(proxy, situation))];
  const all = [...outage(situation), ...(byProxies.length > 0 ? byProxies : [withNoProxy(situation)])];
  return all.reduce((worst, next) => (severity(next) > severity(worst) ? next : worst));
}
