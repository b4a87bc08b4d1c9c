import { configJsonSchema } from '../../src/config-tools/json-schema.ts';
import { OPEN_KINDS } from '../../src/config/kinds.ts';
import { code, page, prose, table } from './markdown.js';

export function configPage() {
  const kinds = configJsonSchema().allOf.map(({ then: { properties = {} } }) => properties);
  const isOwn = ({ kind }) => kind.const === 'NodebootConfiguration';
  return page(
    'Config fields',
    'src/config',
    'A config file holds one document of any of these kinds, and every field may be left out. [Configuration](../configuration.md) says where ' +
      'the files are, and how they add up. `nodeboot config schema` prints the same for an editor.',
    [...kinds.filter(isOwn), ...kinds.filter((item) => !isOwn(item))].map(describeKind),
  );
}

function describeKind({ apiVersion, kind: { const: kind }, ...fields }) {
  const open = OPEN_KINDS[kind];
  return [
    `## ${kind}`,
    `Its ${code('apiVersion')} is ${apiVersion.enum.map(code).join(' or ')}.`,
    open
      ? `Its fields go on to Kubernetes, whose docs describe them. A name that is near one of these counts as misspelt: ${open.toSorted().map(code).join(', ')}.`
      : table(['Field', 'Type', 'Meaning'], rowsOf(fields, '')),
  ];
}

function rowsOf(fields, parent) {
  return Object.entries(fields).flatMap(([key, schema]) => {
    const { description, items, properties = items?.properties } = schema;
    if (!description && !properties)
      throw new Error(`${parent}${key} is not described: see src/config-tools/field-help.ts`);
    const own = description ? [[code(parent + key), typeOf(schema), prose(description)]] : [];
    // A description may speak for the fields below it.
    if (description && !isDescribed(properties)) return own;
    return [...own, ...rowsOf(properties, `${parent}${key}${items ? '[]' : ''}.`)];
  });
}

const isDescribed = (fields = {}) => Object.values(fields).some(({ description }) => description);

function typeOf({ title, enum: choices, items, type }) {
  if (title) return title;
  if (choices) return choices.filter(Boolean).map(code).join(', ');
  if (items) return items.enum ? `list of ${typeOf(items)}` : 'list';
  return type?.includes('object') ? 'mapping' : 'text';
}
