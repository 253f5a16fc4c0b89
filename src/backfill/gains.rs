//! What each counter gained and when. It waits in a temporary database, which spills to disk and sorts it there.

use foldhash::HashMap;
use rusqlite::Connection;

use crate::config::Limits;
use crate::metrics::{CardinalityLimiter, Level, Series, Value, by_name};
use crate::model::Millis;

const SCHEMA: &str = "
    PRAGMA journal_mode = OFF;
    CREATE TABLE series (id INTEGER PRIMARY KEY, metric TEXT, labels TEXT, UNIQUE (metric, labels));
    CREATE TABLE gains (series INTEGER, time INTEGER, amount TEXT);
    BEGIN;
";

/// What each series gains from one session, with the time of the sample that first shows each gain.
pub type SessionGains = HashMap<Series, Vec<(Millis, Value)>>;

pub struct Gains {
    database: Connection,
    /// It is only asked which series an addition goes to.
    limiter: CardinalityLimiter,
    /// The ids of the series that the limiter has not retired.
    ids: HashMap<Series, i64>,
}

impl Gains {
    pub fn new(limits: Limits) -> rusqlite::Result<Self> {
        let database = Connection::open("")?;
        database.execute_batch(SCHEMA)?;
        Ok(Self {
            database,
            limiter: CardinalityLimiter::new(limits, HashMap::default(), Vec::new()),
            ids: HashMap::default(),
        })
    }

    /// Takes the gains of a session that started at `time`, under the limits on labels.
    pub fn add(&mut self, gains: SessionGains, time: Millis) -> anyhow::Result<()> {
        let mut gains: Vec<_> = gains.into_iter().collect();
        gains.sort_unstable_by(|(a, _), (b, _)| a.sort_key().cmp(&b.sort_key()));
        for (series, gains) in gains {
            self.limiter.add(series, &Value::of(1.0), time);
            let changes = std::mem::take(&mut self.limiter.changes);
            changes.retired.iter().for_each(|series| _ = self.ids.remove(series));
            for limited in changes.additions.into_keys().filter(|series| series.metric.level != Level::Exporter) {
                let id = self.id(limited)?;
                let mut insert = self.database.prepare_cached("INSERT INTO gains VALUES (?, ?, ?)")?;
                for (time, gain) in &gains {
                    insert.execute((id, time, serde_json::to_string(gain)?))?;
                }
            }
        }
        Ok(())
    }

    fn id(&mut self, series: Series) -> anyhow::Result<i64> {
        if let Some(id) = self.ids.get(&series) {
            return Ok(*id);
        }
        let query = "INSERT INTO series VALUES (NULL, ?, ?) ON CONFLICT DO UPDATE SET id = id RETURNING id";
        let key = (series.metric.name, serde_json::to_string(&series.labels)?);
        let id = self.database.prepare_cached(query)?.query_row(key, |row| row.get(0))?;
        self.ids.insert(series, id);
        Ok(id)
    }

    pub fn series_count(&self) -> rusqlite::Result<u64> {
        self.database.query_row("SELECT count(*) FROM series", [], |row| row.get::<_, u32>(0)).map(u64::from)
    }

    /// Gives `take` each series with its gains, one for each time, in order.
    pub fn for_each(
        self,
        mut take: impl FnMut(Series, &[(Millis, Value)]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut all_series = self.database.prepare("SELECT id, metric, labels FROM series ORDER BY id")?;
        let mut all_gains =
            self.database.prepare("SELECT series, time, amount FROM gains ORDER BY series, time, rowid")?;
        let mut all_series = all_series.query([])?;
        let mut rows = all_gains.query([])?;
        let mut next = rows.next()?;
        while let Some(series) = all_series.next()? {
            let id: i64 = series.get(0)?;
            let mut gains: Vec<(Millis, Value)> = Vec::new();
            while let Some(row) = next.filter(|row| row.get(0) == Ok(id)) {
                let (time, gain) = (row.get(1)?, serde_json::from_str(row.get_ref(2)?.as_str()?)?);
                match gains.last_mut() {
                    Some((last, sum)) if *last == time => sum.add(&gain),
                    _ => gains.push((time, gain)),
                }
                next = rows.next()?;
            }
            let metric = by_name(series.get_ref(1)?.as_str()?).expect("it was written from a metric");
            take(Series { metric, labels: serde_json::from_str(series.get_ref(2)?.as_str()?)? }, &gains)?;
        }
        Ok(())
    }
}
