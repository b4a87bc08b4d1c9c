// What only a machine with its own kernel and disk can show: cgroup v2, modules, global sysctls and a power cut.
import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { execa } from 'execa';
import { findDeb, inScratch, userData } from '../helpers/image.js';
import { eventually, removeHosts, startKubeadmControlPlane } from '../helpers/lab.js';
import { NAME, WAIT_MS, sh, untilReady, vm } from '../helpers/vm.js';

let cp;

test.before(async () => {
  await vm(['down', NAME]);
  cp = await startKubeadmControlPlane('cp', 10);
  await inScratch(async (overlay) => {
    await copyFile(await findDeb(), join(overlay, 'nodeboot.deb'));
    await execa('chmod', ['755', overlay]);
    await vm(['up', NAME, '20'], { env: { OVERLAY: overlay } });
  });
});

test.after.always(async () => {
  await vm(['down', NAME]);
  await removeHosts();
});

test('a machine that is baked from the .deb boots into a Ready node with the kops profile', async (t) => {
  t.is(await sh('command -v node || stat -fc %T /sys/fs/cgroup'), 'cgroup2fs');
  await sh('dpkg -i /nodeboot.deb && nodeboot bake && nodeboot bake --verify');
  const seed = '/var/lib/cloud/seed/nocloud';
  const input = await userData(`join ${cp.joinArgs.replaceAll(/\s+/g, ' ')} --profile kops --timeout 15m`);
  await sh(
    `cloud-init status --wait; cat >${seed}/user-data && sed -i 's/^instance-id: .*/&-2/' ${seed}/meta-data && sync`,
    { input },
  );
  await vm(['cut', NAME]);

  await untilReady(cp);
  const status = () => sh('systemctl show -P StatusText nodeboot');
  await eventually('the daemon', async () => (await status()).endsWith('is as configured'), WAIT_MS);
  t.is(
    await sh('sysctl -n kernel.panic vm.overcommit_memory net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables'),
    '10\n1\n1\n1',
  );
  t.is(await sh("grep -cE '^(br_netfilter|overlay) ' /proc/modules"), '2');
  t.regex(await sh('cat /var/lib/kubelet/config.yaml'), /^protectKernelDefaults: true$/m);
  t.is(await sh('ls /etc/nodeboot; systemctl show -P NRestarts kubelet'), 'config.d\n0');
  t.log(await sh('journalctl -b -u nodeboot -o short-monotonic'));
});

/** Each file in the folders that a join writes to, with its checksum; but for drafts, and the kubelet's own files. */
async function checksums() {
  const places =
    '/etc/kubernetes /etc/sysctl.d /etc/modules-load.d /etc/systemd/system/kubelet.service* /var/lib/nodeboot/state.json';
  const lines = await sh(
    `find ${places} /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env -type f ! -name '.*' -exec sha256sum {} + 2>/dev/null; true`,
  );
  return Object.fromEntries(lines.split('\n').map((line) => line.split('  ').reverse()));
}

test('after a power cut in the middle of a join, no file is half written and the same command finishes', async (t) => {
  await sh('systemctl disable --now nodeboot && rm -r /etc/nodeboot && nodeboot reset --force && sync');
  await cp.kubectl(`delete node ${NAME}`);
  const command = `nodeboot join ${cp.joinArgs} --profile kops --timeout 15m`;
  // The journal comes first and then the state, so the kubelet's files are being written at this moment.
  const cue = 'until [ -e /var/lib/nodeboot/state.json ]; do sleep 0.02; done';
  await sh(`systemd-run --quiet ${command} && ${cue}`);
  await vm(['cut', NAME]);

  const journal = JSON.parse(await sh('cat /var/lib/nodeboot/journal.json'));
  const found = await checksums();
  t.log(`The journal lists ${journal.entries.length} entries, and the disk has`, Object.keys(found));
  t.log('Drafts:', await sh("find /etc /var/lib/kubelet /var/lib/nodeboot -name '.*.nodeboot-*' -printf '%p %s\\n'"));
  // A key that lost its certificate is made anew, so these are only checked for being whole.
  const pems = "find /var/lib/kubelet/pki -type f ! -name '.*' -exec tail -qn 1 {} + 2>/dev/null; true";
  const cutShort = "find /var/lib/kubelet/pki -type f ! -name '.*' -empty 2>/dev/null; true";
  t.regex(await sh(pems), /^(-----END [A-Z ]+-----\n?)*$/);
  t.is(await sh(cutShort), '');
  t.like(JSON.parse(await sh(`${command} -o json`)), { ok: true, changed: true });
  await untilReady(cp);
  t.like(await checksums(), found, 'each file that outlived the cut was already as the finished join has it');
  t.is(await sh("find /etc /var/lib/kubelet /var/lib/nodeboot -name '.*.nodeboot-*' -o -name 'journal*.json'"), '');
});
