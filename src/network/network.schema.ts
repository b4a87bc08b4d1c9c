import { choice } from '../config/schemas/basics.ts';
import { POD_NETWORKS } from '../manifests/pod-network.ts';

export const NETWORK_CONFIG_FIELDS = { podNetwork: choice(...POD_NETWORKS) };
