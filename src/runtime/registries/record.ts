import * as z from 'zod/mini';
import { type Format, readStored } from '../../engine/stored.ts';
import type { Files } from '../../host/files.ts';
import { REGISTRIES_FILE } from '../../support/paths.ts';
import type { Registries } from './registries.ts';

/** registries.json. It has the passwords, which state.json lacks, so they outlive the file that gave them. */
export interface RegistriesRecord {
  version: 1;
  registries: Registries;
  /** containerd's `config_path`, and the file that has the logins in Docker's format. */
  hostsFolder?: string;
  authFile?: string;
}

const FORMAT: Format = {
  version: 1,
  schema: () =>
    z.object({
      version: z.literal(1),
      registries: z.record(
        z.string(),
        z.object({
          mirrors: z.optional(z.array(z.url())),
          ca: z.optional(z.string()),
          login: z.optional(z.object({ username: z.string(), password: z.string() })),
        }),
      ),
      hostsFolder: z.optional(z.string()),
      authFile: z.optional(z.string()),
    }),
  hint: "Remove it, and run the join or init command again with the registries' passwords.",
};

export const readRegistriesRecord = (files: Files): Promise<RegistriesRecord | undefined> =>
  readStored(files, REGISTRIES_FILE, FORMAT);
