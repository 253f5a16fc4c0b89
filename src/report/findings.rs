//! What `check` found, in sections for a terminal.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::table::{Screen, wrap};
use crate::model::printable;

/// The columns before a finding's text.
const INDENT: usize = 11;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Level {
    Ok,
    Note,
    Problem,
}

/// One thing that is right, worth knowing, or wrong.
#[derive(Debug)]
pub struct Finding {
    level: Level,
    text: String,
    /// What to do about it.
    advice: Option<String>,
    /// Lines for the config file. They are never wrapped, so that they can be copied.
    snippets: Vec<String>,
}

impl Finding {
    fn new(level: Level, text: impl Display) -> Self {
        Self { level, text: format!("{text:#}"), advice: None, snippets: Vec::new() }
    }

    pub fn ok(text: impl Display) -> Self {
        Self::new(Level::Ok, text)
    }

    pub fn note(text: impl Display) -> Self {
        Self::new(Level::Note, text)
    }

    /// Give it advice too, unless its text already says what to do.
    pub fn problem(text: impl Display) -> Self {
        Self::new(Level::Problem, text)
    }

    pub fn advice(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn snippets(self, snippets: Vec<String>) -> Self {
        Self { snippets, ..self }
    }

    pub fn is_problem(&self) -> bool {
        self.level == Level::Problem
    }

    fn write(&self, out: &mut impl Write, screen: Screen) -> io::Result<()> {
        let (word, colour) = match self.level {
            Level::Ok => ("ok", AnsiColor::Green),
            Level::Note => ("note", AnsiColor::Yellow),
            Level::Problem => ("problem", AnsiColor::Red),
        };
        let indent = " ".repeat(INDENT);
        let mut margin = screen.paint(colour.on_default(), &format!("{:INDENT$}", format!("  {word}")));
        for paragraph in self.text.lines().chain(self.advice.as_deref()) {
            for line in wrap(&printable(paragraph), screen.width.map(|width| width.saturating_sub(INDENT))) {
                writeln!(out, "{margin}{line}")?;
                margin.clone_from(&indent);
            }
        }
        for snippet in &self.snippets {
            writeln!(out)?;
            snippet.lines().try_for_each(|line| writeln!(out, "{indent}{}", printable(line)))?;
        }
        Ok(())
    }
}

/// Writes a title, its findings and an empty line, or nothing if there are no findings.
pub fn write_findings(out: &mut impl Write, title: &str, findings: &[Finding], screen: Screen) -> io::Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    writeln!(out, "{}", screen.paint(Style::new().bold(), title))?;
    findings.iter().try_for_each(|finding| finding.write(out, screen))?;
    writeln!(out)
}
