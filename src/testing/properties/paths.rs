use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;

use super::{fixed_seed, samples::config, word};
use crate::{
    config::Config,
    request::Head,
    route::{Routing, by_head},
};

static ROUTES: LazyLock<Config> = LazyLock::new(|| config(""));

fn captures(target: &str) -> Option<Vec<String>> {
    let head = Head::new(http::Method::POST, target.as_bytes(), http::HeaderMap::new());
    let Routing::To(matched) = by_head(&ROUTES, &head) else { return None };
    Some(matched.captures.0.into_iter().map(|(_, value)| value).collect())
}

/// A target with these segments, in the spelling that `seed` picks.
fn random_target(segments: &[&str], seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut target = ["", "http://cms.example:80"][random.usize(..2)].to_owned();
    for segment in segments {
        target += ["/", "//", "/./", "/x/../", "/x/%2E%2e/"][random.usize(..5)];
        for byte in segment.bytes() {
            let is_plain = byte.is_ascii_alphanumeric() && random.bool();
            target += &if is_plain { char::from(byte).to_string() } else { format!("%{byte:02x}") };
        }
    }
    target + ["", "/", "?a=/b", "/#c"][random.usize(..4)]
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn every_spelling_matches_with_the_same_captures(sites in "(?i-u)sites", site in word(), rest in word(), seed: u64) {
        prop_assert_eq!(captures(&random_target(&[&sites, &site, &rest], seed)), Some(vec![site, rest]));
    }

    #[test]
    fn a_longer_path_is_another_path(more in "[a-z0-9]{1,4}", seed: u64) {
        prop_assert_eq!(captures(&random_target(&["a"], seed)), Some(Vec::new()));
        prop_assert_eq!(captures(&random_target(&["a", &more], seed)), None);
        prop_assert_eq!(captures(&random_target(&[&format!("a{more}")], seed)), None);
    }

    #[test]
    fn a_query_is_no_part_of_the_path(query in word()) {
        let query = utf8_percent_encode(&query, NON_ALPHANUMERIC);
        prop_assert_eq!(captures(&format!("/a?{query}/../b")), Some(Vec::new()));
        prop_assert_eq!(captures(&format!("/b?{query}/../../a")), None);
    }
}
