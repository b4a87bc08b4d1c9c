import { isWrittenByNodeboot } from '../../kubelet/configuration.ts';
import { KUBELET_DROP_IN, KUBELET_UNIT, OPENRC_SCRIPT } from '../../support/paths.ts';
import type { Run } from '../run.ts';
import type { Step } from './step.ts';

/** What the init system is told before the files are removed, and after. */
export async function serviceSteps({ host }: Run): Promise<{ before: Step[]; after: Step[] }> {
  const initSystem = host.target.root === '/' ? await host.initSystem() : undefined;
  if (!initSystem) return { before: [], after: [] };
  const { active, busy, enabled } = await initSystem.status('kubelet');
  const definition = await host.target.read(initSystem.kind === 'systemd' ? KUBELET_UNIT : OPENRC_SCRIPT);
  const isOwn = isWrittenByNodeboot(definition ?? '');

  const before: Step[] = [];
  if (active || busy) before.push({ action: 'stop', target: 'kubelet', perform: () => initSystem.stop('kubelet') });
  // A package's unit stays enabled, as its package left it and as kubeadm expects.
  if (enabled && isOwn)
    before.push({ action: 'disable', target: 'kubelet', perform: () => initSystem.disable('kubelet') });
  const reload = initSystem.kind === 'systemd' && (isOwn || (await host.target.lstat(KUBELET_DROP_IN)));
  return { before, after: reload ? [{ action: 'reload', target: 'systemd', perform: () => initSystem.reload() }] : [] };
}
