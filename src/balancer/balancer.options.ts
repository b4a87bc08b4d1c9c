import { LIST, own } from '../config/options.ts';

export const LOCAL_BALANCER_OPTION = own(
  '--local-balancer',
  'localBalancer',
  'every node reaches the API servers through a listener of its own, with no load balancer outside',
);

export const API_SERVERS_OPTION = own(
  '--api-servers <hosts>',
  'apiServers',
  'with --local-balancer: the HOST[:PORT] of all control planes, where those are known beforehand',
  LIST,
);
