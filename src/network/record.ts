import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { isCidr } from '../support/address.ts';
import { NETWORK_FILE, RUN_FOLDER } from '../support/paths.ts';

const cidrs = () => z.array(z.string().check(z.refine(isCidr)));

const schema = () =>
  z.object({
    version: z.literal(1),
    podNetwork: z.enum(['builtin', 'builtin-vxlan']),
    /** The cluster's, one for each family. */
    subnets: cidrs(),
    serviceSubnets: cidrs(),
    /** Where the runtime looks for a CNI config. */
    folder: z.string(),
  });

/** network.json. The daemon keeps the pod network for as long as this file exists. */
export type NetworkRecord = z.infer<ReturnType<typeof schema>>;

const FORMAT: Format = { version: 1, schema, hint: 'Remove it. The daemon writes it again.' };

export const readNetworkRecord = (files: Files): Promise<NetworkRecord | undefined> =>
  readStored(files, NETWORK_FILE, FORMAT);

export const CNI_CONFIG_NAME = '10-nodeboot.conflist';
export const cniConfigPath = ({ folder }: NetworkRecord): string => `${folder}/${CNI_CONFIG_NAME}`;

/** What the daemon tells `status`. */
export interface NetworkReport {
  fault?: { message: string; hint: string };
  /** The Nodes that get no route, each with the reason. */
  skipped: string[];
}

export const REPORT_FILE = `${RUN_FOLDER}/network-report.json`;
