// From a stock host to Ready: `join --install` against the usual script, from the lab's mirror.
import { readFileSync } from 'node:fs';
import { publishExecutable } from '../../test/helpers/image.js';
import { startMirror, startRegistry } from '../../test/helpers/lab.js';
import { benchHost, inTurn, timed, withCluster } from './measure.js';
import { padDownloads } from './padding.js';

const SCRIPT = readFileSync(new URL('usual-install', import.meta.url));
// Those that the mirror has.
const [CONTAINERD, RUNC, CNI] = ['2.3.4', '1.4.3', '1.9.1'];
const PADDED_ROUNDS = 2;

export const stockScenario = (rounds, record) =>
  withCluster(async (cp, nodes) => {
    const version = (await cp.sh('kubeadm version -o short')).slice(1);
    const mirror = await startMirror(version);
    const commands = await commandsFor(cp, mirror, version);

    async function measure(tool, name, rate) {
      const host = await benchHost(name, 11, { stock: true });
      await startRegistry(host);
      await host.write('/root/usual-install', SCRIPT, 0o755);
      if (tool === 'download') await host.sh('rm /usr/local/bin/nodeboot');
      if (rate) await host.throttle(rate);
      const [readyAt, run] = await Promise.all([nodes.nextReady(name), timed(host, commands[tool])]);
      await host.remove();
      await cp.kubectl(`delete node ${name}`);
      return { ...run, ms: readyAt - run.start };
    }

    for (let round = 0; round < rounds; round++) {
      for (const rate of ['', '1gbit']) {
        for (const tool of inTurn(Object.keys(commands), round)) {
          const { ms, timings, peakMib } = await measure(tool, `${tool}${rate}-${round}`, rate);
          record(rate ? `${tool}Throttled` : tool, ms, timings);
          if (tool === 'install') record('installMemory', peakMib);
        }
      }
    }
    await padDownloads(cp, mirror, { kubernetes: version, cni: CNI });
    for (let round = 0; round < Math.min(rounds, PADDED_ROUNDS); round++)
      record('paddedMemory', (await measure('install', `padded-${round}`)).peakMib);
    await measureBundle(mirror, version, record);
  });

async function measureBundle(mirror, version, record) {
  const host = await benchHost('bundle', 11, { stock: true });
  const [source, file] = [`--kubernetes-version ${version} --mirror ${mirror}`, '/var/tmp/k8s.tar'];
  record('bundleMemory', (await timed(host, `nodeboot bundle ${source} --out ${file}`)).peakMib);
  record('unbundleMemory', (await timed(host, `nodeboot init --bundle ${file}`)).peakMib);
  await host.remove();
}

async function commandsFor(cp, mirror, version) {
  const pause = await cp.sh('cat /opt/k8s/images/pause.name');
  const { url, sha256 } = await publishExecutable(mirror);
  const program = '/usr/local/bin/nodeboot';
  const versions = `--containerd-version ${CONTAINERD} --runc-version ${RUNC} --cni-version ${CNI}`;
  const install = `nodeboot join ${cp.joinArgs} --install --mirror ${mirror} ${versions} -o json`;
  const steps = (...lines) => `sh -ec '${lines.join('\n')}'`;
  return {
    script: steps(
      `/root/usual-install ${mirror} ${version} ${CONTAINERD} ${RUNC} ${CNI} ${pause}`,
      `kubeadm join ${cp.joinArgs}`,
    ),
    install,
    // As the output of `user-data --download` does it.
    download: steps(
      `curl -fsSL -o ${program} ${url}`,
      `echo "${sha256}  ${program}" | sha256sum --quiet -c`,
      `chmod 755 ${program}`,
      install,
    ),
  };
}
