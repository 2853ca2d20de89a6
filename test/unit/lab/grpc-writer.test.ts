// The writer judges the agent, so it must hide no failure that an application would see.
import { once } from 'node:events';
import { constants, createServer, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { grpcWriter } from '../../support/etcd-grpc.js';

type Answer = (stream: ServerHttp2Stream) => void;

const accept: Answer = (stream) => stream.resume().respond({ 'grpc-status': '0' }, { endStream: true });
const unavailable: Answer = (stream) => stream.resume().respond({ 'grpc-status': '14' }, { endStream: true });
const refuse: Answer = (stream) => stream.close(constants.NGHTTP2_REFUSED_STREAM);
/** The GOAWAY names the connection's first call as the last that was read. */
const goAway =
  (code: number): Answer =>
  (stream) =>
    stream.session!.goaway(code, 1);

/** A writer that has made one put, to a server that gives these answers to the next. */
async function writerTo(...answers: Answer[]) {
  const left = [accept, ...answers];
  const server = createServer().listen(0, '127.0.0.1');
  server.on('stream', (stream) => left.shift()!(stream.on('error', () => {})));
  await once(server, 'listening');
  const writer = grpcWriter({ host: '127.0.0.1', port: (server.address() as AddressInfo).port });
  onTestFinished(() => void [writer.close(), server.close()]);
  await writer.put('first');
  return { writer, left };
}

test('a call that crosses a gentle stop goes on the next connection', async () => {
  const { writer, left } = await writerTo(goAway(constants.NGHTTP2_NO_ERROR), accept);
  await writer.put('second');
  expect(left).toEqual([]);
});

test.each([
  ['an error from the server', unavailable],
  ['a refusal with no GOAWAY', refuse],
  ['a GOAWAY with an error', goAway(constants.NGHTTP2_INTERNAL_ERROR)],
  ['a connection that is cut', (stream) => stream.session.destroy()],
])('%s fails the write, which is not sent again', async (_, answer) => {
  const { writer, left } = await writerTo(answer, accept);
  await expect(writer.put('second')).rejects.toThrow();
  expect(left).toEqual([accept]);
});
