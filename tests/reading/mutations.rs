//! No field of a recorded event, whatever it is changed to, costs a later request or leaves anything open.

use std::collections::BTreeSet;

use dsh_exporter::{Deltas, Detail, FactBatch, FactKind, Origin, SessionReader, Summary};
use serde_json::{Value, json};

use crate::pieces::CONFIG;
use crate::support::*;

/// The times of the requests, and the session's figures.
fn fold(lines: &[&str]) -> (Vec<i64>, Summary) {
    let mut reader = SessionReader::new(CONFIG.clone(), Origin::Plugin { sender: None }, Detail::Messages);
    let mut requests = Vec::new();
    let mut take = |batch: FactBatch| {
        Deltas::new(true).add(&batch.facts, &batch.header, &batch.labels, &CONFIG.prices);
        requests
            .extend(batch.facts.iter().filter(|fact| matches!(fact.kind, FactKind::Request(_))).map(|fact| fact.time));
    };
    lines.iter().for_each(|line| reader.push_line(line.as_bytes(), &mut take).unwrap());
    reader.finish(&mut take);
    (requests, reader.summary().unwrap())
}

/// Adds the JSON pointer of each field. Nothing is read below the keys that hold a tool's own JSON.
fn pointers(value: &Value, above: &str, all: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    for (key, child) in children.into_iter().filter(|(key, _)| !key.contains(['/', '~'])) {
        all.push(format!("{above}/{key}"));
        if !["parameters", "meta", "arguments"].contains(&key.as_str()) {
            pointers(child, &format!("{above}/{key}"), all);
        }
    }
}

/// Takes the field out, or gives it a value of another type or an extreme one.
fn mutate(event: &mut Value, pointer: &str, rng: &mut fastrand::Rng) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    let old = event.pointer(pointer).unwrap();
    let values = [json!(null), json!(true), json!(-1), json!(0.5), json!(u64::MAX), json!("x"), json!([1]), json!({})];
    // An event with another string as its type is a sound event of a plugin.
    let new =
        rng.choice(Vec::from_iter(values.into_iter().filter(|new| !(new.is_string() && old.is_string())))).unwrap();
    match event.pointer_mut(parent).unwrap() {
        Value::Object(fields) if rng.u8(..5) == 0 => drop(fields.remove(key)),
        _ => *event.pointer_mut(pointer).unwrap() = new,
    }
}

/// Mutates each field once for each type of event, in the smallest log that has it.
fn check_format(format: &str) {
    let seed = std::env::var("MUTATION_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut logs: Vec<_> = logs_under(&recording(format)).into_iter().map(|path| (decoded(&path), path)).collect();
    logs.sort_by_key(|(text, _)| text.len());
    let mut seen = BTreeSet::new();
    for (text, path) in &logs {
        let lines: Vec<_> = str::from_utf8(text).unwrap_or_default().lines().collect();
        let mut sound = None;
        for (index, line) in lines.iter().enumerate().skip(1) {
            // A torn line is no JSON, and serde_json refuses a lone surrogate.
            let Ok(event) = serde_json::from_str::<Value>(line) else { continue };
            let mut all = Vec::new();
            pointers(&event, "", &mut all);
            all.retain(|pointer| seen.insert(format!("{}{}", event["type"], pointer.replace(char::is_numeric, ""))));
            for pointer in all {
                let (requests, summary) = sound.get_or_insert_with(|| fold(&lines));
                let mut mutated = event.clone();
                mutate(&mut mutated, &pointer, &mut rng);
                let case = format!("{pointer} = {:?} in line {} of {path:?}", mutated.pointer(&pointer), index + 1);
                let (found, after) = fold(&[&lines[..index], &[&mutated.to_string()], &lines[index + 1..]].concat());

                let later = lines[index + 1..].iter().filter(|line| line.starts_with(r#"{"type":"assistant/message""#));
                let later = &requests[requests.len().saturating_sub(later.count())..];
                assert!(found.ends_with(later) && found.len() <= requests.len(), "{case}");
                assert!(
                    after.turn_open <= summary.turn_open && after.compaction_open <= summary.compaction_open,
                    "{case}"
                );
            }
        }
    }
    assert!(seen.len() > 300, "only {} fields were found", seen.len());
}

#[test]
fn format_0() {
    check_format("v0");
}

#[test]
fn format_3() {
    check_format("v3");
}

#[test]
fn format_4() {
    check_format("v4");
}
