//! The configuration file.

mod backslashes;
mod labels;
mod limits;
mod pattern;
mod store;
mod threshold;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub use labels::StoreLabels;
pub use limits::Limits;
pub use threshold::{Threshold, ThresholdInput, ThresholdSource};

use crate::agent::dsh::layout;
use crate::model::{Header, Name, Route};
use crate::price::{Catalog, Currency, DaysOff, PriceRule, Prices};
use crate::tail::Store;
use labels::ProjectRule;
use store::{StoreRule, StoreTable};
use threshold::ThresholdRule;

/// Everything that a user can set in the file.
#[derive(Debug)]
pub struct Config {
    /// The file that was read, if any.
    pub path: Option<PathBuf>,
    pub prices: Prices,
    pub currency: Currency,
    pub limits: Limits,
    thresholds: Vec<ThresholdRule>,
    threshold_lines: Vec<usize>,
    projects: Vec<ProjectRule>,
    project_lines: Vec<usize>,
    stores: Vec<StoreRule>,
    home: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    limits: Limits,
    threshold: Vec<Spanned<WithOwnSpan<ThresholdRule>>>,
    project: Vec<Spanned<ProjectRule>>,
    store: Vec<StoreTable>,
    price: Vec<WithOwnSpan<PriceRule>>,
    days_off: DaysOff,
    catalog: Option<CatalogTable>,
    currency: Currency,
}

/// The `[catalog]` table, which names a newer price catalog.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CatalogTable {
    path: Spanned<PathBuf>,
}

impl CatalogTable {
    fn load(&self, folder: &Path) -> Result<Catalog, Spanned<String>> {
        let path = match (self.path.get_ref().strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => folder.join(self.path.get_ref()),
        };
        Catalog::load(&path).map_err(|error| Spanned::new(self.path.span(), format!("{error:#}")))
    }
}

/// A table that is checked as a whole. Without this wrapper, its error would point at the first table of its array.
#[derive(Deserialize)]
struct WithOwnSpan<T>(T);

fn tables<T>(wrapped: Vec<WithOwnSpan<T>>) -> Vec<T> {
    wrapped.into_iter().map(|table| table.0).collect()
}

/// Serde would only say that it expected a sequence, or a number.
fn check_brackets(file: &DeTable) -> Result<(), Spanned<String>> {
    file.iter().try_for_each(|(key, value)| {
        let advice = match (key.get_ref().as_ref(), value.get_ref()) {
            (name @ ("threshold" | "project" | "store" | "price"), DeValue::Table(_)) => {
                format!("write [[{name}]], with two brackets, as there can be several")
            }
            (name @ ("limits" | "days_off" | "catalog" | "currency"), DeValue::Array(_)) => {
                format!("write [{name}], with one bracket")
            }
            _ => return Ok(()),
        };
        Err(Spanned::new(key.span(), advice))
    })
}

/// A configuration that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the config file {}: {cause}", .path.display())]
pub struct Error {
    path: PathBuf,
    cause: Cause,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl Default for Config {
    fn default() -> Self {
        Self::parse("", Path::new(""), |_| false).expect("an empty config is valid")
    }
}

impl Config {
    /// `is_reserved_label` tells which label names the exporter uses itself. A store cannot have those.
    pub fn load(path: &Path, is_reserved_label: fn(&str) -> bool) -> Result<Self, Error> {
        let load = || Self::parse(&std::fs::read_to_string(path)?, path.parent().unwrap_or(path), is_reserved_label);
        let config = load().map_err(|cause| Error { path: path.to_owned(), cause })?;
        Ok(Self { path: Some(path.to_owned()), ..config })
    }

    /// Relative paths in `text` start from `folder`.
    pub fn parse(text: &str, folder: &Path, is_reserved_label: fn(&str) -> bool) -> Result<Self, Cause> {
        let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
        let with_line = |error: Spanned<String>| format!("line {}: {}", line_at(error.span().start), error.get_ref());
        backslashes::check(text).map_err(with_line)?;
        check_brackets(DeTable::parse(text)?.get_ref()).map_err(with_line)?;
        let file: File = toml::from_str(text)?;
        let stores = file.store.into_iter().map(|table| StoreRule::new(table, folder, is_reserved_label));
        let stores: Vec<_> = stores.collect::<Result<_, _>>().map_err(with_line)?;
        let path_labels = stores.iter().flat_map(StoreRule::path_labels).cloned().collect();
        let catalog = file.catalog.map(|table| table.load(folder)).transpose().map_err(with_line)?.unwrap_or_default();
        Ok(Self {
            path: None,
            prices: Prices::new(tables(file.price), file.days_off, catalog, line_at).map_err(with_line)?,
            currency: file.currency,
            limits: Limits { path_labels, ..file.limits },
            threshold_lines: file.threshold.iter().map(|rule| line_at(rule.span().start)).collect(),
            thresholds: file.threshold.into_iter().map(|rule| rule.into_inner().0).collect(),
            project_lines: file.project.iter().map(|rule| line_at(rule.span().start)).collect(),
            projects: file.project.into_iter().map(Spanned::into_inner).collect(),
            stores,
            home: std::env::home_dir(),
        })
    }

    /// A warning for each rule that matches none of these routes or working directories.
    pub fn unmatched_rules(&self, routes: &[&Route], working_directories: &[&str]) -> Vec<String> {
        let mut warnings = self.prices.unmatched_rules(routes.iter().copied());
        for (rule, line) in self.thresholds.iter().zip(&self.threshold_lines) {
            if !routes.iter().any(|route| rule.matches(route)) {
                warnings.push(format!("line {line}: the threshold matches no route"));
            }
        }
        for (rule, line) in self.projects.iter().zip(&self.project_lines) {
            if !working_directories.iter().any(|cwd| rule.matches(cwd)) {
                warnings.push(format!("line {line}: the project's pattern matches no working directory"));
            }
        }
        let Some(path) = &self.path else { return warnings };
        warnings.into_iter().map(|warning| format!("{}: {warning}", path.display())).collect()
    }

    /// The stores that the file names.
    pub fn stores(&self) -> Vec<Store> {
        self.stores.iter().map(|rule| rule.store.clone()).collect()
    }

    /// The labels of the first store that holds this log.
    pub fn labels_of(&self, log: &Path) -> StoreLabels {
        self.stores.iter().find(|rule| rule.store.contains(log)).map(|rule| rule.labels_of(log)).unwrap_or_default()
    }

    /// The `project` label of a session, whose log lies at `log` if it has one.
    pub fn project_of(&self, header: &Header, log: Option<&Path>) -> Name {
        let owner = log.and_then(layout::owner_home);
        labels::project(header.cwd.as_deref(), &self.projects, [self.home.as_deref(), owner])
    }

    /// Where the agent will compact a session, if it will.
    pub fn threshold(&self, input: ThresholdInput) -> Option<Threshold> {
        threshold::of(input, &self.thresholds)
    }
}
