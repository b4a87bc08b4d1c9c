import { readLine } from '../values.ts';
import { boolean, map, mapping, unlessEmpty } from './basics.ts';

export const clusterConfiguration = mapping({
  kubernetesVersion: unlessEmpty(readLine),
  imageRepository: unlessEmpty(readLine),
  featureGates: map(boolean),
  networking: mapping({
    dnsDomain: unlessEmpty(readLine),
    podSubnet: unlessEmpty(readLine),
    serviceSubnet: unlessEmpty(readLine),
  }),
});
