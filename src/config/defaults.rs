//! Defaults that follow from other settings.
//!
//! Each fills in a setting that had to be given in earlier releases, so none changes what an older file does.

use super::{Expectations, Once, Stamp, expect::Expect};
use crate::{
    document::{FieldPath, PathStep},
    ledger::Compare,
    template::{Source, Template},
};

/// A `match` that follows from nothing stays empty, and validation reports it.
pub fn fill_in_defaults(once: &mut Once) {
    let Some(lookup) = &mut once.lookup else { return };
    if lookup.matches.is_empty() && lookup.get.is_some() {
        let derived = match &once.stamp {
            Some(stamp) => match_by_stamp(stamp),
            None => match_by_alias(&once.alias),
        };
        lookup.matches = derived.unwrap_or_default();
    }
    if let Some(existing) = &mut lookup.existing
        && existing.matches.is_empty()
    {
        existing.matches = match_by_alias(&once.alias).unwrap_or_default();
    }
}

fn match_by_stamp(stamp: &Stamp) -> Option<Expectations> {
    let field = FieldPath::default().then(stamp.field.steps().last()?.clone());
    Some(match &stamp.append {
        Some(mark) => expect(field, Compare::Contains, mark.clone()),
        // The field holds the stamp, or the client's own value if it sent one.
        None => expect(field, Compare::Equal, stamp.source().into()),
    })
}

/// A request often wraps its fields, as in `data.slug`, so only the last name is taken for the resource's field.
fn match_by_alias(alias: &Template) -> Option<Expectations> {
    let (Source::Body(path) | Source::Query(path)) = alias.sole_choice()?.sources().first()? else { return None };
    let name @ PathStep::Name(_) = path.steps().last()? else { return None };
    Some(expect(FieldPath::default().then(name.clone()), Compare::Equal, Source::Alias.into()))
}

fn expect(field: FieldPath, compare: Compare, value: Template) -> Expectations {
    Expectations::from([(field, Expect { compare, value, alternatives: Vec::new(), condition: None, unless: None })])
}
