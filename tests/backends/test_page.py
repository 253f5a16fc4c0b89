"""The built-in page, in Chromium."""

import json
import re
import shutil
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright
from support import ROOT, Lab
from support.sessions import Session

CATEGORIES = ["system", "tool_schemas", "user", "injected", "assistant", "tool_results"]
CUTS = {"compaction", "prune", "rewrite"}
MARKUP = "<img src=x onerror=document.title='owned'>\"'&amp;"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        # Stands for a name that somebody else has pointed at this machine.
        yield playwright.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP *.test 127.0.0.1"])


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if a script does, or if anything is loaded from another origin."""
    pages, faults = [], []

    def open_page(url, **options):
        page = browser.new_page(**{"viewport": {"width": 1300, "height": 1000}, "locale": "en-GB", **options})
        page.set_default_timeout(60_000)
        origin = re.match(r"http://[^/]+/", url)[0]
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda line: re.search("Error: (?!Failed to fetch)|Policy|Trusted", line.text) and faults.append(line.text),
        )
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        pages.append(page)
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """An exporter on recordings of the real harness, with what `scan` says of them."""
    with Lab(tmp_path_factory.mktemp("page")) as lab:
        for scenario in ["compaction", "subagent", "todo"]:
            shutil.copytree(ROOT / "tests/recordings/v4" / scenario / "sessions", lab.store, dirs_exist_ok=True)
        exporter = lab.exporter()
        exporter.sessions = lab.scan()
        exporter.long = max(exporter.sessions, key=lambda session: session["requests"])
        exporter.requests = [row for row in lab.scan("--requests") if row["session"] == exporter.long["session"]]
        exporter.address_of_long = f"{exporter.url}/session/{exporter.long['session']}"
        yield exporter


def drawn_bars(page):
    """Each bar's middle in pixels and its tokens by part, measured on the chart against its own axis."""
    lines = page.locator(".grid line").evaluate_all("lines => lines.map(line => +line.getAttribute('y1'))")
    paths = dict(
        page.locator(".stacks path").evaluate_all("all => all.map(p => [p.classList[0], p.getAttribute('d')])")
    )
    label = page.locator(".grid text").nth(1).text_content()
    per_pixel = float(label.rstrip("k")) * (1000 if label.endswith("k") else 1) / (lines[0] - lines[1])
    bars = {}
    for part in [*CATEGORIES, "gap"]:
        for box in re.findall(r"M([\d.]+) ([\d.]+)V([\d.]+)H([\d.]+)", paths[part]):
            left, bottom, top, right = map(float, box)
            below = bars.setdefault((left + right) / 2, {})
            assert round((lines[0] - bottom) * per_pixel) == sum(below.values())
            below[part] = round((bottom - top) * per_pixel)
    return sorted(bars.items())


def parts_of(row, context="measured", gap="gap"):
    return {part: tokens for part, tokens in {**row[context], "gap": row[gap] or 0}.items() if tokens > 0}


def listed_tokens(page):
    if page.locator("#messages .more").count():
        page.locator("#messages .more").click()
    return sum(int(text.replace(",", "")) for text in column(page, "tokens").all_inner_texts())


def expect_bars(page, count):
    expect(page.locator(".stacks")).to_be_attached()
    page.wait_for_function(
        "count => new Set([...document.querySelectorAll('.stacks path:not(.threshold)')]"
        ".flatMap(path => path.getAttribute('d').match(/M[\\d.]+/g) ?? [])).size === count",
        arg=count,
    )


def place_of(page, index):
    return {"x": drawn_bars(page)[index][0], "y": 200}


def column(page, name):
    return page.locator(f"td[data-column={name}]")


def test_bars_and_cuts_are_those_of_scan_by_request_and_by_turn(recorded, visit):
    page, rows = visit(recorded.address_of_long), recorded.requests
    expect_bars(page, len(rows))
    assert [bar for _, bar in drawn_bars(page)] == [parts_of(row) for row in rows]

    def marked():
        return {int(mark.get_attribute("data-bar")) for mark in page.locator(".marks g:not(.model_switch)").all()}

    cut = [row for row in rows if CUTS & set(row["events"])]
    assert marked() == {row["request"] for row in cut} != set()
    expect(page.locator(".marks")).to_contain_text("✂")

    page.get_by_role("button", name="By turn").click()
    last_of_turn = {row["turn"]: row for row in rows}
    expect_bars(page, len(last_of_turn))
    assert [bar for _, bar in drawn_bars(page)] == [parts_of(row) for row in last_of_turn.values()]
    assert marked() == {row["turn"] for row in cut}
    page.locator(".chart").click(position=place_of(page, 1))
    expect(page).to_have_url(f"{recorded.address_of_long}/{last_of_turn[2]['request']}?by=turn")


