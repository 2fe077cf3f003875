//! What the clients send and the CMS answers. Every article has other text, so that no cache or compressor is flattered.

use std::sync::LazyLock;

use serde_json::json;

/// The place in a body that each request fills with a slug of its own.
pub const SLUG: &str = "@SLUG@";
pub const POSTS: &str = "/wp-json/wp/v2/posts";
pub const AUTHORIZATION: &str = "Basic ZWRpdG9yOm1hZGUtdXA=";
/// The size of an ordinary create.
pub const SMALL: usize = 2000;
const ANSWER_SIZE: usize = 2500;
const PARAGRAPH_WORDS: usize = 45;

/// The prose of the manual, since made-up words would not compress as English does.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let mut pages: Vec<_> = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    pages.sort();
    let is_prose = |line: &&str| line.starts_with(char::is_alphabetic) && line.len() > 80;
    let is_word = |word: &&str| word.chars().all(|letter| letter.is_alphabetic() || ".,;'".contains(letter));
    let words = pages.iter().flat_map(|page| page.lines()).filter(is_prose).flat_map(str::split_whitespace);
    words.filter(is_word).map(|word| word.replace('\'', "’")).collect()
});

/// The JSON of about `size` bytes that creates article `number`, with [`SLUG`] in it.
pub fn article(number: usize, size: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let mut fields = json!({
        "title": words(&mut rng, 7),
        "slug": SLUG,
        "status": "publish",
        "excerpt": words(&mut rng, 16),
        "comment_status": "closed",
        "categories": [1],
    });
    fields["content"] = html(&mut rng, size - fields.to_string().len()).into();
    fields.to_string()
}

/// The create of a key that a scenario stores in order to replay it. `different` texts are used in turn.
pub fn stored_article(number: usize, different: usize, size: usize) -> String {
    article(number % different, size).replace(SLUG, &format!("stored-{number}"))
}

/// A record of about 2.5 KB, with `id` written as it is.
pub fn answer(id: &str) -> String {
    let mut rng = fastrand::Rng::with_seed(0);
    let link = |name: &str| json!([{ "href": format!("https://cms.example/wp-json/wp/v2/{name}") }]);
    let mut record = json!({
        "id": "@ID@",
        "date": "2026-03-20T09:30:00",
        "modified": "2026-03-20T09:30:00",
        "slug": "spring",
        "status": "publish",
        "type": "post",
        "link": "https://cms.example/blog/spring",
        "title": { "rendered": words(&mut rng, 7) },
        "excerpt": { "rendered": words(&mut rng, 16) },
        "author": 1,
        "categories": [1],
        "_links": { "collection": link("posts"), "about": link("types/post"), "author": link("users/1") },
    });
    record["content"] = json!({ "rendered": html(&mut rng, ANSWER_SIZE - record.to_string().len()) });
    record.to_string().replace("\"@ID@\"", id)
}

/// Paragraphs with the quotes and line ends that JSON has to escape.
fn html(rng: &mut fastrand::Rng, size: usize) -> String {
    let mut html = String::new();
    while html.len() < size {
        let length = PARAGRAPH_WORDS.min((size - html.len()) / 6 + 1);
        let (text, page, label) = (words(rng, length), rng.u16(..), words(rng, 3));
        html += &format!("<p>{text} <a href=\"https://cms.example/?p={page}\">{label}</a></p>\n");
    }
    html
}

fn words(rng: &mut fastrand::Rng, count: usize) -> String {
    WORDS[rng.usize(..WORDS.len() - count)..][..count].join(" ")
}
