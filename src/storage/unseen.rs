//! What scrapers had yet to see at a clean stop, kept for the next start.

use super::{Problem, State, from_json, series, to_json};
use crate::metrics::{Amount, Series, UnseenBar};

impl State {
    /// Nothing may be shown after this.
    pub fn keep_unseen(&mut self, starts: &[(Series, Amount)], bars: &[UnseenBar]) -> Result<(), Problem> {
        let transaction = self.database.transaction()?;
        for (series, amount) in starts {
            let row = (series.metric.name, to_json(&series.labels), to_json(amount));
            transaction.prepare_cached("INSERT INTO unseen_starts VALUES (?, ?, ?)")?.execute(row)?;
        }
        transaction.execute("DELETE FROM unseen_bars", [])?;
        for ((id, created_at), bar) in bars {
            let row = (id.as_str(), created_at, bar.time, to_json(bar));
            transaction.prepare_cached("INSERT INTO unseen_bars VALUES (?, ?, ?, ?)")?.execute(row)?;
        }
        Ok(transaction.commit()?)
    }

    /// Gives them once. Showing one again after its total would be a step back, so they are removed first.
    pub fn take_unseen_starts(&mut self) -> Result<Vec<(Series, Amount)>, Problem> {
        let rows = self.rows("SELECT metric, labels, amount FROM unseen_starts", |row| {
            series(row)?.map(|series| Ok((series, from_json(row, 2)?))).transpose()
        })?;
        if !rows.is_empty() {
            self.database.execute("DELETE FROM unseen_starts", [])?;
        }
        Ok(rows.into_iter().flatten().collect())
    }

    /// The bars that have not been delivered since, in order of time, each with its session.
    pub fn unseen_bars(&self) -> Result<Vec<UnseenBar>, Problem> {
        let query = "SELECT id, created_at, bar FROM unseen_bars JOIN sessions USING (id, created_at)
                     WHERE time > delivered ORDER BY time";
        self.rows(query, |row| Ok(((row.get::<_, String>(0)?.into(), row.get(1)?), from_json(row, 2)?)))
    }
}
