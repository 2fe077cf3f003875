//! Which resource a request target names, by the convention that most APIs follow.

use percent_encoding::percent_decode_str;

/// `/api/posts/7` and `/api/posts?id=7` are both the member `7` of the collection `posts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceAddress {
    pub collection: String,
    pub member: String,
}

impl ResourceAddress {
    pub fn new(collection: &str, member: &str) -> Self {
        Self { collection: collection.to_owned(), member: simplify(member) }
    }

    /// Every resource that `target` may name. A list such as `/posts/7,8` names several.
    pub fn all_in(target: &str) -> Vec<Self> {
        let mut addresses = Vec::new();
        let mut add = |collection: &str, members: &str| {
            addresses.extend(members.split(',').map(|member| Self::new(collection, member)));
        };
        for segments in paths_in(target) {
            if let [.., collection, member] = &segments[..] {
                add(collection, member);
            }
            if let Some(collection) = segments.last() {
                parameters(target).filter(|(name, _)| name == "id").for_each(|(_, id)| add(collection, &id));
            }
        }
        addresses
    }

    /// The collections that `target` names, if it is the address of a whole collection.
    pub fn collections_in(target: &str) -> Vec<String> {
        paths_in(target).into_iter().filter_map(|mut segments| segments.pop()).collect()
    }

    pub fn has_id_parameter(target: &str) -> bool {
        parameters(target).any(|(name, _)| name == "id")
    }
}

/// The segments of the path, and of each parameter that holds a path, as in `/?route=/posts/7`.
fn paths_in(target: &str) -> Vec<Vec<String>> {
    let path = percent_decode_str(target.split(['?', '#']).next().unwrap_or_default()).decode_utf8_lossy();
    let in_query = parameters(target).map(|(_, value)| value).filter(|value| value.starts_with('/'));
    let segments = |path: String| path.split('/').filter(|segment| !segment.is_empty()).map(simplify).collect();
    std::iter::once(path.into_owned()).chain(in_query).map(segments).collect()
}

fn parameters(target: &str) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(target.split_once('?').map_or("", |(_, query)| query).as_bytes()).into_owned()
}

fn simplify(segment: &str) -> String {
    segment.to_lowercase().trim_end_matches(".json").to_owned()
}

#[cfg(test)]
mod tests {
    use super::ResourceAddress;

    #[test]
    fn the_usual_spellings_name_one_resource() {
        let post = ResourceAddress::new("posts", "7");
        for target in
            ["/api/posts/7", "/Posts/7/?force=1", "/posts/7.json", "/posts?id=7", "/?r=%2Fposts%2F7", "/posts/6,7"]
        {
            assert!(ResourceAddress::all_in(target).contains(&post), "{target}");
        }
        for target in ["/comments/7", "/posts/77", "/posts/7/comments/9", "/posts?author=7", "/"] {
            assert!(!ResourceAddress::all_in(target).contains(&post), "{target}");
        }
    }
}
