//! Labels that the configuration decides: the project, and those of a store.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::pattern::Pattern;
use crate::model::{MAX_LABEL_CHARS, Name};

/// A `[[project]]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProjectRule {
    pattern: Pattern,
    name: LabelValue,
}

impl ProjectRule {
    /// Whether the pattern matches this working directory or a folder above it.
    pub fn matches(&self, cwd: &str) -> bool {
        let cwd = cwd.replace('\\', "/");
        Path::new(cwd.trim_end_matches('/')).ancestors().any(|folder| self.pattern.matches(&folder.to_string_lossy()))
    }
}

/// The first rule that matches the working directory or a folder above it, or else the directory's own name.
pub fn project(cwd: Option<&str>, rules: &[ProjectRule], homes: [Option<&Path>; 2]) -> Name {
    let Some(cwd) = cwd else { return "none".into() };
    // The log may come from another system than this one.
    let cwd = cwd.replace('\\', "/");
    let path = Path::new(cwd.trim_end_matches('/'));
    if let Some(rule) = rules.iter().find(|rule| rule.matches(&cwd)) {
        return rule.name.0.clone();
    }
    let parts: Vec<_> = cwd.split('/').filter(|part| !part.is_empty()).collect();
    let is_home = is_usual_home(&parts) || homes.contains(&Some(path));
    if is_home { "~".into() } else { parts.last().unwrap_or(&"/").chars().take(MAX_LABEL_CHARS).collect() }
}

/// Whether systems usually put a user's home at the path with these parts.
fn is_usual_home(parts: &[&str]) -> bool {
    let is_any = |folder: &str, names: &[&str]| names.iter().any(|name| folder.eq_ignore_ascii_case(name));
    let holds_homes = |folder| is_any(folder, &["home", "users", "documents and settings"]);
    let is_drive = |folder: &str| folder.trim_end_matches(':').len() == 1;
    // Winbind puts homes under the domain's name, which is in capitals.
    let is_domain = |folder: &str| folder.contains(char::is_uppercase) && !folder.contains(char::is_lowercase);
    match *parts {
        ["root"] | ["var", "root"] => true,
        [parent, _] => holds_homes(parent),
        ["home", group, _] => holds_homes(group) || is_domain(group),
        // Elsewhere `users` in small letters is an ordinary folder, as in /srv/users/api.
        [.., above, "users", _] if !is_drive(above) => false,
        // As in /var/home/ann, C:/Users/ann and /mnt/c/Users/ann, but not /Users/ann/home/shop.
        [_, parent, _] => holds_homes(parent),
        [top, _, parent, _] => holds_homes(parent) && !holds_homes(top),
        _ => false,
    }
}

/// The labels that every session of a store carries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct StoreLabels(pub Arc<[(Name, Name)]>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Name")]
pub struct LabelName(pub Name);

impl TryFrom<Name> for LabelName {
    type Error = &'static str;

    fn try_from(name: Name) -> Result<Self, Self::Error> {
        let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_valid.then_some(Self(name)).ok_or("a label name starts with a letter and has only letters, digits and `_`")
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Name")]
pub struct LabelValue(pub Name);

impl TryFrom<Name> for LabelValue {
    type Error = String;

    fn try_from(value: Name) -> Result<Self, String> {
        let fits = (1..=MAX_LABEL_CHARS).contains(&value.chars().count());
        if fits { Ok(Self(value)) } else { Err(format!("a label value has 1 to {MAX_LABEL_CHARS} characters")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_home_never_gives_away_its_users_name() {
        let of = |cwd| project(Some(cwd), &[], [Some(Path::new("/data/staff/ann")), None]);
        for home in
            ["/home/ann", "/home/ann/", "/Users/ann", r"C:\Users\ann", "/mnt/c/Users/ann", "/root", "/data/staff/ann"]
        {
            assert_eq!(of(home), "~", "{home}");
        }
        for home in ["/home/users/ann", "/home/CORP/ann", "/var/home/ann", r"c:\users\ann", "/mnt/c/users/ann"] {
            assert_eq!(of(home), "~", "{home}");
        }
        for folder in [
            "/srv/users/shop",
            "/srv/app/users/shop",
            "/home/CORP/ann/shop",
            "/home/ann/shop",
            "/home/ann/users/shop",
            "/Users/ann/home/shop",
        ] {
            assert_eq!(of(folder), "shop", "{folder}");
        }
        assert_eq!(of(r"D:\work\shop\"), "shop");
        assert_eq!(of("/"), "/");
    }
}
