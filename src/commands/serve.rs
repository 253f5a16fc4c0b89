//! `serve`: follow the stores and serve their metrics.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;

use super::options::{Input, StateFolder};
use super::{backfill, demo, ingest, page, push, time};
use crate::backfill::Sink;
use crate::http::metrics as routes;
use crate::http::server::Server;
use crate::metrics::Health;
use crate::model::Millis;
use crate::push::delivery::Delivery;
use crate::report::format::plural;
use crate::serve::{Books, Follower};
use crate::tail::Store;
use crate::{lock, now, storage as state};

/// Counters are shown once they have caught up. Clients wait this long for that, so most restarts leave no gap in them.
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(id = "serve-options")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    state: StateFolder,

    /// Where a new state starts counting: now, all, a date or time (in UTC unless it has an offset), or an age such
    /// as 7d. The state keeps it
    ///
    /// [default: now; all for a demo that is not pushed]
    #[arg(long, env = "DSH_EXPORTER_COUNT_FROM", value_name = "TIME", value_parser = count_from)]
    count_from: Option<CountFrom>,

    /// Where to listen. Can be repeated; `:9465` listens on all interfaces
    #[arg(long = "web.listen-address", env = "DSH_EXPORTER_WEB_LISTEN_ADDRESS", value_name = "ADDR")]
    #[arg(default_value = "127.0.0.1:9465", value_delimiter = ',')]
    listen: Vec<String>,

    /// A file that turns on TLS or basic authentication, in the format of the Prometheus exporters
    #[arg(long = "web.config.file", env = "DSH_EXPORTER_WEB_CONFIG_FILE", value_name = "FILE")]
    web_config: Option<PathBuf>,

    /// Use no file notifications, and find changes by polling alone
    #[arg(long, env = "DSH_EXPORTER_NO_WATCH", value_parser = clap::builder::BoolishValueParser::new())]
    no_watch: bool,

    #[command(flatten)]
    page: page::Arguments,

    #[command(flatten)]
    push: push::Arguments,

    #[command(flatten)]
    pace: push::ServeArguments,

    #[command(flatten)]
    ingest: ingest::Arguments,

    #[command(flatten)]
    pub demo: demo::Arguments,
}

/// `None` is the moment at which the state is made.
#[derive(Clone, Copy)]
struct CountFrom(Option<Millis>);

fn count_from(text: &str) -> Result<CountFrom, String> {
    (!text.trim().eq_ignore_ascii_case("now")).then(|| time::parse(text)).transpose().map(CountFrom)
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let config = Arc::new(arguments.input.config()?);
    let plan = arguments.push.config(arguments.pace.interval, arguments.demo.is_on)?;
    let mut server =
        Server::bind(&arguments.listen, arguments.web_config.as_deref()).map_err(|error| anyhow!("{error}"))?;
    let terminated = runtime.block_on(async { termination() })?;
    let demo = arguments.demo.play()?;
    let (stores, folder, default_start) = match &demo {
        Some(demo) => (vec![Store::new(&demo.store())?], demo.state(), plan.endpoints.is_empty().then_some(0)),
        None if arguments.ingest.is_on() => (arguments.input.named_stores(&config), arguments.state.path()?, None),
        None => (arguments.input.stores(&config)?, arguments.state.path()?, None),
    };
    let count_from = arguments.count_from.map_or(default_start, |CountFrom(time)| time);
    let in_state = |problem| state::Error { folder: folder.clone(), problem };

    let (packer, clients) = plan.clone().into_clients(&state::id(&folder).map_err(in_state)?)?;
    let mut books = Books::open(&folder, count_from, config.clone()).map_err(in_state)?;
    let (board, urls) = (books.board().clone(), server.urls());
    announce_start(&urls, &stores, count_from, books.meta().count_from);
    let desk = books.attach_outbox(packer.clone(), arguments.pace.backlog_limit);
    let delivery = Delivery::start(clients, &packer, &desk)?;
    if let Some(demo) = &demo {
        tracing::info!("scan and show read the demo with --store {}", demo.store().display());
    }
    if demo.is_some() && !packer.lanes.is_empty() {
        let (packer, clients) = plan.into_clients(&packer.identity.instance)?;
        backfill::send_demo_past(
            stores[0].clone(),
            config.clone(),
            Sink::new(packer, clients, None)?,
            books.meta().count_from,
        );
    }
    let page = arguments.page.router(&server, stores.clone(), config.clone(), board.clone());
    let (follower, feed) = Follower::new(stores, !arguments.no_watch, books, config.clone()).map_err(in_state)?;
    let ingest = arguments.ingest.router(&mut server, config, feed.clone())?;
    let router =
        arguments.page.hosts(&server).restrict_browsers(routes::router(board.clone())).merge(page).merge(ingest);

    let (ended, has_ended) = tokio::sync::oneshot::channel::<()>();
    let (ready, is_ready) = std::sync::mpsc::channel::<()>();
    let following = std::thread::Builder::new().name("follower".into()).spawn(move || {
        // However this thread ends, the server must not go on showing figures that stand still.
        let _ended = ended;
        follower.run(|health| {
            announce_ready(health, lock(&board).sessions(now()).len(), &urls[0]);
            drop(ready);
        })
    })?;
    let _ = is_ready.recv_timeout(FIRST_ANSWER_WITHIN);
    runtime.block_on(server.run(router, async {
        tokio::select! {
            () = terminated => {}
            _ = has_ended => {}
        }
    }));
    feed.stop();
    following.join().map_err(|_| anyhow!("following the stores failed"))?.map_err(in_state)?;
    delivery.finish();
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// Catches the signals to stop from now on, and ends when one comes.
#[cfg(unix)]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

fn announce_start(urls: &[String], stores: &[Store], asked_start: Option<Millis>, count_from: Millis) {
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(
        "dsh-exporter {version} follows {} and listens on {}",
        plural(stores.len(), "store"),
        urls.join(", ")
    );
    let start = match Timestamp::from_millisecond(count_from) {
        Ok(time) if count_from > 0 => format!("since {time:.0}"),
        _ => "of all time".into(),
    };
    let overruled = asked_start.is_some_and(|asked| asked != count_from);
    tracing::info!(
        "counting events {start}{}",
        if overruled { "; --count-from applies only to a new state" } else { "" }
    );
}

fn announce_ready(health: &Health, active: usize, url: &str) {
    tracing::info!("ready: found {}, {active} of them active", plural(health.logs, "session log"));
    let unreadable: usize = health.unreadable.iter().sum();
    if unreadable > 0 {
        tracing::warn!("{} cannot be read; see the errors above", plural(unreadable, "path"));
    } else if health.missing_stores > 0 {
        tracing::warn!(
            "waiting for {} to appear; --store names another, --demo plays a made-up one",
            plural(health.missing_stores, "store")
        );
    }
    tracing::info!("next: open {url}/ in a browser, or point Prometheus at {url}/metrics");
}
