//! OpenMetrics text with timestamps, as `promtool tsdb create-blocks-from` reads it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use super::flat::Flat;
use super::identity::Identity;
use crate::metrics::{Kind, Metric, Track};

/// Takes tracks in any order of metrics. The format wants each family in one piece, so each waits in a file.
#[derive(Default)]
pub struct Families(BTreeMap<&'static str, BufWriter<File>>);

impl Families {
    /// Returns the number of samples.
    pub fn add(&mut self, track: &Track, identity: &Identity) -> io::Result<usize> {
        let out = match self.0.entry(track.series.metric.name) {
            Entry::Occupied(family) => family.into_mut(),
            Entry::Vacant(place) => place.insert(start_family(track.series.metric)?),
        };
        let flats = Flat::all_of(&track.series, identity);
        let names: Vec<_> = flats.iter().map(name_with_labels).collect();
        for (time, amount) in track.points.iter().filter_map(|(time, amount)| Some((time, amount.as_ref()?))) {
            for (flat, name) in flats.iter().zip(&names) {
                // Readers multiply the seconds as a float and round down, so aim inside the millisecond.
                writeln!(out, "{name} {} {}.{:03}1", flat.value(amount), time / 1000, time % 1000)?;
            }
        }
        Ok(flats.len() * track.points.iter().filter(|(_, amount)| amount.is_some()).count())
    }

    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        for family in self.0.into_values() {
            let mut file = family.into_inner()?;
            file.rewind()?;
            io::copy(&mut file, out)?;
        }
        out.write_all(b"# EOF\n")
    }
}

fn start_family(metric: &Metric) -> io::Result<BufWriter<File>> {
    let (name, kind) = match metric.kind {
        Kind::Gauge => (metric.name, "gauge"),
        Kind::Counter => (metric.name.trim_end_matches("_total"), "counter"),
        Kind::Histogram(_) => (metric.name, "histogram"),
    };
    let mut out = BufWriter::new(tempfile::tempfile()?);
    writeln!(out, "# TYPE {name} {kind}\n# HELP {name} {}", escaped(metric.help))?;
    Ok(out)
}

fn name_with_labels(flat: &Flat) -> String {
    let labels: Vec<_> = flat.labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).collect();
    format!("{}{{{}}}", flat.name, labels.join(","))
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
