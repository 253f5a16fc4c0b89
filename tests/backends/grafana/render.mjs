// Runs dashboards on a Prometheus API with Grafana's own libraries, and prints what each panel shows as JSON.
// Standard input is a list of jobs:
//   { dashboard: FILE, prometheus: URL, variables?: {NAME: VALUE}, from?, to?, type?, picture?: PNG, width? }
// Times are milliseconds or like now-6h. `type` keeps only panels of that type. Only a job with a picture is drawn.
import fs from 'node:fs';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import { build } from 'esbuild';
import { chromium } from 'playwright-core';

const PATIENCE = 180_000;

async function bundle() {
  const { outputFiles } = await build({
    absWorkingDir: import.meta.dirname,
    entryPoints: ['app.js'],
    outdir: 'unwritten',
    write: false,
    bundle: true,
    logLevel: 'error',
    alias: { '@grafana/runtime': './runtime.js' },
    external: ['monaco-editor'],
    define: { 'process.env.NODE_ENV': '"production"', global: 'window' },
    banner: { js: 'var process = { env: {} };' },
  });
  return Object.fromEntries(outputFiles.map((file) => [path.extname(file.path), file.text]));
}

async function callApi(server, endpoint, params) {
  const [url, body] = [`${server}/api/v1/${endpoint}`, new URLSearchParams(params)];
  const reply = await (endpoint.startsWith('label/') ? fetch(`${url}?${body}`) : fetch(url, { method: 'POST', body }));
  return reply.json();
}

const jobs = await json(process.stdin);
const files = await bundle();
const onPath = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, 'chromium'));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? onPath.find(fs.existsSync) ?? 'chromium',
  args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'],
});
try {
  // The page is offline. Its queries go through Node.
  const page = await browser.newPage({ offline: true, locale: 'en-US' });
  page.setDefaultTimeout(PATIENCE);
  const crashes = [];
  page.on('pageerror', (error) => crashes.push(error.stack));
  let server;
  await page.exposeFunction('api', (endpoint, params) => callApi(server, endpoint, params));
  await page.goto(new URL('index.html', import.meta.url).href);
  await page.addStyleTag({ content: files['.css'] });
  await page.addScriptTag({ content: files['.js'] });
  if (crashes.length) throw new Error(crashes.join('\n'));

  const reports = [];
  for (const { width = 1600, ...job } of jobs) {
    server = job.prometheus;
    const given = [fs.readFileSync(job.dashboard, 'utf8'), { ...job, width }];
    const height = await page.evaluate(([text, job]) => globalThis.run(JSON.parse(text), job), given);
    if (job.picture) {
      // Tables paint only inside the viewport.
      await page.setViewportSize({ width, height });
      await page.waitForFunction(() => globalThis.isDrawn());
      await page.waitForTimeout(500);
      await page.screenshot({ path: job.picture });
    }
    if (crashes.length) throw new Error(crashes.join('\n'));
    reports.push(JSON.parse(await page.evaluate(() => JSON.stringify(globalThis.report))));
  }
  console.log(JSON.stringify(reports));
} finally {
  await browser.close();
}