def test_hover_sums_up_and_a_click_pins_what_the_model_saw(recorded, visit):
    page = visit(recorded.address_of_long)
    expect_bars(page, len(recorded.requests))
    row = next(row for row in recorded.requests if "compaction" in row["events"])
    number, usage = row["request"], row["usage"]
    prompt = usage["input"] + usage["cache_read"] + usage["cache_write"]

    page.locator(".chart").hover(position=place_of(page, number - 1))
    expect(page.get_by_role("tooltip")).to_contain_text(f"Request {number}")
    expect(page.get_by_role("tooltip")).to_contain_text("compaction −")
    expect(page.locator(".tip [data-part=provider] td")).to_have_text(f"{prompt / 1000:#.3g}k")

    page.locator(".chart").click(position=place_of(page, number - 1))
    expect(page).to_have_url(f"{recorded.address_of_long}/{number}")
    for _ in ["after the click", "from the address alone"]:
        expect(page.locator("#messages h2")).to_have_text(f"Messages the model saw at request {number}")
        for part, tokens in {**parts_of(row), **usage, "provider": prompt}.items():
            expect(page.locator(f"#request [data-part={part}] td").first).to_have_text(f"{tokens:,}")
        page.reload()

    expect(page.locator("#messages")).to_contain_text("checkpoint")
    assert listed_tokens(page) == sum(row["measured"].values()) - row["measured"]["tool_schemas"]
    page.get_by_role("button", name="Changes").click()
    expect(page.locator("#messages .removed").first).to_contain_text("removed by")


def test_the_switch_shows_the_harnesss_estimate_and_stays_in_the_address(recorded, visit):
    page, rows = visit(f"{recorded.address_of_long}/3"), recorded.requests
    expect_bars(page, len(rows))
    expect(page.locator("main")).not_to_contain_text("estimate", ignore_case=True)
    page.locator("#tokens").get_by_role("button", name="Estimate").click()
    expect(page).to_have_url(f"{recorded.address_of_long}/3?tokens=estimate")
    for _ in ["after the click", "from the address alone"]:
        expect(page.locator("#history")).to_contain_text("Not in the estimate")
        expect(page.locator("#messages h2")).to_contain_text("request 3")
        expect_bars(page, len(rows))
        assert [bar for _, bar in drawn_bars(page)] == [parts_of(row, "context", "estimate_gap") for row in rows]
        assert listed_tokens(page) == sum(rows[2]["context"].values()) - rows[2]["context"]["tool_schemas"]
        page.reload()

    page.get_by_role("link", name="Sessions").click()
    expect(page).to_have_url(f"{recorded.url}/?tokens=estimate")
    expect(column(page, "estimate")).to_have_count(len(recorded.sessions))
    expect(page.locator("#sessions a").first).to_have_attribute("href", re.compile(r"\?tokens=estimate$"))
    page.locator("#tokens").get_by_role("button", name="Measured").click()
    expect(page).to_have_url(f"{recorded.url}/")
    expect(column(page, "measured")).to_have_count(len(recorded.sessions))


def test_costs_are_in_the_display_currency_and_a_list_price_is_marked(lab, visit):
    Session(lab.store).request(2, provider="reseller").request(model="home-made")
    config = lab.path("config.toml")
    config.write_text('currency = { symbol = "¥", per_usd = 7000 }')
    (session,), first = lab.scan(), lab.scan("--requests")[0]

    page = visit(f"{lab.exporter('--config', config).url}/")
    expect(column(page, "cost")).to_have_text(f"≈¥{session['list_cost_usd'] * 7000:.2f}+")
    page.goto(f"{page.url}session/{session['session']}/1")
    expect(page.locator(".tiles")).to_contain_text("at list price · 1.01k tokens have no price")
    expect(page.locator("#request .facts")).to_contain_text(f"≈¥{first['list_cost_usd'] * 7000:.4f}")


