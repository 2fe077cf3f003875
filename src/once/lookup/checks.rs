//! Turns a route's expectations into the checks of one request.

use std::collections::BTreeMap;

use crate::{
    config::{ALIAS_FIELD, Expect, Expectations},
    document::{Field, FieldPath, Json, PathStep},
    ledger::{Check, Compare},
    template::{Source, Values},
};

/// These bound what a claim stores of a request whose fields the route does not name.
const MOST_FIELDS: usize = 128;
const MOST_VALUES: usize = 64;
const DEEPEST: usize = 16;

/// The texts of an object that is compared whole, by the field that should have them.
#[derive(Default)]
pub struct Leaves {
    pub texts: BTreeMap<FieldPath, Vec<String>>,
    /// The object has more than is compared.
    pub is_cut: bool,
}

impl Leaves {
    /// `None` unless `expect` compares the whole resource with an object that the request has.
    pub fn of(field: &FieldPath, expect: &Expect, values: &impl Values) -> Option<Self> {
        let is_of_members = field.is_whole() && expect.is_of_members();
        let sources = expect.value.sole_choice().filter(|_| is_of_members)?.sources();
        let object = sources.iter().find_map(|source| values.document(source)).filter(Json::is_object)?;
        let mut leaves = Self::default();
        leaves.collect(FieldPath::default(), &object, &expect.except);
        Some(leaves)
    }

    /// The items of a list share one field, since a CMS may put them in another order.
    fn collect(&mut self, path: FieldPath, value: &Json, except: &[FieldPath]) {
        let field = value.field();
        if except.contains(&path) || !field.is_present() {
            return;
        }
        let has_room = match self.texts.get(&path) {
            Some(texts) => texts.len() < MOST_VALUES,
            None => self.texts.len() < MOST_FIELDS && path.steps().len() <= DEEPEST,
        };
        self.is_cut |= !has_room;
        match field {
            _ if !has_room => {}
            Field::Compound => {
                for (name, child) in value.children() {
                    // A stored path could not be read back with such a name in it.
                    let is_plain = !name.is_empty() && !name.contains(['.', '*', '~']);
                    self.is_cut |= !is_plain;
                    let step = if value.is_list() { PathStep::Every } else { PathStep::Name(name) };
                    is_plain.then(|| self.collect(path.then(step), &child, except));
                }
            }
            field => self.texts.entry(path).or_default().extend(field.text().map(str::to_owned)),
        }
    }

    fn into_checks(self, compare: Compare) -> impl Iterator<Item = Check> {
        self.texts.into_iter().filter_map(move |(field, texts)| match compare {
            Compare::Shown => (field.steps().len() == 1).then(|| Check::new(field, compare, &texts)),
            _ => Some(Check::new(field, Compare::Value, &texts)),
        })
    }
}

/// A check for each expectation whose value is present.
pub fn render_checks(expectations: &Expectations, values: &impl Values) -> Vec<Check> {
    let mut checks = Vec::new();
    for (field, expect) in expectations {
        if expect.condition.as_ref().is_some_and(|condition| condition.render(values).is_none()) {
            continue;
        }
        if field.is_whole() && expect.is_of_members() {
            checks.extend(Leaves::of(field, expect, values).unwrap_or_default().into_checks(expect.compare));
            continue;
        }
        if expect.compare == Compare::EqualIfShown
            && let Some([Source::Body(object)]) = expect.value.sole_choice().map(|choice| choice.sources())
        {
            checks.extend(member_checks(field, object, values));
            continue;
        }
        let mut expected = expect.value.render_each(values);
        if !expected.is_empty() {
            expected.extend_from_slice(&expect.alternatives);
            let field = match values.get(&Source::AliasField).pop() {
                Some(Field::Text(name)) if field.last_name() == Some(ALIAS_FIELD) => {
                    FieldPath::default().then(PathStep::Name(name))
                }
                _ => field.clone(),
            };
            let check = Check { unless: expect.unless.clone(), ..Check::new(field, expect.compare, &expected) };
            // A file's name may have no word that can be compared.
            checks.extend(Some(check).filter(|check| !check.expected.is_empty()));
        }
    }
    checks
}

/// A check for each member of the request's `object`, against the same member of the resource's `field`.
fn member_checks(field: &FieldPath, object: &FieldPath, values: &impl Values) -> Vec<Check> {
    /// Each member costs another walk over the body.
    const MOST_MEMBERS: usize = 64;

    let texts = |path| {
        values.get(&Source::Body(path)).iter().filter_map(|field| field.text().map(str::to_owned)).collect::<Vec<_>>()
    };
    let names = texts(object.then(PathStep::Names)).into_iter().filter(|name| !name.contains(['.', '*', '~']));
    names
        .take(MOST_MEMBERS)
        .map(PathStep::Name)
        .map(|name| Check::new(field.then(name.clone()), Compare::EqualIfShown, &texts(object.then(name))))
        .filter(|check| !check.expected.is_empty())
        .collect()
}
