// Builds dist/: the plugin in plugin/, the agent in agent/, and agent.br, which `install` puts into the cluster.
import { createHash } from 'node:crypto';
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { brotliCompressSync, constants } from 'node:zlib';
import { build, transform } from 'esbuild';

process.chdir(import.meta.dirname);
rmSync('dist', { recursive: true, force: true });

/**
 * client-node's one entry point exports some 700 models and every API group. Nothing in it acts on being imported, but it
 * does not say so, and without that all of it would be bundled.
 */
const onlyUsedParts = {
  name: 'only-used-parts',
  setup(bundler) {
    bundler.onResolve({ filter: /^\./ }, ({ path, importer, resolveDir }) =>
      importer.includes(join('@kubernetes', 'client-node', 'dist'))
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    );
  },
};

/** node-fetch brings a URL parser of 290 kB for versions of Node that have none. */
const nodeUrl = {
  name: 'node-url',
  setup(bundler) {
    bundler.onResolve({ filter: /^whatwg-url$/ }, ({ importer }) =>
      importer.includes('node-fetch') ? { path: 'node:url', external: true } : undefined,
    );
  },
};

const common = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  minify: true,
  metafile: true,
  plugins: [onlyUsedParts, nodeUrl],
  logLevel: 'warning',
  alias: { msgpackr: 'msgpackr/index-no-eval' },
  define: { 'process.env.WS_NO_BUFFER_UTIL': '"1"', 'process.env.WS_NO_UTF_8_VALIDATE': '"1"' },
};
const REQUIRE =
  "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);";
/** From Node 24 on, node-fetch's use of `url.parse` prints a warning that no user can act on. */
const QUIET = 'process.noDeprecation||=true;';

/** Code depends on the names of these libraries' classes. Keeping all names would slow the making of every closure. */
const classNames = {
  name: 'class-names',
  setup(bundler) {
    const filter = /node_modules.(mongodb|bson|ioredis|redis-errors|mysql2|asn1js)\W.*\.[cm]?js$/;
    bundler.onLoad({ filter }, async ({ path }) => ({
      contents: (await transform(readFileSync(path), { keepNames: true })).code,
    }));
  },
};

async function buildAgent() {
  const { metafile } = await build({
    ...common,
    entryPoints: ['agent/main.ts'],
    outdir: 'dist/agent',
    format: 'esm',
    // A driver becomes a file of its own, and costs no memory until it is used.
    splitting: true,
    outExtension: { '.js': '.mjs' },
    banner: { js: REQUIRE + QUIET },
    plugins: [...common.plugins, classNames],
  });
  const files = Object.keys(metafile.outputs).map((path) => [basename(path), readFileSync(path, 'utf8')]);
  const archive = brotliCompressSync(JSON.stringify(Object.fromEntries(files.sort())), {
    params: { [constants.BROTLI_PARAM_QUALITY]: 6 },
  });
  writeFileSync('dist/agent.br', archive);
}

/** oclif loads these at start for what the plugin never does: find commands by glob, and load other plugins. */
const withoutUnused = {
  name: 'without-unused',
  setup(bundler) {
    bundler.onResolve({ filter: /^(tinyglobby|minimatch|typescript)$/ }, ({ path }) => ({ path, namespace: 'unused' }));
    bundler.onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {}' }));
  },
};

/** One CommonJS script, which starts faster than modules do. What is behind a dynamic import still runs on demand. */
async function buildPlugin() {
  const script = {
    ...common,
    format: 'cjs',
    outdir: 'dist/plugin',
    define: { ...common.define, 'import.meta.dirname': '__dirname' },
  };
  await build({
    ...script,
    entryPoints: ['plugin/main.ts'],
    plugins: [...common.plugins, withoutUnused],
    supported: { 'dynamic-import': false },
    // Each schema is used about once, so compiling it to a function would cost more than it saves.
    banner: { js: `(function (module, require, __dirname) {${QUIET}globalThis.__zod_globalConfig={jitless:true};` },
    footer: { js: '})' },
  });
  const hash = createHash('sha256').update(readFileSync('dist/plugin/main.js')).digest('hex');
  await build({
    ...script,
    entryPoints: ['plugin/bin/kubectl*.ts'],
    define: { ...script.define, BUNDLE_HASH: JSON.stringify(hash) },
    banner: { js: '#!/usr/bin/env node' },
  });
  writeFileSync('dist/plugin/package.json', '{ "type": "commonjs" }\n');
  for (const bin of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) chmodSync(bin, 0o755);
}

/** Runs parts of the plugin, for the files that come from the same source as it does. */
async function generate() {
  await build({
    ...common,
    entryPoints: { catalog: 'plugin/cli/catalog.ts', kustomize: 'plugin/install/kustomize.ts' },
    outdir: 'dist/generate',
    format: 'esm',
    packages: 'external',
  });
  const { helpPages } = await import('./dist/generate/catalog.js');
  writeFileSync('dist/plugin/help.json', JSON.stringify(await helpPages()));
  const { kustomizeResources } = await import('./dist/generate/kustomize.js');
  for (const [name, text] of Object.entries(kustomizeResources())) writeFileSync(join('manifests', name), text);
  rmSync('dist/generate', { recursive: true });
}

await Promise.all([buildPlugin(), buildAgent()]);
await generate();
