//! Recognises the syntax of other tools in a setting. The gate would take it for plain text, and the rule would then
//! quietly do nothing. Each pattern is narrow, since real APIs use most of these characters somewhere.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use crate::template::{Choice, Source, Template};

/// Patterns, each with what to write instead. The first that fits counts.
pub struct Mistakes {
    patterns: RegexSet,
    remedies: Vec<&'static str>,
}

const PLACEHOLDER_SEGMENT: &str = r"(?:[/(]|\(\.):[A-Za-z_]|/<[^/]*>|/\[\[?(?:\.\.\.)?[A-Za-z_]+\]|/%[sd](?:[/?]|$)";

/// A rule's `path`.
pub static IN_PATH: LazyLock<Mistakes> = LazyLock::new(|| {
    Mistakes::new(&[
        (r"^[A-Za-z]+ +/", "give the path alone, and the method as `method`"),
        (r"^(?:=|\^~) ", "give the path alone; it matches exactly, unless it ends in `{*rest}`"),
        (
            PLACEHOLDER_SEGMENT,
            "write a capture as a whole segment in braces, as in /sites/{site}; for a plain character, write its \
             code, such as %3A for `:`",
        ),
        (
            r"^[~^]|\$$|/\(|\.[*+]|\\[dwS./]|\[[^/]*\][*+{]|\[\^|\([^/]*\|",
            "a path is no regular expression; list several paths, or write `{name}` and test it under `captures`",
        ),
        (r"\{[^}]*:", "write `{name}`, and test it under `captures`, as in captures: { id: \"[0-9]+\" }"),
        (r"\{[^}]*\?\}", "a segment cannot be optional; list the path with it and without it"),
        (r"/\*+(?:/|$)|\{\*\*|(?:\.\.\.|\+)\}", "write `{_}` for any one segment, or `{*rest}` for all that follow"),
        (r"[,| ]/", "write several paths as a list, as in [/posts, /pages]"),
        (r";$| HTTP/[0-9.]+$", "give the path alone, without what follows it"),
        (r"^//[^/]+\.", "start the path with one `/`, and give the host as `host`"),
    ])
});

/// The name of a parameter in a rule's `query`.
pub static IN_PARAMETER_NAME: LazyLock<Mistakes> = LazyLock::new(|| {
    Mistakes::new(&[
        (r"^[?&]|=", "give each parameter as `name: value`, without `?`, `&` or `=`"),
        (r"%5[BbDd]", "write the name without percent-encoding"),
    ])
});

/// The value of a parameter in a rule's `query`.
pub static IN_PARAMETER_VALUE: LazyLock<Mistakes> = LazyLock::new(|| {
    const ANY_VALUE: &str = "the value is compared as it stands; for any value, write `has: [query.NAME]`";
    Mistakes::new(&[
        (r"(?:^|/)(?:\{\{? ?\*?[A-Za-z_][A-Za-z0-9_.-]* ?\}?\}|<[A-Za-z_:]+>)(?:/|$)", ANY_VALUE),
        (r"^/.*(?:/:[A-Za-z_]|\*)|^\.[*+]$|^\^.*\$$", ANY_VALUE),
        (r"%(?:20|2[CcFf]|3[Aa]|5[BbDd])", "write the value without percent-encoding"),
        (r"^[^?]*&[A-Za-z_]+=", "give each parameter as `name: value`, with commas between them"),
    ])
});

/// The text of a `get`, with `{}` in the place of each value.
pub static IN_TARGET: LazyLock<Mistakes> = LazyLock::new(|| {
    const REMEDY: &str = "write a value in braces, as in /articles?slug={alias}";
    Mistakes::new(&[
        (r"^[^?]*(?:/:[A-Za-z_]|/\[[A-Za-z_]+\]|/%[sd](?:[/?]|$))|[/=]<[A-Za-z_:]+>(?:[/?&]|$)", REMEDY),
        // Some APIs have words such as `:relevance`, so these count only in a target that has no value at all.
        (r"^[^{]*(?:=(?:[:$][a-z_]+|\$[0-9]|%[sd])|/\$(?:alias|slug|id|[0-9]))(?:[/?&][^{]*)?$", REMEDY),
        (r"[/=][#%]\{\}", "write the value in plain braces, without `#` or `%` before them"),
    ])
});

