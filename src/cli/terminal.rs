//! Output that holds request text, which must not be able to steer a terminal.

use comfy_table::{Table, presets::NOTHING};

use super::{Failure, Result, print};

/// Request text, made safe for a terminal: characters that move the cursor or reorder text are shown as escapes.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if steers_terminal(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn report<T: serde::Serialize>(as_json: bool, result: &T, in_words: fn(&T) -> String) -> Result {
    if as_json { print_json(result) } else { print(in_words(result)) }
}

/// JSON escapes only some of the characters that steer a terminal, and may escape the rest.
pub fn print_json(value: &impl serde::Serialize) -> Result {
    let json = serde_json::to_string_pretty(value).map_err(|error| Failure::Other(error.to_string()))?;
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && steers_terminal(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    print(escaped)
}

fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A table without lines, safe for a terminal.
pub fn columns<'a, const N: usize>(rows: impl Iterator<Item = [&'a str; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows.map(|row| row.map(printable)));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
