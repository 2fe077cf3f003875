//! The parts of a request that choose what its answer shows, and have no effect on what it writes.

use std::sync::Arc;

use super::{Request, add_parameter};
use crate::{document::Selection, template::Source};

#[derive(Clone, Debug, Default)]
pub struct View {
    /// Names and values, percent-encoded.
    parameters: Vec<[String; 2]>,
    pub selection: Option<Arc<Selection>>,
}

impl View {
    /// `named` is the route's `view`.
    pub fn of(request: &Request, named: &[Source], is_graphql: bool) -> Self {
        let encode = |bytes: &[u8]| form_urlencoded::byte_serialize(bytes).collect();
        let entries = request.head.query.entries.iter();
        let chosen =
            entries.filter(|entry| named.iter().any(|it| matches!(it, Source::Query(path) if entry.is_under(path))));
        Self {
            parameters: chosen.map(|entry| [encode(&entry.name), encode(&entry.value)]).collect(),
            selection: is_graphql.then(|| request.graphql().ok()?.selection.clone().map(Arc::new)).flatten(),
        }
    }

    pub fn added_to(&self, mut target: String) -> String {
        self.parameters.iter().for_each(|[name, value]| add_parameter(&mut target, name, value));
        target
    }

    /// Text that is the same for equal views, and empty for the CMS's default view.
    pub fn canonical(&self) -> String {
        self.added_to(self.selection.as_ref().map(|selection| selection.query("")).unwrap_or_default())
    }
}
