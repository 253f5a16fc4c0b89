//! Counts each fact once, commits it, and only then publishes the new totals.
//!
//! Nothing else writes the state or the registry.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compact_str::ToCompactString;

use super::roots::Roots;
use crate::config::Config;
use crate::encode::{Batch, BatchEncoder};
use crate::lock;
use crate::metrics::exporter::{self, Health};
use crate::metrics::{
    CardinalityLimiter, Consumer, Deltas, Level, PendingRequest, Registry, RegistryOptions, RequestSamples, Series,
    Total, Value, pushing,
};
use crate::model::{Clock, DAY, DropCause, Fact, MINUTE, Millis, Name, Queue, SessionKey};
use crate::push::Report;
use crate::session::{FactBatch, Origin, SessionSnapshot, SubagentSpawn};
use crate::state::{Changes, Delivery, Error, Meta, OutboxConfig, SessionRecord, State, StoredBatch};
use crate::tail::{Finder, Fingerprint, PathKey};
use crate::throttle::Throttle;

/// What is to be pushed is committed early once it takes this much memory. On a full disk, no more than this is kept.
const MAX_UNWRITTEN_BYTES: usize = 16 << 20;

/// One start without a destination's URL must not cost its backlog.
const KEEP_UNUSED_QUEUES_FOR: Millis = 7 * DAY;

/// A clock that goes back by more than this was wrong before.
const MAX_CLOCK_JITTER: Millis = MINUTE;

/// The time of the last scrape is written when it has moved this far.
const SAVE_SCRAPE_EVERY: Millis = 5 * MINUTE;

pub struct AggregatorOptions {
    pub state_folder: PathBuf,
    /// Where a new state starts counting. `None` is now.
    pub count_from: Option<Millis>,
    /// What is new is also encoded for its queues.
    pub encoder: BatchEncoder,
    /// The most bytes that may wait for each destination.
    pub backlog_limit: u64,
    /// The longest interval of any scraper.
    pub scrape_interval: Duration,
    pub config: Arc<Config>,
    pub clock: Clock,
}

/// The state, what is waiting to be written to it, and the registry in which it is published.
pub struct Aggregator {
    pub(super) options: AggregatorOptions,
    state: State,
    meta: Meta,
    roots: Roots,
    registry: Arc<Mutex<Registry>>,
    /// Totals are published only once this process has caught up with the stores.
    publishes_totals: bool,
    /// Whether an earlier run has counted any session.
    has_counted: bool,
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
        let consumers = outbox.consumers();
        let state = State::open(&options.state_folder, options.count_from.unwrap_or(now), outbox, now)?;
        let mut meta = state.meta()?;
        if !meta.has_ever_caught_up {
            meta.reads_past |= meta.count_from < meta.created;
        } else if meta.is_restored {
            tracing::warn!(
                "the state was restored or copied. It keeps its totals, and servers get their growth as new series \
                 with the label generation=\"{now}\""
            );
            meta.generation = Some(now);
            meta.reads_past = true;
        }
        let totals = state.totals()?;
        let has_counted = totals.iter().any(|(total, _)| total.series.metric.level != Level::Exporter);
        let live = totals.into_iter().map(|(total, last_added)| (total.series, last_added)).collect();

