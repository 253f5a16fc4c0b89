// Dashboard variables, as a Grafana server resolves and interpolates them.
import * as G from '@grafana/data';

export async function ask(endpoint, params) {
  const reply = await window.api(endpoint, params);
  if (reply.status !== 'success') throw new Error(`${reply.error}: ${params.query ?? params['match[]']}`);
  return reply.data;
}

export const constants = (values) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [name, { values: [String(value)] }]));

const REFERENCE = /\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:\.([^:}]+))?(?::(\w+))?\})/g;

/** For titles, names and links. `scoped` holds the field and row, where there is one. */
export const interpolate = (text, vars, scoped) =>
  text.replace(REFERENCE, (reference, bare, braced, path, format) => {
    const name = bare ?? braced;
    const { field, rowIndex } = scoped?.__dataContext?.value ?? {};
    let values = vars[name]?.values;
    if (field && name === '__field' && path.startsWith('labels.')) values = [field.labels?.[path.slice(7)] ?? ''];
    if (field && name === '__value' && path === 'raw') values = [String(field.values[rowIndex])];
    if (!values) return reference;
    if (format === 'text') return vars[name].text ?? values.join(' + ');
    if (format === 'queryparam') return values.map((value) => `var-${name}=${encodeURIComponent(value)}`).join('&');
    return format === 'percentencode' ? encodeURIComponent(values.join(',')) : values.join(' + ');
  });

/** For PromQL, where an unknown variable is an error. */
export const interpolateQuery = (text, vars) =>
  text.replace(REFERENCE, (reference, bare, braced) => {
    const variable = vars[bare ?? braced];
    if (!variable) throw new Error(`unknown variable ${reference}`);
    if (variable.all) return variable.all;
    const escaped = variable.values.map((value) => (variable.multi ? G.escapeRegex(value) : value));
    const parts = escaped.map((value) => JSON.stringify(value).slice(1, -1));
    return parts.length > 1 ? `(${parts.join('|')})` : (parts[0] ?? '');
  });

async function choices(variable, vars, { from, to }) {
  if (variable.type === 'custom') return variable.options.map((option) => option.value);
  if (variable.type !== 'query') return [variable.query ?? ''];
  const query = interpolateQuery(variable.query, vars);
  const [, selector, label] = query.match(/^label_values\((.+),\s*(\w+)\)$/) ?? [];
  if (label) return ask(`label/${label}/values`, { 'match[]': selector, start: from / 1000, end: to / 1000 });
  const { result } = await ask('query', { query: query.match(/^query_result\((.+)\)$/)[1], time: to / 1000 });
  const labels = (metric) => Object.entries(metric).map(([name, value]) => `${name}="${value}"`);
  return result.map(({ metric }) => `{${labels(metric).join(', ')}}`.match(G.stringToJsRegex(variable.regex))[1]);
}

export async function resolve(dashboard, given, range) {
  const { from, to } = range;
  const vars = constants({
    __range: `${Math.round((to - from) / 1000)}s`,
    __from: +from,
    __to: +to,
    __url_time_range: `from=${+from}&to=${+to}`,
  });
  for (const variable of dashboard.templating.list) {
    const options = await choices(variable, vars, range);
    const value = given[variable.name] ?? variable.current?.value ?? options[0] ?? '';
    const isAll = value === '$__all';
    vars[variable.name] = {
      options,
      values: [value],
      text: isAll ? 'All' : variable.options?.find((option) => option.value === value)?.text,
      multi: variable.multi,
      all: isAll && variable.allValue,
    };
  }
  const unknown = Object.keys(given).find((name) => !vars[name]);
  if (unknown) throw new Error(`the dashboard has no variable ${unknown}`);
  return vars;
}
