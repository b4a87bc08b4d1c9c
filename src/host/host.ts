import type { Cri } from './cri/cri.ts';
import type { Exec } from './exec.ts';
import type { Files } from './files.ts';
import type { InitSystem } from './init-system.ts';
import type { SystemInfo } from './system.ts';

/** Every way in which nodeboot reads or changes a machine. */
export interface Host {
  exec: Exec;
  /** The running host's files, where facts come from. */
  files: Files;
  /** The files that a run writes: the running host's too, unless --root names a folder. */
  target: Files;
  system: SystemInfo;
  /** The init system that is running, which is none in a chroot or a plain container. */
  initSystem(): Promise<InitSystem | undefined>;
  /** A client for a `unix://` endpoint, which the caller must close. */
  cri(endpoint: string): Promise<Cri>;
}
