//! Logs that no recording has: format 2, and files that an editor has touched.

use serde_json::json;

use crate::session_with_calls;
use crate::support::*;

/// Streams are inside messages, as from v2; the prompt, the tool result and the replacement are as in v0.
const V2: &str = r#"{"type":"session","version":2,"id":"two","createdAt":1000,"cwd":"/srv/app","isSeeded":false}
{"type":"turn/start","seq":0,"time":1000,"data":{"turn":1}}
{"type":"step/start","seq":1,"time":1000,"data":{"turn":1,"step":1}}
{"type":"user/message","seq":2,"time":1000,"data":{"content":[{"type":"text","text":"hello"}],"source":{"kind":"user"}},"surfaceOp":"append"}
{"type":"user/message","seq":3,"time":1000,"data":{"content":[{"type":"text","text":"noon"}],"source":{"kind":"plugin","plugin":"time-context"}},"surfaceOp":"append"}
{"type":"request/header","seq":4,"time":1000,"data":{"header":{"config":{"provider":"p","model":"m"},"system":"Be brief.","tools":[{"name":"ls"}]},"reason":"initial"}}
{"type":"request/context","seq":5,"time":1000,"data":{"provider":"p","model":"m","contextWindow":1000}}
{"type":"assistant/attempt","seq":6,"time":1100,"data":{"turn":1,"step":1,"stream":[{"type":"chunk","time":1050,"chunk":{"type":"usage","usage":{"inputTokens":40,"outputTokens":0}}}]}}
{"type":"assistant/message","seq":7,"time":1500,"data":{"turn":1,"step":1,"message":{"content":[{"type":"tool-call","id":"c","name":"ls","arguments":"{}"}]},"stream":[{"type":"text-chunks","time0":1200,"index":0,"dt":[30,5],"texts":["","a","b"]},{"type":"chunk","time":1490,"chunk":{"type":"usage","usage":{"inputTokens":100,"outputTokens":8}}}]},"surfaceOp":"append"}
{"type":"tool/call","seq":8,"time":1500,"data":{"turn":1,"step":1,"callId":"c","name":"ls","arguments":"{}"}}
{"type":"tool/result","seq":9,"time":1560,"data":{"turn":1,"step":1,"message":{"content":[{"type":"tool-result","toolCallId":"c","content":[{"type":"text","text":"twenty characters..."}]}],"source":{"kind":"tool","callId":"c"}}},"surfaceOp":"append"}
{"type":"step/end","seq":10,"time":1560,"data":{"turn":1,"step":1}}
{"type":"compaction/prune","seq":11,"time":1600,"data":{"shadowedRange":{"start":9,"end":9},"shadowedSeqs":[9],"shadowedTokenCount":17}}
{"type":"tool/result","seq":12,"time":1600,"data":{"turn":1,"step":1,"message":{"content":[{"type":"tool-result","toolCallId":"c","content":[{"type":"text","text":"hello"}]}],"source":{"kind":"tool","callId":"c"}}},"surfaceOp":{"op":"replace","start":9,"end":9},"sourceEventSeqs":[[9,9]]}
{"type":"third-party/note","seq":13,"time":1600,"data":["\ud83d"]}
"#;

#[test]
fn format_2_is_read_as_described() {
    let home = Home::absent();
    append(&home.sessions().join("--srv-app--/two/session.v2.jsonl.zstd"), &frame(V2.as_bytes()));
    let expected = json!({
        "format": 2, "requests": 1, "prunes": 1, "tool_calls": 1, "reclaimed_tokens": 4, "threshold": 800,
        "context": {"system": 3 + 4, "tool_schemas": 4 + 4, "user": 10, "injected": 9, "assistant": 10, "tool_results": 14},
        "usage": {"input": 140, "cache_read": 0, "cache_write": 0, "output": 8},
        "pressure": 100, "projected": 100 + 10 + 14, "trigger_measure": 108 + 14,
        "timing": {"llm_ms": 500, "ttft_ms": 230, "ttft_steps": 1, "decode_ms": 270, "decode_tokens": 8, "tool_ms": 60},
    });
    assert_fields(&home.scan(&[])[0], &expected);
}

#[test]
fn a_byte_order_mark_crlf_blank_lines_and_a_missing_last_newline_change_nothing() {
    let log = session_with_calls("edited", 2);
    let (expected, text) = (Home::of(&[&log]).scan(&[]), log.text());
    assert_eq!(expected[0]["requests"], 2);
    let edits = [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        format!("\n{}", text.replace('\n', "\n\n \t\r\n")),
        text.trim_end().to_owned(),
    ];
    for edited in edits {
        for (name, bytes) in [("session.v4.jsonl.zstd", frame(edited.as_bytes())), ("session.v4.jsonl", edited.into())]
        {
            let home = Home::absent();
            append(&log.path(&home.sessions()).with_file_name(name), &bytes);
            assert_eq!(home.scan(&[]), expected);
        }
    }
}

#[test]
fn an_odd_number_from_a_provider_or_a_tool_does_not_cost_the_rest_of_the_log() {
    let mut log = session_with_calls("odd", 0);
    log.call(json!({"inputTokens": -5, "cacheReadTokens": 100, "outputTokens": 1}));
    log.event("request/context", json!({"contextWindow": 9_007_199_254_740_991_u64}));
    log.message("tool/result", json!({"message": {"content": []}, "error": {"name": "HttpError", "code": 404}}));
    let expected = json!({"input": 7, "cache_read": 100, "cache_write": 0, "output": 2});
    assert_fields(&Home::of(&[log.call(usage(7, 0, 1))]).scan(&[])[0], &json!({"requests": 2, "usage": expected}));
}
