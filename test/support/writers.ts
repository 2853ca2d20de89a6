import { Agent } from 'node:http';
import { callEtcd, etcdMembers } from './etcd.js';
import { startLoadIn, type Pace, type Store } from './load.js';
import type { Namespace } from './namespace.js';
import { waitFor } from './wait.js';

const TIMEOUT_MS = 3000;

/** Clients that write to etcd through HAProxy and never retry. */
export async function startWriters(ns: Namespace, pace?: Pace) {
  const proxy = await ns.reach('services/haproxy', 2379);
  const agents: Agent[] = [];
  const store: Store = {
    write(key, writer) {
      const agent = (agents[writer] ??= new Agent({ keepAlive: true }));
      return callEtcd(proxy, 'kv/put', { key: btoa(key), value: btoa(key) }, { agent, timeout: TIMEOUT_MS });
    },
    async readBack(prefix) {
      const range = { key: btoa(`${prefix}/`), range_end: btoa(`${prefix}0`) };
      const members = await waitFor('every member to answer', () => etcdMembers(ns));
      const read = async ({ name, address }) => {
        const { kvs = [] } = await waitFor(`the writes on ${name}`, () => callEtcd(address, 'kv/range', range));
        return kvs.map(({ value }) => atob(value));
      };
      return Promise.all(members.map(read));
    },
    close: () => agents.forEach((agent) => agent.destroy()),
  };
  return startLoadIn(ns, store, pace);
}
