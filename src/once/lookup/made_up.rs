//! Tries a route's lookup on a resource that does not exist, for `check --live`. A sound lookup shows nothing.

use super::{LookupClient, LookupRequest, checks::render_checks};
use crate::{
    config::OncePlan,
    document::{Field, FieldPath},
    ledger::{Key, KeyMetadata, LookupResult, LookupSpec, Newest, Purpose, ResourceRef},
    request::Head,
    template::{Source, Values},
};

/// Gives a value for everything that a request would supply.
struct MadeUp<'a> {
    name: &'a str,
    head: &'a Head,
}

pub struct MadeUpLookup {
    /// The method and target.
    pub request: String,
    pub result: LookupResult<ResourceRef>,
    /// A value besides the record's name was made up, such as a collection or a locale, and the CMS may have none such.
    pub is_guess: bool,
}

impl LookupClient {
    /// `None` if the route has no lookup that a made-up record can try.
    /// `head` supplies the Host and, unless the route has its own, the credentials.
    pub async fn try_lookup(&self, plan: &OncePlan, head: &Head) -> Option<MadeUpLookup> {
        let lookup = plan.lookup.as_ref()?;
        let query = if lookup.has_get { &lookup.query } else { lookup.newest.as_ref()? };
        // A route for every collection knows none that exists, and no field of one.
        if plan.policy.passes_without_list || query.verify.keys().any(FieldPath::is_whole) {
            return None;
        }
        let name = format!("oncegate-check-{:08x}", fastrand::u32(..));
        let values = MadeUp { name: &name, head };
        let mut spec = LookupSpec { matches: render_checks(&query.matches, &values), ..LookupSpec::default() };
        if !lookup.has_get {
            spec.newest = Some(Newest::default());
        } else if query.get.body.is_none() {
            let target = &query.get.target;
            spec.get = target.render_target(&WithoutNamespace(&values)).or_else(|| target.render_target(&values))?;
        } else {
            spec.values = query.get.sources().map(|source| (source.to_string(), name.clone())).collect();
        }
        let metadata = KeyMetadata {
            route: plan.key_name.clone(),
            alias: name,
            host: head.host().to_owned(),
            scheme: head.scheme().to_owned(),
            lookup: Some(spec),
            ..KeyMetadata::default()
        };
        let credentials = if plan.policy.has_own_credentials { None } else { Some(head) };
        let request = LookupRequest::new(plan, Key([0; 32]), &metadata, credentials);
        let described = request.describe_lookup().filter(|_| plan.key.credentials.is_empty())?;
        let result = match self.ask(request, if lookup.has_get { Purpose::Recover } else { Purpose::Mark }).await.0 {
            // A list of the newest is sound if it can be read and is in order.
            LookupResult::Found(_) if !lookup.has_get => LookupResult::Empty,
            LookupResult::Empty if !lookup.has_get => LookupResult::Unclear("the CMS has no such list".into()),
            result => result,
        };
        let is_name = |source: &Source| {
            matches!(source, Source::Alias | Source::Key | Source::Uuid | Source::Page | Source::Offset)
                || plan.key.alias.sources().any(|own| own == source)
        };
        let is_made_up = |source: &Source| !is_name(source) && head.get(source).is_empty();
        Some(MadeUpLookup { request: described, result, is_guess: query.get.sources().any(is_made_up) })
    }
}

impl Values for MadeUp<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        let given = self.head.get(source);
        if given.is_empty() { vec![Field::Text(self.name.to_owned())] } else { given }
    }
}

/// A made-up namespace may be of the wrong type, so the template's own fallback is tried first.
struct WithoutNamespace<'a>(&'a MadeUp<'a>);

impl Values for WithoutNamespace<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        if *source == Source::Namespace { Vec::new() } else { self.0.get(source) }
    }
}
