import { type Finding, fail, pass } from '../support/findings.ts';
import { minorOf } from '../kubelet/version.ts';
import type { CheckContext } from './preflight.ts';

export async function checkPrograms({ host, kubeletVersion }: CheckContext): Promise<Finding[]> {
  const programs = ['mount', 'losetup', 'cp', ...(minorOf(kubeletVersion) < 32 ? ['conntrack'] : [])];
  return Promise.all(
    programs.map(async (program) => {
      const path = await host.exec.which(program);
      const check = `FileExisting-${program}`;
      return path
        ? pass(check, path)
        : fail(check, `${program} is not installed`, `Install the package that has ${program}.`);
    }),
  );
}

export async function checkService({ host, service, kubeletPath }: CheckContext): Promise<Finding[]> {
  const check = 'Service-Kubelet';
  if (service?.masked) return [fail(check, 'kubelet.service is masked', "Run 'systemctl unmask kubelet'.")];
  if (await host.files.stat(kubeletPath)) return [pass(check, `The service will run ${kubeletPath}`)];
  return [fail(check, `The service would run ${kubeletPath}, which does not exist`, 'Install the kubelet.')];
}
