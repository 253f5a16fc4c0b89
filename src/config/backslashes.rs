//! Explains what TOML does to a Windows path in double quotes.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

const ADVICE: &str =
    r"in double quotes a backslash starts an escape; write a Windows path in single quotes, as in 'C:\Users\ann'";

/// Fails at a backslash that is an invalid escape, as in `"C:\Users"`, or an unintended one, as in `"C:\temp"`.
pub fn check(text: &str) -> Result<(), Spanned<String>> {
    let (file, errors) = DeTable::parse_recoverable(text);
    let follows_backslash = |offset: usize| {
        let line = text.get(..offset).and_then(|before| before.rsplit('\n').next());
        line.and_then(|line| line.rsplit_once('"')).is_some_and(|(_, string)| string.contains('\\'))
    };
    let offset = match errors.first() {
        Some(error) => error.span().map(|span| span.start).filter(|&offset| follows_backslash(offset)),
        None => in_table(file.get_ref()),
    };
    offset.map_or(Ok(()), |offset| Err(Spanned::new(offset..offset, ADVICE.into())))
}

/// Where the first path starts that holds a control character.
fn in_table(table: &DeTable) -> Option<usize> {
    table.iter().find_map(|(key, value)| in_value(key.get_ref(), value))
}

fn in_value(key: &str, value: &Spanned<DeValue>) -> Option<usize> {
    match value.get_ref() {
        DeValue::String(string) if matches!(key, "path" | "pattern") => {
            string.contains(char::is_control).then(|| value.span().start)
        }
        DeValue::Array(items) => items.iter().find_map(|item| in_value(key, item)),
        DeValue::Table(table) => in_table(table),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn a_windows_path_in_double_quotes_gets_advice() {
        let parse = |path| Config::parse(&format!("[[store]]\npath = {path}\n"), "".as_ref(), |_| false);
        for path in [r#""C:\Users\ann""#, r#""C:\temp\new""#, r#""D:\work""#] {
            let error = parse(path).unwrap_err().to_string();
            assert!(error.starts_with("line 2: ") && error.contains("single quotes"), "{error}");
        }
        for path in [r"'C:\Users\ann'", r#""C:\\Users\\ann""#] {
            parse(path).unwrap();
        }
    }
}
