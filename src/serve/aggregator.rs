//! Counts each fact once, commits it, and only then shows the new totals. Nothing else writes the state or the registry.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::roots::Roots;
use super::startup::Startup;
use crate::config::Config;
use crate::encode::{Batch, BatchEncoder};
use crate::lock;
use crate::metrics::exporter::{self, Health};
use crate::metrics::{CardinalityLimiter, Deltas, Registry, RequestSamples, Series, Update, Value, pushing};
use crate::model::{Clock, DAY, DropCause, Millis, Queue, SessionKey};
use crate::push::Report;
use crate::session::{FactBatch, SessionSnapshot, SubagentSpawn};
use crate::storage::{Changes, Delivery, Error, Meta, OutboxConfig, SessionRecord, State, StoredBatch};
use crate::tail::{Finder, Fingerprint, PathKey};
use crate::throttle::Throttle;

/// What is to be pushed is committed early once it takes this much memory. On a full disk, no more than this is kept.
const MAX_UNWRITTEN_BYTES: usize = 16 << 20;

/// One start without a destination's URL must not cost its backlog.
const KEEP_UNUSED_QUEUES_FOR: Millis = 7 * DAY;

pub struct AggregatorOptions {
    pub state_folder: PathBuf,
    /// Where a new state starts counting. `None` is now.
    pub count_from: Option<Millis>,
    /// What is new is also encoded for its queues.
    pub encoder: BatchEncoder,
    /// The most bytes that may wait for each destination.
    pub backlog_limit: u64,
    pub config: Arc<Config>,
    pub clock: Clock,
}

/// The state, what is waiting to be written to it, and the registry that shows it.
pub struct Aggregator {
    pub(super) options: AggregatorOptions,
    state: State,
    meta: Meta,
    roots: Roots,
    registry: Arc<Mutex<Registry>>,
    /// `None` once this process has caught up with the stores.
    startup: Option<Startup>,
    /// What has been counted and has yet to pass the limiter.
    deltas: Deltas,
    limiter: CardinalityLimiter,
    changes: Changes,
    unwritten_bytes: usize,
    is_unwritable: bool,
    throttle: Throttle,
}

impl Aggregator {
    pub fn open(options: AggregatorOptions) -> Result<Self, Error> {
        let now = options.clock.now();
        let limits = options.config.limits.clone();
        let outbox = OutboxConfig { queues: options.encoder.queues.clone(), max_bytes: options.backlog_limit };
        let mut state = State::open(&options.state_folder, options.count_from.unwrap_or(now), outbox, now)?;
        let meta = state.meta()?;
        let totals = state.totals()?;
        let live = totals.iter().map(|total| (total.series.clone(), total.last_added)).collect();

        let mut registry = Registry::new(&limits, meta.id.clone(), meta.count_from);
        registry.health.config_loaded_at = now;
        registry.backlogs = state.backlogs()?;
        for (session, request) in state.unseen_requests()? {
            registry.enqueue_request(&session, request, false, now);
        }
        // On a full disk the first samples cannot be removed, and so must not be used.
        let unseen = state.take_unseen_first_samples().unwrap_or_default();
        let mut aggregator = Self {
            startup: Some(Startup::new(&meta, totals, unseen)),
            roots: Roots::of(&state)?,
            deltas: Deltas::new(options.encoder.takes_genai_metrics()),
            limiter: CardinalityLimiter::new(limits, live, state.label_uses()?),
            registry: Arc::new(Mutex::new(registry)),
            changes: Changes::default(),
            unwritten_bytes: 0,
            is_unwritable: false,
            throttle: Throttle::default(),
            options,
            state,
            meta,
        };
        aggregator.expire_unused_queues(now)?;
        Ok(aggregator)
    }

    /// Warns of what waits in queues that are not in use, and drops what has waited for a week.
    fn expire_unused_queues(&mut self, now: Millis) -> Result<(), Error> {
        for queue in Queue::all().filter(|queue| !self.options.encoder.queues.contains(queue)) {
            let batches = self.state.batch_ages(queue)?.into_iter();
            let (old, kept): (Vec<_>, Vec<_>) =
                batches.partition(|(_, queued_at)| now - queued_at > KEEP_UNUSED_QUEUES_FOR);
            if !old.is_empty() {
                tracing::warn!("dropped {queue} that waited for over a week, since they are no longer pushed");
            }
            if !kept.is_empty() {
                tracing::warn!(
                    "{queue} are not pushed, but some still wait. They are kept for a week, for the next URL"
                );
            }
            let dropped = (queue, Delivery::Dropped(DropCause::TooOld));
            self.changes.deliveries.extend(old.into_iter().map(|(id, _)| (id, dropped)));
        }
        Ok(())
    }

    pub fn registry(&self) -> &Arc<Mutex<Registry>> {
        &self.registry
    }

