/**
 * The SHA-256 of the files that nodeboot installs by default, by the end of their URL. The figures are those that
 * kubespray has recorded of upstream's files (commit 46dbdd399).
 */
export const KNOWN_CHECKSUMS = new Map([
  ['v1.34.3/bin/linux/amd64/kubelet', '0e759f40bbc717c05227ae3994b77786f58f59ffa0137a34958c6b26fa5bcbbd'],
  ['v1.34.3/bin/linux/arm64/kubelet', '765b740e3ad9c590852652a2623424ec60e2dddce2c6280d7f042f56c8c98619'],
  ['v1.34.3/bin/linux/amd64/kubectl', 'ab60ca5f0fd60c1eb81b52909e67060e3ba0bd27e55a8ac147cbc2172ff14212'],
  ['v1.34.3/bin/linux/arm64/kubectl', '46913a7aa0327f6cc2e1cc2775d53c4a2af5e52f7fd8dacbfbfd098e757f19e9'],
  ['containerd-2.3.4-linux-amd64.tar.gz', '9d68969855fbf676cdb8ed758e420fb048d61f984f61de3e53eddfebe484d168'],
  ['containerd-2.3.4-linux-arm64.tar.gz', 'a985fbb7e18fc0362d31a055338f5d7b0e087a3e27f14c70d1c5965399a29f95'],
  ['containerd-static-2.3.4-linux-amd64.tar.gz', '1d0eccd52471ab75e8d4645b538f73dc635f905cd2be776366eb1036a0089595'],
  ['containerd-static-2.3.4-linux-arm64.tar.gz', 'ad21f456a69bca9c183a8bde892a7576d5d09ae88b3e376a47bde4a886037ab3'],
  ['v1.4.3/runc.amd64', 'f6ae8efc0fa40079e1475e97cbe9d1bd3f106a28d6af78a11d9f1bd565515e60'],
  ['v1.4.3/runc.arm64', '633301e2e32f8a5ad54031aab4901eb00308bec677dd15faa2751e8f9dab5ca4'],
  ['cni-plugins-linux-amd64-v1.9.1.tgz', 'b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303'],
  ['cni-plugins-linux-arm64-v1.9.1.tgz', '56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec'],
]);

export const knownChecksumOf = (url: string): string | undefined =>
  [...KNOWN_CHECKSUMS].find(([end]) => url.endsWith(`/${end}`))?.[1];
