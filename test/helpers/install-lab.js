// What the lab tests of installs share.
import { eventually, getNode } from './lab.js';

/** The names and link targets of all that an install may add. containerd makes /opt/containerd when it starts. */
export const softwareOf = (host) =>
  host.sh(
    "find /opt /usr/local /etc/systemd /etc/default /var/lib/nodeboot -path /opt/containerd -prune -o -printf '%p %l\\n' 2>/dev/null | sort",
  );

export const untilKubeletIs = (cp, name, version) =>
  eventually(`kubelet ${version}`, async () => {
    const { status } = await getNode(cp, name);
    return status.nodeInfo.kubeletVersion === `v${version}`;
  });

/** Makes /var/tmp/NAME as a user without root, and gives the options that install from it. */
export async function makeBundle(host, mirror, version, name = `${version}.tar`) {
  const options = `--kubernetes-version ${version} --mirror ${mirror} --image lab.invalid/busybox:1`;
  const { sha256 } = JSON.parse(
    await host.sh(`runuser -u nobody -- nodeboot bundle ${options} --out /var/tmp/${name} -o json`),
  );
  return `--bundle /var/tmp/${name} --bundle-sha256 ${sha256}`;
}

export const pinnedImages = async (host) =>
  (await host.sh(`ctr -n k8s.io images list --quiet 'labels."io.cri-containerd.pinned"==pinned'`)).split('\n');
