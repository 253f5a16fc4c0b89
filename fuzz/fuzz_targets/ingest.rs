//! The gateway's batches: any body is taken or refused, and a session can always be sent after it.
#![no_main]

use dsh_exporter::{FactBatch, FactKind, GatewaySessions, Upload};
use dsh_exporter_fuzz::{DEFAULTS, LATER_REQUEST, LATER_TOKENS};

/// Returns the seq to go on from if the batch was taken, and whether the later request was in it.
fn post(sessions: &mut GatewaySessions, body: &[u8], is_gzip: bool) -> (Option<u64>, bool) {
    let mut has_request = false;
    let look = |batch: FactBatch| {
        has_request |= batch.facts.iter().any(|fact| match fact.kind {
            FactKind::Usage { usage, .. } => usage.input == LATER_TOKENS,
            _ => false,
        });
    };
    let (_, outcome) = sessions.take(&Upload { body: body.to_vec().into(), is_gzip, sender: None }, 0, look);
    let outcome = outcome.inspect_err(|refusal| {
        assert!(refusal.to_string().len() < 300, "the refusal seems to quote the batch: {refusal}");
    });
    (outcome.ok().map(|accepted| accepted.next_seq), has_request)
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mut sessions = GatewaySessions::new(DEFAULTS.clone());
    post(&mut sessions, body, true);

    // The events come in two batches that overlap, each behind the same header.
    let lines: Vec<_> = body.split_inclusive(|&byte| byte == b'\n').collect();
    let Some((&header, events)) = lines.split_first() else { return };
    let batch = |events: &[&[u8]]| [header, b"\n", &events.concat()].concat();
    post(&mut sessions, &batch(&events[..events.len() * 2 / 3]), false);
    let (next_seq, _) = post(&mut sessions, &batch(&events[events.len() / 3..]), false);

    // What a child logs may belong to its parent.
    let header_text = String::from_utf8_lossy(header).to_lowercase();
    let is_root = !["seed", "parent", "\\"].iter().any(|word| header_text.contains(word));
    if let Some(seq) = next_seq.filter(|&seq| is_root && seq < 1 << 53 && !header.trim_ascii().is_empty()) {
        let request = LATER_REQUEST.replace("SEQ", &seq.to_string());
        assert_eq!(post(&mut sessions, &batch(&[request.as_bytes()]), false), (Some(seq + 1), true));
    }
});
