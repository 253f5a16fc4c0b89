//! `kill -9` at random moments, while logs grow.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::site::{DAY, INPUT_TOKENS, REQUESTS, Site, ago, counters, reach};
use crate::support::{Exporter, Log, Scrape, append, usage};

const KILLS: usize = 200;
const WRITES_PER_LIFE: usize = 6;

fn pause(random: &mut fastrand::Rng, at_most_micros: u64) {
    sleep(Duration::from_micros(random.u64(..at_most_micros)));
}

/// Writes to three sessions at a time, each frame in two pieces.
struct Writer {
    random: fastrand::Rng,
    logs: [Log; 3],
    requests: usize,
    input_tokens: usize,
}

impl Writer {
    fn write(&mut self, site: &Site) {
        let log = &mut self.logs[self.random.usize(..3)];
        if log.turn == 10 {
            *log = Log::at(&format!("run-{}", self.requests), ago(DAY * self.random.i64(0..2)));
        }
        let input = self.random.usize(1..100_000);
        let bytes = log.ask("go on").call(usage(input as u64, 0, 1)).end_turn().take_frames();
        let (first, second) = bytes.split_at(self.random.usize(..bytes.len()));
        for piece in [first, second] {
            append(&log.path(&site.store), piece);
            pause(&mut self.random, 10_000);
        }
        (self.requests, self.input_tokens) = (self.requests + 1, self.input_tokens + input);
    }
}

#[derive(Default)]
struct Highest {
    values: BTreeMap<String, f64>,
    rises: usize,
}

impl Highest {
    fn check(&mut self, scrape: &Scrape) {
        let mut rose = false;
        for (series, value) in counters(scrape) {
            let earlier = self.values.insert(series.clone(), value).unwrap_or(0.0);
            assert!(value >= earlier, "{series} fell from {earlier} to {value}");
            rose |= value > earlier;
        }
        self.rises += usize::from(rose);
    }
}

/// One exporter, from its start to a kill while it starts, catches up or follows.
fn live(site: &Site, life: usize, random: &mut fastrand::Rng, highest: &mut Highest) {
    if life.is_multiple_of(4) {
        let mut command = site.command(&[]);
        let mut child = command.args(["--web.listen-address", "127.0.0.1:0"]).stderr(Stdio::null()).spawn().unwrap();
        pause(random, 30_000);
        child.kill().unwrap();
        return assert_eq!(child.wait().unwrap().code(), None, "it ended by itself");
    }
    let exporter = if life % 4 == 1 { Exporter::spawn(&mut site.command(&[])) } else { site.start() };
    for _ in 0..random.usize(1..3) {
        pause(random, 25_000);
        highest.check(&exporter.look());
    }
    if random.bool() {
        pause(random, 25_000);
    }
}

#[test]
fn no_counter_falls_and_the_totals_are_exact_after_200_kills() {
    let (site, mut random, mut highest) = (Site::new(), fastrand::Rng::with_seed(9), Highest::default());
    let logs = ["a", "b", "c"].map(|id| Log::at(id, ago(DAY)));
    let mut writer = Writer { random: random.fork(), logs, requests: 0, input_tokens: 0 };
    site.configure("limits.sessions = 2\nlimits.slots = 2");
    for life in 0..KILLS {
        scope(|scope| {
            scope.spawn(|| (0..WRITES_PER_LIFE).for_each(|_| writer.write(&site)));
            live(&site, life, &mut random, &mut highest);
        });
    }
    assert!(highest.rises > KILLS / 4, "only {} scrapes saw any progress", highest.rises);

    let exporter = site.start();
    let last = reach(&exporter, REQUESTS, writer.requests);
    highest.check(&last);
    assert_eq!(last.sum(INPUT_TOKENS), writer.input_tokens as f64);

    let undisturbed = Site { store: site.store.clone(), ..Site::new() };
    let reference = counters(&undisturbed.start().scrape());
    assert!(reference.keys().eq(highest.values.keys()));
    for (series, value) in reference {
        // Sums of dollars and seconds depend on the order of addition.
        assert!((highest.values[&series] - value).abs() < 1e-6, "{series} should be {value}");
    }
}
