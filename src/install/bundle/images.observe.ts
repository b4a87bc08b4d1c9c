import { dirname } from 'node:path';
import type { Run } from '../../engine/run.ts';
import { CriError } from '../../host/cri/cri.ts';
import { NodebootError } from '../../support/errors.ts';
import { DEFAULT_CRI_SOCKET } from '../../support/paths.ts';
import { formatSize } from '../../support/text.ts';
import type { Installation } from '../install.render.ts';
import { type Installed, which } from '../installed.observe.ts';
import { type Bundle, unfitBundle } from './read.observe.ts';

const CONTAINERD_DATA = '/var/lib/containerd';

/** The images of a bundle that containerd lacks, or has not pinned. Undefined when none is to be imported. */
export async function observeImports(
  run: Run,
  bundle: Bundle,
  containerd: Installed | undefined,
): Promise<Installation['imports']> {
  const { host, reporter } = run;
  if (!containerd) {
    const hint = 'Load them with the tools of that runtime: the bundle is also an OCI archive. Then use --mirror.';
    throw unfitBundle(
      "A bundle's images can be imported only into containerd, and this host has another runtime",
      hint,
    );
  }
  if (!(await host.initSystem())) {
    reporter.warn(
      "No containerd runs here, so the bundle's images are not imported. Give --bundle at first boot too.",
      'HOST_INCOMPLETE',
    );
    return undefined;
  }
  const images = await findLacking(run, bundle);
  if (images.length === 0) return undefined;
  const ctr = containerd.isOwn ? `${dirname(containerd.path)}/ctr` : await which(host, 'ctr');
  if (!ctr)
    throw new NodebootError(
      'INSTALL_BLOCKED',
      "Importing the bundle's images takes ctr, which is not installed",
      "Install containerd's ctr.",
    );
  if (images.length === bundle.index.images.length) await requireSpace(run, bundle);
  return { ctr, images };
}

async function findLacking({ host }: Run, { index }: Bundle): Promise<string[]> {
  const all = index.images.map(({ name }) => name);
  if (!(await host.files.stat(DEFAULT_CRI_SOCKET.replace('unix://', '')))) return all;
  const cri = await host.cri(DEFAULT_CRI_SOCKET);
  try {
    // By its id too, since a later bundle may have another image under the same tag.
    const held = index.images.map(
      async ({ name, id }) => (await cri.hasImage(id)) && (await cri.hasImage(name)) && (await cri.isPinned(name)),
    );
    const isHeld = await Promise.all(held);
    return all.filter((_, position) => !isHeld[position]);
  } catch (error) {
    if (error instanceof CriError) return all;
    throw error;
  } finally {
    cri.close();
  }
}

/** No undo could take back half an import. containerd keeps each layer packed and unpacked, so this is the least. */
async function requireSpace({ host }: Run, { index }: Bundle): Promise<void> {
  const needed = 2 * index.blobs.reduce((sum, { size }) => sum + size, 0);
  const free = await host.files.freeBytes(CONTAINERD_DATA);
  if (free >= needed) return;
  const message = `The bundle's images need at least ${formatSize(needed)} in ${CONTAINERD_DATA}, which has ${formatSize(free)} free`;
  throw new NodebootError('FILE_ERROR', message, 'Free some space there. Nothing was changed.');
}
