//! Tries a route's lookup on a resource that does not exist, for `check --live`. A sound lookup shows nothing.

use super::{LookupClient, LookupRequest, spec::render_checks};
use crate::{
    config::OncePlan,
    document::Field,
    ledger::{Key, KeyMetadata, LookupResult, LookupSpec, Purpose, ResourceRef},
    request::Head,
    template::{Source, Values},
};

/// Gives a value for everything that a request would supply.
struct MadeUp<'a> {
    name: &'a str,
    head: &'a Head,
}

impl LookupClient {
    /// Returns the target asked for and what it showed; `None` if the route has no lookup.
    /// `head` supplies the Host and, unless the route has its own, the credentials.
    pub async fn try_lookup(&self, plan: &OncePlan, head: &Head) -> Option<(String, LookupResult<ResourceRef>)> {
        let query = &plan.lookup.as_ref()?.query;
        let name = format!("oncegate-check-{:08x}", fastrand::u32(..));
        let values = MadeUp { name: &name, head };
        let get = query.get.render_target(&WithoutNamespace(&values)).or_else(|| query.get.render_target(&values))?;
        let matches = render_checks(&query.matches, &values);
        let metadata = KeyMetadata {
            route: plan.key_name.clone(),
            alias: name,
            host: head.host().to_owned(),
            scheme: head.scheme().to_owned(),
            lookup: Some(LookupSpec { get: get.clone(), matches, ..LookupSpec::default() }),
            ..KeyMetadata::default()
        };
        let credentials = if plan.policy.has_own_credentials { None } else { Some(head) };
        let request =
            LookupRequest { plan, key: Key([0; 32]), metadata: &metadata, id: None, created: None, credentials };
        Some((get, self.ask(request, Purpose::Recover).await.0))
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
