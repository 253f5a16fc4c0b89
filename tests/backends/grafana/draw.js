// Hands frames to the components of @grafana/ui, as the server's panels do.
import * as G from '@grafana/data';
import * as UI from '@grafana/ui';
import { TableNG } from '@grafana/ui/unstable';
import { createElement as h } from 'react';
import { interpolate } from './variables.js';

export const theme = G.createTheme({ colors: { mode: 'dark' } });

function graph({ frames, options, range, width, height }, x) {
  const finite = (field) => ({ ...field, values: field.values.map((value) => (Number.isFinite(value) ? value : null)) });
  const props = {
    frames: frames
      .map((frame) => (x ? frame : G.applyNullInsertThreshold({ frame })))
      .map((frame) => ({ ...frame, fields: frame.fields.map(finite) })),
    fields: x && { x: (field) => field.name === x.name, y: (field) => field.type === 'number' },
    structureRev: 1,
    timeRange: range,
    timeZone: 'utc',
    legend: { calcs: [], ...options.legend },
  };
  return h(UI.TimeSeries, { ...props, width, height }, (plot) => {
    // The server's Trend panel lets field options bound the x axis; the library's graph does not.
    if (x) {
      const { min, max, decimals, custom } = x.config;
      const soft = { softMin: custom.axisSoftMin, softMax: custom.axisSoftMax, padMinBy: 0, padMaxBy: 0 };
      Object.assign(plot.scales[0].props, { range: undefined, min, max, decimals, ...soft });
    }
    return null;
  });
}

function trend(props) {
  if (props.frames.length > 1) throw new Error('a trend panel takes one frame');
  const [frame] = props.frames;
  const x = frame.fields.find((field) => G.getFieldDisplayName(field, frame) === props.options.xField);
  if (x?.type !== 'number') throw new Error(`no numeric x field ${props.options.xField}`);
  if (!x.values.every((value, row) => value > (x.values[row - 1] ?? -Infinity))) throw new Error('x must ascend');
  const ys = frame.fields.filter((field) => field !== x && field.type === 'number');
  return graph({ ...props, frames: [{ ...frame, fields: [x, ...ys] }] }, x);
}

/** One component for each reduced value. */
function repeat({ frames, options, fieldConfig, vars, width, height }, renderValue, layout) {
  const values = G.getFieldDisplayValues({
    data: frames,
    fieldConfig,
    theme,
    timeZone: 'utc',
    replaceVariables: (text, scoped) => interpolate(text, vars, scoped),
    reduceOptions: options.reduceOptions,
  });
  if (values.length === 1 && !fieldConfig.defaults.displayName && options.textMode !== 'name') {
    values[0].display.title = undefined;
  }
  const source = { source: frames, renderCounter: 0, getValues: () => values, renderValue };
  return h(UI.VizRepeater, { ...source, getAlignmentFactors: G.getDisplayValueAlignmentFactors, width, height, ...layout });
}

function stat(props) {
  const { colorMode, graphMode, justifyMode, textMode, text } = props.options;
  const look = { theme, colorMode, graphMode, justifyMode, textMode, text };
  return repeat(props, ({ value, ...size }) => h(UI.BigValue, { ...size, ...look, value: value.display }), {
    orientation: 'vertical',
  });
}

function bargauge(props) {
  const { displayMode, valueMode, showUnfilled, namePlacement, text, orientation, minVizHeight, maxVizHeight } =
    props.options;
  const look = { theme, displayMode, valueDisplayMode: valueMode, showUnfilled, namePlacement, text, itemSpacing: 4 };
  const bar = ({ value, ...size }) => {
    const display = value.view?.getFieldDisplayProcessor(value.colIndex);
    return h(UI.BarGauge, { ...size, ...look, value: value.display, field: value.field, display });
  };
  return repeat(props, bar, { orientation, minVizHeight, maxVizHeight, itemSpacing: 10 });
}

const table = ({ frames, options, width, height }) =>
  h('div', { style: { width, height } }, h(TableNG, { data: frames[0], width, height, cellHeight: options.cellHeight }));

const KINDS = { timeseries: graph, trend, stat, bargauge, table };

export function draw(type, props) {
  if (!KINDS[type]) throw new Error(`cannot draw a ${type} panel`);
  if (props.frames.length || type === 'stat') return KINDS[type](props);
  const style = { display: 'grid', placeItems: 'center', height: props.height, color: theme.colors.text.secondary };
  return h('div', { style }, props.fieldConfig.defaults.noValue ?? 'No data');
}
