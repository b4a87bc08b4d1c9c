import { fileURLToPath } from 'node:url';
import test from 'ava';
import { execa } from 'execa';
import { endText, joinText } from '../../src/hollow/report.cli.ts';
import { distributionOf } from '../../src/hollow/metrics.ts';

const BUNDLE = fileURLToPath(new URL('../../dist/nodeboot.cjs', import.meta.url));
const PIN = `--discovery-token-ca-cert-hash sha256:${'0'.repeat(64)}`;

for (const [args, message, env] of [
  ['--nodes 1', /^No cluster is given/],
  ['--kubeconfig /nonexistent', /^--nodes is required/],
  ['--nodes 1 --kubeconfig /nonexistent', /^--kubeconfig: \/nonexistent does not exist/],
  ['--nodes 1 --kubeconfig /nonexistent 127.0.0.1:1', /^--kubeconfig and ENDPOINT are both given/],
  ['--nodes 1 127.0.0.1:1 --token abcdef.0123456789abcdef', /needs the CA pin/],
  [`--nodes 1 127.0.0.1:1 ${PIN} --token-file /nonexistent`, /\/nonexistent: no such file/],
  [`--nodes 1 127.0.0.1:1 ${PIN}`, /NODEBOOT_TOKEN.*expected a token/, { NODEBOOT_TOKEN: 'short' }],
  ['clean', /required option '--kubeconfig/],
  ['--nodes 1 clean --kubeconfig /nonexistent', /^unknown option '--nodes'/],
]) {
  test(`hollow ${args} is refused before anything is sent`, async (t) => {
    const words = [BUNDLE, 'hollow', ...args.split(' '), '-o', 'json'];
    const { exitCode, stdout } = await execa(process.execPath, words, { reject: false, env });
    const { error } = JSON.parse(stdout);
    t.is(exitCode, 2);
    t.regex(error.message, message);
    t.notRegex(error.hint, /nodeboot join|configure-only/);
  });
}

test('the text report has percentiles, a histogram, the errors and the command that is left to run', (t) => {
  const report = {
    nodes: { wanted: 4, ready: 3, lapses: 0, deleted: 0 },
    timings: {},
    stages: { ready: distributionOf([900, 1500, 1800]) },
    api: { requests: 12, errors: [{ request: 'POST nodes', cause: '429', count: 2 }] },
    process: { peakMemoryMiB: 70, cpuMs: 300 },
    cleanup: { removed: 0, left: 3, command: 'nodeboot hollow clean' },
  };
  const text = joinText(report) + endText(report);
  t.regex(text, /ready +3 of 4\n +schedulable +0 of 4\n/);
  t.regex(text, /ready +3 +900 ms +1\.5 s +1\.8 s +1\.8 s +1\.8 s\n/);
  t.regex(text, /<= 1\.0 s +1 +#{14}\n +<= 2\.0 s +2 +#{27}\n/);
  t.regex(text, /of 12 requests\n +2 +POST nodes +429\n/);
  t.regex(text, /left in the cluster: 3\. To remove them:\n {2}nodeboot hollow clean\n$/);
});
