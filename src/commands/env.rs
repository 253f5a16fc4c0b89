//! The rule that an empty value is unset. Deployment templates often leave variables and options empty.

use std::ffi::OsStr;

/// The value, unless it is empty or only white space.
pub fn non_empty(value: Option<&str>) -> Option<String> {
    value.filter(|value| !value.trim().is_empty()).map(String::from)
}

/// The value of an environment variable, unless it is missing or empty.
pub fn variable(name: impl AsRef<OsStr>) -> Option<String> {
    non_empty(Some(&std::env::var_os(name)?.to_string_lossy()))
}
