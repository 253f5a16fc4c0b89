//! The input of a request: the prompt, what the harness injects, and the request header.

use fastrand::Rng;

use super::session::Session;
use super::surface::{block_tokens, message_tokens};
use super::text::{pick, quote, uuid};
use super::toolbox::{self, LATE_TOOL};
use super::written::Written;

const SKILLS: &[&str] = &["code-review", "release-notes", "database-migration"];

/// Logs the messages that open a step: the prompt, and whatever the harness injects.
pub fn log_input(session: &mut Session) {
    let prose = &session.language.prose;
    let is_first_step = session.surface.nodes.is_empty();
    if is_first_step {
        let text = prose.take(&mut Rng::with_seed(0), 5000..5001);
        let at = session.position();
        let quoted = quote(text);
        let id = uuid(&mut session.rng);
        let data = format_args!(
            r#"{at},"message":{{"role":"system","content":[{{"type":"text","text":{quoted}}}],"source":{{"kind":"system-prompt"}},"id":"{id}"}}"#
        );
        session.append("system/message", data, block_tokens(text));
    }
    if session.step == 1 {
        // Now and then the user pastes a log.
        let (pool, length) =
            if session.chance(15) { (&session.language.output, 3000..14_000) } else { (prose, 40..700) };
        let text = pool.take(&mut session.rng, length);
        let seq = log_user_message(session, text, r#""kind":"user""#);
        if is_first_step {
            let title = quote(text.lines().next().unwrap_or(text));
            let data = format!(r#""title":{title},"messageSeqs":[{seq}],"source":{{"kind":"fallback"}}"#);
            session.log.event("session/title", data);
        }
    }
    if !session.has_instructions {
        session.has_instructions = true;
        // A project has the same AGENTS.md in all its sessions.
        let mut rng = Rng::with_seed(session.project.bytes().map(u64::from).sum());
        log_user_message(
            session,
            prose.take(&mut rng, 3000..16_000),
            r#""kind":"agent-instructions","form":"instructions","baseline":true,"changes":[{"action":"set","path":"AGENTS.md"}]"#,
        );
        let text = prose.take(&mut rng, 400..600);
        let sections = format!(r#"[{{"name":"sandbox:policy","text":{}}}]"#, quote(text));
        log_user_message(
            session,
            text,
            &format!(r#""kind":"runtime-context","form":"snapshot","sections":{sections}"#),
        );
        log_user_message(session, prose.take(&mut rng, 900..1800), r#""kind":"skill-catalog","form":"catalog""#);
    }
    if session.step == 1 && session.chance(20) {
        let name = pick(&mut session.rng, SKILLS);
        let text = session.prose(5000..14_000);
        log_user_message(session, text, &format!(r#""kind":"skill-invocation","name":"{name}","form":"instructions""#));
    }
}

fn log_user_message(session: &mut Session, text: &str, source: &str) -> u64 {
    let quoted = quote(text);
    let id = uuid(&mut session.rng);
    let data = format_args!(
        r#""content":[{{"type":"text","text":{quoted}}}],"source":{{{source}}},"role":"user","id":"{id}""#
    );
    session.append("user/message", data, message_tokens(text))
}

/// Logs a `request/header` and the events that go with it, if the harness would log one now.
pub fn log_header(session: &mut Session) {
    let route = session.route;
    let current = (session.route, session.has_late_tool);
    let previous = session.last_header.replace(current);
    let reason = match (previous, std::mem::take(&mut session.replaced_since_header)) {
        (None, _) if session.turn == 1 => r#""initial""#,
        (None, _) => r#""resume""#,
        (Some(previous), false) if previous == current => return,
        (Some(previous), true) if previous == current => r#""series""#,
        (Some(_), false) => r#""change""#,
        (Some(_), true) => r#""change","startsSeries":true"#,
    };
    let names = route.json_members();
    let tools = toolbox::schemas(session.language, session.has_late_tool);
    session.surface.schema_tokens = block_tokens(&tools);
    let data = format_args!(
        r#""header":{{"config":{{{names},"maxTokens":{},"reasoningEffort":"high"}},"tools":{tools}}},"reason":{reason}"#,
        route.max_tokens
    );
    let header_seq = session.log.event("request/header", data);

    let switched = previous.is_some_and(|(old, _)| old != route);
    session.log.count(Written { model_switches: switched.into(), ..Written::default() });
    if previous.is_some_and(|previous| previous != current) {
        session.surface.lose_cache();
    }
    if previous.is_some_and(|(_, had_late_tool)| had_late_tool != session.has_late_tool) {
        let block = format!(r#"{{"type":"tool-addition","toolName":"{LATE_TOOL}"}}"#);
        let at = session.position();
        let id = uuid(&mut session.rng);
        let data = format_args!(
            r#"{at},"message":{{"source":{{"kind":"tool-registry"}},"content":[{block}],"role":"developer","id":"{id}"}},"headerSeq":{header_seq}"#
        );
        session.append("developer/message", data, message_tokens(&block));
    }
    if switched || (session.turn == 1 && previous.is_none()) {
        session.log.event("request/context", format_args!(r#"{names},"contextWindow":{}"#, route.window));
    }
}
