//! The prices that providers publish: an embedded table, and a newer file if the user names one.

use std::path::Path;

use anyhow::Context;
use memchr::memmem;

use super::catalog_format::{self, DatedPrices, Provider};
use super::model_name::same_name;
use super::period::Period;

/// Each provider has a `[heading]`, and then a row for each model: its names, a tab, and its prices as JSON.
/// A look-up searches this text and parses one row, so the start of the program pays nothing for it.
pub(super) const EMBEDDED: &str = include_str!("catalog.tsv");

/// The default is the embedded table alone.
#[derive(Default, Debug)]
pub struct Catalog {
    from_file: Vec<Provider>,
}

impl Catalog {
    /// Reads a `data.json` of genai-prices. Its models take precedence over the embedded ones.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
        let from_file = read().with_context(|| format!("cannot use {} as genai-prices' data.json", path.display()))?;
        Ok(Self { from_file })
    }

    pub(super) fn has_provider(&self, provider: &str) -> bool {
        self.from_file.iter().any(|listed| listed.id == provider) || embedded_rows(provider).next().is_some()
    }

    /// Returns the provider's prices for the model with this name, in order of precedence.
    pub(super) fn periods(&self, provider: &str, name: &str) -> Vec<Period> {
        let is_wanted = |listed: &str| same_name(listed, name);
        let mut models = self.from_file.iter().filter(|listed| listed.id == provider).flat_map(|listed| &listed.models);
        let from_file = models.find(|model| model.has_name(&is_wanted)).map(|model| model.periods());
        from_file.filter(|periods| !periods.is_empty()).unwrap_or_else(|| {
            let row = embedded_rows(provider).find(|(names, _)| names.split(',').any(is_wanted));
            row.map_or_else(Vec::new, |(_, prices)| embedded_periods(prices))
        })
    }
}

/// Returns the names and the prices of each of the provider's models.
fn embedded_rows(provider: &str) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let heading = memmem::find(EMBEDDED.as_bytes(), format!("\n[{provider}]").as_bytes());
    let section = heading.map_or("", |position| EMBEDDED[position..].trim_start());
    // The next heading has no tab, so it ends the rows.
    section.lines().skip(1).map_while(|row| row.split_once('\t'))
}

fn embedded_periods(prices: &str) -> Vec<Period> {
    let history: Vec<DatedPrices> = serde_json::from_str(prices).expect("the embedded catalog is valid");
    catalog_format::periods(&history)
}
