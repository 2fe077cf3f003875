//! Reduces a value of a field whose type the gate does not know, so that it equals what a CMS makes of it.

use super::html;
use crate::document::normalize;

/// Claims store the result, so it must never change.
pub fn reduce(text: &str) -> String {
    let text = normalize(text);
    match &*text {
        "true" => "1".into(),
        "false" => "0".into(),
        _ if text.contains('<') => html::normalize_html(&text),
        _ if text.contains('@') && !text.contains(' ') => text.to_lowercase(),
        _ => decimal(&text).or_else(|| instant(&text)).unwrap_or(text),
    }
}

/// A database pads a decimal with zeros.
fn decimal(text: &str) -> Option<String> {
    (text.contains('.') && text.parse::<f64>().is_ok() && !text.contains(['e', 'E']))
        .then(|| text.trim_end_matches('0').trim_end_matches('.').to_owned())
}

/// A date without a zone is taken for UTC. Many a database drops the fraction of a second.
fn instant(text: &str) -> Option<String> {
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    let instant = (text.get(4..5) == Some("-")).then(|| text.parse::<jiff::Timestamp>().ok().or_else(in_utc))??;
    Some(format!("@{}", instant.as_second()))
}

#[cfg(test)]
mod tests {
    use super::reduce;

    #[test]
    fn golden_values() {
        for (texts, reduced) in [
            (&["true", "1", "1.000"][..], "1"),
            (&["10.50", "10.5"], "10.5"),
            (&["100"], "100"),
            (&["2026-01-01", "2026-01-01T02:00:00.250+02:00", "2026-01-01 00:00:00"], "@1767225600"),
            (&["Ann@Example.com"], "ann@example.com"),
            (&["<p>A b</p>", "<p data-key='x'>A b</p>"], "Ab"),
            (&[" A b "], "A b"),
        ] {
            texts.iter().for_each(|text| assert_eq!(reduce(text), reduced));
        }
    }
}
