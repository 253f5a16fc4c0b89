// Lays a dashboard out on the 24-column grid, and reports what each panel shows.
import * as G from '@grafana/data';
import * as UI from '@grafana/ui';
import { createElement as h } from 'react';
import { flushSync } from 'react-dom';
import { createRoot } from 'react-dom/client';
import { draw, theme } from './draw.js';
import { load } from './frames.js';
import { interpolate, resolve } from './variables.js';

const [ROW, GAP] = [38, 8];
const root = createRoot(document.getElementById('root'));

function timeRange(from, to) {
  const parse = (time) => (typeof time === 'number' ? G.dateTime(time) : G.dateMath.parse(time, false, 'utc'));
  const range = { from: parse(from), to: parse(to) };
  return { ...range, raw: range };
}

function withDefaults({ type, fieldConfig: { defaults, overrides = [] } }) {
  const graph = type === 'timeseries' || type === 'trend' ? { lineWidth: 1, fillOpacity: 0, pointSize: 5 } : {};
  const thresholds = { mode: 'absolute', steps: [{ color: 'green', value: null }] };
  return { defaults: { thresholds, ...defaults, custom: { ...graph, ...defaults.custom } }, overrides };
}

/** Each field's values, and the link of its first row. */
const describe = (frames) =>
  frames.flatMap((frame) =>
    frame.fields.map((field) => ({
      name: interpolate(G.getFieldDisplayName(field, frame, frames), {}, field.state.scopedVars),
      type: field.type,
      values: Array.from(field.values, (value) => (Number.isNaN(value) ? null : (value ?? null))),
      link: field.getLinks({ valueRowIndex: 0 })[0]?.href,
    })),
  );

async function place(panel, context, reports) {
  const { x, y, w, h: rows } = panel.gridPos;
  const column = (context.width - GAP) / 24;
  const [width, height] = [w * column - GAP, rows * ROW - GAP];
  const style = { position: 'absolute', left: GAP + x * column, top: GAP + y * ROW, width, height };
  const title = interpolate(panel.title, context.vars);
  if (panel.type === 'row') return h('h5', { style: { ...style, paddingTop: GAP } }, title);

  const report = { title, type: panel.type, fields: [], unanswered: [] };
  reports.push(report);
  const fail = (error) => void (report.error = error.message);
  const fieldConfig = withDefaults(panel);
  const loaded = await load(panel, fieldConfig, { ...context, width: Math.round(width) }).catch(fail);
  if (loaded) Object.assign(report, { fields: describe(loaded.frames), unanswered: loaded.unanswered });
  const Body = (size) =>
    report.error ?? draw(panel.type, { ...context, ...size, frames: loaded.frames, options: panel.options, fieldConfig });
  const guarded = (width, height) =>
    h(UI.ErrorBoundary, { onError: fail }, ({ error }) => error?.message ?? h(Body, { width, height }));
  return h('div', { style }, h(UI.PanelChrome, { title, width, height }, guarded));
}

window.run = async (dashboard, job) => {
  const range = timeRange(job.from ?? dashboard.time.from, job.to ?? dashboard.time.to);
  const vars = await resolve(dashboard, job.variables ?? {}, range);
  const shown = dashboard.panels.filter(({ type }) => !job.type || type === job.type);
  const panels = [];
  const boxes = await Promise.all(shown.map((panel) => place(panel, { vars, range, theme, width: job.width }, panels)));
  const height = Math.max(...shown.map(({ gridPos }) => gridPos.y + gridPos.h)) * ROW + GAP;
  if (job.picture) {
    const style = { position: 'relative', height, background: theme.colors.background.canvas };
    const page = h('div', { style, key: job.picture }, ...boxes);
    flushSync(() => root.render(h(G.ThemeContext.Provider, { value: theme }, h(UI.GlobalStyles), page)));
  }
  const isGraph = ({ type, error, fields }) => !error && fields.length && ['timeseries', 'trend'].includes(type);
  // Graphs measure their legend before they draw.
  window.isDrawn = () => document.querySelectorAll('.uplot canvas').length >= panels.filter(isGraph).length;
  window.report = { variables: vars, panels };
  return height;
};
