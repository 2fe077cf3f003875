//! The senders that the gate knows: how each signs, and where its events keep their fields.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Encoding, HeaderLayout, Scheme, SignedContent, TimeUnit};

/// Who sends the webhooks. It decides how they are signed, and supplies the defaults that depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    #[default]
    Generic,
    Sanity,
    Contentful,
    Standard,
    Stripe,
    Github,
    Shopify,
    Ghost,
    Token,
}

/// An empty template means that the sender has no such field.
pub struct SenderProfile {
    /// `None` if the header holds the secret itself.
    pub scheme: Option<Scheme>,
    pub headers: &'static [&'static str],
    pub delivery_id: &'static str,
    pub entry: &'static str,
    pub scope: &'static str,
    pub revision: &'static str,
    pub event: &'static str,
    pub removals: &'static [&'static str],
    /// Ids are unique only within a kind of entry, which the event's name gives before its last word.
    pub event_names_kind: bool,
}

impl Sender {
    pub fn profile(self) -> &'static SenderProfile {
        match self {
            Self::Generic => &GENERIC,
            Self::Sanity => &SANITY,
            Self::Contentful => &CONTENTFUL,
            Self::Standard => &STANDARD,
            Self::Stripe => &STRIPE,
            Self::Github => &GITHUB,
            Self::Shopify => &SHOPIFY,
            Self::Ghost => &GHOST,
            Self::Token => &TOKEN,
        }
    }
}

const fn one_signature(content: SignedContent, layout: HeaderLayout, encoding: Encoding) -> Option<Scheme> {
    Some(Scheme { content, layout, encoding, lists_several: false })
}

const fn several_signatures(content: SignedContent, layout: HeaderLayout, encoding: Encoding) -> Option<Scheme> {
    Some(Scheme { content, layout, encoding, lists_several: true })
}

const EMPTY: SenderProfile = SenderProfile {
    scheme: None,
    headers: &[],
    delivery_id: "",
    entry: "",
    scope: "",
    revision: "",
    event: "",
    removals: &[],
    event_names_kind: false,
};

const GENERIC: SenderProfile = SenderProfile {
    scheme: one_signature(SignedContent::TimeAndBody(TimeUnit::Seconds), HeaderLayout::TimeFirst, Encoding::Hex),
    headers: &["x-cms-signature"],
    delivery_id: "{body.deliveryId}",
    entry: "{body.entryId}",
    scope: "{body.environment}",
    revision: "{body.revision}",
    event: "{body.event}",
    removals: &["unpublish", "delete"],
    ..EMPTY
};

const SANITY: SenderProfile = SenderProfile {
    scheme: one_signature(
        SignedContent::TimeAndBody(TimeUnit::Milliseconds),
        HeaderLayout::TimeFirst,
        Encoding::Base64Url,
    ),
    headers: &["sanity-webhook-signature"],
    delivery_id: "{header.idempotency-key}",
    entry: "{body._id|header.sanity-document-id}",
    scope: "{header.sanity-dataset}",
    // Sanity's `_rev` is random, so it cannot order events.
    revision: "{body._updatedAt}",
    event: "{header.sanity-operation}",
    removals: &["delete"],
    ..EMPTY
};

const CONTENTFUL: SenderProfile = SenderProfile {
    scheme: one_signature(SignedContent::Request, HeaderLayout::Prefixed(""), Encoding::Hex),
    headers: &["x-contentful-signature"],
    delivery_id: "{header.x-contentful-idempotency-key}",
    entry: "{body.sys.id}",
    scope: "{body.sys.space.sys.id}/{body.sys.environment.sys.id}",
    revision: "{body.sys.revision}",
    event: "{header.x-contentful-topic}",
    removals: &["unpublish", "archive", "delete"],
    event_names_kind: true,
};

// Here and for Stripe there is no revision: their events are facts, and an older one must still be delivered.
const STANDARD: SenderProfile = SenderProfile {
    scheme: several_signatures(SignedContent::IdTimeAndBody, HeaderLayout::Prefixed("v1,"), Encoding::Base64),
    headers: &["webhook-signature", "svix-signature"],
    delivery_id: "{header.webhook-id|header.svix-id}",
    entry: "{body.data.id}",
    event: "{body.type}",
    removals: &["unpublished", "deleted"],
    ..EMPTY
};

const STRIPE: SenderProfile = SenderProfile {
    scheme: several_signatures(SignedContent::TimeAndBody(TimeUnit::Seconds), HeaderLayout::TimeFirst, Encoding::Hex),
    headers: &["stripe-signature"],
    delivery_id: "{body.id}",
    entry: "{body.data.object.id}",
    event: "{body.type}",
    removals: &["deleted"],
    ..EMPTY
};

const GITHUB: SenderProfile = SenderProfile {
    scheme: one_signature(SignedContent::Body, HeaderLayout::Prefixed("sha256="), Encoding::Hex),
    headers: &["x-hub-signature-256"],
    delivery_id: "{header.x-github-delivery}",
    event: "{header.x-github-event}",
    ..EMPTY
};

const SHOPIFY: SenderProfile = SenderProfile {
    scheme: one_signature(SignedContent::Body, HeaderLayout::Prefixed(""), Encoding::Base64),
    headers: &["x-shopify-hmac-sha256", "shopify-hmac-sha256"],
    delivery_id: "{header.x-shopify-webhook-id|header.shopify-webhook-id}",
    entry: "{body.id}",
    scope: "{header.x-shopify-shop-domain|header.shopify-shop-domain}",
    revision: "{body.updated_at}",
    event: "{header.x-shopify-topic|header.shopify-topic}",
    removals: &["delete"],
    event_names_kind: true,
};

const GHOST: SenderProfile = SenderProfile {
    scheme: one_signature(SignedContent::BodyAndTime(TimeUnit::Milliseconds), HeaderLayout::TimeLast, Encoding::Hex),
    headers: &["x-ghost-signature"],
    // The `*` is `post`, `page`, `tag` or `member`. A deleted one stands only under `previous`.
    entry: "{body.*.current.id|body.*.previous.id}",
    revision: "{body.*.current.updated_at|body.*.previous.updated_at}",
    event: "{body.event}",
    removals: &["unpublished", "deleted"],
    ..EMPTY
};

// The default fields are those of Strapi's events.
const TOKEN: SenderProfile = SenderProfile {
    headers: &["authorization"],
    entry: "{body.entry.id}",
    scope: "{body.model}",
    revision: "{body.entry.updatedAt}",
    event: "{body.event}",
    removals: &["unpublish", "delete"],
    ..EMPTY
};
