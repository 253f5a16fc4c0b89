//! The `[[store]]` tables: where logs are, and the labels that their sessions get.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::labels::{LabelName, LabelValue, StoreLabels};
use crate::model::{MAX_LABEL_CHARS, Name, truncated};
use crate::tail::Store;

/// A `[[store]]` table as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoreTable {
    path: Spanned<PathBuf>,
    #[serde(default)]
    labels: BTreeMap<Spanned<LabelName>, LabelValue>,
}

/// A store, and where each of its labels gets its value.
#[derive(Debug)]
pub struct StoreRule {
    pub store: Store,
    labels: BTreeMap<Name, LabelSource>,
}

#[derive(Debug)]
enum LabelSource {
    Fixed(Name),
    /// The name of the folder at this position in a log's path.
    Folder(usize),
}

impl StoreRule {
    /// A relative path starts from `folder`. A label with a reserved name is an error.
    pub fn new(table: StoreTable, folder: &Path, is_reserved_label: fn(&str) -> bool) -> Result<Self, Spanned<String>> {
        let at_path = |problem: String| Spanned::new(table.path.span(), problem);
        let (glob, placeholders) = split_placeholders(table.path.get_ref()).map_err(at_path)?;
        let glob = if glob.starts_with("~") { glob } else { folder.join(glob) };
        let store = Store::new(&glob).map_err(|error| at_path(error.to_string()))?;

        let last = store.path().components().count() - 1;
        let from_path = placeholders
            .into_iter()
            .map(|(name, from_end)| (table.path.span(), name, LabelSource::Folder(last - from_end)));
        let fixed =
            table.labels.into_iter().map(|(key, value)| (key.span(), key.into_inner(), LabelSource::Fixed(value.0)));
        let mut labels = BTreeMap::new();
        for (span, LabelName(name), source) in from_path.chain(fixed) {
            if is_reserved_label(&name) {
                return Err(Spanned::new(span, format!("the label `{name}` is taken; choose another name")));
            }
            if labels.insert(name.clone(), source).is_some() {
                return Err(Spanned::new(span, format!("the label `{name}` is given twice")));
            }
        }
        Ok(Self { store, labels })
    }

    /// The labels of a log that lies in the store.
    pub fn labels_of(&self, log: &Path) -> StoreLabels {
        let value = |source: &LabelSource| match source {
            LabelSource::Fixed(value) => Some(value.clone()),
            LabelSource::Folder(position) => {
                Some(truncated(&log.iter().nth(*position)?.to_string_lossy(), MAX_LABEL_CHARS).into())
            }
        };
        StoreLabels(self.labels.iter().filter_map(|(name, source)| Some((name.clone(), value(source)?))).collect())
    }

    /// The labels whose values are the names of folders.
    pub fn path_labels(&self) -> impl Iterator<Item = &Name> {
        self.labels.iter().filter(|(_, source)| matches!(source, LabelSource::Folder(_))).map(|(name, _)| name)
    }
}

/// Replaces each `{name}` with `*`. It also gives each name, with the number of the path's parts that follow it.
fn split_placeholders(path: &Path) -> Result<(PathBuf, Vec<(LabelName, usize)>), String> {
    let mut parts: Vec<OsString> = path.iter().map(Into::into).collect();
    let mut placeholders = Vec::new();
    for (from_end, part) in parts.iter_mut().rev().enumerate() {
        let text = part.to_string_lossy();
        if let Some(name) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            placeholders.push((LabelName::try_from(Name::from(name))?, from_end));
            *part = "*".into();
        } else if text.contains('{') {
            return Err("a label stands for a folder's whole name, as in /home/{user}/.dsh".into());
        } else if text == "**" && !placeholders.is_empty() {
            return Err("a label cannot come after `**`, which stands for any number of folders".into());
        }
    }
    Ok((parts.into_iter().collect(), placeholders))
}
