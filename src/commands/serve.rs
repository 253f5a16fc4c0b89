//! `serve`: follow the stores and serve their metrics.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;

use super::options::{InputOptions, StateFolder};
use super::reload::{Reloader, announce_stores};
use super::{backfill, demo, ingest, page, push, signals, time};
use crate::http::metrics;
use crate::http::page::{Page, Sources};
use crate::http::server::Server;
use crate::lock;
use crate::metrics::Registry;
use crate::model::{Clock, Millis};
use crate::report::format::plural;
use crate::serve::{Aggregator, AggregatorOptions, Follower};
use crate::state::{self, state_id};
use crate::tail::Store;

/// Counters are shown once they have caught up. Clients wait this long for that, so most restarts leave no gap in them.
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(id = "serve-options")]
pub struct Arguments {
    #[command(flatten)]
    pub input: InputOptions,

    #[command(flatten)]
    pub state: StateFolder,

    /// Where a new state starts counting: now, all, a date or time (in UTC unless it has an offset), or an age such
    /// as 7d. The state keeps it
    ///
    /// [default: now; all for a demo that is not pushed]
    #[arg(long, env = "DSH_EXPORTER_COUNT_FROM", value_name = "TIME", value_parser = count_from)]
    count_from: Option<CountFrom>,

    /// Where to listen. Can be repeated; `:9465` listens on all interfaces
    #[arg(long = "web.listen-address", env = "DSH_EXPORTER_WEB_LISTEN_ADDRESS", value_name = "ADDR")]
    #[arg(default_value = "127.0.0.1:9465", value_delimiter = ',')]
    pub listen: Vec<String>,

    /// A file that turns on TLS or basic authentication, in the format of the Prometheus exporters
    #[arg(long = "web.config.file", env = "DSH_EXPORTER_WEB_CONFIG_FILE", value_name = "FILE")]
    pub web_config: Option<PathBuf>,

    /// The longest interval at which any scraper comes. A new series' first sample and each request's samples are shown
    /// for a little longer than this
    #[arg(long = "web.scrape-interval", env = "DSH_EXPORTER_WEB_SCRAPE_INTERVAL", value_name = "DURATION")]
    #[arg(default_value = "60s", value_parser = push::durations::parse)]
    scrape_interval: Duration,

    /// Use no file notifications, and find changes by polling alone
    #[arg(long, env = "DSH_EXPORTER_NO_WATCH", value_parser = clap::builder::BoolishValueParser::new())]
    no_watch: bool,

    #[command(flatten)]
    page: page::Arguments,

    #[command(flatten)]
    pub push: push::Arguments,

    #[command(flatten)]
    pub push_schedule: push::ServeArguments,

    #[command(flatten)]
    pub ingest: ingest::Arguments,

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
    let hangups = runtime.block_on(async { signals::hangups() })?;
    let config = if arguments.demo.is_on { arguments.input.named_config()? } else { arguments.input.config()? };
    let push = arguments.push.config(arguments.push_schedule.interval, arguments.demo.is_on)?;
    let mut server =
        Server::bind(&arguments.listen, arguments.web_config.as_deref()).map_err(|error| anyhow!("{error}"))?;
    let terminated = runtime.block_on(async { signals::termination() })?;
    let demo = arguments.demo.play()?;
    let (stores, folder) = match &demo {
        Some(demo) => (vec![Store::new(&demo.store())?], demo.state()),
        None => (arguments.ingest.stores(&arguments.input, &config)?, arguments.state.path()?),
    };
    // A demo that is pushed gets its past by a backfill.
    let default_start = (demo.is_some() && push.endpoints.is_empty()).then_some(0);
    let asked_start = arguments.count_from.map_or(default_start, |CountFrom(time)| time);
    let in_folder = |error: state::Error| error.in_folder(&folder);

    let state_id = state_id(&folder).map_err(in_folder)?;
    let (encoder, clients) = push.clone().into_clients(&state_id)?;
    let options = AggregatorOptions {
        state_folder: folder.clone(),
        count_from: asked_start,
        encoder,
        scrape_interval: arguments.scrape_interval,
        backlog_limit: arguments.push_schedule.backlog_limit,
        config: config.clone(),
        clock: Clock::System,
    };
    let aggregator = Aggregator::open(options).map_err(in_folder)?;
    let count_from = aggregator.count_from();
    let urls = server.urls();
    announce_start(&urls, &stores, asked_start, count_from);
    let mut follower = Follower::new(stores.clone(), !arguments.no_watch, aggregator).map_err(in_folder)?;
    clients.into_iter().try_for_each(|client| follower.start_pushing(client))?;
    if let Some(demo) = &demo {
        tracing::info!("scan and show read the demo with --store {}", demo.store().display());
        backfill::send_demo_past(stores[0].clone(), config.clone(), push.into_clients(&state_id)?, &demo.state());
    }

    let registry = follower.registry().clone();
    let inbox = follower.inbox().clone();
    let sources = Sources { stores, config: config.clone(), registry: registry.clone(), clock: Clock::System };
    let page = Page::new(sources.clone());
    let page_routes = arguments.page.router(&server, &page);
    let gateway = arguments.ingest.start(&mut server, config, inbox.clone())?;
    let gateway_routes = gateway.as_ref().map(|gateway| gateway.router()).unwrap_or_default();
    let metrics = arguments.page.hosts(&server).restrict_browsers(metrics::router(registry.clone(), Clock::System));
    let reloader = Reloader {
        input: arguments.input,
        ingest: arguments.ingest,
        is_demo: demo.is_some(),
        inbox: inbox.clone(),
        gateway,
        page,
        sources,
    };
    std::thread::Builder::new().name("reload".into()).spawn(move || hangups.iter().for_each(|()| reloader.reload()))?;

    let (ended, has_ended) = tokio::sync::oneshot::channel::<()>();
    let (ready, is_ready) = std::sync::mpsc::channel::<()>();
    let following = std::thread::Builder::new().name("follower".into()).spawn(move || {
        // However this thread ends, the server must not go on showing figures that stand still.
        let _ended = ended;
        follower.run(|| {
            announce_ready(&lock(&registry), &urls[0]);
            drop(ready);
        })
    })?;
    let _ = is_ready.recv_timeout(FIRST_ANSWER_WITHIN);
    runtime.block_on(server.run(metrics.merge(page_routes).merge(gateway_routes), async {
        tokio::select! {
            () = terminated => {}
            _ = has_ended => {}
        }
    }));
    inbox.stop();
    following.join().map_err(|_| anyhow!("following the stores failed"))?.map_err(in_folder)?;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

fn announce_start(urls: &[String], stores: &[Store], asked_start: Option<Millis>, count_from: Millis) {
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(
        "dsh-exporter {version} follows {} and listens on {}",
        plural(stores.len(), "store"),
        urls.join(", ")
    );
    announce_stores(stores);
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

fn announce_ready(registry: &Registry, url: &str) {
    let health = &registry.health;
    let active = registry.sessions(Clock::System.now()).len();
    tracing::info!("ready: found {}, {active} of them active", plural(health.logs, "session log"));
    let unreadable: usize = health.unreadable.iter().map(|(_, count)| count).sum();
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
