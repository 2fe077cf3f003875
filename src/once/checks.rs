//! Fills in a route's stamp, lookup and checks from one request.

use std::borrow::Cow;

use super::GuardedRequest;
use crate::{
    config::{Expectations, Lookup},
    document::{FieldPath, Step, normalize},
    ledger::{Check, Compare, LookupSpec},
    request::{Placement, Request},
    template::{Source, Template, Values},
};

/// A request as it goes to the CMS, with the means to find its record afterwards.
pub struct Prepared<'a> {
    pub request: Cow<'a, Request>,
    /// `None` if the route has no lookup, or the request lacks a value that the lookup needs.
    pub lookup: Option<LookupSpec>,
}

impl GuardedRequest {
    pub fn prepare(&self) -> Prepared<'_> {
        let request = self.stamped().map_or(Cow::Borrowed(&self.request), Cow::Owned);
        let probe = self
            .once()
            .lookup
            .as_ref()
            .and_then(|lookup| self.probe(lookup, &request, matches!(request, Cow::Owned(_))));
        Prepared { request, lookup: probe }
    }

    /// The lookup for a record that is older than the gate, where the route has one of its own for that.
    pub fn probe_for_existing(&self) -> Option<LookupSpec> {
        let existing = self.once().lookup.as_ref()?.existing.as_ref()?;
        let values = self.values(&self.request);
        Some(LookupSpec {
            get: existing.get.render_target(&values)?,
            also_absent: Vec::new(),
            matches: self.match_checks(&existing.matches, &values)?,
            verify: checks(&existing.verify, &values),
            conclusive: false,
        })
    }

    fn stamped(&self) -> Option<Request> {
        let stamp = self.once().stamp.as_ref()?;
        let placement = if stamp.append.is_some() { Placement::Append } else { Placement::Set };
        self.request.stamped(&stamp.field, &stamp.mark()?.render(&self.values(&self.request))?, placement)
    }

    fn probe(&self, lookup: &Lookup, request: &Request, is_stamped: bool) -> Option<LookupSpec> {
        let values = self.values(request);
        let matches = self.match_checks(&lookup.matches, &values)?;
        Some(LookupSpec {
            get: lookup.get.render_target(&values)?,
            also_absent: lookup
                .also_absent
                .iter()
                .map(|target| target.render_target(&values))
                .collect::<Option<_>>()?,
            verify: checks(&lookup.verify, &values),
            conclusive: self.is_conclusive(lookup, &matches, request, is_stamped),
            matches,
        })
    }

    /// `None` if the request lacks one of the values.
    fn match_checks(&self, expectations: &Expectations, values: &impl Values) -> Option<Vec<Check>> {
        let mut matches = checks(expectations, values);
        if matches.len() < expectations.len() {
            return None;
        }
        for check in matches.iter_mut().filter(|check| self.once().fold_case && check.compare == Compare::Equal) {
            *check = Check::new(
                check.field.clone(),
                Compare::Caseless,
                &expectations[&check.field].value.render_each(values),
            );
        }
        Some(matches)
    }

    /// Whether the lookup asks for something that the CMS stores just as it was sent.
    fn is_conclusive(&self, lookup: &Lookup, matches: &[Check], request: &Request, is_stamped: bool) -> bool {
        let values = self.values(request);
        let names = |template: &Template, source: Source| template.sources().any(|own| *own == source);
        // The lookup asks for the trimmed NFC form, and the CMS got what the client wrote.
        let mut as_sent =
            self.once().namespace.iter().chain([&self.once().alias]).filter_map(|name| name.render(&values));
        let is_stable = !self.identity.stand_in
            && as_sent.all(|text| normalize(&text) == text)
            && !names(&self.once().alias, Source::Fingerprint)
            && lookup.stable_alias.iter().all(|stable| stable.matches(&self.identity.alias))
            && !lookup
                .unstable_if
                .iter()
                .any(|test| test.value.render(&values).is_some_and(|text| test.matches.matches(&text)));
        let Some(stamp) = &self.once().stamp else { return is_stable };

        // The field holds the gate's stamp or else the client's own value, and `match` must ask for that very one.
        let fields = request.get(&Source::Body(stamp.field.clone()));
        let asks_for_field =
            fields.iter().filter_map(|field| field.text()).any(|text| matches.iter().any(|check| check.expects(text)));
        let asks_for_key = lookup.matches.values().any(|expect| names(&expect.value, Source::Key));
        let by_stamp =
            asks_for_field || (is_stamped && asks_for_key && stamp.mark().is_some_and(|mark| names(mark, Source::Key)));
        if by_stamp { is_stable || !names(&lookup.get, Source::Alias) } else { is_stable && is_stamped }
    }
}

/// A check for each expectation whose value is present.
pub fn checks(expectations: &Expectations, values: &impl Values) -> Vec<Check> {
    let mut checks = Vec::new();
    for (field, expect) in expectations {
        if expect.condition.as_ref().is_some_and(|condition| condition.render(values).is_none()) {
            continue;
        }
        match expect.value.sole_choice().map(|choice| choice.sources()) {
            Some([Source::Body(object)]) if expect.compare == Compare::EqualIfShown => {
                checks.extend(member_checks(field, object, values))
            }
            _ => {
                let mut expected = expect.value.render_each(values);
                if !expected.is_empty() {
                    expected.extend_from_slice(&expect.alternatives);
                }
                checks.push(Check::new(field.clone(), expect.compare, &expected));
            }
        }
    }
    checks.retain(|check| !check.expected.is_empty());
    checks
}

fn member_checks(field: &FieldPath, object: &FieldPath, values: &impl Values) -> Vec<Check> {
    /// Each one is another walk over the body.
    const MOST_MEMBERS: usize = 64;

    let texts = |path| {
        values.get(&Source::Body(path)).iter().filter_map(|field| field.text().map(str::to_owned)).collect::<Vec<_>>()
    };
    let names =
        texts(object.then(Step::Names)).into_iter().filter(|name| !name.contains(['.', '*', '~'])).take(MOST_MEMBERS);
    names
        .map(Step::Name)
        .map(|name| Check::new(field.then(name.clone()), Compare::EqualIfShown, &texts(object.then(name))))
        .collect()
}
