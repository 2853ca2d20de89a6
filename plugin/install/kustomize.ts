import { accessManifests } from './access.js';
import { shippedBundle } from './bundle.js';
import { toYamlStream } from './manifest.js';
import { workloadManifests } from './workload.js';

const HEADER = '# Written by `npm run build`, from plugin/install/.\n';

/** The files of manifests/ that hold a default install. */
export const kustomizeResources = (): Record<string, string> => ({
  'access.yaml': HEADER + toYamlStream(accessManifests()),
  'agent.yaml': HEADER + toYamlStream(workloadManifests({}, shippedBundle)),
});
