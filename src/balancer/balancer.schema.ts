import { boolean, list, text } from '../config/schemas/basics.ts';
import { readEndpoint } from '../config/values.ts';

export const BALANCER_CONFIG_FIELDS = { localBalancer: boolean, apiServers: list(text(readEndpoint)) };
