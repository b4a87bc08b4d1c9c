import type { Api } from '../../cluster/api.ts';
import { type DryRunApi, type RecordedCall, createDryRunApi } from '../../cluster/dry-run.ts';
import { type ControlPlane, apiServiceAddress } from '../../control-plane/cluster.ts';
import type { Change } from '../../plan/changes.ts';
import { type Fields, mergeFields } from '../../support/data.ts';
import { toYaml } from '../../support/yaml.ts';
import type { Run } from '../run.ts';

/** The API server of a dry run. It reads from `real`, where there is one. */
export function rehearsalApi(node: ControlPlane, real?: Api): DryRunApi {
  return createDryRunApi({ nodeName: node.nodeName, serviceAddress: apiServiceAddress(node.cluster), real });
}

export async function describeCalls(run: Run, calls: RecordedCall[]): Promise<void> {
  const { describeChanges } = await import('../../plan/describe.ts');
  const text = (object: Fields | undefined): string | undefined =>
    object && toYaml(mergeFields(object, { metadata: { managedFields: null } }));
  for (const { method, path } of calls) run.reporter.debug(`${method} ${path}`);
  const changes = calls.flatMap(({ path: target, before, after }): Change[] =>
    after
      ? [
          {
            action: 'write',
            target,
            before: text(before),
            content: text(after) ?? '',
            mode: 0o600,
            secret: after.kind === 'Secret',
          },
        ]
      : [],
  );
  run.result.diff = (run.result.diff ?? '') + describeChanges(changes);
}
