import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { json } from 'node:stream/consumers';
import * as z from 'zod';
import { newServingPair, SERVING_MS, type KeyPair } from '../../shared/certificates.js';
import type { Clock } from '../../shared/clock.js';
import { messageOf } from '../../shared/errors.js';
import { AGENT } from '../../shared/names.js';
import { announce } from '../cluster/events.js';
import type { Context } from '../context.js';
import { admissionRequest, review, type AdmissionRequest, type Sources, type Verdict } from './review.js';

/** Two objects of the largest size that the API server takes. */
const MAX_BODY_BYTES = 7 * 1024 * 1024;
/** Below the webhooks' time-out, after which a shrink through /scale would pass unjudged. */
const OBSERVE_MS = 7000;
/** The API server asks again about the same write when it has lost a race. */
const REPEAT_MS = 2000;
const RENEW_MS = SERVING_MS / 30;

export interface Admission extends Pick<Context, 'kube' | 'clock' | 'log' | 'overridden'> {
  authority: KeyPair;
  sources: Omit<Sources, 'expires'>;
}

async function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T> {
  const done = new AbortController();
  const late = clock
    .sleep(ms, done.signal)
    .then(() => Promise.reject(new Error('the database did not answer in time')));
  try {
    return await Promise.race([work, late]);
  } finally {
    done.abort();
  }
}

function responseOf(uid: string, verdict: Verdict): object {
  if (!verdict.allowed) return { uid, allowed: false, status: { code: 403, message: verdict.message } };
  const patch = Buffer.from(JSON.stringify(verdict.patch)).toString('base64');
  return {
    uid,
    allowed: true,
    warnings: verdict.warnings,
    ...(verdict.patch.length > 0 && { patchType: 'JSONPatch', patch }),
  };
}

async function requestIn(incoming: IncomingMessage, namespace: string): Promise<AdmissionRequest> {
  if (!(Number(incoming.headers['content-length']) <= MAX_BODY_BYTES))
    throw new Error('its length is missing or too great');
  const { request } = z.object({ request: admissionRequest }).parse(await json(incoming));
  if (request.namespace !== namespace) throw new Error('it is about another namespace');
  return request;
}

/** Serves the webhook with a certificate of its own making, which it renews until the signal fires. */
export async function serveAdmission(port: number, admission: Admission, signal: AbortSignal): Promise<Server> {
  const { kube, clock, log, authority } = admission;
  const sources: Sources = {
    ...admission.sources,
    observe: (name) => within(clock, OBSERVE_MS, admission.sources.observe(name)),
    expires: new Date(new X509Certificate(authority.cert).validTo).toISOString(),
  };
  let last = { message: '', at: -Infinity };

  /** Anyone can send a request, so one leaves an Event and a metric only if it knows the stored set's UID. */
  async function report({ name, oldObject }: AdmissionRequest, message: string): Promise<void> {
    const set = await sources.set(name).catch(() => undefined);
    if (!set || set.metadata?.uid !== oldObject.metadata?.uid) return;
    admission.overridden?.(name);
    await announce(admission, set, { level: 'warning', reason: 'ReplicasOverridden', message });
  }

  async function answer(request: AdmissionRequest): Promise<object> {
    const verdict = await review(request, sources);
    if (!verdict.allowed) log.warn({ set: request.name, user: request.userInfo.username }, verdict.message);
    const message = verdict.allowed && !request.dryRun ? verdict.override : undefined;
    if (message !== undefined && (message !== last.message || clock.now() - last.at > REPEAT_MS)) {
      last = { message, at: clock.now() };
      void report(request, message);
    }
    return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: responseOf(request.uid, verdict) };
  }

  const issue = (): Promise<KeyPair> => newServingPair(authority, `${AGENT}.${kube.namespace}.svc`, clock.now());
  const server = createServer(await issue(), (incoming, response) => {
    requestIn(incoming, kube.namespace)
      .then(answer)
      .then((body) => response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(body)))
      .catch((error: unknown) => {
        log.warn({ error: messageOf(error) }, 'an admission request was not judged');
        response.writeHead(500, { connection: 'close' }).end();
      });
  });
  // Longer than the API server keeps an idle connection: one that is closed under a request would fail a write.
  server.keepAliveTimeout = 120_000;
  await once(server.listen(port), 'listening');

  async function renew(): Promise<void> {
    for (await clock.sleep(RENEW_MS, signal); !signal.aborted; await clock.sleep(RENEW_MS, signal)) {
      server.setSecureContext(await issue());
    }
  }
  void renew();
  return server;
}
