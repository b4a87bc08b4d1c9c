import { minorOf } from '../../kubelet/version.ts';
import { type Finding, fail, pass } from '../../support/findings.ts';
import type { CheckContext } from '../inputs.ts';

export async function checkPrograms({ host, kubeletVersion }: CheckContext): Promise<Finding[]> {
  const programs = ['mount', 'losetup', 'cp', ...(minorOf(kubeletVersion) < 32 ? ['conntrack'] : [])];
  const checkOne = async (program: string): Promise<Finding> => {
    const check = `FileExisting-${program}`;
    const path = await host.exec.which(program);
    if (path) return pass(check, path);
    return fail(check, `${program} is not installed`, `Install the package that has ${program}.`);
  };
  return Promise.all(programs.map(checkOne));
}

export async function checkService({ host, node }: CheckContext): Promise<Finding[]> {
  const check = 'Service-Kubelet';
  const kubeletPath = node.command.words[0]?.text ?? node.kubelet.facts.kubeletPath.value;
  if (node.service?.masked) return [fail(check, 'kubelet.service is masked', "Run 'systemctl unmask kubelet'.")];
  if (node.installing?.kubeletFile || (await host.files.stat(kubeletPath)))
    return [pass(check, `The service will run ${kubeletPath}`)];
  return [fail(check, `The service would run ${kubeletPath}, which does not exist`, 'Install the kubelet.')];
}