        let mut registry = Registry::new(RegistryOptions {
            limits: limits.clone(),
            scrape_interval: options.scrape_interval.as_millis() as Millis,
            consumers,
            generation: meta.generation.map(|time| time.to_compact_string()),
            last_scrape: meta.last_scrape,
        });
        registry.health.config_loaded_at = now;
        registry.health.state_id = meta.id.clone();
        registry.health.count_from = meta.count_from;
        registry.backlogs = state.backlogs()?;
        for (key, request) in state.pending_requests()? {
            registry.enqueue_request(&key, &state.session(&key)?.unwrap_or_default().label(&key), request, now);
        }
        let mut aggregator = Self {
            publishes_totals: false,
            has_counted,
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
    pub(super) fn note_look(&mut self, finder: &Finder, time: Millis) -> Result<(), Error> {
        self.follow_clock_back()?;
        self.roots.note_look(finder.stores(), finder.roots(), time, self.meta.count_from, &mut self.changes);
        Ok(())
    }

    /// If the clock was ahead and has been put right, counts from now what it had put off until a later time.
    fn follow_clock_back(&mut self) -> Result<(), Error> {
        let now = self.options.clock.now();
        let latest = self.roots.last_look().unwrap_or(self.meta.created);
        if latest - now <= MAX_CLOCK_JITTER {
            return Ok(());
        }
        tracing::warn!(
            "the clock has gone back by {} minutes or more. Events count from now on, even where the earlier time had \
             set a later start",
            (latest - now) / MINUTE
        );
        let times = now..=latest;
        self.roots.revoke(&times);
        let sessions = self.changes.sessions.values_mut().map(|record| &mut record.count_from);
        let roots = self.changes.roots.iter_mut().map(|(_, count_from)| count_from);
        let starts = sessions.chain(roots).chain([&mut self.meta.count_from, &mut self.meta.created]);
        starts.filter(|start| times.contains(start)).for_each(|start| *start = now);
        lock(&self.registry).health.count_from = self.meta.count_from;
        self.changes.revoked_times = Some(times);
        self.commit()
    }

    /// Counts those facts that are new and do not belong to `backfill`.
    pub(super) fn count_facts(&mut self, batch: FactBatch) -> Result<(), Error> {
        self.follow_clock_back()?;
        let FactBatch { header, origin, labels, last_activity, mut facts, .. } = batch;
        let before = match self.session(&header.key)? {
            Some(record) => record,
            None => self.new_session(&header.key, &origin)?,
        };
        let mut record = SessionRecord { delegated_by: header.delegated_by().cloned(), ..before.clone() };
        record.marks.advance(&facts, last_activity);
        if record != before {
            self.changes.sessions.insert(header.key.clone(), record);
        }
        if self.options.encoder.has_traces() {
            self.changes.spawns.extend(facts.iter().filter_map(|fact| SubagentSpawn::of(&header, fact)));
        }

        facts.retain(|fact| before.marks.is_new(fact));
        facts.iter().for_each(|fact| origin.warn_of_skip(&header, fact));
        facts.retain(|fact| fact.time >= before.count_from);
        // An earlier run may have caught up without counting, because it could not read the store.
        if !self.publishes_totals && !self.has_counted && facts.iter().any(|fact| fact.time < self.meta.created) {
            self.meta.reads_past = true;
        }
        let label = before.label(&header.key);
        self.enqueue_requests(&header.key, &label, &facts);

        let AggregatorOptions { encoder, config, .. } = &self.options;
        self.deltas.add(&facts, &header, &labels, &config.prices);
        let mut batches = encoder.traces(&header, &labels, &facts, &config.prices);
        batches.extend(encoder.request_samples(&label, &facts));
        self.queue_batches(batches)
    }

    fn new_session(&self, key: &SessionKey, origin: &Origin) -> Result<SessionRecord, Error> {
        let namesakes = key.with_same_id();
        let from_root = match origin {
            Origin::Log(path) => self.roots.count_from(path),
            Origin::Plugin { .. } => None,
        };
        Ok(SessionRecord {
            count_from: from_root.unwrap_or(self.meta.count_from),
            is_namesake: self.changes.sessions.range(namesakes.clone()).next().is_some()
                || self.state.has_session_among(namesakes)?,
            ..SessionRecord::default()
        })
    }

    fn enqueue_requests(&mut self, key: &SessionKey, label: &Name, facts: &[Fact]) {
        let now = self.options.clock.now();
        let mut registry = lock(&self.registry);
        for samples in facts.iter().filter_map(RequestSamples::of) {
            if !samples.is_too_old(now) {
                registry.enqueue_request(key, label, PendingRequest { samples, slot: None }, now);
            } else if !self.meta.reads_past {
                registry.drop_request();
            }
        }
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
            self.add_to_own_counter(pushing::dropped(queue, DropCause::BacklogFull), batch.0.items.into());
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
    pub(super) fn add_to_own_counter(&mut self, series: Series, count: u64) {
        self.limiter.add(series, &Value::of(count as f64), self.options.clock.now());
    }

    pub(super) fn take_report(&mut self, Report { queue, deliveries, first_samples, counts }: Report) {
        self.changes.deliveries.extend(deliveries.into_iter().map(|(id, delivery)| (id, (queue, delivery))));
        let consumer = Consumer::Push(queue.destination);
        self.changes.delivered_first_samples.extend(first_samples.into_iter().map(|series| (series, consumer)));
        counts.into_iter().for_each(|(series, count)| self.add_to_own_counter(series, count.into()));
    }

    /// Notes that a log needs no reading while it has this fingerprint.
    pub(super) fn note_finished_log(&mut self, key: PathKey, fingerprint: Fingerprint) {
        self.changes.finished_logs.insert(key, Some(fingerprint));
    }

    pub(super) fn forget_log(&mut self, key: PathKey) {
        self.changes.finished_logs.insert(key, None);
    }

    /// Notes that the logs that were there at the start have been read. The next commit then publishes all totals.
    pub(super) fn note_caught_up(&mut self) {
        self.changes.ends_catch_up = !self.publishes_totals();
    }

    /// Takes from the registry what scrapers have got, and what they have missed.
    pub(super) fn review_scrapes(&mut self) {
        let now = self.options.clock.now();
        let mut registry = lock(&self.registry);
        registry.expire(now);
        let first_samples = registry.scraped_first_samples(now);
        self.changes.delivered_first_samples.extend(first_samples.map(|series| (series.clone(), Consumer::Scrapers)));
        if let Some(time) = registry.last_scrape()
            && self.meta.last_scrape.is_none_or(|saved| (time - saved).abs() >= SAVE_SCRAPE_EVERY)
        {
            self.meta.last_scrape = Some(time);
            self.roots.save_look(&mut self.changes);
        }
        drop(registry);
        self.take_request_changes(now);
    }

    fn take_request_changes(&mut self, now: Millis) {
        let (requests, dropped) = lock(&self.registry).take_request_changes(now);
        self.changes.requests.extend(requests);
        self.add_to_own_counter(Series::of(exporter::DroppedRequests {}), dropped);
    }

    pub(super) fn has_changes(&self) -> bool {
        !(self.deltas.is_empty() && self.limiter.changes.is_empty() && self.changes.is_empty())
    }

    pub(super) fn publishes_totals(&self) -> bool {
        self.publishes_totals
    }

    pub(super) fn is_unwritable(&self) -> bool {
        self.is_unwritable
    }

    /// Commits and publishes what has been counted. If the disk refuses, all of it stays for the next try.
    pub(super) fn commit(&mut self) -> Result<(), Error> {
        if !self.has_changes() {
            return Ok(());
        }
        let now = self.options.clock.now();
        self.take_request_changes(now);
        self.limiter.delivered_until = lock(&self.registry).delivered_until(now);
        for (series, value) in self.deltas.take() {
            self.limiter.add(series, &value, now);
        }
        self.roots.save_look(&mut self.changes);
        let totals = match self.state.commit(&self.meta, &self.limiter.changes, &self.changes, now) {
            Ok(totals) => totals,
            Err(Error::Database(error)) => return self.note_unwritable(&error),
            Err(error) => return Err(error),
        };
        if std::mem::take(&mut self.is_unwritable) {
            tracing::info!("the state can be written again");
        }
        self.unwritten_bytes = 0;
        self.log_full_backlogs(&totals);

        let backlogs = self.state.backlogs()?;
        let mut registry = lock(&self.registry);
        registry.backlogs = backlogs;
        let changes = std::mem::take(&mut self.changes);
        for (series, consumer) in &changes.delivered_first_samples {
            registry.end_first_sample(series, *consumer);
        }
        if self.publishes_totals {
            totals.into_iter().for_each(|total| registry.publish(total, now));
        }
        std::mem::take(&mut self.limiter.changes).retired.iter().for_each(|series| registry.retire(series));
        drop(registry);
        if changes.ends_catch_up { self.start_publishing_totals() } else { Ok(()) }
    }

    fn note_unwritable(&mut self, error: &rusqlite::Error) -> Result<(), Error> {
        if !std::mem::replace(&mut self.is_unwritable, true) {
            tracing::error!(
                "cannot write the state: {error}. Counters stand still, and will catch up once it can be written"
            );
        }
        // The totals of an earlier run are on disk already, so they can be published.
        let were_published = self.meta.has_ever_caught_up && !self.meta.reads_past;
        if self.changes.ends_catch_up && were_published { self.start_publishing_totals() } else { Ok(()) }
    }

    fn log_full_backlogs(&mut self, totals: &[Total]) {
        for &queue in &self.options.encoder.queues {
            let dropped = pushing::dropped(queue, DropCause::BacklogFull);
            // The counter starts at 0 with the queue's worker, and changes only when something is dropped.
            if let Some(total) = totals.iter().find(|total| total.series == dropped && !total.value.is_zero())
                && self.throttle.allows(queue.to_string())
            {
                tracing::error!(
                    "the backlog for {} is full, so its oldest {} are dropped ({} items so far). \
                     --push.backlog-limit gives it more room, if the disk has any",
                    queue.destination.into_str(),
                    queue.signal.into_str(),
                    total.value.number
                );
            }
        }
    }

    fn start_publishing_totals(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.publishes_totals, true) {
            return Ok(());
        }
        self.meta.has_ever_caught_up = true;
        self.meta.reads_past = false;
        let totals = self.state.totals()?;
        let now = self.options.clock.now();
        let mut registry = lock(&self.registry);
        totals.into_iter().for_each(|(total, _)| registry.publish(total, now));
        Ok(())
    }

    /// Publishes the gauges of these sessions, and lets `update_health` change the exporter's own.
    pub(super) fn publish_gauges(
        &self,
        sessions: Vec<SessionSnapshot>,
        update_health: impl FnOnce(&mut Health),
    ) -> Result<(), Error> {
        let mut described = Vec::new();
        for session in sessions {
            let key = &session.header.key;
            let label = self.session(key)?.unwrap_or_default().label(key);
            described.push((self.state.lineage(&session.header)?, label, session));
        }
        let mut registry = lock(&self.registry);
        for (lineage, label, session) in described {
            registry.publish_session(session, label, lineage);
        }
        update_health(&mut registry.health);
        Ok(())
    }
}
