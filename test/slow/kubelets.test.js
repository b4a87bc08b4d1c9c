// What nodeboot renders, put to real kubelets and real systemd. No cluster is needed.
import { copyFile, mkdir } from 'node:fs/promises';
import test from 'ava';
import fc from 'fast-check';
import { KUBELET_FIELDS, fieldOfFlag } from '../../src/kubelet/fields.ts';
import { VERSION_TABLE, supports } from '../../src/kubelet/version-table.ts';
import { STOP_EARLY } from '../../src/node/preflight/kubelet-validation.observe.ts';
import { shellCommand } from '../../src/support/shell.ts';
import { AWKWARD_VALUES, anyValue } from '../helpers/awkward-values.js';
import { KUBELET_YAML } from '../helpers/fake-host.js';
import { eventually, lab, removeHosts, startHost } from '../helpers/lab.js';

let host;
test.before(async () => {
  host = await startHost('k', 20, { images: 'pause' });
});
test.after.always(removeHosts);

const SETTINGS = '--node-name other --node-label a=b --taint k=v:NoSchedule --node-ip eth0 --kubelet-arg max-pods=50';

for (const version of ['1.17.5', '1.23.6', '1.24.3', '1.29.4', '1.31.4', '1.34.3']) {
  test(`kubelet ${version} accepts what is rendered for it, and the version table agrees with it`, async (t) => {
    await mkdir(await host.path('/opt/kubelet'), { recursive: true });
    await copyFile((await lab(['kubelet', version])).stdout, await host.path('/opt/kubelet/kubelet'));
    await host.write('/root/own.yaml', `${KUBELET_YAML}evictionHard: { memory.available: 5% }\n`);
    const inPath = (command) => host.attempt(`export PATH=/opt/kubelet:$PATH; ${command}`, { all: true });

    const rendered = await inPath(`nodeboot join --root /root/${version} --config /root/own.yaml ${SETTINGS} -o json`);
    t.is(JSON.parse(rendered.stdout).facts.kubeletVersion.value, version);
    const folder = `/root/${version}/var/lib/kubelet`;
    const { all } = await inPath(
      `. ${folder}/kubeadm-flags.env; kubelet $KUBELET_KUBEADM_ARGS --config=${folder}/config.yaml ${STOP_EARLY.join(' ')}`,
    );
    t.regex(all, /no lock file specified/);
    t.notRegex(all, /unknown field|lenient/);

    // The trial that guards a running kubelet must tell good from bad on this version.
    const check = async (args) => JSON.parse((await inPath(`nodeboot check ${args} -o json`)).stdout).error?.message;
    t.is(await check(SETTINGS), undefined);
    t.regex(await check('--kubelet-arg bogus=1'), /refuses --bogus .*unknown flag/);
    t.regex(await check('--kubelet-arg feature-gates=Bogus=true'), /unrecognized feature gate: Bogus/);
    await host.write('/root/own.yaml', `${KUBELET_YAML}somethingOfTheFuture: 1\n`);
    t.regex(
      await check('--config /root/own.yaml'),
      /does not know the field somethingOfTheFuture \(from \/root\/own.yaml:3\)/,
    );

    const lacking = (kind) => [...VERSION_TABLE[kind].keys()].filter((name) => !supports(kind, name, version));
    const answers = async (names, argument) =>
      (
        await inPath(
          `for n in ${names.join(' ')}; do kubelet ${argument} ${STOP_EARLY.join(' ')} 2>&1 | grep -qE 'unknown flag|unrecognized feature' || echo $n; done`,
        )
      ).stdout;
    t.is(await answers(lacking('flag'), '--$n=1'), '', 'flags that the table wrongly refuses');
    t.is(await answers(lacking('gate'), '--feature-gates=$n=true'), '', 'gates that the table wrongly refuses');
  });
}

test('each flag that stands for a config field is known to', async (t) => {
  const help = await host.sh('kubelet --help');
  const flags = [...help.matchAll(/^ +(?:-\w, )?--([\w-]+) .*should be set via the config file/gm)].map(
    ([, name]) => name,
  );
  t.true(flags.length > 80);
  t.deepEqual(
    flags.filter((name) => !KUBELET_FIELDS.has(fieldOfFlag(name)?.[0])),
    [],
  );
});

test('any value reaches the process exactly, through real systemd', async (t) => {
  const values = [...AWKWARD_VALUES, ...fc.sample(anyValue, { seed: 3, numRuns: 200 })];
  await host.write('/opt/odd dir/100%/kubelet', '#!/bin/sh\nsleep 600\n', 0o755);
  const args = shellCommand(values.map((value) => `--kubelet-arg=x=${value}`));
  await host.sh(`PATH='/opt/odd dir/100%':$PATH nodeboot join --configure-only --kubelet-version 1.34 ${args}`);
  await host.sh('systemctl daemon-reload && systemctl start kubelet');
  const words = await eventually('the stand-in to run', async () => {
    const line = await host.sh('cat /proc/$(systemctl show -P MainPID kubelet)/cmdline');
    return line.includes('--x=') && line.split('\0');
  });
  t.deepEqual(
    words.filter((word) => word.startsWith('--x=')),
    values.map((value) => `--x=${value}`),
  );
  t.is(await host.sh('systemd-analyze verify kubelet.service 2>&1'), '');
});
