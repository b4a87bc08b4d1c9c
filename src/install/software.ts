// What nodeboot installs, where upstream publishes it, and where it goes on a host.
import { minorOf } from '../kubelet/version.ts';
import { NodebootError } from '../support/errors.ts';

export const SOFTWARE = ['kubelet', 'kubectl', 'containerd', 'runc', 'cni'] as const;
export type Software = (typeof SOFTWARE)[number];

export function requireArchitecture(arch: string): void {
  if (['amd64', 'arm64'].includes(arch)) return;
  const message = `nodeboot installs software for amd64 and arm64, and not for ${arch}`;
  throw new NodebootError('USAGE', message, "Install it from your distribution's packages.");
}

export interface Release {
  name: Software;
  /** Without a `v`. */
  version: string;
  arch: string;
  /** The build of containerd that needs no glibc. */
  isStatic?: boolean;
}

/** A release on a host, whose architecture goes without saying. */
export type ReleaseId = Pick<Release, 'name' | 'version'>;

/** The files that are downloaded for a release. */
export interface Artifact {
  url: string;
  checksumUrl: string;
  /** For a gzipped tar: the entries that are programs, each with its name as the first group. */
  programs?: RegExp;
}

const GITHUB = 'https://github.com';

export function artifactOf({ name, version, arch, isStatic }: Release): Artifact {
  const ofGitHub = (project: string, file: string): string =>
    `${GITHUB}/${project}/releases/download/v${version}/${file}`;
  if (name === 'containerd') {
    const file = `containerd${isStatic ? '-static' : ''}-${version}-linux-${arch}.tar.gz`;
    const url = ofGitHub('containerd/containerd', file);
    return { url, checksumUrl: `${url}.sha256sum`, programs: /^bin\/(containerd|containerd-shim-runc-v2|ctr)$/ };
  }
  if (name === 'runc') {
    const project = 'opencontainers/runc';
    return { url: ofGitHub(project, `runc.${arch}`), checksumUrl: ofGitHub(project, 'runc.sha256sum') };
  }
  if (name === 'cni') {
    const url = ofGitHub('containernetworking/plugins', `cni-plugins-linux-${arch}-v${version}.tgz`);
    return { url, checksumUrl: `${url}.sha256`, programs: /^([a-z][a-z\d-]*)$/ };
  }
  const url = `https://dl.k8s.io/release/v${version}/bin/linux/${arch}/${name}`;
  return { url, checksumUrl: `${url}.sha256` };
}

/** `https://HOST/PATH` as a mirror has it. */
export const throughMirror = (url: string, mirror: string | undefined): string =>
  mirror ? url.replace('https://', () => `${mirror}/`) : url;

/** For a host with no kubelet and a command that names no version: the newest that nodeboot is tested with. */
export const DEFAULT_KUBERNETES = '1.34.3';

/** containerd's long-term series, which gets fixes until April 2028. The series before it are at their end. */
export const CONTAINERD_SERIES = '2.3';

/** A kubelet before 1.23 speaks only a version of the CRI that containerd 2 has dropped. */
export function pairedVersions(kubernetes: string): Record<Software, string> {
  const runtime =
    minorOf(kubernetes) >= 23 ? { containerd: '2.3.4', runc: '1.4.3' } : { containerd: '1.7.34', runc: '1.3.6' };
  return { kubelet: kubernetes, kubectl: kubernetes, ...runtime, cni: '1.9.1' };
}

/** From containerd's table of Kubernetes versions. */
export const recommendedContainerd = (kubernetes: string): string =>
  minorOf(kubernetes) >= 36 ? '2.2.0' : minorOf(kubernetes) === 35 ? '1.7.28' : '1.6.0';

/** The oldest versions that a host may keep. */
export const oldestVersions = (kubernetes: string): Partial<Record<Software, string>> => ({
  containerd: minorOf(kubernetes) >= 35 ? '1.7.0' : '1.6.0',
  runc: '1.1.0',
});

export const titleOf = (name: Software): string => (name === 'cni' ? 'CNI plugins' : name);

export const describeRelease = ({ name, version }: ReleaseId): string => `${titleOf(name)} ${version}`;

export const versionOptionOf = (name: Software): string =>
  name === 'kubelet' || name === 'kubectl' ? '--kubernetes-version' : `--${name}-version`;
