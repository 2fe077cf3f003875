//! What is left of a piece of HTML after any CMS's filters: its words, and the addresses of its links and images.
//! Claims store the result, so it must never change.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::document::to_nfc;

static ENTITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"&(?:#([0-9]+)|#[xX]([0-9a-fA-F]+)|[a-zA-Z][a-zA-Z0-9]*);"));
static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"</?[a-zA-Z][^<>]*>"));
static COMMENT_OR_TAG: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?s)<!--.*?-->|{}", *TAG)));
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^<(?:[aA]|[iI][mM][gG])\s(?:[^>]*?\s)?(?:href|HREF|src|SRC)\s*=\s*["']?([^"'\s>]*)"#));

pub fn normalize_html(html: &str) -> String {
    let address = |tag: &Captures| ADDRESS.captures(&tag[0]).map(|address| address[1].to_owned()).unwrap_or_default();
    // Other signs come and go with escaping, or have named entities.
    to_nfc(&without_markup(html, address))
        .chars()
        .filter(|&c| c.is_alphanumeric() || "!#$%()*+,-.:=?@".contains(c))
        .collect()
}

/// The words that a reader sees, in lower case.
pub fn words(html: &str) -> Vec<String> {
    let text = to_nfc(&without_markup(html, |_| " ".into())).to_lowercase();
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// HTML, or an editor's JSON, as it is after a CMS has made its links absolute or relative.
pub fn normalize_content(content: &str) -> String {
    static ORIGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"https?://[A-Za-z0-9.:-]+"));
    let rewritten = serde_json::from_str::<serde_json::Value>(content).ok().map(|mut document| {
        document.sort_all_objects();
        document.to_string()
    });
    normalize_html(&ORIGIN.replace_all(rewritten.as_deref().unwrap_or(content), ""))
}

/// Puts `address` in the place of each tag, and decodes the entities.
fn without_markup(html: &str, address: impl Fn(&Captures) -> String + Copy) -> String {
    // Past the last `-->`, each `<!--` would start another search to the end of the text.
    let (closed, rest) = html.split_at(html.rfind("-->").map_or(0, |at| at + 3));
    let text = COMMENT_OR_TAG.replace_all(closed, address) + TAG.replace_all(rest, address);
    // A filter escapes the `&` of an entity that it does not know.
    let text = text.replace("&amp;", "&");
    let text = ENTITY.replace_all(&text, |entity: &Captures| {
        let number = |group, radix| u32::from_str_radix(entity.get(group)?.as_str(), radix).ok();
        number(1, 10).or(number(2, 16)).and_then(char::from_u32).map(String::from).unwrap_or_default()
    });
    text.into_owned()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("built-in patterns are valid")
}

#[cfg(test)]
mod tests {
    use super::normalize_html;

    #[test]
    fn filters_do_not_change_the_result() {
        for (sent, stored) in [
            ("<a href='/x?a&b' target=_blank>Go</a>", r#"<a target="_blank" href="/x?a&#038;b" rel="noopener">Go</a>"#),
            ("<p onclick='x()'>One<iframe src='/v'></iframe></p>", "<p>One</p>"),
            ("<!-- wp:p {\"a\":1} --><b>1</b> <2 &mdash; &#233;", "<strong>1</strong> &lt;2 — é"),
            ("AT&T; &nope;", "AT&amp;T; &amp;nope;"),
        ] {
            assert_eq!(normalize_html(sent), normalize_html(stored));
        }
    }

    /// With quadratic work, this would not end for many minutes.
    #[test]
    fn unclosed_comments_are_read_once() {
        assert_eq!(normalize_html(&"<!--<b>".repeat(100_000)), "!--".repeat(100_000));
    }

    #[test]
    fn words_links_and_images_count() {
        let html = r#"<p>$1.50, <a class="b" href="/buy">buy</a><img data-src="x" src="a.png"></p>"#;
        assert_eq!(normalize_html(html), "$1.50,buybuya.png");
    }
}
