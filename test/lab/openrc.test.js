import test from 'ava';
import { freshWorker } from '../helpers/lab-worker.js';
import { removeHosts, runPod, startKubeadmControlPlane } from '../helpers/lab.js';
import { switchToOpenRc } from '../helpers/openrc-lab.js';

test.after.always(removeHosts);

test('under real OpenRC: a join, a second run, a kubelet that exits, and a reset', async (t) => {
  const cp = await startKubeadmControlPlane('cp', 10);
  const host = await freshWorker(cp);
  await switchToOpenRc(host);
  const args = `join ${cp.joinArgs} --kubelet-arg 'provider-id=a b<c$d"e'`;

  const { json, stderr } = await host.nodeboot(args);
  t.like(json, { ok: true, facts: { initSystem: { value: 'openrc' } } }, stderr);
  t.regex(
    await host.sh('cat /proc/$(cat /run/openrc/options/kubelet/child_pid)/cmdline'),
    /\0--provider-id=a b<c\$d"e\0/,
  );
  t.regex(await host.sh('ls /run/openrc/started'), /^cgroups$/m);
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');
  t.false((await host.nodeboot(args)).json.changed);

  t.regex(
    (await host.nodeboot(`${args} --kubelet-arg kube-reserved=memory=9000Gi`)).json.error.message,
    /Failed to start ContainerManager/,
  );
  // The log still has that line, and gets another as the old kubelet stops. Neither is why this one exits.
  const script = await host.read('/etc/init.d/kubelet');
  const lastWords = "stop_pre() { echo 'Error: too late' >> /var/log/kubelet/kubelet.log; }";
  await host.write(
    '/etc/init.d/kubelet',
    `#!/sbin/openrc-run\nsupervisor=supervise-daemon\ncommand=/bin/false\n${lastWords}\n`,
  );
  t.regex(
    (await host.nodeboot(`${args} --kubelet-arg v=1`)).json.error.message,
    /^The kubelet exited: it logged nothing/,
  );
  await host.write('/etc/init.d/kubelet', script);

  t.true((await host.nodeboot('reset --force')).json.ok);
  t.is(
    await host.sh(
      'ls /etc/init.d/kubelet /etc/conf.d/kubelet /etc/runlevels/default/kubelet 2>/dev/null; pgrep -x kubelet || true',
    ),
    '',
  );
});
