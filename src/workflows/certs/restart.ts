import { COMPONENTS } from '../../control-plane/static-pod.ts';
import { requireInitSystem } from '../../plan/apply.ts';
import { KUBELET_CONFIG } from '../../support/paths.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import { adminAccess } from '../control-plane/admin.ts';
import { readPods } from '../control-plane/present.ts';
import { restartIfStale } from '../control-plane/restart.ts';
import { withRuntime } from '../control-plane/runtime.ts';
import { type Watch, awaitComponent } from '../control-plane/watch.ts';
import { readWrittenFlags, recallNode } from '../node/past.ts';
import { awaitSettled, superviseStart } from '../node/start.ts';
import { kubeletService } from '../node/survey.ts';
import { type Run, recordChanges } from '../run.ts';

/** Restarts the kubelet and the components that have new certificates, one at a time, and waits until all are healthy. */
export async function restartUsers(run: Run, users: string[], certificatesDir: string): Promise<void> {
  const { target } = run.host;
  if (users.length === 0) return;
  if (!(await kubeletService(run))?.active) {
    return run.reporter.warn(
      'The kubelet is not running, so nothing was restarted. Once it runs, init or join restarts the rest.',
    );
  }
  if (users.includes('kubelet')) {
    run.reporter.step('Restarting the kubelet, which has new certificates');
    const kubelet = {
      flags: await readWrittenFlags(target),
      config: parseYamlFields((await target.read(KUBELET_CONFIG)) ?? '') ?? {},
    };
    const since = Date.now();
    await (await requireInitSystem(run.host)).restart('kubelet');
    recordChanges(run, [{ action: 'restart', target: 'kubelet' }]);
    await superviseStart(run, since, (_, waiting) => awaitSettled(run, kubelet, waiting));
  }

  const pods = await readPods(target);
  const components = COMPONENTS.filter((component) => users.includes(component) && pods[component]);
  if (components.length === 0) return;
  const credentials = await adminAccess((path) => target.read(path)).catch(() => undefined);
  const socket = (await recallNode(target)).criSocket ?? 'unix:///run/containerd/containerd.sock';
  await withRuntime(run, socket, async (cri) => {
    const watches: Watch[] = [];
    for (const component of components) {
      const since = Date.now();
      const replaced = await restartIfStale(run, cri, component, certificatesDir);
      const watch: Watch = { component, pod: pods[component]!, since, replaced, credentials, until: 'running' };
      await awaitComponent(run, cri, watch, run);
      watches.push({ ...watch, until: 'healthy' });
    }
    await Promise.all(watches.map((watch) => awaitComponent(run, cri, watch, run)));
  });
}