    pub(super) fn reload(&mut self, config: Arc<Config>) {
        self.limiter.set_limits(config.limits.clone());
        let mut registry = lock(&self.registry);
        registry.set_limits(&config.limits);
        registry.health.config_loaded_at = self.options.clock.now();
        registry.health.has_reload_failed = false;
        self.options.config = config;
    }

    pub(super) fn note_failed_reload(&self) {
        lock(&self.registry).health.has_reload_failed = true;
    }

    pub fn count_from(&self) -> Millis {
        self.meta.count_from
    }

    pub(super) fn finished_logs(&self) -> Result<Vec<(PathKey, Fingerprint)>, Error> {
        self.state.finished_logs()
    }

    /// Notes the roots that the finder saw in a poll that began at `time`.
    pub(super) fn note_look(&mut self, finder: &Finder, time: Millis) {
        self.roots.note_look(finder.stores(), finder.roots(), time, self.meta.count_from, &mut self.changes);
    }

    /// Counts those facts that are new and do not belong to `backfill`. The gateway's facts have no `session_path`.
    pub(super) fn count(&mut self, batch: FactBatch, session_path: Option<&Path>) -> Result<(), Error> {
        let FactBatch { header, origin, labels, last_activity, mut facts, .. } = batch;
        let AggregatorOptions { encoder, config, clock, .. } = &self.options;
        let before = self.session(&header.key)?.unwrap_or_else(|| SessionRecord {
            count_from: session_path.and_then(|path| self.roots.count_from(path)).unwrap_or(self.meta.count_from),
            ..SessionRecord::default()
        });
        let mut record = SessionRecord { delegated_by: header.delegated_by().cloned(), ..before.clone() };
        facts.iter().filter(|fact| before.marks.is_new(fact)).for_each(|fact| origin.warn_of_skip(&header, fact));
        record.marks.advance(&facts, last_activity);
        if record != before {
            self.changes.sessions.insert(header.key.clone(), record);
        }
        if encoder.has_traces() {
            self.changes.spawns.extend(facts.iter().filter_map(|fact| SubagentSpawn::of(&header, fact)));
        }

        facts.retain(|fact| fact.time >= before.count_from);
        let now = clock.now();
        let mut registry = lock(&self.registry);
        for fact in &facts {
            // A request that was counted may still have missed its scrape, as when the exporter was restarted.
            if let Some(request) = RequestSamples::of(fact).filter(|request| request.time > before.delivered) {
                registry.enqueue_request(&header.key, request, before.marks.is_new(fact) && self.meta.caught_up, now);
            }
        }
        drop(registry);

        facts.retain(|fact| before.marks.is_new(fact));
        self.deltas.add(&facts, &header, &labels, &config.prices);
        let mut batches = encoder.traces(&header, &labels, &facts, &config.prices);
        batches.extend(encoder.request_samples(&header, &facts));
        self.queue_batches(batches)
    }

    fn queue_batches(&mut self, batches: Vec<(Queue, Batch)>) -> Result<(), Error> {
        for (queue, batch) in batches {
            let batch = StoredBatch::compress(batch);
            self.unwritten_bytes += batch.size();
            self.changes.batches.push_back((queue, batch));
        }
        if self.unwritten_bytes > MAX_UNWRITTEN_BYTES && !self.is_unwritable {
            self.commit()?;
        }
        while self.unwritten_bytes > MAX_UNWRITTEN_BYTES
            && let Some((queue, batch)) = self.changes.batches.pop_front()
        {
            self.unwritten_bytes -= batch.size();
            self.add(pushing::dropped(queue, DropCause::BacklogFull), batch.0.items.into());
        }
        Ok(())
    }

    fn session(&self, key: &SessionKey) -> Result<Option<SessionRecord>, Error> {
        match self.changes.sessions.get(key) {
            Some(record) => Ok(Some(record.clone())),
            None => self.state.session(key),
        }
    }

    /// Adds to one of the exporter's own counters.
    pub(super) fn add(&mut self, series: Series, count: u64) {
        self.limiter.add(series, &Value::of(count as f64), self.options.clock.now());
    }

    pub(super) fn take_report(&mut self, Report { queue, deliveries, sent_starts, counts }: Report) {
        self.changes.deliveries.extend(deliveries.into_iter().map(|(id, delivery)| (id, (queue, delivery))));
        if !sent_starts.is_empty() {
            self.changes.sent_starts.entry(queue.destination).or_default().extend(sent_starts);
        }
        counts.into_iter().for_each(|(series, count)| self.add(series, count.into()));
    }

    /// Notes that a log needs no reading while it has this fingerprint, or with `None` that it is gone.
    pub(super) fn finish_log(&mut self, key: PathKey, fingerprint: Option<Fingerprint>) {
        self.changes.finished_logs.insert(key, fingerprint);
    }

    /// Notes that the stores have been read to their end.
    pub(super) fn note_caught_up(&mut self) {
        self.changes.caught_up = !self.shows_totals();
    }