def test_keys_pin_and_zoom_and_a_drag_zooms(recorded, visit):
    page, address, count = visit(recorded.address_of_long), recorded.address_of_long, len(recorded.requests)
    expect_bars(page, count)
    page.get_by_role("button", name="By turn").focus()
    page.keyboard.press("Tab")
    for key, pinned in [("ArrowLeft", count - 1), ("Home", 1), ("ArrowRight", 2), ("PageDown", 12)]:
        page.keyboard.press(key)
        expect(page).to_have_url(f"{address}/{pinned}")
        expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", f"Request {pinned}")
    page.keyboard.press("+")
    expect_bars(page, (count + 1) // 2)
    page.get_by_role("button", name="Show all").click()
    expect_bars(page, count)
    page.drag_and_drop(".chart", ".chart", source_position=place_of(page, 4), target_position=place_of(page, 13))
    expect_bars(page, 10)
    assert [bar for _, bar in drawn_bars(page)] == [parts_of(row) for row in recorded.requests[4:14]]
    page.keyboard.press("Escape")
    expect(page).to_have_url(address)
    expect(page.locator("#messages h2")).to_have_text("Messages the model sees now")


def test_the_list_nests_sorts_and_filters(recorded, visit):
    page, sessions = visit(f"{recorded.url}/"), recorded.sessions
    expect(column(page, "session")).to_have_count(len(sessions))
    order = [link.get_attribute("data-key") for link in page.locator("#sessions a").all()]
    children = {session["session"]: session["parent"] for session in sessions if session["kind"] == "subagent"}
    depths = [int(row.get_attribute("data-depth")) for row in page.locator("#sessions tbody tr").all()]
    assert len(children) == 4
    for child, parent in children.items():
        at = order.index(child)
        assert parent == next(order[above] for above in reversed(range(at)) if depths[above] < depths[at])

    page.get_by_role("button", name="Requests").click()
    expect(column(page, "requests").first).to_have_text(str(recorded.long["requests"]))
    page.get_by_role("button", name="Requests").press("Enter")
    expect(column(page, "requests").last).to_have_text(str(recorded.long["requests"]))

    with_todos = next(session for session in sessions if session["todos"])
    page.keyboard.press("/")
    page.keyboard.type(with_todos["session"][8:16])
    expect(column(page, "session")).to_have_count(1)
    page.locator("#sessions a").click()
    expect(page.locator("#todos")).to_contain_text(f"completed {with_todos['todos']['completed']}")
    expect(page.locator("#schemas .name")).to_have_text([tool["name"] for tool in with_todos["largest_tools"]])
    page.go_back()
    expect(column(page, "session")).to_have_count(1)


def test_it_follows_the_browsers_language_and_colours_and_fits_a_phone(recorded, visit):
    seen = {}
    for locale, scheme, heading in [("zh-CN", "dark", "历史"), ("de-DE", "light", "History")]:
        page = visit(
            recorded.address_of_long, locale=locale, color_scheme=scheme, viewport={"width": 380, "height": 800}
        )
        expect(page.locator("#history h2")).to_have_text(heading)
        expect(column(page, "role").first).to_be_visible()
        titles = " ".join(page.locator("h2, dt, th, button").all_inner_texts())
        assert (set(re.findall("[a-z]{3,}", titles.lower())) <= {"token"}) == (locale == "zh-CN")
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        seen[scheme] = page.evaluate("getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/)[0]")
    assert int(seen["dark"]) < 40 and int(seen["light"]) > 220


def test_the_list_and_the_session_update_live_and_keep_the_pin(lab, visit):
    lab.store.mkdir()
    exporter = lab.exporter()
    page = visit(f"{exporter.url}/")
    expect(page.locator(".empty")).to_contain_text("No sessions yet")
    session = Session(lab.store).request(3)
    expect(column(page, "requests")).to_have_text("3")
    page.locator("#sessions a").click()
    expect_bars(page, 3)
    page.get_by_role("button", name="Previous request").click()

    session.request(2, model="deepseek-v4-pro")
    snapshot = {"status": "active", "work": [{"status": "executing"}, {"status": "failed"}]}
    session.event("graph/change", {"graphId": "g", "revision": 7, "snapshot": snapshot})
    expect_bars(page, 5)
    assert [bar for _, bar in drawn_bars(page)] == [parts_of(row) for row in lab.scan("--requests")]
    expect(page.locator("#events li")).to_contain_text(["deepseek-v4-flash → deepseek-v4-pro"])
    expect(page.locator("#graph")).to_contain_text("executing 1")
    expect(page.locator("#request h2")).to_have_text("Request 2")
    expect(page.get_by_role("button", name="Previous request")).to_be_focused()

    session.path.unlink()
    expect(page.get_by_text("only its summary is shown")).to_be_visible()
    expect(page.locator("#history")).to_be_hidden()
    expect(page.locator("#graph")).to_be_visible()

    exporter.stop()
    expect(page.get_by_role("status")).to_contain_text("does not answer")


def test_markup_and_escapes_in_names_stay_text(lab, visit):
    nasty, shown = f"{MARKUP}\x1b[2J\u202e", f"{MARKUP}\ufffd[2J\ufffd"
    session = Session(lab.store)
    header, rest = session.path.read_text().split("\n", 1)
    header = {**json.loads(header), "id": f"a/b?#%{nasty}", "cwd": f"/srv/{nasty}", "parentSession": nasty}
    session.path.write_text(f"{json.dumps(header)}\n{rest}")
    session.request().request(model=nasty)
    session.event("request/header", {"header": {"config": {"model": nasty}, "tools": [{"name": nasty}]}})
    content = [{"type": "text", "text": "<b>secret words</b>"}]
    session.event("user/message", {"content": content, "source": {"kind": nasty, "form": nasty}}, surfaceOp="append")
    session.event("tool/call", {"callId": "c", "name": nasty})
    result = {"content": content, "source": {"kind": "tool", "callId": "c"}}
    session.event("tool/result", {"message": result}, surfaceOp="append")

    page = visit(f"{lab.exporter().url}/")
    for name in ["session", "project", "model"]:
        expect(column(page, name)).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    page.locator("#sessions a").click()
    page.reload()
    expect(column(page, "source")).to_contain_text([shown, shown])
    for place in ["#schemas", "#events", "#request", ".title .about", "#messages td .tags >> nth=1"]:
        expect(page.locator(place)).to_contain_text(shown)
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0 and page.title() != "owned"
    assert "secret words" not in page.content()


@pytest.fixture
def proxy(recorded):
    """Another site on this machine, which also passes `/tools/dsh/` on to the exporter."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            kind, body = "text/html", b"<p>Another site"
            if self.path.startswith("/tools/dsh/"):
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(recorded.url + self.path.removeprefix("/tools/dsh")) as reply:
                    kind, body = reply.headers["Content-Type"], reply.read()
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_works_under_a_proxys_prefix(recorded, proxy, visit):
    page = visit(f"{proxy}/tools/dsh/session/{recorded.long['session']}/3")
    expect(page.locator("#messages h2")).to_contain_text("request 3")
    page.get_by_role("link", name="Sessions").click()
    expect(page).to_have_url(f"{proxy}/tools/dsh/")
    expect(column(page, "session")).to_have_count(len(recorded.sessions))
    expect(page.get_by_role("link", name="Metrics")).to_have_attribute("href", f"{proxy}/tools/dsh/metrics")


def test_a_foreign_page_cannot_read_it(recorded, proxy, browser):
    with browser.new_page() as page:
        page.goto(proxy)
        read = "url => fetch(url).then(reply => reply.text(), () => 'refused')"
        for path in ["/api/sessions", "/metrics"]:
            assert page.evaluate(read, recorded.url + path) == "refused"

        rebound = recorded.url.replace("127.0.0.1", "rebound.test")
        for path in ["/", "/api/sessions", "/metrics"]:
            assert page.goto(rebound + path).status == 403


def test_it_is_off_beyond_loopback_unless_asked_for(lab):
    everywhere = ["--web.listen-address", "0.0.0.0:0"]
    exporter = lab.exporter(*everywhere)
    assert "<a href=metrics>" in exporter.get("/")
    with pytest.raises(AssertionError, match="404"):
        exporter.get("/api/sessions")
    exporter.stop()
    assert "main.js" in lab.exporter(*everywhere, "--web.page").get("/")
