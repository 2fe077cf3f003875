//! Matches a path against a pattern, in every way that a server might read the path.

use percent_encoding::percent_decode;

use crate::{
    config::{PathPattern, Segment},
    document::Field,
    template::{Source, Values},
};

/// Names and values, in the pattern's order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captures(pub Vec<(String, String)>);

impl Values for Captures {
    fn get(&self, source: &Source) -> Vec<Field> {
        let named = self.0.iter().filter(|(own, _)| matches!(source, Source::Path(name) if name == own));
        named.map(|(_, value)| Field::Text(value.clone())).collect()
    }
}

/// The segments of one path, decoded, without empty and dot segments.
pub struct Readings {
    /// Split and then decoded, as the standard has it.
    strict: Vec<String>,
    /// As lax servers read it: `%2F` and `\` divide too, and `;parameters` are dropped.
    lax: Option<Vec<String>>,
}

impl Readings {
    pub fn of(path: &[u8]) -> Self {
        let decode = |text: &[u8]| percent_decode(text).decode_utf8_lossy().into_owned();
        let lax = memchr::memchr3(b'%', b'\\', b';', path).map(|_| {
            let decoded = decode(path);
            resolve(decoded.split(['/', '\\']).map(|segment| segment.split(';').next().unwrap_or_default().to_owned()))
        });
        Self { strict: resolve(path.split(|&byte| byte == b'/').map(decode)), lax }
    }

    pub fn captures(&self, pattern: &PathPattern) -> Option<Captures> {
        [&self.strict].into_iter().chain(&self.lax).find_map(|segments| capture(pattern, segments))
    }

    pub fn is_same_path(&self, other: &Self) -> bool {
        let folded = |segments: &Vec<String>| segments.join("/").to_lowercase();
        [&self.strict].into_iter().chain(&self.lax).any(|own| folded(own) == folded(&other.strict))
    }
}

fn resolve(segments: impl Iterator<Item = String>) -> Vec<String> {
    let mut resolved = Vec::new();
    for segment in segments {
        match segment.as_str() {
            "" | "." => {}
            ".." => drop(resolved.pop()),
            _ => resolved.push(segment),
        }
    }
    resolved
}

fn capture(pattern: &PathPattern, segments: &[String]) -> Option<Captures> {
    let mut captures = Vec::new();
    let mut rest = segments.iter().map(String::as_str);
    for expected in &pattern.segments {
        match expected {
            Segment::Literal(text) => {
                rest.next().filter(|segment| segment == text || segment.to_lowercase() == *text)?;
            }
            Segment::One(name) => captures.push((name.clone(), rest.next()?.to_owned())),
            Segment::Rest(name) => captures.push((name.clone(), rest.by_ref().collect::<Vec<_>>().join("/"))),
        }
    }
    rest.next().is_none().then_some(Captures(captures))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captures(pattern: &str, path: &str) -> Option<Vec<String>> {
        let captures = Readings::of(path.as_bytes()).captures(&pattern.parse().unwrap())?;
        Some(captures.0.into_iter().map(|(_, value)| value).collect())
    }

    #[test]
    fn no_spelling_slips_past() {
        for path in [
            "/API/posts/",
            "//api//posts",
            "/x/../api/./posts",
            "/%61pi/posts",
            "/api%2Fposts",
            "/api/x/%2e%2e/posts",
            "/api/posts;v=1",
        ] {
            assert_eq!(captures("/api/posts", path), Some(Vec::new()), "{path}");
        }
        for path in ["/api/posts/7", "/api", "/api/postsx"] {
            assert_eq!(captures("/api/posts", path), None, "{path}");
        }
    }

    #[test]
    fn captures_are_decoded() {
        assert_eq!(captures("/s/{site}/{*rest}", "/s/A%2Fb/c/d").unwrap(), ["A/b", "c/d"]);
        assert_eq!(captures("/s/{*rest}", "/s").unwrap(), [""]);
    }
}
