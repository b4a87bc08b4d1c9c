// From a stock host to Ready: `join --install` against the usual script, from the lab's mirror.
import { readFileSync } from 'node:fs';
import { publish, startMirror, startRegistry } from '../../test/helpers/lab.js';
import { NEW } from '../../test/helpers/upgrade-lab.js';
import { benchHost, timed, withCluster } from './measure.js';
import { padDownloads } from './padding.js';

const SCRIPT = readFileSync(new URL('usual-install', import.meta.url));
// Those that the mirror has.
const [CONTAINERD, RUNC, CNI] = ['2.3.4', '1.4.3', '1.9.1'];
const MAX_MIB = 150;

export const stockScenario = (race) =>
  withCluster(async (cp, nodes) => {
    const mirror = await startMirror(NEW);
    const commands = await commandsFor(cp, mirror, NEW);
    const tool = (command, rate) => async () => {
      const name = `w${Date.now()}`;
      const host = await benchHost(name, 11, { stock: true });
      await startRegistry(host);
      await host.write('/root/usual-install', SCRIPT, 0o755);
      if (command === 'download') await host.sh('dpkg --purge nodeboot');
      if (rate) await host.throttle(rate);
      const [readyAt, run] = await Promise.all([nodes.nextReady(name), timed(host, commands[command])]);
      await host.remove();
      await cp.kubectl(`delete node ${name}`);
      return { ...run, ms: readyAt - run.start };
    };
    const versus = (job, command, rate, options) =>
      race(
        job,
        { own: tool(command, rate), peer: tool('script', rate) },
        { against: 'A script and kubeadm', maxRounds: 5, ...options },
      );

    await versus('`join --install`, to Ready', 'install', '', { target: 0.6, maxMib: MAX_MIB });
    await versus('The same at 1 Gbit/s', 'install', '1gbit', { target: 0.6 });
    await versus("The same with nodeboot's own `.deb`", 'download', '1gbit', { maxRounds: 3 });
    await padDownloads(cp, mirror, { kubernetes: NEW, cni: CNI });
    await versus('`join --install`, 1.5 GiB more', 'install', '', { maxMib: MAX_MIB, maxRounds: 2 });
  });

async function commandsFor(cp, mirror, version) {
  const pause = await cp.sh('cat /opt/k8s/images/pause.name');
  await publish('lab.invalid/nodeboot.deb', process.env.NODEBOOT);
  const deb = '/var/tmp/nodeboot.deb';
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
      `curl -fsSL -o ${deb} ${mirror}/lab.invalid/nodeboot.deb`,
      `sha256sum ${deb}`,
      `dpkg -i ${deb}`,
      install,
    ),
  };
}
