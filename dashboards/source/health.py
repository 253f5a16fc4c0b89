"""Whether the exporters see everything and deliver it."""

import board
import panels
import style
from grafana_foundation_sdk.builders import stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from panels import Column, figure, marked, number, over_time
from promql import BAR, HOST, select
from style import ANY_IS_BAD


def own(name: str, where: str = "") -> str:
    return select(f"dsh_exporter_{name}", HOST, where)


def per_step(name: str, by: str, where: str = "") -> str:
    return f"sum by ({by}) (increase({own(name, where)}{BAR.within}))"


def process(name: str) -> str:
    return select(f"process_{name}", HOST)


def stats() -> list[stat.Panel]:
    def fault(title: str, about: str, expr: str) -> stat.Panel:
        return number(title, about, expr, steps=ANY_IS_BAD)

    known = f"last_over_time({own('build_info')}[$__range])"
    unscraped = f"up == 0 and on (job, instance) {known}"
    silent = f"time() - (last_over_time({own('heartbeat_timestamp_seconds')}[$__range]) > 0) > 600"
    none = f"0 * count({known})"
    start = f"{own('count_from_timestamp_seconds')}[$__range]"
    ids = f"count by (job, instance) (count by (job, instance, id) (last_over_time({own('identity_info')}[$__range])))"
    return [
        number("Exporters", "Exporters that report now.", f"count({own('build_info')})", missing="0"),
        fault(
            "Down",
            "Exporters that fail their scrapes or have stopped pushing.",
            f"count(({unscraped}) or ({silent})) or {none}",
        ),
        fault(
            "Arriving twice",
            "Exporters that reach this data source by two paths, so that sums count them twice.",
            f"count(count by (id) ({own('identity_info')}) > 1) or {none}",
        ),
        fault(
            "States lost",
            "Exporters that began again with a new state in the time range.",
            f"count(max_over_time({start}) > min_over_time({start}) or on (job, instance) {ids} > 1) or {none}",
        ),
        number("Logs followed", "Session logs in the stores.", f"sum({own('logs_followed')})"),
        fault("Unreadable logs", "The exporter's own log names each one.", f"sum({own('unreadable_logs')})"),
        fault(
            "Bars dropped",
            "Requests in the time range that are missing from session histories. Counters include them.",
            f"round(sum(increase({own('dropped_requests_total')}[$__range])))",
        ),
    ]


def exporters() -> table.Panel:
    def each(name: str, where: str = "") -> str:
        return f"sum by (instance) ({own(name, where)})"

    def flag(title: str) -> Column:
        return marked(panels.yes_or_no(title), ((None, style.BAD), (1, style.GOOD)))

    def should_be_zero(title: str) -> Column:
        return marked(figure(title), ((None, "text"), (1, style.NEAR)))

    return panels.listing(
        "Each exporter",
        "Each exporter that reports now. Hidden sessions are those beyond its limit, which have no gauges.",
        {"instance": Column("Host", panels.custom(width=240)), "version": Column("Version")},
        [
            (flag("Ready"), each("ready")),
            (flag("State writable"), each("state_writable")),
            (figure("Logs"), each("logs_followed")),
            (should_be_zero("Unreadable"), each("unreadable_logs")),
            (should_be_zero("Stores missing"), each("stores_missing")),
            (figure("Behind", "bytes", None), each("behind_bytes")),
            (figure("Active sessions"), each("active_sessions")),
            (should_be_zero("Hidden"), each("active_sessions", 'gauges="hidden"')),
            (None, f"group by (instance, version) ({own('build_info')})"),
        ],
        "No exporter reports",
        order=(3, True),
    )


def dashboard() -> model.Dashboard:
    variables = [board.any_of("host", "dsh_exporter_build_info", "instance")]
    page = board.Board("health", "Exporter health", "Do the exporters see and deliver all?", "6h", "1m", variables)
    page.line(3, *stats(), widths=[3, 3, 4, 3, 4, 4, 3])
    page.line(5, exporters())

    def by_host(title: str, about: str, unit: str, expr: str) -> timeseries.Panel:
        return panels.lines(title, about, unit, over_time(f"sum by (instance) ({expr})", "{{instance}}"))

    def events(title: str, about: str, missing: str, *series: tuple[str, str]) -> timeseries.Panel:
        queries = [over_time(f"{expr} > 0", legend) for expr, legend in series]
        return panels.bars(title, about, style.COUNT, *queries, missing=missing).decimals(0)

    page.section("Reading")
    page.line(
        7,
        by_host("Read", "Bytes read from logs.", "Bps", f"rate({own('read_bytes_total')}[5m])"),
        by_host("Behind", "Bytes of logs that wait to be read.", "bytes", own("behind_bytes")).axis_soft_max(1024),
        events(
            "Skipped events",
            "Events that could not be used, or only in part. The exporter's own log names the file and the line.",
            "None",
            (per_step("skipped_events_total", "cause"), "{{cause}}"),
        ),
        events(
            "Limits and faults",
            "Bars that no scrape carried, additions that went to the label value `other`, failed file watches, "
            "and batches from the harness plugin that were refused.",
            "None",
            (per_step("dropped_requests_total", "job"), "bars dropped"),
            (per_step("label_overflows_total", "label"), "{{label}} over its cap"),
            (per_step("watch_failures_total", "job"), "watch failures"),
            (per_step("ingest_batches_total", "outcome", 'outcome!~"accepted|gap"'), "batches: {{outcome}}"),
        ),
    )
    page.section("Pushing")
    backlog = over_time(f"sum by (destination) ({own('push_backlog_bytes')})", "{{destination}}")
    page.line(
        7,
        events(
            "Sent",
            "What each destination has accepted.",
            "Nothing is pushed",
            (per_step("push_sent_total", "destination, signal"), "{{destination}} {{signal}}"),
        ),
        panels.lines(
            "Backlog", "What waits to be pushed.", "bytes", backlog, missing="Nothing is pushed"
        ).axis_soft_max(1024),
        events(
            "Failed and dropped",
            "Failed attempts are retried where the protocol allows it. What is dropped is lost to that destination.",
            "None",
            (per_step("push_failures_total", "destination, signal"), "{{destination}} {{signal}} failed"),
            (per_step("push_dropped_total", "destination, cause"), "{{destination}} dropped: {{cause}}"),
        ),
    )
    ours = f"and on (job, instance) {own('build_info')}"
    scraped = "Only scraped exporters on Linux report it."
    page.section("Resources")
    page.line(
        7,
        by_host(
            "CPU", f"Share of one core. {scraped}", style.SHARE, f"rate({process('cpu_seconds_total')}[5m]) {ours}"
        ),
        by_host("Memory", f"Resident memory. {scraped}", "bytes", f"{process('resident_memory_bytes')} {ours}"),
        by_host(
            "Samples per scrape",
            "It grows with active sessions and their recent requests. Only for scraped exporters.",
            "short",
            f"{select('scrape_samples_scraped', HOST)} {ours}",
        ),
    )
    return page.build()
