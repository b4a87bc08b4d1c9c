import * as z from 'zod/mini';
import type { Fields } from '../support/data.ts';
import { KINDS } from './kinds.ts';

/** A JSON Schema for one document of a config file, for editors. */
export function configJsonSchema(): Fields {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'nodeboot config',
    type: 'object',
    required: ['apiVersion', 'kind'],
    properties: { kind: { enum: Object.keys(KINDS) } },
    allOf: Object.entries(KINDS).map(([kind, { apiVersions, schema }]) => {
      const { $schema, properties, ...rest } = z.toJSONSchema(schema, {
        io: 'input',
        target: 'draft-7',
        override: allowNull,
      });
      return {
        if: { properties: { kind: { const: kind } } },
        then: { ...rest, properties: { apiVersion: { enum: apiVersions }, kind: { const: kind }, ...properties } },
      };
    }),
  };
}

// kubeadm prints an unset list or mapping as null.
function allowNull({ jsonSchema }: { jsonSchema: Fields }): void {
  if (jsonSchema.type === 'array' || jsonSchema.type === 'object') jsonSchema.type = [jsonSchema.type, 'null'];
}
