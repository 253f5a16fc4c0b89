//! Log lines through the decoder, the fold and the metrics.
#![no_main]

use dsh_exporter_fuzz::{DEFAULTS, check_metrics};

libfuzzer_sys::fuzz_target!(|log: &[u8]| check_metrics(log, &DEFAULTS));
