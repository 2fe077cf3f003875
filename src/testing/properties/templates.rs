use percent_encoding::percent_decode_str;
use proptest::prelude::*;

use super::{fixed_seed, text, word};
use crate::template::{Known, Source, Template, escape_braces};

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn text_and_values_come_out_as_they_went_in(before in text(), alias in word(), after in text()) {
        let written = format!("{}{{id|alias}}{}", escape_braces(&before), escape_braces(&after));
        let template: Template = written.parse().unwrap();
        prop_assert_eq!(template.render(&Known(Source::Alias, Some(&alias))), Some(format!("{before}{alias}{after}")));
        prop_assert_eq!(template.render(&Known(Source::Key, Some(&alias))), None);
        prop_assert_eq!(template.to_string(), written);
    }

    #[test]
    fn a_value_in_a_target_stays_one_segment_and_one_parameter(alias in word()) {
        let target = Template::built_in("/a/{alias}?b={alias}&c=1").render_target(&Known(Source::Alias, Some(&alias)));
        let uri: http::Uri = target.unwrap().parse().unwrap();
        let segments: Vec<_> = uri.path().split('/').map(|part| percent_decode_str(part).decode_utf8().unwrap()).collect();
        prop_assert_eq!(segments, ["", "a", &alias]);
        let query: Vec<_> = form_urlencoded::parse(uri.query().unwrap().as_bytes()).into_owned().collect();
        prop_assert_eq!(query, [("b".into(), alias), ("c".into(), "1".into())]);
    }
}
