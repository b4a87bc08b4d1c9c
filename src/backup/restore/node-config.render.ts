import { type Config, configOfDocuments } from '../../config/config.ts';
import type { Documents } from '../../config/kinds.ts';
import { nodeDocumentOf } from '../../config/node-spec.ts';
import { MAIN_KIND } from '../../config/options.ts';
import { configInUse } from '../../config/stored.ts';
import { hasAddress } from '../../host/addresses.ts';
import type { SystemInfo } from '../../host/system.ts';
import type { State } from '../../state/state.ts';
import { mergeFields } from '../../support/data.ts';
import type { Backup } from '../read.observe.ts';

export type RestoreSettings = NonNullable<NonNullable<Documents['NodebootConfiguration']>['restore']>;

/** The config of the node: the one that this host has, or else the backup's without what described the old machine. */
export function restoredConfig(
  system: SystemInfo,
  backup: Backup,
  own: State | undefined,
  given: RestoreSettings,
): Config {
  const state = own?.cluster ? own : { ...backup.state, inputs: forThisHost(system, backup), overrides: undefined };
  const nodeRegistration = { name: given.nodeName, criSocket: given.criSocket };
  const inputs = mergeFields(state.inputs, { [MAIN_KIND[state.command]]: { nodeRegistration } });
  const origin = own?.cluster ? "this node's settings" : backup.path;
  return { ...configOfDocuments(state.command, inputs, origin), overrides: state.overrides };
}

// nodeboot derives the last one itself, for the kubelets that take it.
const OF_THE_MACHINE = ['provider-id', 'pod-infra-container-image'];

function forThisHost(system: SystemInfo, { state, hostname, address }: Backup): Documents {
  const hasName = hostname === system.hostname();
  const isAtAddress = hasAddress(system, address);
  const dropped = [...OF_THE_MACHINE, ...(hasName ? [] : ['hostname-override']), ...(isAtAddress ? [] : ['node-ip'])];
  const { kubeletExtraArgs: own = [] } = nodeDocumentOf(configInUse(state)).nodeRegistration ?? {};
  const adopted = state.adoptedFlags?.filter(({ name }) => !own.some((arg) => arg.name === name)) ?? [];
  const args = [...adopted, ...own].flatMap(({ name, value }) => (dropped.includes(name) ? [] : { name, value }));
  const endpoint = { localAPIEndpoint: { advertiseAddress: isAtAddress ? undefined : null } };
  // A range or an interface may describe this host too.
  const isOldIp = state.inputs.NodebootConfiguration?.nodeIP?.split(',').some((item) => /^[\d.]+$|:[^/]*$/.test(item));
  return mergeFields(state.inputs, {
    [MAIN_KIND[state.command]]: {
      nodeRegistration: { name: hasName ? undefined : null, kubeletExtraArgs: args.length > 0 ? args : null },
      ...(state.command === 'init' ? endpoint : { controlPlane: endpoint }),
    },
    NodebootConfiguration: { nodeIP: isOldIp && !isAtAddress ? null : undefined },
  });
}
