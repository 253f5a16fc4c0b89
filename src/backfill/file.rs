//! Writes a backfill to an OpenMetrics file.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use crate::encode::{Identity, openmetrics};
use crate::metrics::TimeSeries;

/// Takes series in any order. The format wants each metric in one piece, so each waits in a temporary file.
pub struct OpenMetricsFile {
    pub path: PathBuf,
    file: File,
    /// Where the temporary files go.
    folder: PathBuf,
    families: BTreeMap<&'static str, BufWriter<File>>,
}

impl OpenMetricsFile {
    pub fn create(path: &Path, folder: &Path) -> io::Result<Self> {
        Ok(Self { path: path.into(), file: File::create(path)?, folder: folder.into(), families: BTreeMap::new() })
    }

    /// Returns the number of samples.
    pub fn add(&mut self, series: &TimeSeries, identity: &Identity) -> io::Result<usize> {
        let metric = series.series.metric;
        let family = match self.families.entry(metric.name) {
            Entry::Occupied(family) => family.into_mut(),
            Entry::Vacant(entry) => {
                let family = entry.insert(BufWriter::new(tempfile::tempfile_in(&self.folder)?));
                family.write_all(openmetrics::family_header(metric).as_bytes())?;
                family
            }
        };
        let (text, samples) = openmetrics::samples(series, identity);
        family.write_all(text.as_bytes())?;
        Ok(samples)
    }

    pub fn finish(mut self) -> io::Result<()> {
        for family in self.families.into_values() {
            let mut family = family.into_inner()?;
            family.rewind()?;
            io::copy(&mut family, &mut self.file)?;
        }
        self.file.write_all(openmetrics::END.as_bytes())
    }
}
