// fixtures/kubeadm-flags.tsv holds the env files that real kubeadm wrote, with its inputs in words.
import { readFileSync } from 'node:fs';
import test from 'ava';
import { fakeMachine } from '../helpers/fake-host.js';

const rows = readFileSync(new URL('fixtures/kubeadm-flags.tsv', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .slice(1);

const wordsOf = (envFile) => /^KUBELET_KUBEADM_ARGS="(.*)"\n?$/.exec(envFile)[1].split(' ');

for (const [version, input, expected] of rows.map((row) => row.split('\t'))) {
  test.serial(`kubeadm ${version}: ${input}`, async (t) => {
    const docker = /dockershim|first row/.test(input);
    const machine = await fakeMachine(t, {
      kubeletVersion: version,
      hostname: /hostname "(\w+)"/.exec(input)?.[1] ?? 'host1',
      resolvedIsActive: input.includes('resolved active'),
      outputs: input.includes('docker fails') ? {} : { docker: 'systemd\n' },
      files: { '/run/systemd/resolve/resolv.conf': 'nameserver 10.0.0.2\n' },
    });
    const gate = /IPv6DualStack=(\w+)/.exec(input)?.[1];
    const cluster = {
      apiVersion: 'kubeadm.k8s.io/v1beta2',
      kind: 'ClusterConfiguration',
      imageRepository: /imageRepository (\S+)/.exec(input)?.[1],
      featureGates: gate && { IPv6DualStack: gate === 'true' },
    };
    const { warnings } = await machine.configure(
      {
        '--cri-socket': docker ? '/var/run/dockershim.sock' : 'unix:///run/containerd/containerd.sock',
        '--node-name': /\bname "(\w+)"/.exec(input)?.[1],
        '--kubelet-arg': /extra args? (.*)/.exec(input)?.[1].replaceAll('"', '').split(', '),
      },
      JSON.stringify(cluster),
    );

    // nodeboot gives every CRI runtime its driver and its endpoint as flags.
    const added = docker
      ? []
      : ['--cgroup-driver=systemd', '--container-runtime-endpoint=unix:///run/containerd/containerd.sock'];
    const words = wordsOf(machine.read('/var/lib/kubelet/kubeadm-flags.env'));
    t.deepEqual(
      words.filter((word) => !added.includes(word) || expected.includes(word)),
      wordsOf(expected),
    );
    t.true(added.every((word) => words.includes(word)));
    t.is(
      warnings.some((warning) => warning.includes("'docker info' gave no")),
      input.includes('docker fails'),
    );
  });
}
