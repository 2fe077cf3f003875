//! Defaults that follow from other settings.
//!
//! Each fills in a setting that had to be given in earlier releases, so none changes what an older file does.

use super::{Expectations, Once, Stamp, expect::Expect};
use crate::{
    document::{FieldPath, PathStep},
    ledger::Compare,
    template::{Source, Template},
};

/// The field of a check that stands for whichever field gave a request its alias. No setting can spell it.
pub const ALIAS_FIELD: &str = "{alias_field}";

/// A `match` that follows from nothing stays empty, and validation reports it.
pub fn fill_in_defaults(once: &mut Once) {
    let Some(lookup) = &mut once.lookup else { return };
    if lookup.matches.keys().all(FieldPath::is_whole) && lookup.get.is_some() {
        let derived = match &once.stamp {
            Some(stamp) => match_by_stamp(stamp),
            None => match_by_alias(&once.alias),
        };
        lookup.matches.extend(derived.unwrap_or_default());
        // A record of another namespace may then have the alias, since ours can be found by its content.
        if lookup.newest.is_some() {
            lookup
                .matches
                .extend(once.namespace.iter().flat_map(|namespace| match_by_namespace(namespace, &once.alias)));
        }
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
    let name = |source: &Source| source.field_name().map(str::to_owned);
    let sources = alias.sole_choice()?.sources();
    let first = name(sources.first()?)?;
    let varies = sources.iter().filter_map(name).any(|other| other != first);
    Some(expect(field_named(if varies { ALIAS_FIELD } else { &first }), Compare::Equal, Source::Alias.into()))
}

/// Takes the fields that are in the same object as the alias, and so are the record's.
/// An alternative within an earlier one, as in `parent|parent.id`, is another way to give the same field.
fn match_by_namespace(namespace: &Template, alias: &Template) -> Expectations {
    let objects: Vec<_> =
        alias.sources().filter_map(|source| Some(source.in_body()?.steps().split_last()?.1)).collect();
    let is_beside_alias = |path: &&FieldPath| objects.iter().any(|object| path.steps().starts_with(object));
    let mut fields = Vec::<(&FieldPath, Vec<Source>)>::new();
    for (source, path) in
        namespace.sources().filter_map(|source| Some((source, source.in_body().filter(is_beside_alias)?)))
    {
        let is_same = |own: &FieldPath| path.steps().starts_with(own.steps()) || path.last_name() == own.last_name();
        match fields.iter_mut().find(|(own, _)| is_same(own)) {
            Some((_, sources)) => sources.push(source.clone()),
            None => fields.push((path, vec![source.clone()])),
        }
    }
    let check = |(path, sources): (&FieldPath, _)| {
        Some((field_named(path.last_name()?), Expect::new(Compare::Value, Template::first_of(sources))))
    };
    fields.into_iter().filter_map(check).collect()
}

fn field_named(name: &str) -> FieldPath {
    FieldPath::default().then(PathStep::Name(name.to_owned()))
}

fn expect(field: FieldPath, compare: Compare, value: Template) -> Expectations {
    Expectations::from([(field, Expect::new(compare, value))])
}
