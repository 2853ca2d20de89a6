import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { chmod, copyFile, mkdir, mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { STAND_INS, type StandIn } from './catalogue.js';
import { onNode } from './namespaces.js';
import { labFile, SYSTEM_PATH, toolsBin } from './paths.js';
import { run, which } from './shell.js';

export const nodeImages = (...args: string[]) =>
  onNode('flock', '/run/import.lock', 'ctr', '-n', 'k8s.io', 'images', ...args);

/** Builds a stand-in from this machine's programs and loads it into the running lab, unless it is there already. */
export async function loadImage(name: string) {
  const standIn = STAND_INS[name];
  if (!standIn) throw new Error(`No stand-in for ${name}. Add one to test/lab/catalogue.ts.`);
  const receipt = labFile('images', encodeURIComponent(name));
  const recipe = JSON.stringify(standIn);
  if (existsSync(receipt) && (await readFile(receipt, 'utf8')) === recipe) return;

  const stage = await mkdtemp(labFile('images', '.stage-'));
  try {
    await fillRoot(join(stage, 'root'), standIn);
    await pack(stage, name, standIn);
    await nodeImages('import', join(stage, 'image.tar'));
    await writeFile(receipt, recipe);
  } finally {
    await rm(stage, { recursive: true });
  }
}

async function fillRoot(root: string, { programs = [], prefix, paths = [], files, shell = true, users }: StandIn) {
  for (const folder of ['usr/local/bin', 'etc', 'tmp']) await mkdir(join(root, folder), { recursive: true });
  await chmod(join(root, 'tmp'), 0o1777);
  for (const folder of ['bin', 'sbin', 'lib', 'lib64']) {
    await mkdir(join(root, 'usr', folder));
    await symlink(`usr/${folder}`, join(root, folder));
  }

  if (shell) {
    await copyFile('/bin/busybox', join(root, 'bin/busybox'));
    const applets = (await run('/bin/busybox', ['--list'])).trim().split('\n');
    for (const applet of applets) if (applet !== 'busybox') await symlink('busybox', join(root, 'bin', applet));
  }

  const sources = programs.map((program) => {
    const source = program.startsWith('/') ? program : which(program, prefix ? toolsBin(prefix) : SYSTEM_PATH);
    if (!source) throw new Error(`${program} is not installed. List its package and run: npm run lab install`);
    return source;
  });
  for (const source of sources) await copyFile(source, join(root, 'usr/local/bin', basename(source)));
  // cp 9.1 looks for the parents of an absolute path in its working folder.
  const copy = ['--archive', '--parents', '--remove-destination', ...paths, root];
  if (paths.length > 0) await run('cp', copy, { cwd: '/' });
  await copyLibraries(root, [...sources, ...paths]);

  const accounts = Object.entries({ root: 0, nobody: 65534, ...users });
  const texts = {
    '/etc/passwd': accounts.map(([user, id]) => `${user}:x:${id}:${id}::/tmp:/bin/sh\n`).join(''),
    '/etc/group': accounts.map(([user, id]) => `${user}:x:${id}:\n`).join(''),
    '/etc/nsswitch.conf': 'hosts: files dns\n',
    ...files,
  };
  for (const [path, text] of Object.entries(texts)) {
    await mkdir(dirname(join(root, path)), { recursive: true });
    // Writing through one of busybox's links would overwrite busybox.
    await rm(join(root, path), { force: true });
    await writeFile(join(root, path), text, { mode: 0o755 });
  }
}

async function copyLibraries(root: string, sources: string[]) {
  if (sources.length === 0) return;
  // ldd fails on scripts and static programs, which need nothing.
  const script = `find -H "$@" -type f '(' -perm -u+x -o -name '*.so*' ')' -exec ldd {} + 2>/dev/null; true`;
  const listing = await run('sh', ['-c', script, 'sh', ...sources]);
  const found = new Map([...listing.matchAll(/^\t(\S+)(?: => (\/\S+))? \(0x/gm)].map((line) => [line[1], line[2]]));
  for (const [name, source] of found) {
    // The loader is named by its path. Every other library is found by its name in /usr/lib.
    if (name.startsWith('/')) await copyFile(source ?? name, join(root, name));
    else if (source) await copyFile(source, join(root, 'usr/lib', name));
  }
}

/** Writes image.tar in the format of `docker save`. */
async function pack(stage: string, name: string, standIn: StandIn) {
  await run('tar', ['-cf', 'layer.tar', '-C', 'root', '.'], { cwd: stage });
  const digest = createHash('sha256');
  await pipeline(createReadStream(join(stage, 'layer.tar')), digest);
  const config = {
    os: 'linux',
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    rootfs: { type: 'layers', diff_ids: [`sha256:${digest.digest('hex')}`] },
    config: {
      Env: [`PATH=/usr/local/bin:${SYSTEM_PATH}`],
      Entrypoint: standIn.entrypoint,
      Cmd: standIn.command,
      User: standIn.user,
      StopSignal: standIn.stopSignal,
      // Two names for one recipe are still two images.
      Labels: { 'stands-in-for': name },
    },
  };
  await writeFile(join(stage, 'config.json'), JSON.stringify(config));
  const manifest = [{ RepoTags: [name], Config: 'config.json', Layers: ['layer.tar'] }];
  await writeFile(join(stage, 'manifest.json'), JSON.stringify(manifest));
  await run('tar', ['-cf', 'image.tar', 'manifest.json', 'config.json', 'layer.tar'], { cwd: stage });
}
