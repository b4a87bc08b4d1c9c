import { publish } from '../../test/helpers/lab.js';

const FOLDER = '/var/tmp/padded';

/** Replaces two of the mirror's files, a binary and an archive, with working ones that are 1 GiB and 512 MiB larger. */
export async function padDownloads(host, mirror, { kubernetes, cni }) {
  const kubectl = `dl.k8s.io/release/v${kubernetes}/bin/linux/amd64/kubectl`;
  const archive = `cni-plugins-linux-amd64-v${cni}.tgz`;
  const plugins = `github.com/containernetworking/plugins/releases/download/v${cni}/${archive}`;
  // Random bytes, so that the download is as large as what it unpacks to.
  await host.sh(`set -e; mkdir -p ${FOLDER}/plugins; cd ${FOLDER}
    curl -fsSL ${mirror}/${plugins} | tar -C plugins -xz
    head -c 512M /dev/urandom >plugins/padding
    chmod 755 plugins/padding
    tar -C plugins -c . | gzip -1 >${archive}
    sha256sum ${archive} >${archive}.sha256
    curl -fsSL ${mirror}/${kubectl} | cat - plugins/padding plugins/padding >kubectl
    sha256sum kubectl | head -c 64 >kubectl.sha256`);
  for (const path of [kubectl, plugins].flatMap((file) => [file, `${file}.sha256`]))
    await publish(path, await host.path(`${FOLDER}/${path.split('/').at(-1)}`));
  await host.sh(`rm -r ${FOLDER}`);
}
