//! `oncegate inbox`.

use std::num::NonZeroUsize;

use serde_json::json;

use super::{
    Failure, Result, block_on,
    client::{AdminFlags, Client},
    terminal::{columns, printable, report},
};
use crate::{
    admin::{Dropped, EventDetail, EventPage, EventSummary, RevisionsReset},
    inbox::{EventId, EventState},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    admin: AdminFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List events, oldest first
    List(Listing),
    /// Show an event, its last failure and its request
    Show { id: EventId },
    /// Queue events again, oldest first; a queued one is tried at once
    Redeliver {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<EventId>,
        /// Even if it would take the handler back to an older state of the entry
        #[arg(long)]
        force: bool,
    },
    /// Remove events for good, delivered or not
    Drop {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<EventId>,
    },
    /// Forget entries' highest revisions, so that a restored CMS's lower ones are not stale
    ResetRevisions(Scope),
}

#[derive(clap::Args)]
struct Listing {
    /// queued, delivered or dead
    #[arg(long)]
    state: Option<EventState>,
    #[command(flatten)]
    scope: Scope,
    /// Stop after this many events
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Start after this event
    #[arg(long, value_name = "ID")]
    after: Option<EventId>,
}

#[derive(clap::Args)]
struct Scope {
    /// Only this route
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Only this entry
    #[arg(long, value_name = "ENTRY")]
    entry: Option<String>,
}

pub fn run(args: &Args) -> Result {
    let client = args.admin.client()?;
    block_on(Some(NonZeroUsize::MIN), async {
        match &args.command {
            Command::List(listing) => report(args.json, &list(&client, listing).await?, page),
            Command::Show { id } => report(args.json, &client.get(&format!("/api/inbox/{id}"), &[]).await?, detail),
            Command::Redeliver { ids, force } => {
                for_each(ids, async |id| {
                    let event = client.post(&format!("/api/inbox/{id}/redeliver"), &json!({ "force": force })).await?;
                    report(args.json, &event, |it: &EventSummary| format!("Event {} is queued.", it.id))
                })
                .await
            }
            Command::Drop { ids } => {
                for_each(ids, async |id| {
                    let dropped = client.post(&format!("/api/inbox/{id}/drop"), &json!({})).await?;
                    report(args.json, &dropped, |it: &Dropped| {
                        format!("Dropped event {}, which was {}.", it.id, it.was.state)
                    })
                })
                .await
            }
            Command::ResetRevisions(Scope { route, entry }) => {
                let reset =
                    client.post("/api/inbox/reset-revisions", &json!({ "route": route, "entry": entry })).await?;
                report(args.json, &reset, |it: &RevisionsReset| {
                    format!("Entries whose revision was forgotten: {}", it.entries)
                })
            }
        }
    })
}

/// Follows pages until there are enough events or no more.
async fn list(client: &Client, Listing { state, scope, limit, after }: &Listing) -> Result<EventPage> {
    let limit = limit.map_or(usize::MAX, usize::from);
    let mut all = EventPage { events: Vec::new(), next: after.map(|id| id.to_string()) };
    loop {
        let wanted = (limit - all.events.len()).to_string();
        let query = [
            ("state", state.map(EventState::as_str)),
            ("route", scope.route.as_deref()),
            ("entry", scope.entry.as_deref()),
            ("after", all.next.as_deref()),
            ("limit", Some(&wanted)),
        ];
        let EventPage { events, next } = client.get("/api/inbox", &query).await?;
        all.events.extend(events);
        all.next = next;
        if all.next.is_none() || all.events.len() >= limit {
            return Ok(all);
        }
    }
}

/// Oldest first, which is the order within an entry. One refusal does not stop the rest.
async fn for_each(ids: &[EventId], act: impl AsyncFn(EventId) -> Result) -> Result {
    let mut refusals = Vec::new();
    for id in std::collections::BTreeSet::from_iter(ids) {
        if let Err(Failure::Other(cause) | Failure::Usage(cause)) = act(*id).await {
            refusals.push(format!("event {id}: {cause}"));
        }
    }
    if refusals.is_empty() { Ok(()) } else { Err(Failure::Other(refusals.join("\n"))) }
}

fn page(EventPage { events, next }: &EventPage) -> String {
    if events.is_empty() {
        return "No events match.".into();
    }
    let numbers: Vec<_> = events.iter().map(|it| [it.id.to_string(), it.attempts.to_string()]).collect();
    let heading = ["ID", "STATE", "ROUTE", "ENTRY", "REVISION", "EVENT", "RECEIVED", "ATTEMPTS", "LAST FAILURE"];
    let rows = events.iter().zip(&numbers).map(|(it, [id, attempts])| {
        let [entry, revision, event, failure] =
            [&it.entry, &it.revision, &it.event, &it.last_failure].map(|text| text.as_deref().unwrap_or("-"));
        [id, it.state.as_str(), &it.route, entry, revision, event, &it.received_at, attempts, failure]
    });
    let more = next.as_ref().map(|next| format!("\nThere are more: add --after {next}"));
    columns([heading].into_iter().chain(rows)) + &more.unwrap_or_default()
}

fn detail(EventDetail { summary: it, request }: &EventDetail) -> String {
    let (id, attempts) = (it.id.to_string(), it.attempts.to_string());
    let facts = [
        ("Id", Some(id.as_str())),
        ("State", Some(if it.in_flight { "queued, and being delivered" } else { it.state.as_str() })),
        ("Route", Some(&it.route)),
        ("Entry", it.entry.as_deref()),
        ("Scope", it.scope.as_deref()),
        ("Revision", it.revision.as_deref()),
        ("Event", it.event.as_deref()),
        ("Delivery id", it.delivery_id.as_deref()),
        ("Received", Some(&it.received_at)),
        ("Attempts", Some(&attempts)),
        ("Last failure", it.last_failure.as_deref()),
        ("Due", it.due_at.as_deref()),
        ("Finished", it.finished_at.as_deref()),
    ];
    let facts = columns(facts.into_iter().filter_map(|(label, value)| Some([label, value?])));
    let headers = request.headers.iter().map(|(name, value)| format!("{name}: {value}"));
    let body = request.body.as_deref().unwrap_or("(the body is not text; --json gives it in base64)");
    let head = [format!("{} {}", request.method, request.target)].into_iter().chain(headers).chain([String::new()]);
    let lines: Vec<_> = head.map(|line| printable(&line)).chain(body.lines().map(printable)).collect();
    format!("{facts}\n\n{}", lines.join("\n"))
}
