// The upstream files and a registry's, in their layouts, with a script in place of each program.
import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { KNOWN_CHECKSUMS } from '../../src/install/checksums.ts';
import { listen } from './listen.js';

// These scripts stand for upstream's files, and do not have their checksums.
export const UPSTREAM_CHECKSUMS = new Map(KNOWN_CHECKSUMS);
KNOWN_CHECKSUMS.clear();

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** It prints `says` whatever it is asked. */
export const program = (says) => `#!/bin/sh\necho '${says}'\n`;

/** Each entry is a header of tar-stream with its `content`, or `name: content`. */
export async function tarOf(entries) {
  const tar = pack();
  const list = Array.isArray(entries) ? entries : Object.entries(entries).map(([name, content]) => ({ name, content }));
  for (const { content = '', ...header } of list) tar.entry({ mode: 0o755, ...header }, content);
  tar.finalize();
  return Buffer.concat(await Readable.from(tar).toArray());
}

export const KUBERNETES = (version, name, arch = 'amd64') => `dl.k8s.io/release/v${version}/bin/linux/${arch}/${name}`;
export const CONTAINERD = (version = '2.3.4', arch = 'amd64') =>
  `github.com/containerd/containerd/releases/download/v${version}/containerd-${version}-linux-${arch}.tar.gz`;
export const STATIC_CONTAINERD = (...args) => CONTAINERD(...args).replace('/containerd-', '/containerd-static-');
export const RUNC = (version = '1.4.3', file = 'runc.amd64') =>
  `github.com/opencontainers/runc/releases/download/v${version}/${file}`;
export const CNI = (version = '1.9.1', arch = 'amd64') =>
  `github.com/containernetworking/plugins/releases/download/v${version}/cni-plugins-linux-${arch}-v${version}.tgz`;

export const OLD_GLIBC = { '/lib64/libc.so.6': 'GLIBC_2.27\0GLIBC_2.28\0' };

const ARCHES = ['amd64', 'arm64'];
const IMAGES = (version, pause, etcd, coredns) => [
  ...['apiserver', 'controller-manager', 'scheduler', 'proxy'].map((name) => `kube-${name}:v${version}`),
  ...[`pause:${pause}`, `etcd:${etcd}`, `coredns/coredns:${coredns}`],
];

/** `files` is by `HOST/PATH`, and `requests` lists those that were asked for. */
export async function fakeMirror() {
  const files = new Map();
  const mirror = {
    files,
    requests: [],
    /** With its checksum file, unless that is runc's. */
    publish(path, content) {
      const [hex, name] = [sha256(content), path.split('/').at(-1)];
      files.set(path, Buffer.from(content));
      if (path.startsWith('dl.k8s.io/')) files.set(`${path}.sha256`, Buffer.from(hex));
      else files.set(path + (name.endsWith('.tgz') ? '.sha256' : '.sha256sum'), Buffer.from(`${hex}  ${name}\n`));
    },
    publishArchive: async (path, entries) => mirror.publish(path, gzipSync(await tarOf(entries))),
    /** Gives the digest of its index, or without one, of its only manifest. */
    publishImage(name, { arches = ARCHES, hasIndex = true, content = name } = {}) {
      const [, host, repository, tag] = /^([^/]+)\/(.+):([^:]+)$/.exec(name);
      const put = (kind, mediaType, value) => {
        const bytes = Buffer.from(
          typeof value === 'string' ? value : JSON.stringify({ mediaType, ...value }, undefined, 1),
        );
        const digest = `sha256:${sha256(bytes)}`;
        files.set(`${host}/v2/${repository}/${kind}/${digest}`, bytes);
        return { mediaType, digest, size: bytes.length };
      };
      const manifests = arches.map((architecture) => {
        const config = put('blobs', 'application/vnd.oci.image.config.v1+json', { architecture, os: 'linux', content });
        const layers = ['base', content].map((text) =>
          put('blobs', 'application/vnd.oci.image.layer.v1.tar', `${text} ${architecture}`),
        );
        const manifest = put('manifests', 'application/vnd.oci.image.manifest.v1+json', {
          schemaVersion: 2,
          config,
          layers,
        });
        return { ...manifest, platform: { os: 'linux', architecture } };
      });
      const { digest } = hasIndex
        ? put('manifests', 'application/vnd.oci.image.index.v1+json', { manifests })
        : manifests[0];
      files.set(`${host}/v2/${repository}/manifests/${tag}`, files.get(`${host}/v2/${repository}/manifests/${digest}`));
      return digest;
    },
    /** A context's `get`, for the upstream URLs. It opens no socket. */
    async get(url) {
      const { origin, host, pathname } = new URL(url);
      mirror.requests.push(host + pathname);
      const bytes = files.get(host + pathname);
      return { status: bytes ? 200 : 404, origin, header: () => undefined, body: Readable.from(bytes ? [bytes] : []) };
    },
    /** Serves the files on loopback, and gives the URL. `intercept` gives true if it has answered. */
    async serve(t, intercept = () => false) {
      const server = createServer((request, reply) => {
        const path = request.url.slice(1);
        mirror.requests.push(path);
        if (intercept(request, reply, files.get(path))) return;
        reply.writeHead(files.has(path) ? 200 : 404).end(files.get(path));
      });
      t.teardown(() => server.closeAllConnections());
      return `http://127.0.0.1:${await listen(t, server)}`;
    },
  };

  for (const arch of ARCHES) {
    for (const version of ['1.33.4', '1.34.1', '1.34.3']) {
      mirror.publish(KUBERNETES(version, 'kubelet', arch), program(`Kubernetes v${version}`));
      mirror.publish(KUBERNETES(version, 'kubectl', arch), program(`Client Version: v${version}`));
    }
    for (const version of ['1.7.34', '2.1.9', '2.3.4']) {
      const names = ['containerd', 'containerd-shim-runc-v2', 'containerd-stress', 'ctr'];
      const programs = names.map((name) => ({ name: `bin/${name}`, content: program(`${name} v${version}`) }));
      for (const path of [CONTAINERD(version, arch), STATIC_CONTAINERD(version, arch)])
        await mirror.publishArchive(path, [{ name: 'bin/', type: 'directory' }, ...programs]);
    }
    const plugins = ['bridge', 'host-local', 'loopback', 'portmap', 'vlan', 'LICENSE', 'README.md'];
    await mirror.publishArchive(
      CNI('1.9.1', arch),
      plugins.map((name) => ({ name: `./${name}`, content: program(`CNI ${name} plugin v1.9.1`) })),
    );
    files.set(RUNC('1.4.3', `runc.${arch}`), Buffer.from(program(`runc version 1.4.3 for ${arch}`)));
  }
  const lines = ARCHES.toReversed().map((arch) => `${sha256(files.get(RUNC('1.4.3', `runc.${arch}`)))}  runc.${arch}`);
  const signed = ['-----BEGIN PGP SIGNED MESSAGE-----', 'Hash: SHA512', '', ...lines, '-----BEGIN PGP SIGNATURE-----'];
  files.set(RUNC('1.4.3', 'runc.sha256sum'), Buffer.from(`${signed.join('\n')}\n\n${'A'.repeat(64)}\n`));
  for (const image of [
    ...IMAGES('1.34.3', '3.10.1', '3.6.5-0', 'v1.12.1'),
    ...IMAGES('1.33.4', '3.10', '3.5.21-0', 'v1.12.0'),
    'etcd:3.5.33-0',
  ])
    mirror.publishImage(`registry.k8s.io/${image}`);
  return mirror;
}
