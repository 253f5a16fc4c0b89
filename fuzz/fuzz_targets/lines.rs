//! Log lines through the decoder, the fold and the tally.
#![no_main]

use dsh_exporter::tail::LineFold;
use dsh_exporter_fuzz::{DEFAULTS, check_metrics};

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let mut fold = LineFold::default();
    // As in `serve`, what came before a fault is counted.
    if let Err(problem) = log.split(|&byte| byte == b'\n').try_for_each(|line| fold.push(line)) {
        assert!(problem.to_string().len() < 300, "the error seems to quote the line: {problem}");
    }
    fold.settle();
    if let Some(session) = fold.session_mut() {
        let facts = session.take_facts();
        check_metrics(session, &facts, &DEFAULTS);
    }
});
