import type { Config } from '../config/config.ts';
import { renderPods } from '../control-plane/manifests.render.ts';
import { describeChanges } from '../engine/describe.ts';
import { type Context, recordChanges } from '../engine/run.ts';
import { isSamePod } from '../manifests/edits.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { mergeFields } from '../support/data.ts';
import { toYaml } from '../support/yaml.ts';
import { type UpgradeResult, withUpgrade } from './session.ts';
import { upgradeSpecOf } from './upgrade-spec.ts';

/** How this control plane's manifests would change, an edit by hand included. Both sides are laid out alike. */
export async function upgradeDiff(
  config: Config,
  context: Context,
  options: { kubeconfig?: string } = {},
): Promise<UpgradeResult> {
  const spec = upgradeSpecOf(config, 'diff', options);
  return withUpgrade(context, spec, (session, { controlPlane, host }) => {
    const present = controlPlane!.existing.pods;
    const wanted = renderPods(controlPlane!, host.patches);
    const changes = COMPONENTS.flatMap((component) => {
      const before = present[component];
      const after = wanted[component];
      if (!after || (before && isSamePod(before, after))) return [];
      const meant = before && toYaml(mergeFields(before, { status: null, metadata: { creationTimestamp: null } }));
      return [{ action: 'write', target: manifestPath(component), diff: { before: meant, after: toYaml(after) } }];
    });
    recordChanges(session, changes);
    return Promise.resolve({ diff: describeChanges(changes, spec.contextLines ?? 3) });
  });
}
