/** The kinds of warning. `npm run docs` makes the reference from these descriptions. */
export const WARNING_CODES = {
  CHECK: 'A preflight check warns, or has failed and is ignored. The message begins with its name in brackets',
  PROBE: 'A probe of `status` warns, or could not tell. The message begins with its name in brackets',
  INPUT_UNUSED: 'An option, field, document or file is not used',
  SETTING_OUTRANKED: 'A setting has no effect, or gives way to another',
  SETTING_DROPPED: 'The run takes away something that the node had',
  SETTING_PENDING: 'A change is made or asked for, and is not in effect yet',
  ASSUMED: 'Something is not known or not checked, and nodeboot goes on with an assumption',
  INSECURE: 'A server is not verified, or a credential is riskier than usual',
  UNSUPPORTED_VERSION: 'A version is past its end of life, or does not go with the others',
  HOST_INCOMPLETE: 'The host lacks a module, program or image that pods may need',
  NETWORK: "The node's address, proxy or endpoint may not be the one that is meant",
  FILE_REPLACED: 'An edited file or a link is replaced, and a copy is kept where there was content',
  MANUAL_STEP: 'Only an administrator can do the step that the message gives',
  LEFT_OVER: 'Something stays that the command would have removed or put back',
  NODE_INHERITED: 'A new machine has taken over the Node of an earlier one, with its labels and cordon',
  NODES_LEFT_OUT: 'A rollout has gone on without some nodes',
  CERTIFICATE_EXPIRING: 'A certificate or CA is near its end, or cannot be renewed here',
  BACKUP_INCOMPLETE: 'A backup or snapshot is doubtful or missing, or leaves something out',
  DATA_AT_RISK: "The step ends a cluster, or risks etcd's quorum",
  RETRYING: 'A step has failed, and is tried again or left for later',
  TOO_LARGE: "The user-data is over a cloud's usual limit",
  OVERLOADED: 'The cluster or this machine cannot keep up with the hollow nodes',
} as const;

export type WarningCode = keyof typeof WARNING_CODES;

export interface Warning {
  code: WarningCode;
  message: string;
}
