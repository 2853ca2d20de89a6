import { randomUUID } from 'node:crypto';
import { connect, type NatsConnection } from 'nats';
import { startLoadIn, type Pace, type Store } from './load.js';
import { fromRoot, readObjects, secret, type Namespace } from './namespace.js';
import { waitFor } from './wait.js';

export const NATS_POLICY = fromRoot('manifests/examples/nats/policy.yaml');
/** With characters that a shell line or JSON would trip over. */
export const NATS_PASSWORD = 'pass"word$%s';
const TIMEOUT_MS = 3000;

export async function deployNats(ns: Namespace) {
  await ns.apply(
    secret('nats-system', { password: NATS_PASSWORD }),
    ...readObjects('manifests/examples/nats/nats.yaml'),
  );
  await natsServing(ns);
}

async function monitor(ns: Namespace, pod: string, path: string) {
  const { host, port } = await ns.reach(`pods/${pod}`, 8222);
  const response = await fetch(`http://${host}:${port}${path}`, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(await response.text());
  return JSON.parse(await response.text());
}

export async function natsServing(ns: Namespace) {
  for (const { metadata } of await ns.ready('app=nats', 3)) {
    await waitFor(`${metadata.name} to be current`, () => monitor(ns, metadata.name, '/healthz'));
  }
}

export const natsLeader = (ns: Namespace): Promise<string> =>
  waitFor('a meta leader', async () => (await monitor(ns, 'nats-0', '/jsz')).meta_cluster.leader);

/** The text of each message of a stream. */
async function readStream(client: NatsConnection, stream: string) {
  const { state } = await (await client.jetstreamManager()).streams.info(stream);
  const consumer = await client.jetstream().consumers.get(stream);
  const keys: string[] = [];
  for await (const message of await consumer.fetch({ max_messages: state.messages, expires: 20_000 })) {
    keys.push(message.string());
  }
  return keys.length === state.messages && keys;
}

/** Clients that publish to a stream of three replicas through the Service. They reconnect, and never publish twice. */
export async function startPublishers(ns: Namespace, pace?: Pace) {
  const { host, port } = await ns.reach('services/nats-client', 4222);
  const options = { servers: `${host}:${port}`, maxReconnectAttempts: -1, reconnectTimeWait: 100, timeout: TIMEOUT_MS };
  const open = () => waitFor('a connection', () => connect(options));
  const admin = await open();
  const stream = randomUUID();
  await waitFor('the stream', async () =>
    (await admin.jetstreamManager()).streams.add({ name: stream, subjects: [stream], num_replicas: 3 }),
  );
  const clients: NatsConnection[] = [];
  const store: Store = {
    async write(key, writer) {
      const reply = await (clients[writer] ??= await open()).request(stream, key, { timeout: TIMEOUT_MS });
      const { error } = reply.json<{ error?: { description: string } }>();
      if (error) throw new Error(error.description);
    },
    async readBack() {
      const keys = await waitFor('the stream to be read', () => readStream(admin, stream));
      await (await admin.jetstreamManager({ timeout: 30_000 })).streams.delete(stream);
      return [keys];
    },
    close: () => Promise.all([admin, ...clients].map((client) => client?.close())),
  };
  return startLoadIn(ns, store, pace);
}
