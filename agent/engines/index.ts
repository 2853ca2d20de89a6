import { DbopsError } from '../../shared/errors.js';
import type { Container, StatefulSet } from '../../shared/kube/api.js';
import { isProxySidecar } from '../../shared/meshes.js';
import { enginePolicy } from '../../shared/policy/engine.js';
import { nameOf } from '../../shared/statefulset.js';
import { warning } from '../../shared/warning.js';
import type { Access } from '../cluster/access.js';
import { declaresPort } from '../net/containers.js';
import type { Recognise, Recognition } from './recognition.js';
import { etcd } from './etcd/recognise.js';
import { galera } from './galera/recognise.js';
import { hooks } from './hooks/recognise.js';
import { noDatabase, NOT_RECOGNISED, type EngineKind, type EngineType, type Found, type PolicyOf } from './kind.js';
import { mongodb } from './mongodb/recognise.js';
import { nats } from './nats/recognise.js';
import { opensearch } from './opensearch/recognise.js';
import { rabbitmq } from './rabbitmq/recognise.js';
import { redisCluster } from './redis-cluster/recognise.js';
import { redisSentinel } from './redis/recognise.js';
import { patroni } from './patroni/recognise.js';
import { ContainerSpec } from '../cluster/container-spec.js';
import { bestContainer, isExporter, score } from './signs.js';
import { zookeeper } from './zookeeper/recognise.js';

const KINDS: { [T in EngineType]: EngineKind<T> } = {
  etcd,
  hooks,
  mongodb,
  'redis-sentinel': redisSentinel,
  patroni,
  galera,
  nats,
  opensearch,
  rabbitmq,
  'redis-cluster': redisCluster,
  zookeeper,
};

export const recognise: Recognise = async (set, policy, access) => {
  if (policy.type === 'none') return noDatabase('the policy says engine none');
  const chosen = policy.type === 'auto' ? detect(set) : policy;
  return chosen ? await recogniseAs(chosen.type, chosen, set, access, policy.type === 'auto') : NOT_RECOGNISED;
};

const defaultsOf = (type: string) => enginePolicy.parse({ type }) as PolicyOf<EngineType>;

const containersOf = (set: StatefulSet): Container[] => set.spec?.template.spec?.containers ?? [];

function detect(set: StatefulSet): PolicyOf<EngineType> | undefined {
  const matches = Object.entries(KINDS)
    .flatMap(([type, { signs, optional }]) => {
      const container = signs && bestContainer(containersOf(set), signs);
      return container ? [{ type, optional, container, score: score(container, signs) }] : [];
    })
    .sort((a, b) => b.score - a.score);
  const required = matches.filter(({ optional }) => !optional);
  const [best, ...others] = required.length > 0 ? required : matches;
  if (!best) return undefined;
  const alternative = others.find((other) => other.container !== best.container || other.score === best.score);
  if (alternative && best.optional) return undefined;
  if (alternative) {
    throw new DbopsError(
      'refused',
      `${nameOf(set)} looks like both ${best.type} (container ${best.container.name}) and ${alternative.type} (container ${alternative.container.name}).`,
      `Name the one to protect in the policy, such as engine: {type: ${best.type}}.`,
    );
  }
  return defaultsOf(best.type);
}

async function recogniseAs<T extends EngineType>(
  type: T,
  policy: PolicyOf<T>,
  set: StatefulSet,
  access: Access,
  auto: boolean,
  named = (policy as { container?: string }).container,
): Promise<Recognition> {
  const kind: EngineKind<T> = KINDS[type];
  const containers = containersOf(set);
  const container = named
    ? containers.find(({ name }) => name === named)
    : ((kind.signs && bestContainer(containers, kind.signs, 1)) ??
      containers.find((candidate) => !isExporter(candidate)) ??
      containers[0]);
  if (!container) {
    throw new DbopsError(
      'usage',
      `${nameOf(set)} has no container ${named ?? 'at all'}.`,
      `Set engine.container to one of: ${containers.map(({ name }) => name).join(', ')}.`,
    );
  }
  const spec = await ContainerSpec.read(set.spec?.template.spec, container, access);
  const relative = auto ? await kind.relative?.(spec) : undefined;
  if (relative) return recogniseAs(relative, defaultsOf(relative), set, access, auto, container.name);
  let recognised: Found;
  try {
    recognised = await kind.recognise({ set, spec, policy, access, auto });
  } catch (error) {
    if (!(auto && kind.optional && error instanceof DbopsError)) throw error;
    return { ...noDatabase(`${type}, which cannot be asked`), warning: warning('engine', error.message, error.remedy) };
  }
  const { ports = [], ...found } = recognised;
  const server = named ? container : (likeliestServer([container, ...containers], ports) ?? container);
  const listeners = [undefined, ...ports].map((port) => ({ port, container: server.name }));
  const { clients, optional, cannotScale, cannotShrink } = kind;
  return { type, listeners, clients: found.open && clients, optional, cannotScale, cannotShrink, ...found };
}

/** Of the containers that are no sidecar or exporter: the first that declares one of the ports, or else the first. */
function likeliestServer(containers: Container[], ports: number[]): Container | undefined {
  const candidates = containers.filter((one) => !isProxySidecar(one) && !isExporter(one));
  return candidates.find((one) => ports.some((port) => declaresPort(one, port))) ?? candidates[0];
}
