//! Tries a route's lookup on a record that does not exist, for `check --live`. A sound lookup shows nothing.

use super::{
    ask::{LookupClient, LookupRequest, Purpose},
    checks::checks,
};
use crate::{
    config::Route,
    document::Field,
    ledger::{Key, KeyMetadata, LookupResult, LookupSpec, ResourceRef},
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
    pub async fn try_lookup(&self, route: &Route, head: &Head) -> Option<(String, LookupResult<ResourceRef>)> {
        let once = route.once()?;
        let lookup = once.lookup.as_ref()?;
        let name = format!("oncegate-check-{:08x}", fastrand::u32(..));
        let values = MadeUp { name: &name, head };
        let get = lookup.get.render_target(&WithoutNamespace(&values)).or_else(|| lookup.get.render_target(&values))?;
        let matches = checks(&lookup.matches, &values);
        let probe =
            LookupSpec { get: get.clone(), also_absent: Vec::new(), matches, verify: Vec::new(), conclusive: false };
        let metadata = KeyMetadata {
            route: route.key_name().to_owned(),
            alias: name,
            host: head.host().to_owned(),
            scheme: head.scheme().to_owned(),
            lookup: Some(probe),
            ..KeyMetadata::default()
        };
        let viewer = lookup.headers.is_empty().then_some(head);
        let question = LookupRequest { route: &route.name, once, key: Key([0; 32]), metadata: &metadata, viewer };
        Some((get, self.look_up(question, Purpose::Recover).await))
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