/// The name of a header.
pub static IN_HEADER_NAME: LazyLock<Mistakes> = LazyLock::new(|| {
    Mistakes::new(&[
        (r"^\$|^(?:req\.|request\.|response\.)?headers?\.", "write the header's name alone, such as x-api-key"),
        (r"\*", "a header's name takes no wildcard; name each header"),
    ])
});

/// A regular expression.
pub static IN_REGEX: LazyLock<Mistakes> = LazyLock::new(|| {
    Mistakes::new(&[(r"^/\^|\$/[a-z]*$|^~\*? *\^", "write the expression alone, without `/` or `~` around it")])
});

/// A `url` or `id` that has no value in it.
pub static IN_CONSTANT_RESULT: LazyLock<Mistakes> = LazyLock::new(|| {
    Mistakes::new(&[(
        r"^(?:[A-Za-z0-9_]+\.)*(?:_?id|ID|uuid|url|URL|link|permalink|href|[Ll]ocation)$",
        "every record would have this very text; put the field in braces, as in \"{response.id}\" or \"{found.id}\"",
    )])
});

impl Mistakes {
    fn new(table: &[(&str, &'static str)]) -> Self {
        let patterns = RegexSet::new(table.iter().map(|(pattern, _)| pattern)).expect("the patterns are valid");
        Self { patterns, remedies: table.iter().map(|(_, remedy)| *remedy).collect() }
    }

    /// Fails with the remedy for the first mistake that `text` has.
    pub fn check(&self, text: &str) -> Result<(), &'static str> {
        self.patterns.matches(text).iter().next().map_or(Ok(()), |index| Err(self.remedies[index]))
    }
}

/// Fails if a template has plain text where its writer meant a value. `written` is the text before `${...}` is
/// expanded, since a secret may hold anything.
pub fn check_template(written: &str) -> Result<(), String> {
    static EXPANSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{[^}]*\}").expect("it is valid"));
    static DOUBLE_BRACES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([/=]?)\{\{ *([^{}]+?) *\}\}").expect("it is valid"));
    static LIST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([^{}']*,[^{}']*)\}").expect("it is valid"));

    let text = EXPANSION.replace_all(written, "_");
    // The reader of the setting reports a template that does not parse.
    let Ok(template) = text.parse::<Template>() else { return Ok(()) };
    let has_values = template.sources().next().is_some();
    for found in DOUBLE_BRACES.captures_iter(&text) {
        let (is_whole_value, inner) = (!found[1].is_empty(), &found[2]);
        // `properties={{id}}` is how a list of one is written, so a lone word is a mistake only if no value is left.
        let is_unused_name = matches!(inner.parse(), Ok(name @ (Source::Alias | Source::Key | Source::Namespace))
            if is_whole_value && template.sources().all(|source| *source != name));
        let is_word = inner.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        if names_field(inner) || is_unused_name || (is_word && !has_values && inner != "id") {
            return Err("`{{` is a plain brace; write a value in single braces, as in {body.slug} or {alias}, and a \
                        variable of the environment as ${NAME}"
                .into());
        }
    }
    if LIST.captures_iter(&text).any(|found| found[1].split(',').all(names_field)) {
        return Err(
            "braces around a comma are plain text; write {a|b} for the first present, or {a}-{b} for both".into()
        );
    }
    if !has_values && (names_field(&text) || text.starts_with("$.") || text.starts_with("$[")) {
        return Err("this is plain text; put the value in braces, as in \"{body.slug}\", or write \"{'text'}\"".into());
    }
    Ok(())
}

/// Whether `text` begins as a value such as `body.slug` does, here or in Express.
fn names_field(text: &str) -> bool {
    let text = text.trim().trim_start_matches("request.").trim_start_matches("req.");
    let first = text.split(['|', '[']).next().unwrap_or_default();
    first.contains('.') && !first.contains(['\'', '/']) && first.parse::<Choice>().is_ok()
}
