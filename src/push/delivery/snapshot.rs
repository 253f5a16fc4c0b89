//! Sends what a scrape would show. It is never queued: totals are cumulative, so the next one makes up for it.

use foldhash::{HashMap, HashSet};

use super::courier::{Courier, Setback};
use crate::metrics::catalog::HEARTBEAT;
use crate::metrics::{Amount, Group, Series, Track};
use crate::model::Millis;
use crate::push::client::Rejection;
use crate::push::packing::Packer;
use crate::storage::Fate;
use crate::{lock, now};

/// With histograms, that is a few thousand samples.
const SERIES_PER_REQUEST: usize = 500;

/// Prometheus and Mimir refuse a sample that is further ahead of their clock.
const MAX_AHEAD: Millis = 10 * 60_000;

pub struct Snapshots {
    packer: Packer,
    /// The series that the destination believes to be going on.
    shown: HashSet<Series>,
    last_time: Millis,
}

impl Snapshots {
    pub fn new(packer: Packer) -> Self {
        Self { packer, shown: HashSet::default(), last_time: 0 }
    }

    /// Sends the real totals, and then ends the heartbeat and the gauges of the sessions.
    pub fn send_last(&mut self, courier: &mut Courier) -> Result<(), Setback> {
        if self.send(courier, false)? {
            self.send(courier, false)?;
        }
        self.send(courier, true).map(drop)
    }

    /// Returns whether any series went out at its starting amount, and so is owed its real one.
    ///
    /// A series stays at that amount until the state knows that it has arrived. So it never steps back, whatever is lost.
    pub fn send(&mut self, courier: &mut Courier, is_last: bool) -> Result<bool, Setback> {
        let (destination, time) = (courier.client.lane().destination, next_time(self.last_time, now()));
        self.last_time = time;
        courier.settle();
        courier.receipts.introduced.clear();

        // Whatever is on the board was committed before, with its introduction.
        let mut values = on_show(courier, time);
        values.insert(Series::own(&HEARTBEAT, &[]), Amount::of(if is_last { 0.0 } else { time as f64 / 1000.0 }));
        let starts = lock(&courier.desk.state).introductions(destination);
        let starts = starts.map_err(|problem| courier.cannot_read(&problem))?;
        values.retain(|series, _| {
            destination.takes(series.metric) && !(is_last && series.metric.group == Group::Session)
        });

        let ended: Vec<_> = self.shown.iter().filter(|series| !values.contains_key(series)).cloned().collect();
        let going_on =
            values.into_iter().map(|(series, amount)| (starts.get(&series).cloned().or(Some(amount)), series));
        let mut tracks: Vec<_> = going_on
            .chain(ended.into_iter().map(|series| (None, series)))
            .map(|(amount, series)| Track { series, start: courier.desk.started, points: vec![(time, amount)] })
            .collect();
        tracks.sort_unstable_by_key(|track| track.series.metric.name);
        tracks.chunks(SERIES_PER_REQUEST).try_for_each(|tracks| self.send_tracks(courier, tracks, &starts))?;
        Ok(!courier.receipts.introduced.is_empty())
    }

    fn send_tracks(
        &mut self,
        courier: &mut Courier,
        tracks: &[Track],
        starts: &HashMap<Series, Amount>,
    ) -> Result<(), Setback> {
        let lane = courier.client.lane();
        let parcel = self.packer.pack_tracks(lane.destination, tracks);
        let (has_arrived, fate) = match courier.send(&parcel.body, parcel.time..=parcel.time)? {
            Ok(rejected) => (true, Fate::Sent { rejected: rejected.min(parcel.items) }),
            Err(rejection) if rejection.cause == Rejection::TooLarge && tracks.len() > 1 => {
                return tracks
                    .chunks(tracks.len().div_ceil(2))
                    .try_for_each(|half| self.send_tracks(courier, half, starts));
            }
            // A server that objects to one series may have kept the others, which must not stay at their start.
            Err(rejection) => {
                let is_all_lost = matches!(rejection.cause, Rejection::NotAdmitted | Rejection::InTheFuture);
                (!is_all_lost, courier.give_up(rejection, parcel.items))
            }
        };
        fate.counts(lane, parcel.items).into_iter().for_each(|(series, count)| courier.receipts.count(series, count));
        for Track { series, points, .. } in tracks.iter().filter(|_| has_arrived) {
            if points[0].1.is_none() {
                self.shown.remove(series);
            } else if !self.shown.contains(series) {
                self.shown.insert(series.clone());
            }
            if starts.contains_key(series) {
                courier.receipts.introduced.push(series.clone());
            }
        }
        Ok(())
    }
}

/// A series must not go back in time. But what a clock far ahead gave was refused, and holds nothing up.
fn next_time(last: Millis, now: Millis) -> Millis {
    if last - now > MAX_AHEAD { now } else { now.max(last + 1) }
}

fn on_show(courier: &Courier, time: Millis) -> HashMap<Series, Amount> {
    let board = lock(&courier.desk.board);
    let gauges = board.gauges(time).into_iter();
    let totals = board.totals().map(|(series, amount)| (series.clone(), amount.clone()));
    gauges.map(|sample| (sample.series, sample.amount)).chain(totals).collect()
}

#[cfg(test)]
mod tests {
    use super::next_time;

    #[test]
    fn a_small_step_back_of_the_clock_is_bridged_and_a_large_one_is_followed() {
        assert_eq!([0, 1000, 60_000, 8 * 3_600_000].map(|last| next_time(last, 1000)), [1000, 1001, 60_001, 1000]);
    }
}
