// What an agent process is given in place of the network.
import type { Engine } from '../../agent/core/model/engine.js';
import type { Recognise } from '../../agent/engines/recognition.js';
import type { Proxy } from '../../agent/core/model/proxy.js';
import type { ProxyKit } from '../../agent/proxies/kind.js';
import { KubeError, type Kube } from '../../shared/kube/api.js';
import type { AgentProcess } from './agent-process.js';
import { copy, type Json } from './model/api-server.js';
import type { Cluster } from './model/cluster.js';
import { NEIGHBOUR } from './model/objects.js';
import { parseSelector } from './model/selectors.js';

async function* watch(agent: AgentProcess, kind: string, version: number): AsyncGenerator<Json> {
  const { cluster, network } = agent.world;
  const { changes } = cluster.api;
  const opened = cluster.time.now;
  await agent.call('read', () => undefined);
  // Versions count the changes, from 2.
  for (let next = version - 1; ;) {
    while (next < changes.length && changes[next].kind !== kind) next++;
    if (next === changes.length) await new Promise<void>((resolve) => agent.watches.set(kind, resolve));
    await agent.clock.sleep(Math.max(cluster.lag(5), network.staleUntil - cluster.time.now));
    if (network.expiredAt > opened) throw new KubeError(410, 'too old resource version');
    for (const end = changes.length; next < end; next++) {
      const { kind: changed, before, after, version: at } = changes[next];
      if (changed !== kind) continue;
      yield after
        ? { type: before ? 'MODIFIED' : 'ADDED', object: after }
        : { type: 'DELETED', object: { ...before, metadata: { ...before.metadata, resourceVersion: String(at) } } };
    }
  }
}

/** A person's own connection to the API server, on which only what `release --offline` needs works, and at once. */
export function directKube({ api }: Cluster, by: string) {
  return {
    namespace: 'sim',
    get: async (kind, name) => api.get(kind, name),
    list: async (kind, selector) => ({ items: api.list(kind, parseSelector(selector)), resourceVersion: '' }),
    patch: async (kind, name, patch, options) => api.patch(by, kind, name, copy(patch), options),
    delete: async (kind, name, options) => api.delete(by, kind, name, options),
  } as Kube;
}

export function kubeOf(agent: AgentProcess): Kube {
  const { world } = agent;
  const { api } = world.cluster;
  const write = (kind: string, name: string | undefined, run: () => Json, dryRun = false) =>
    agent.call(name === 'dbops-agent' || dryRun ? 'read' : 'write', () => {
      if (world.network.forbidden === kind) throw new KubeError(403, `${kind} is forbidden`);
      const isRevoked = world.grantOwner && !api.get('leases', world.grantOwner);
      if (isRevoked && kind === 'statefulsets' && !api.get(kind, name!)) throw new KubeError(403, 'the grant is gone');
      if (world.network.journalFull && kind === 'configmaps') throw new KubeError(422, 'the ConfigMap is too long');
      return run();
    });
  return {
    namespace: 'sim',
    get: (kind, name) => agent.call('read', () => api.get(kind, name)),
    list: (kind, selector) =>
      agent.call('read', () => ({
        items: api.list(kind, parseSelector(selector)),
        resourceVersion: String(api.version),
      })),
    create: async (kind, object: Json, options) => {
      if (kind === 'events') return world.announce(object);
      if (kind === 'selfsubjectaccessreviews') return { status: { allowed: true } };
      if (options?.dryRun && kind !== 'pods' && kind !== 'statefulsets') return object;
      if (options?.dryRun) return agent.call('read', () => api.create('agent', kind, copy(object), options));
      return write(kind, object.metadata.name, () => api.create('agent', kind, copy(object)));
    },
    replace: (kind, object: Json) =>
      write(kind, object.metadata.name, () =>
        api.replace('agent', kind, kind === 'configmaps' ? object : copy(object)),
      ),
    patch: (kind, name, patch, options) =>
      write(kind, name, () => api.patch('agent', kind, name, copy(patch), options), options?.dryRun),
    delete: (kind, name, options) =>
      write(kind, name, () => {
        if (!options?.orphan) return api.delete('agent', kind, name, options);
        api.delete('agent', kind, name, { ...options, dryRun: true });
        if (api.get(kind, name)) world.cluster.controller.orphan('agent', name, world.cluster.lag(100));
      }),
    watch: (kind, version) => watch(agent, kind, Number(version)),
    logs: (_pod, { container }) => agent.call('read', () => `the last words of ${container}\n`),
  };
}

export function recogniserOf(agent: AgentProcess): Recognise {
  const { database, setup, kubelet } = agent.world.cluster;
  const { versions, recognition, engine: additions, reported } = agent.world.options;
  function observe() {
    const topology = database.observe();
    for (const member of versions ? topology.members : [])
      if (member.health === 'healthy') member.version = versions![kubelet.lives.get(member.pod!)!.image];
    return { ...topology, ...structuredClone(reported) };
  }
  const engine: Engine = {
    handOverMs: 500,
    observe: () => agent.call('ask', observe),
    handOver: (_, ...choice) => agent.call('order', () => database.handOver(...choice)),
    membership: {
      join: (_, pod) => agent.call('order', () => database.join(pod)),
      leave: (_, pod) => agent.call('order', () => database.change('remove', pod)),
    },
    ...additions,
  };
  const needs = { secrets: [], exec: false };
  return async (set, policy) =>
    setup.database && set.metadata?.name !== NEIGHBOUR && policy.type !== 'none'
      ? { type: 'etcd', found: 'the model', needs, open: async () => engine, ...recognition }
      : { type: 'none', found: 'no database', needs };
}

export function proxyKitOf(agent: AgentProcess): ProxyKit {
  const at = (pod: Json) => agent.world.cluster.proxies.find(({ name }) => name === pod.metadata.name)!;
  const order = (verb: 'exclude' | 'include' | 'hold' | 'release') => (pod: Json, backend?: { name: string }) =>
    agent.call('order', () => at(pod).order(verb, backend?.name));
  const proxy: Proxy = {
    observe: (pod, backends) => agent.call('ask', () => at(pod).observe(backends)),
    routing: { exclude: order('exclude'), include: order('include') },
    holding: { hold: order('hold'), release: order('release') },
  };
  return { open: async () => proxy, secrets: () => [], harmless: () => true };
}
