import type { ServiceStatus } from '../host/init-system.ts';

/** A file as it should be. */
export type DesiredFile =
  | {
      path: string;
      content: string;
      /** 0644 by default, and 0600 for a secret. */
      mode?: number;
      /** Its content is never shown. */
      secret?: boolean;
    }
  | { path: string; linkTo: string }
  | { path: string; absent: true };

export type FileChange =
  | { action: 'write'; target: string; content: string; mode: number; secret: boolean; before: string | undefined }
  | { action: 'link'; target: string; to: string }
  | { action: 'remove'; target: string };

/** One step that brings a host nearer to what is desired. */
export type Change =
  | FileChange
  | { action: 'make-folder'; target: string }
  | { action: 'load-module'; target: string }
  | { action: 'sysctl'; target: string; value: string }
  | { action: 'reload'; target: string }
  | { action: 'enable' | 'restart'; target: string; before: ServiceStatus };

export const isFileChange = (change: Change): change is FileChange =>
  ['write', 'link', 'remove'].includes(change.action);
