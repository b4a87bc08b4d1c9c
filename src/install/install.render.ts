import type { DesiredFile } from '../engine/files.ts';
import { CONTAINERD_SERVICE } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { Facts } from '../kubelet/facts.ts';
import type { Installing } from '../node/inputs.ts';
import { fileResource, idsOf, resource } from '../registry/kinds.ts';
import type { Fact } from '../support/findings.ts';
import { CONTAINERD_CONFIG, CONTAINERD_UNIT, DEFAULT_CRI_SOCKET } from '../support/paths.ts';
import type { Bundle } from './bundle/read.observe.ts';
import { CONTAINERD_ENV_FILE } from './containerd-files.render.ts';
import type { Installed } from './installed.observe.ts';
import type { Release, Software } from './software.ts';
import { folderOf, linksOf } from './store.ts';

/** A host's software as it should be. */
export interface Installation {
  /** All that the host will have, whoever installed it. */
  software: Partial<Record<Software, Installed>>;
  /** Those of them that are nodeboot's. */
  releases: Release[];
  mirror?: string;
  bundle?: Bundle;
  /** Undefined on a host with another runtime. */
  containerd?: ContainerdSetup;
  /** The images of the bundle that are to be imported. */
  imports?: { ctr: string; images: string[] };
  /** The programs are to get the labels of their usual places. */
  hasSelinux: boolean;
}

export interface ContainerdSetup {
  files: DesiredFile[];
  /** systemd starts it. */
  isService: boolean;
  /** It does not run yet as it will. */
  isComing: boolean;
  cgroupDriver: Fact;
}

/** What goes into the store, where it changes nothing yet. */
export function downloadResources({ releases, mirror, bundle, imports, hasSelinux }: Installation): Resource[] {
  const stored = bundle
    ? [resource('bundle', 'bundle', { bundle, releases, withImages: imports !== undefined })]
    : releases.map((release) => resource('release', folderOf(release), { release, mirror }));
  return [
    ...stored,
    ...(hasSelinux ? [resource('selinux-labels', 'selinux', { releases, needs: idsOf(stored) })] : []),
  ];
}

export const importResources = ({ imports }: Installation): Resource[] =>
  imports ? [resource('image-archive', 'bundle/images', { ...imports, needs: [CONTAINERD_SERVICE] })] : [];

export const CONTAINERD_SOURCES = [...linksOf('containerd'), CONTAINERD_UNIT, CONTAINERD_CONFIG, CONTAINERD_ENV_FILE];

export const containerdService = (needs: string[]): Resource =>
  resource('containerd', CONTAINERD_SERVICE, { sources: CONTAINERD_SOURCES, needs });

/** What puts the releases to use. */
export function softwareResources({ containerd }: Installation, links: DesiredFile[]): Resource[] {
  const files = [...links, ...(containerd?.files ?? [])].map((file) => fileResource(file));
  if (!containerd?.isService) return files;
  return [...files, containerdService(idsOf(files).filter((id) => !linksOf('kubelet').includes(id)))];
}

/** For what is rendered before the installation is applied. */
export function installingOf({ software: { kubelet }, releases, containerd }: Installation): Installing {
  const fact = (value: string): Fact => ({ value, source: '--install' });
  const release = releases.find(({ name }) => name === 'kubelet');
  const facts: Partial<Facts> = {
    ...(kubelet?.version && { kubeletPath: fact(kubelet.path), kubeletVersion: fact(kubelet.version) }),
    ...(containerd?.isComing && { criSocket: fact(DEFAULT_CRI_SOCKET), cgroupDriver: containerd.cgroupDriver }),
  };
  return { facts, kubeletFile: release && `${folderOf(release)}/kubelet` };
}
