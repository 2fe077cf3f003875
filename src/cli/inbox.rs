//! `oncegate inbox`.

use std::num::NonZeroUsize;

use serde_json::json;

use super::{
    CliError, Result, block_on,
    client::{AdminClient, AdminFlags},
    terminal::{columns, print_result, printable},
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
    List(ListArgs),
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
    ResetRevisions(RouteAndEntry),
}

#[derive(clap::Args)]
struct ListArgs {
    /// queued, delivered or dead
    #[arg(long)]
    state: Option<EventState>,
    #[command(flatten)]
    scope: RouteAndEntry,
    /// Stop after this many events
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// Start after this event
    #[arg(long, value_name = "ID")]
    after: Option<EventId>,
}

#[derive(clap::Args)]
struct RouteAndEntry {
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
            Command::List(list_args) => print_result(args.json, &list(&client, list_args).await?, format_page),
            Command::Show { id } => {
                print_result(args.json, &client.get(&format!("/api/inbox/{id}"), &[]).await?, format_detail)
            }
            Command::Redeliver { ids, force } => {
                let redeliver = async |id| {
                    let event = client.post(&format!("/api/inbox/{id}/redeliver"), &json!({ "force": force })).await?;
                    print_result(args.json, &event, |event: &EventSummary| format!("Event {} is queued.", event.id))
                };
                for_each_event(ids, redeliver).await
            }
            Command::Drop { ids } => {
                let drop_event = async |id| {
                    let dropped = client.post(&format!("/api/inbox/{id}/drop"), &json!({})).await?;
                    let as_text = |Dropped { id, was, .. }: &_| format!("Dropped event {id}, which was {}.", was.state);
                    print_result(args.json, &dropped, as_text)
                };
                for_each_event(ids, drop_event).await
            }
            Command::ResetRevisions(RouteAndEntry { route, entry }) => {
                let body = json!({ "route": route, "entry": entry });
                let reset = client.post("/api/inbox/reset-revisions", &body).await?;
                let as_text =
                    |RevisionsReset { entries }: &_| format!("Entries whose revision was forgotten: {entries}");
                print_result(args.json, &reset, as_text)
            }
        }
    })
}

/// Follows pages until there are enough events or no more.
async fn list(client: &AdminClient, ListArgs { state, scope, limit, after }: &ListArgs) -> Result<EventPage> {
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

/// Acts on the oldest event first, which keeps each entry's events in order. An error does not stop the other events.
async fn for_each_event(ids: &[EventId], act: impl AsyncFn(EventId) -> Result) -> Result {
    let mut errors = Vec::new();
    for id in std::collections::BTreeSet::from_iter(ids) {
        if let Err(error) = act(*id).await {
            errors.push(format!("event {id}: {}", error.into_message()));
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(CliError::Other(errors.join("\n"))) }
}

fn format_page(EventPage { events, next }: &EventPage) -> String {
    if events.is_empty() {
        return "No events match.".into();
    }
    let numbers: Vec<_> = events.iter().map(|event| [event.id.to_string(), event.attempts.to_string()]).collect();
    let heading = ["ID", "STATE", "ROUTE", "ENTRY", "REVISION", "EVENT", "RECEIVED", "ATTEMPTS", "LAST FAILURE"];
    let rows = events.iter().zip(&numbers).map(|(event, [id, attempts])| {
        let [entry, revision, name, failure] = [&event.entry, &event.revision, &event.event, &event.last_failure]
            .map(|text| text.as_deref().unwrap_or("-"));
        [id, event.state.as_str(), &event.route, entry, revision, name, &event.received_at, attempts, failure]
    });
    let more = next.as_ref().map(|next| format!("\nThere are more: add --after {next}"));
    columns([heading].into_iter().chain(rows)) + &more.unwrap_or_default()
}

fn format_detail(EventDetail { summary: event, request }: &EventDetail) -> String {
    let (id, attempts) = (event.id.to_string(), event.attempts.to_string());
    let details = [
        ("Id", Some(id.as_str())),
        ("State", Some(if event.in_flight { "queued, and being delivered" } else { event.state.as_str() })),
        ("Route", Some(&event.route)),
        ("Entry", event.entry.as_deref()),
        ("Scope", event.scope.as_deref()),
        ("Revision", event.revision.as_deref()),
        ("Event", event.event.as_deref()),
        ("Delivery id", event.delivery_id.as_deref()),
        ("Received", Some(&event.received_at)),
        ("Attempts", Some(&attempts)),
        ("Last failure", event.last_failure.as_deref()),
        ("Due", event.due_at.as_deref()),
        ("Finished", event.finished_at.as_deref()),
    ];
    let details = columns(details.into_iter().filter_map(|(label, value)| Some([label, value?])));
    let headers = request.headers.iter().map(|(name, value)| format!("{name}: {value}"));
    let body = request.body.as_deref().unwrap_or("(the body is not text; --json gives it in base64)");
    let head = [format!("{} {}", request.method, request.target)].into_iter().chain(headers).chain([String::new()]);
    let lines: Vec<_> = head.map(|line| printable(&line)).chain(body.lines().map(printable)).collect();
    format!("{details}\n\n{}", lines.join("\n"))
}
