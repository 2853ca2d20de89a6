import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, constants } from 'node:zlib';
import { expect, test } from 'vitest';
import { bundleOf, LOADER, type Bundle } from '../../../plugin/install/bundle.js';
import { documentOf } from '../../../plugin/install/manifest.js';
import { NODE_FLAGS, workloadManifests } from '../../../plugin/install/workload.js';
import { scratchFolder } from '../kube/server.js';

const pack = (files: object) =>
  bundleOf(brotliCompressSync(JSON.stringify(files), { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } }));

/** More than ten parts, which sort wrongly as text. */
const bundle = pack({
  'main.mjs': 'await import("./driver.mjs")',
  'driver.mjs': `console.log("ran") // ${randomBytes(2_000_000).toString('base64')}`,
});

function start({ parts }: Bundle, sha256: string) {
  const [from, to] = [scratchFolder(), scratchFolder()];
  parts.forEach((part, index) => writeFileSync(join(from, `${index}`), part));
  const { status, stdout, stderr } = spawnSync(process.execPath, ['-e', LOADER, from, to, sha256], {
    encoding: 'utf8',
  });
  return { status, stdout, stderr, unpacked: readdirSync(to) };
}

test('the pod puts the parts together and runs them', () => {
  expect(bundle.parts.length).toBeGreaterThan(10);
  expect(start(bundle, bundle.sha256)).toMatchObject({ status: 0, stdout: 'ran\n' });
});

test('the pod neither unpacks nor runs other code', () => {
  expect(start(pack({ 'main.mjs': 'console.log("other")' }), bundle.sha256)).toEqual({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('not the code that was installed'),
    unpacked: [],
  });
});

test('every object fits the annotation of a client-side apply', () => {
  const sizes = workloadManifests({}, () => bundle).map(
    (manifest) => JSON.stringify(documentOf(manifest, 'db')).length,
  );
  expect(Math.max(...sizes)).toBeLessThan(250 * 1024);
});

test('a baked image gets no code, and keeps its own command', () => {
  const manifests = workloadManifests({ image: 'agent:1', baked: true }, () => bundle);
  expect(manifests.map(({ kind }) => kind)).toEqual(['deployments']);
  expect(JSON.stringify(manifests)).not.toMatch(/"(command|volumes|volumeMounts)"/);
});

test('the Dockerfile starts Node as the stock pod does', () => {
  const dockerfile = readFileSync(join(import.meta.dirname, '../../../manifests/Dockerfile'), 'utf8');
  expect(JSON.parse(/^ENTRYPOINT (.*)/m.exec(dockerfile)![1])).toEqual(['node', ...NODE_FLAGS, '/app/main.mjs']);
});