    /// Takes from the registry which requests the scrapers have seen, and how many they have missed.
    pub(super) fn review_scrapes(&mut self) -> Result<(), Error> {
        let mut registry = lock(&self.registry);
        let delivered = registry.expire(self.options.clock.now());
        let dropped = registry.take_dropped_requests();
        drop(registry);
        self.add(Series::of(exporter::DroppedRequests {}), dropped);
        for (key, time) in delivered {
            let Some(record) = self.session(&key)? else { continue };
            self.changes.sessions.insert(key, SessionRecord { delivered: time.max(record.delivered), ..record });
        }
        Ok(())
    }

    pub(super) fn has_changes(&self) -> bool {
        !(self.deltas.is_empty() && self.limiter.changes.is_empty() && self.changes.is_empty())
    }

    pub(super) fn shows_totals(&self) -> bool {
        self.startup.is_none()
    }

    pub(super) fn is_unwritable(&self) -> bool {
        self.is_unwritable
    }

    /// Commits and shows what has been counted. If the disk refuses, all of it stays for the next try.
    pub(super) fn commit(&mut self) -> Result<(), Error> {
        if !self.has_changes() {
            return Ok(());
        }
        let now = self.options.clock.now();
        for (series, value) in self.deltas.take() {
            self.limiter.add(series, &value, now);
        }
        self.roots.save_look(&mut self.changes);
        let updates = match self.state.commit(&self.limiter.changes, &self.changes, now) {
            Ok(updates) => updates,
            Err(Error::Database(error)) => return self.note_unwritable(&error),
            Err(error) => return Err(error),
        };
        if std::mem::take(&mut self.is_unwritable) {
            tracing::info!("the state can be written again");
        }
        self.unwritten_bytes = 0;
        self.log_full_backlogs(&updates);

        let backlogs = self.state.backlogs()?;
        let mut registry = lock(&self.registry);
        registry.backlogs = backlogs;
        for update in updates {
            match &mut self.startup {
                Some(startup) => startup.hold_back(update),
                None => registry.publish(update, now),
            }
        }
        std::mem::take(&mut self.limiter.changes).retired.iter().for_each(|series| registry.retire(series));
        drop(registry);
        if std::mem::take(&mut self.changes).caught_up { self.finish_startup() } else { Ok(()) }
    }

    fn note_unwritable(&mut self, error: &rusqlite::Error) -> Result<(), Error> {
        if !std::mem::replace(&mut self.is_unwritable, true) {
            tracing::error!(
                "cannot write the state: {error}. Counters stand still, and will catch up once it can be written"
            );
        }
        // The totals of an earlier run are on disk already, so they can be shown.
        if self.changes.caught_up && self.meta.caught_up { self.finish_startup() } else { Ok(()) }
    }

    fn log_full_backlogs(&mut self, updates: &[Update]) {
        for &queue in &self.options.encoder.queues {
            let dropped = pushing::dropped(queue, DropCause::BacklogFull);
            if let Some(update) =
                updates.iter().find(|update| update.series == dropped && update.after != update.before)
                && self.throttle.allows(queue.to_string())
            {
                tracing::error!(
                    "the backlog for {} is full, so its oldest {} are dropped ({} items so far). \
                     --push.backlog-limit gives it more room, if the disk has any",
                    queue.destination.into_str(),
                    queue.signal.into_str(),
                    update.after.number
                );
            }
        }
    }

    fn finish_startup(&mut self) -> Result<(), Error> {
        let Some(startup) = self.startup.take() else { return Ok(()) };
        self.meta.caught_up = true;
        let totals = self.state.totals()?;
        let now = self.options.clock.now();
        let mut registry = lock(&self.registry);
        startup.finish(totals).for_each(|update| registry.publish(update, now));
        Ok(())
    }

    /// Shows the gauges of these sessions, and lets `update_health` change the exporter's own.
    pub(super) fn show(
        &self,
        sessions: Vec<SessionSnapshot>,
        update_health: impl FnOnce(&mut Health),
    ) -> Result<(), Error> {
        let lineages =
            sessions.iter().map(|session| self.state.lineage(&session.header)).collect::<Result<Vec<_>, _>>()?;
        let mut registry = lock(&self.registry);
        for (session, lineage) in sessions.into_iter().zip(lineages) {
            registry.show_session(session, lineage);
        }
        update_health(&mut registry.health);
        Ok(())
    }

    /// Keeps what scrapers have yet to see for the next start. Call it once nobody can scrape any more.
    pub(super) fn close(mut self) {
        let registry = lock(&self.registry);
        let first_samples = registry.unseen_first_samples(self.options.clock.now());
        if let Err(error) = self.state.keep_unseen(&first_samples, &registry.unseen_requests()) {
            tracing::debug!("what scrapers have yet to see is not kept for the next start: {error}");
        }
    }
}
