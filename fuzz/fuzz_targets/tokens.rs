//! The token file: it holds a token or is refused, and no error quotes a token.
#![no_main]

use dsh_exporter::GatewayTokens;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match GatewayTokens::parse(text) {
        Ok(tokens) => assert!((1..=text.lines().count()).contains(&tokens.count())),
        Err(problem) => assert!(text.split_whitespace().all(|word| word.len() < 16 || !problem.contains(word))),
    }
});
