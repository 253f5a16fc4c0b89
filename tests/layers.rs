//! The two rules on imports that `docs/architecture.md` states. The source is read as rustfmt lays it out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// For each file's module, such as `crate::fold::window`, the full paths that the file names.
type Modules = BTreeMap<String, Vec<String>>;

#[test]
fn each_folder_imports_only_from_those_above_it() {
    let table = include_str!("../docs/architecture.md").lines();
    let rows: Vec<_> = table.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('/')?.0)).collect();
    // A file directly in `src` is above all folders.
    let row_of = |module: &str| {
        let folder = module.split("::").nth(1).filter(|name| Path::new("src").join(name).is_dir())?;
        Some(rows.iter().position(|row| *row == folder).unwrap_or_else(|| panic!("the table lacks {folder}/")))
    };
    let mut wrong = imports();
    wrong.retain(|(from, to)| row_of(from) < row_of(to) && from != "crate");
    assert!(wrong.is_empty(), "these import from a folder further down in the table: {wrong:#?}");
}

#[test]
fn no_two_files_import_each_other() {
    let imports = imports();
    let is_mutual = |(from, to): &&(String, String)| from < to && imports.contains(&(to.clone(), from.clone()));
    let wrong: Vec<_> = imports.iter().filter(is_mutual).collect();
    assert!(wrong.is_empty(), "these import each other: {wrong:#?}");
}

#[test]
fn an_import_leads_to_the_file_that_defines_the_name() {
    let imports = imports();
    assert!(imports.contains(&("crate::serve::inbox".into(), "crate::metrics::series".into())));
    assert!(imports.contains(&("crate::serve::follower".into(), "crate::serve::inbox".into())));
}

/// Each pair of a file and a file that it imports from.
fn imports() -> BTreeSet<(String, String)> {
    let mut modules = Modules::new();
    read_module("crate", Path::new("src/lib.rs"), &mut modules);
    let pairs = modules.iter().flat_map(|(module, paths)| paths.iter().map(move |path| (module, path)));
    pairs.map(|(module, path)| (module.clone(), defining_module(path, &modules))).collect()
}

fn read_module(module: &str, file: &Path, modules: &mut Modules) {
    let code = code_of(file);
    let children: Vec<_> = code.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    let is_own = |path: &String| {
        let Some((first, _)) = path.split_once("::") else { return false };
        ["crate", "super", "self"].contains(&first) || children.contains(&first)
    };
    modules.insert(module.into(), paths_in(&code).into_iter().filter(is_own).map(|path| full(module, &path)).collect());
    for child in children {
        let module = format!("{module}::{child}");
        let stem = module.replacen("crate", "src", 1).replace("::", "/");
        let file = [format!("{stem}.rs"), format!("{stem}/mod.rs")].into_iter().find(|file| Path::new(file).exists());
        read_module(&module, Path::new(&file.unwrap()), modules);
    }
}

/// The file without its comment lines and its `#[cfg(test)]` items.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let mut lines = text.lines();
    let mut code = Vec::new();
    while let Some(line) = lines.next() {
        if line == "#[cfg(test)]" {
            lines.find(|line| !line.starts_with(' ') && line.ends_with([';', '}']));
        } else if !line.trim_start().starts_with("//") {
            code.push(line);
        }
    }
    // A visibility names a module without importing from it.
    code.join("\n").replace("pub(in crate::", "pub(")
}

/// Every path in the code, in a `use` or elsewhere. `a::{b, c}` gives `a::b` and `a::c`.
fn paths_in(code: &str) -> Vec<String> {
    let is_delimiter = |c: char| !(c.is_alphanumeric() || c == '_' || c == ':');
    let mut paths = Vec::new();
    let mut prefixes: Vec<String> = Vec::new();
    for piece in code.split_inclusive(is_delimiter) {
        let word = piece.trim_end_matches(is_delimiter);
        let path = format!("{}{word}", prefixes.last().map_or("", String::as_str));
        if piece.ends_with("::{") {
            prefixes.push(path);
        } else if !word.is_empty() {
            paths.push(path);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

/// The path from the crate's root, for a path that is written in this module.
fn full(module: &str, path: &str) -> String {
    let mut segments: Vec<_> = module.split("::").collect();
    for segment in path.split("::") {
        match segment {
            "crate" => segments.truncate(1),
            "super" => _ = segments.pop(),
            "self" => {}
            name => segments.push(name),
        }
    }
    segments.join("::")
}

/// Follows the re-exports of each `mod.rs` to the module that defines what the path names.
fn defining_module(path: &str, modules: &Modules) -> String {
    if modules.contains_key(path) {
        return path.into();
    }
    let (parent, name) = path.rsplit_once("::").unwrap();
    let module = defining_module(parent, modules);
    let is_reexport = |other: &&String| *other != path && other.ends_with(&format!("::{name}"));
    match modules[&module].iter().find(is_reexport) {
        Some(source) if is_parent(&module, modules) => defining_module(source, modules),
        _ => module,
    }
}

fn is_parent(module: &str, modules: &Modules) -> bool {
    modules.keys().any(|other| other.starts_with(&format!("{module}::")))
}
