import { mapping } from './basics.ts';
import { apiEndpoint, workflowFields } from './node-registration.ts';

export const initConfiguration = mapping({ ...workflowFields, localAPIEndpoint: apiEndpoint });
