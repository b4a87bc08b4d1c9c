import { boolean, choice, list, text } from '../config/schemas/basics.ts';
import { readAbsolutePath, readBundleLocation, readMirror, readReleaseVersion, readSha256 } from '../config/values.ts';

export const INSTALL_CONFIG_FIELDS = {
  install: boolean,
  mirror: text(readMirror),
  bundle: text(readBundleLocation),
  bundleSha256: text(readSha256),
  containerdVersion: text(readReleaseVersion),
  runcVersion: text(readReleaseVersion),
  cniVersion: text(readReleaseVersion),
  out: text(readAbsolutePath),
  arch: choice('amd64', 'arm64'),
  images: list(text()),
};
