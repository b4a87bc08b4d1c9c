import * as z from 'zod/mini';
import { KINDS, OPEN_KINDS } from '../config/kinds.ts';
import type { Fields } from '../support/data.ts';
import { describeField } from './field-help.ts';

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
      const fields = kind in OPEN_KINDS ? properties : described(kind, properties as Schemas);
      return {
        if: { properties: { kind: { const: kind } } },
        then: { ...rest, properties: { apiVersion: { enum: apiVersions }, kind: { const: kind }, ...fields } },
      };
    }),
  };
}

// kubeadm prints an unset list or mapping as null.
function allowNull({ jsonSchema }: { jsonSchema: Fields }): void {
  if (jsonSchema.type === 'array' || jsonSchema.type === 'object') jsonSchema.type = [jsonSchema.type, 'null'];
}

type Schemas = Record<string, Schema>;
type Schema = { properties?: Schemas; items?: Schema };

function described(kind: string, fields: Schemas, parent = ''): Schemas {
  const within = ({ properties, items, ...rest }: Schema, path: string): Schema => ({
    ...rest,
    ...(properties && { properties: described(kind, properties, `${path}.`) }),
    ...(items && { items: within(items, path) }),
  });
  const entries = Object.entries(fields).map(([key, schema]) => [
    key,
    { description: describeField(kind, parent + key), ...within(schema, parent + key) },
  ]);
  return Object.fromEntries(entries) as Schemas;
}
