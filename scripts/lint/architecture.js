// ESLint's rules for the layout that docs/architecture.md describes.
import { dirname, join, relative } from 'node:path';

/** The folders of src/, lowest first. Each may import those before it, and the lists in registry/. */
const LAYERS = [
  ...['support', 'host', 'pki', 'net', 'kubelet', 'manifests', 'kube', 'engine', 'config', 'state', 'health'],
  ...['runtime', 'cluster', 'etcd', 'pods', 'balancer', 'node', 'network', 'control-plane'],
  ...['addons', 'certs', 'move', 'install', 'upgrade', 'rollout', 'backup', 'config-tools', 'groups'],
  ...['join', 'init', 'reset', 'status', 'daemon', 'image', 'hollow'],
  ...['registry', 'cli'],
];

/** What reaches the world, and the only files that may import it. All others are given adapters. */
const OUTSIDE = [
  [/^(node:)?child_process$/, /^$/, 'Start programs with execa.'],
  [/^(node:(fs|os)|fs-extra|execa|systeminformation)(\/|$)/, /^(host|cli|daemon\/supervisor)\//, "Use the run's host."],
  [
    /^node:(https?|http2|tls|dgram|dns)(\/|$)/,
    /^(host|net|kube|etcd\/grpc|hollow|daemon\/supervisor)\//,
    "Use the run's clients.",
  ],
];

/** The files that may change a host or a cluster. A hollow node stands for a kubelet, which has no engine. */
const MAY_CHANGE = /\.(kind|apply)\.ts$|^(engine|host|hollow)\//;
const READS_ONLY = /\.(observe|probe|render)\.ts$/;

/** The methods that change something, by the name of the adapter. */
const CHANGES = [
  [/^(target|files|step)$/, /^(write|writeStream|overwrite|link|duplicate|rename|makeFolder|remove|removeTree)$/],
  [/^initSystem$/, /^(start|stop|restart|reload|enable|disable)/],
  [/^etcd$/, /^(addLearner|promote|move|remove)$/],
  [/^cri$/, /^(stop|remove|pull|run|start|create)/],
];

/** The fields of a `Mode` that say how far a run goes, and the files that may read them. */
const MODE_FIELD = /^(dryRun|filesOnly|isPreview|isWhole|phases)$/;
const MAY_ASK_MODE = [
  /\.cli\.ts$|^(engine|config|cli)\//,
  // These observers run before there are resources to filter, and the mode decides what they read, wait for or require.
  /^node\/cluster-connection\.observe\.ts$/, // A run that keeps to files contacts no cluster.
  /^node\/preflight\/preflight\.observe\.ts$/, // A dry run waits for no runtime, and a preview tolerates failures.
  /^init\/init\.observe\.ts$/, // A skipped add-on is stored as disabled, and a phase by itself may change any setting.
  /^join\/control-plane\.observe\.ts$/, // Only some phases download the cluster's keys, or ask its etcd.
];

const pathOf = (context) => relative(join(context.cwd, 'src'), context.filename);
const layerOf = (path) => (/\.cli\.ts$|^(index\.ts$|daemon\/supervisor\/)/.test(path) ? 'cli' : path.split('/')[0]);
const nameOf = (node) => node.name ?? node.property?.name ?? '';

/** etcd takes reads by POST too. The changes of its members are known by the client's methods. */
const isEtcdRead = (node) =>
  /^\/v3\/(cluster\/member\/|kv\/range$|maintenance\/(status|snapshot)$)/.test(
    node?.value ?? node?.quasis?.[0].value.raw,
  );

/** Visits each import and re-export, with the path below src/ of a module that is the project's own. */
function onImport(context, visit) {
  const listener = (node) => {
    const source = node.source?.value;
    if (!source) return;
    const own = source.startsWith('.') ? join(dirname(pathOf(context)), source) : undefined;
    visit({ node, source, own, isType: (node.importKind ?? node.exportKind) === 'type' });
  };
  return { 'ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration': listener };
}

function layers(context) {
  const path = pathOf(context);
  const layer = layerOf(path);
  return onImport(context, ({ node, source, own }) => {
    const refuse = (message) => context.report({ node, message });
    for (const [modules, allowed, message] of OUTSIDE) if (modules.test(source) && !allowed.test(path)) refuse(message);
    if (!own || layer === 'registry' || layerOf(own) === 'registry') return;
    if (!LAYERS.includes(layer)) refuse(`Give ${layer}/ its place in scripts/lint/architecture.js.`);
    else if (LAYERS.indexOf(layerOf(own)) > LAYERS.indexOf(layer)) refuse(`${layer}/ lies below ${layerOf(own)}/.`);
  });
}

function steps(context) {
  const path = pathOf(context);
  const isPure = path.endsWith('.render.ts');
  const impure = (node) => isPure && context.report({ node, message: 'A *.render.ts file is pure: pass this in.' });
  return {
    ...onImport(context, ({ node, own = '', isType }) => {
      if (isType) return;
      if (READS_ONLY.test(path) && /\.(kind|apply)\.ts$/.test(own))
        context.report({ node, message: 'A file that only reads may import no code that changes things.' });
      if (/\.(observe|probe)\.ts$/.test(own)) impure(node);
    }),
    ':function[async=true], NewExpression[callee.name="Date"][arguments.length=0]': impure,
    'MemberExpression[object.name="process"], MemberExpression[property.name=/^(now|random)$/]': impure,
    'CallExpression[callee.type="MemberExpression"]'(node) {
      const { object, property } = node.callee;
      const isChange =
        CHANGES.some(([adapter, methods]) => adapter.test(nameOf(object)) && methods.test(nameOf(property))) ||
        (property.name === 'call' &&
          /^(POST|PUT|PATCH|DELETE)$/.test(node.arguments[0]?.value) &&
          !isEtcdRead(node.arguments[1]));
      if (isChange && !MAY_CHANGE.test(path))
        context.report({ node, message: 'Only the engine, *.kind.ts and *.apply.ts change things.' });
    },
  };
}

function modes(context) {
  if (MAY_ASK_MODE.some((files) => files.test(pathOf(context)))) return {};
  const message = 'The engine applies the mode. Give it resources or actions, and do not ask.';
  const check = (node) => MODE_FIELD.test(node.name) && context.report({ node, message });
  return { 'MemberExpression > .property, ObjectPattern > Property > .key': check };
}

export const architecture = {
  rules: { layers: { create: layers }, steps: { create: steps }, modes: { create: modes } },
};
