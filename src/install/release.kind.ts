import type { Kind, Resource } from '../engine/resource.ts';
import { shownUrl, warnOfPlainHttp } from './download.ts';
import { openArtifact, storeRelease, unpackRelease } from './release.apply.ts';
import { type Release, artifactOf, describeRelease, throughMirror } from './software.ts';
import { isStored } from './store.observe.ts';

/** A release in the store, from upstream or a mirror. Nothing uses it until links lead there. */
export interface StoredRelease extends Resource {
  release: Release;
  mirror?: string;
}

export const kind: Kind<StoredRelease> = {
  scope: 'file',
  async compare({ release, mirror }, { host }) {
    if (await isStored(host.target, release)) return [];
    const url = shownUrl(throughMirror(artifactOf(release).url, mirror));
    return [{ action: 'download', target: describeRelease(release), note: `from ${url}` }];
  },
  apply: ({ release, mirror }, _, step) =>
    step.timed(`download ${release.name}`, async () => {
      warnOfPlainHttp(step, mirror);
      step.reporter.step(`Downloading ${describeRelease(release)}`);
      await unpackRelease(step.host.target, release, await openArtifact(step, release, mirror));
      // A mirror's login is not kept, and the mirror is of no use without it.
      const { username, password } = mirror ? new URL(mirror) : {};
      const isKept = release.name === 'kubelet' && !username && !password;
      await storeRelease(step.host.target, release, isKept ? { mirror } : undefined);
    }),
};
