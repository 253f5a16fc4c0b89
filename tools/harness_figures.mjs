// @ts-check
// node harness_figures.mjs DIR RELEASE...
//
// Prints a JSON line for each session in DIR/sessions, with timings and the compaction trigger's measure as the
// harness's own code computes them. Each RELEASE is a directory of unpacked harness JavaScript. A figure comes from
// the first release that writes the log's format and has the code for it, and is null if there is none.
import fs from 'node:fs'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import zlib from 'node:zlib'

/**
 * @typedef {Record<string, any>} Untyped A module or a value of the harness, which ships no types.
 * @typedef {{ session: Untyped, meter: Untyped, catalog?: Untyped, stats?: Untyped }} Release
 * @typedef {{ events: Untyped[], inheritedEventCount: number }} Log
 */

const STATS = ['llmMs', 'ttftMs', 'ttftSteps', 'decodeMs', 'decodeTokens', 'toolMs', 'steps', 'turns']

/**
 * @param {string} root
 * @returns {Promise<Release>}
 */
async function loadRelease(root) {
  /** @param {string} name */
  const load = name => {
    const [file] = fs.globSync(`node_modules/{,@deepseek-ai/dsh/node_modules/}@deepseek-ai/dsh-${name}/lib/index.js`, {
      cwd: root,
    })
    return file === undefined ? undefined : import(pathToFileURL(path.resolve(root, file)).href)
  }
  const [session, meter, formats, statsPlugin] = await Promise.all(
    ['session', 'token-meter', 'session-format-catalog', 'session-stats'].map(load),
  )
  if (!session || !meter) throw new Error(`${root} is not an unpacked harness release`)
  /** @type {Release} */
  const release = { session, meter, catalog: formats?.sessionFormatCatalog }
  // The plugin exports its projection only by registering it.
  statsPlugin?.apply({ sessionProjections: { register: (/** @type {Untyped} */ stats) => (release.stats = stats) } })
  return release
}

/**
 * The log of the highest format in each session directory.
 * @param {string} store
 */
function currentLogs(store) {
  const version = (/** @type {string} */ file) => Number(/\.v(\d+)\./.exec(path.basename(file))?.[1] ?? 0)
  const files = fs.globSync('*/*/session*.{jsonl,zstd}', { cwd: store }).sort((a, b) => version(a) - version(b))
  return [...new Map(files.map(file => [path.dirname(file), path.join(store, file)])).values()]
}

/**
 * The complete lines of a log.
 * @param {string} file
 * @returns {Untyped[]}
 */
function readRows(file) {
  let rest = fs.readFileSync(file)
  const parts = file.endsWith('.zstd') ? [] : [rest]
  // Node decodes one frame at a time; flushing lets a torn one end without an error.
  const options = { info: true, finishFlush: zlib.constants.ZSTD_e_flush }
  while (file.endsWith('.zstd') && rest.length > 0) {
    const frame = /** @type {Untyped} */ (zlib.zstdDecompressSync(rest, options))
    parts.push(frame.buffer)
    rest = rest.subarray(frame.engine.bytesWritten || rest.length)
  }
  const lines = Buffer.concat(parts).toString().split('\n')
  return lines.slice(0, -1).map(line => JSON.parse(line))
}

/**
 * @param {Release} release
 * @param {Untyped} header
 * @param {Untyped[]} rows
 * @returns {Log}
 */
function decode({ session, catalog }, header, rows) {
  if (!catalog) {
    const events = rows.flatMap(row => session.decodeStorageRecord(row))
    return { events, inheritedEventCount: header.seedLength ?? 0 }
  }
  const restore = catalog.createRestore(header, { recovery: 'strict', validation: 'transformed' })
  for (const row of rows) restore.decodeRow(row)
  return restore.finish()
}

/**
 * The `sessionStats` projection after the events.
 * @param {Untyped} projection
 * @param {Untyped[]} events
 */
function sessionStats(projection, events) {
  const view = projection.wire.view(events.reduce((state, event) => projection.apply(state, event), projection.init()))
  return Object.fromEntries(STATS.map(key => [key, view[key]]))
}

/**
 * The total of `TokenMeter.measure` after the events.
 * @param {Release} release
 * @param {Untyped[]} events
 * @returns {number}
 */
function measure({ meter }, events) {
  // The constructor needs a running harness. With no `llm` service to ask, the meter prices images by its estimate.
  const fields = { states: new WeakMap(), ctx: { get: () => undefined } }
  const session = { events, seq: events.length, eventAt: (/** @type {number} */ seq) => events[seq] }
  return Object.assign(Object.create(meter.TokenMeter.prototype), fields).measure(session).totalTokens
}

/**
 * @param {string} file
 * @param {Release[]} releases
 */
function figures(file, releases) {
  const [header, ...rows] = readRows(file)
  const writers = releases.filter(release => release.session.SESSION_FORMAT_VERSION === header.version)
  if (writers.length === 0) return { session: header.id, stats: null, inherited_stats: null, measure: null }
  const { events, inheritedEventCount: cut } = decode(writers[0], header, rows)
  const projection = writers.find(release => release.stats)?.stats
  return {
    session: header.id,
    stats: projection ? sessionStats(projection, events) : null,
    inherited_stats: projection && cut > 0 ? sessionStats(projection, events.slice(0, cut)) : null,
    measure: measure(writers[0], events),
  }
}

const [directory, ...roots] = process.argv.slice(2)
if (roots.length === 0) {
  console.error('usage: node harness_figures.mjs DIR RELEASE...')
  process.exit(2)
}
const releases = await Promise.all(roots.map(loadRelease))
const sessions = currentLogs(path.join(directory, 'sessions')).map(file => figures(file, releases))
for (const session of sessions.sort((a, b) => (a.session < b.session ? -1 : 1))) console.log(JSON.stringify(session))
