import type { JsonPatchOp, Kube } from '../../shared/kube/api.js';
import { writeSet, writesTemplate } from '../../shared/set-write.js';
import { existingSet } from './existing-set.js';

/** The write that starts a reserved run. One with a new template sets the pin too, so it needs no dry run. */
export async function writeStart(
  kube: Pick<Kube, 'namespace' | 'get' | 'patch'>,
  name: string,
  ops: JsonPatchOp[],
): Promise<void> {
  if (writesTemplate(ops)) return void (await kube.patch('statefulsets', name, { type: 'json', body: ops }));
  await writeSet(kube, await existingSet(kube, name), ops);
}
