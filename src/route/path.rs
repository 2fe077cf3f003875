//! Matches a path against a pattern, in every way that a server might read the path.

use percent_encoding::percent_decode;

use crate::{
    config::{PathPattern, Segment},
    document::Field,
    template::{Source, Values},
};

/// The name and the value of each capture, in the pattern's order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captures(pub Vec<(String, String)>);

impl Values for Captures {
    fn get(&self, source: &Source) -> Vec<Field> {
        let Source::Path(name) = source else { return Vec::new() };
        self.0.iter().filter(|(own, _)| own == name).map(|(_, value)| Field::Text(value.clone())).collect()
    }
}

/// The segments of one path, decoded, without empty and dot segments.
pub struct NormalizedPath {
    /// The path is split and then decoded, as the standard says.
    strict: Vec<String>,
    /// Lax servers also split at `%2F` and `\`, and drop `;parameters`. `None` if that can make no difference.
    lax: Option<Vec<String>>,
}

impl NormalizedPath {
    pub fn new(path: &[u8]) -> Self {
        let decode = |text: &[u8]| percent_decode(text).decode_utf8_lossy().into_owned();
        let lax = memchr::memchr3(b'%', b'\\', b';', path).map(|_| {
            let decoded = decode(path);
            remove_dot_segments(
                decoded.split(['/', '\\']).map(|segment| segment.split(';').next().unwrap_or_default().to_owned()),
            )
        });
        Self { strict: remove_dot_segments(path.split(|&byte| byte == b'/').map(decode)), lax }
    }

    fn variants(&self) -> impl Iterator<Item = &Vec<String>> {
        std::iter::once(&self.strict).chain(&self.lax)
    }

    /// `None` if the path does not match `pattern`.
    pub fn captures(&self, pattern: &PathPattern) -> Option<Captures> {
        self.variants().find_map(|segments| capture(pattern, segments))
    }

    pub fn is_same_path(&self, other: &Self) -> bool {
        let folded = |segments: &Vec<String>| segments.join("/").to_lowercase();
        self.variants().any(|own| folded(own) == folded(&other.strict))
    }
}

fn remove_dot_segments(segments: impl Iterator<Item = String>) -> Vec<String> {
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
                let segment = rest.next()?;
                if segment != text && segment.to_lowercase() != *text {
                    return None;
                }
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
        let captures = NormalizedPath::new(path.as_bytes()).captures(&pattern.parse().unwrap())?;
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
