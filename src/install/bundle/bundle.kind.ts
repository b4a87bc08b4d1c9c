import type { Kind, Resource } from '../../engine/resource.ts';
import { type Bundle, unpackBundle } from './read.observe.ts';
import { warnOfPlainHttp } from '../download.ts';
import { type Release, describeRelease } from '../software.ts';
import { isStored } from '../store.observe.ts';

/** Releases in the store, from a bundle. It is one resource, since an archive is read from end to end. */
export interface UnpackedBundle extends Resource {
  bundle: Bundle;
  releases: Release[];
  /** Its images are laid out for an `image-archive`. */
  withImages: boolean;
}

export const kind: Kind<UnpackedBundle> = {
  scope: 'file',
  async compare({ bundle, releases, withImages }, { host }) {
    const stored = await Promise.all(releases.map((release) => isStored(host.target, release)));
    const due = releases.filter((_, index) => !stored[index]);
    return [
      ...due.map((release) => ({ action: 'unpack', target: describeRelease(release), note: `from ${bundle.name}` })),
      ...(withImages ? [{ action: 'unpack', target: 'images', hidden: true }] : []),
    ];
  },
  apply({ bundle, releases, withImages }, changes, step) {
    const due = releases.filter((release) => changes.some(({ target }) => target === describeRelease(release)));
    if (!bundle.sha256) warnOfPlainHttp(step, bundle.location);
    step.reporter.step(`Unpacking ${bundle.name}`);
    return step.timed('unpack', () => unpackBundle(step, bundle, due, withImages));
  },
};
