// From a panel's JSON to data frames. Steps and the decoding of replies stand in for a Grafana server;
// result formats, transformations and overrides are Grafana's own code.
import * as G from '@grafana/data';
import { lastValueFrom } from 'rxjs';
import { transformV2 } from './node_modules/@grafana/prometheus/dist/esm/result_transformer.mjs';
import { ask, constants, interpolate, interpolateQuery } from './variables.js';

// Building blocks of the library that a dashboard cannot name.
const INTERNAL = ['noop', 'filterFields', 'filterFrames', 'order', 'rename', 'ensureColumns'];
G.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(G.standardTransformers))]
    .filter(({ id }) => !INTERNAL.includes(id))
    .map((t) => ({ id: t.id, aliasIds: t.aliasIds, name: t.id, transformation: async () => t })),
);

async function query(target, panel, { vars, range, width }) {
  const step = G.rangeUtil.calculateInterval(range, panel.maxDataPoints ?? width, panel.interval ?? '15s').intervalMs;
  const expr = interpolateQuery(target.expr, { ...vars, ...constants({ __interval: `${step / 1000}s` }) });
  const align = (time) => (Math.floor(time / step) * step) / 1000;
  const { resultType, result } = target.instant
    ? await ask('query', { query: expr, time: range.to / 1000 })
    : await ask('query_range', { query: expr, start: align(range.from), end: align(range.to), step: step / 1000 });
  const { refId, legendFormat } = target;
  // The server answers a query without a result with a frame without fields.
  if (!result.length) return [{ refId, length: 0, fields: [] }];
  return result.map(({ metric, value, values = [value] }) => {
    const name = legendFormat.replace(/\{\{\s*(.+?)\s*\}\}/g, (_, label) => metric[label] ?? '');
    return {
      refId,
      length: values.length,
      meta: { type: 'timeseries-multi', custom: { resultType } },
      fields: [
        { name: 'Time', type: 'time', config: { interval: step }, values: values.map(([t]) => Math.round(t * 1000)) },
        {
          name: metric.__name__ ?? 'Value',
          type: 'number',
          labels: metric,
          config: name === '__auto' ? {} : { displayNameFromDS: name },
          values: values.map(([, text]) => Number(text.replace('Inf', 'Infinity'))),
        },
      ],
    };
  });
}

// Every standard option, and whichever custom options this panel uses.
function optionRegistry({ defaults, overrides }) {
  const forNumbers = ['min', 'max', 'fieldMinMax', 'decimals'];
  const ids = new Set([
    ...forNumbers,
    ...['displayName', 'unit', 'noValue', 'color', 'thresholds', 'mappings', 'links'],
    ...Object.keys(defaults.custom).map((name) => `custom.${name}`),
    ...overrides.flatMap(({ properties }) => properties.map(({ id }) => id)).filter((id) => id.startsWith('custom.')),
  ]);
  const option = (id) => ({
    id,
    name: id,
    path: id.replace(/^custom\./, ''),
    isCustom: id.startsWith('custom.'),
    process: id === 'displayName' ? G.displayNameOverrideProcessor : (value) => structuredClone(value),
    shouldApply: ({ type }) => (forNumbers.includes(id) ? type === 'number' : id !== 'unit' || type !== 'time'),
  });
  return new G.FieldConfigOptionsRegistry(() => [...ids].map(option));
}

/** The frames to draw, and the names of the queries that had no result. */
export async function load(panel, fieldConfig, context) {
  const { targets, transformations = [] } = panel;
  // Grafana skips what it does not know. These throw.
  transformations.forEach(({ id }) => G.standardTransformersRegistry.get(id));
  fieldConfig.overrides.forEach(({ matcher }) => G.fieldMatchers.get(matcher.id));

  const raw = (await Promise.all(targets.map((target) => query(target, panel, context)))).flat();
  const unanswered = raw.filter((frame) => !frame.length).map((frame) => frame.refId);
  const replaceVariables = (text, scoped) => interpolate(text, context.vars, scoped);
  const { data } = transformV2({ data: raw }, { targets, app: 'dashboard' }, {});
  const frames = G.applyFieldOverrides({
    data: await lastValueFrom(G.transformDataFrame(transformations, data, { interpolate: replaceVariables })),
    fieldConfig,
    fieldConfigRegistry: optionRegistry(fieldConfig),
    replaceVariables,
    theme: context.theme,
    timeZone: 'utc',
  });
  return { frames: frames.filter((frame) => frame.length), unanswered };
}
