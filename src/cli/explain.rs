//! `oncegate explain`: what the gate would make of a request. It touches neither the store nor the CMS.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use http::{HeaderValue, Method, header::CONTENT_TYPE};
use serde_json::{Map, Value, json};

use super::{
    CliError, Result,
    config_flags::ConfigFlags,
    headers::HeaderFlags,
    print,
    terminal::{print_json, printable},
};
use crate::{
    config::{Action, Config, OnMissingKey, OncePlan, WebhookPlan},
    document::Json,
    ledger::OnAbsent,
    once::{GuardedRequest, identify},
    problem::{Code, Problem},
    request::{Credentials, Head, Methods, Request},
    route::{self, Matched},
    template::Source,
    webhook::read_event,
};

#[derive(clap::Args)]
pub struct Args {
    /// Such as POST
    #[arg(value_parser = |name: &str| Methods::parse(name.as_bytes()).ok_or("write a method, such as POST"))]
    method: Method,
    /// The path and query, such as /articles
    #[arg(value_name = "PATH")]
    target: String,
    /// A file with the body, or - for standard input
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    #[command(flatten)]
    headers: HeaderFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config_flags: ConfigFlags,
}

/// Named facts, in the order in which they are printed.
#[derive(Default)]
struct Facts(Map<String, Value>);

pub fn run(args: &Args) -> Result {
    let config = Arc::new(args.config_flags.load()?);
    let request = request(args, &config)?;
    let matched = route::by_request(&config, &request);
    let earlier = config
        .routes
        .iter()
        .take_while(|route| matched.as_ref().is_none_or(|matched| !Arc::ptr_eq(route, &matched.route)));
    let skipped: Vec<_> =
        earlier.filter_map(|route| Some(format!("{}: {}", route.name, route::why_not(route, &request)?))).collect();

    let mut facts = Facts::default();
    facts.add("route", matched.as_ref().map(|matched| matched.route.name.clone()));
    match matched {
        None => facts.add("action", "no route matches, so it is passed through unguarded"),
        Some(matched) => match &matched.route.clone().action {
            Action::Once(once) => facts.add_once(&config, matched, once, request),
            Action::Webhook(webhook) => facts.add_webhook(&matched, webhook, &request),
            Action::Retry(retry) => {
                facts.add("action", format!("sent up to {} times, until the CMS answers", retry.attempts))
            }
        },
    }
    facts.add("skipped", skipped);
    if args.json { print_json(&facts.0) } else { print(facts.table()) }
}

fn request(args: &Args, config: &Config) -> Result<Request> {
    if !args.target.starts_with('/') && !args.target.contains("://") {
        return Err(CliError::Usage(format!("the path `{}` must start with `/`", args.target)));
    }
    let body = args.body.as_deref().map(read_body).transpose()?.unwrap_or_default();
    let mut headers = args.headers.with_default_host(&config.listen.to_string());
    if !body.is_empty() && !Json::is_suggested_by(&body) {
        // As `curl -d` would send it.
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/x-www-form-urlencoded"));
    }
    Ok(Request::new(Head::new(args.method.clone(), args.target.as_bytes(), headers), body.into(), config.limits.body))
}

fn read_body(file: &Path) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    let read = if file == "-" { std::io::stdin().read_to_end(&mut body).map(|_| body) } else { std::fs::read(file) };
    read.map_err(|error| CliError::Usage(format!("cannot read the body {}: {error}", file.display())))
}

impl Facts {
    fn add(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    fn add_webhook(&mut self, matched: &Matched, webhook: &WebhookPlan, request: &Request) {
        let (event, unreadable) = read_event(matched.route.key_name(), webhook, request, &matched.captures, None, 0);
        let (entry, scope) = event.entry.map(|entry| (entry.name, entry.scope)).unzip();
        self.add("action", "queued for delivery if its signature is good, unless it is a duplicate or stale");
        self.add("delivery_id", event.delivery_id);
        self.add("entry", entry);
        self.add("scope", scope.flatten());
        self.add("revision", event.revision.map(String::from));
        self.add("event", event.name);
        self.add("unordered", unreadable.map(|setting| format!("its `{setting}` cannot be read")));
    }

    fn add_once(
        &mut self,
        config: &Arc<Config>,
        Matched { captures, .. }: Matched,
        once: &Arc<OncePlan>,
        request: Request,
    ) {
        let identity = match identify(once, &request, &captures, &[0; 32]) {
            _ if request.sent.len() > config.limits.body.0 => {
                return self.add_refusal(&Problem::too_large(config.limits.body));
            }
            Ok(identity) => identity,
            Err(problem) if problem.code == Code::KeyMissing && once.key.on_missing == OnMissingKey::Pass => {
                return self.add("action", format!("it has no {}, so it is passed through unguarded", once.key.alias));
            }
            Err(problem) => return self.add_refusal(&problem),
        };
        let by_caller = once.key.uses(|source| *source == Source::Caller);
        self.add(
            "action",
            format!(
                "sent once for this key, which is kept {}",
                once.retention.0.map_or("forever".into(), |_| format!("for {}", once.retention))
            ),
        );
        self.add(
            "key",
            if by_caller {
                "depends on {caller}, which only the running gate can work out".into()
            } else {
                identity.key.to_string()
            },
        );
        self.add("captures", captures.0.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>());
        self.add("namespace", identity.namespace.clone());
        self.add("namespace_from", once.key.namespace.as_ref().map(ToString::to_string));
        self.add("alias", identity.alias.clone());
        self.add(
            "alias_from",
            if identity.stand_in { "the Idempotency-Key header".into() } else { once.key.alias.to_string() },
        );
        self.add("fingerprint", identity.fingerprint.to_string());
        let credentials = Credentials::of(&request.head, once.key.caller_headers.as_deref()).names();
        if credentials.is_empty() {
            self.add("warning", "no credential counted, so any caller without one would be given this result");
        }
        self.add("caller_from", credentials);
        self.add_recovery(&GuardedRequest::new(config.clone(), once.clone(), captures, request, identity));
    }

    fn add_recovery(&mut self, job: &GuardedRequest) {
        let policy = job.plan.policy;
        if let Some(stamp) = &job.plan.stamp {
            let is_stamped = job.stamped().is_some();
            self.add(
                "stamp",
                format!("{} is {}", stamp.field, if is_stamped { "stamped" } else { "left as the client sent it" }),
            );
        }
        let settle = humantime::format_duration(policy.settle);
        let after_lost_answer = match job.lookup() {
            None if policy.destination_deduplicates => "a repeat is sent again, since the CMS deduplicates".into(),
            None => "nothing can be looked up, so the key waits for an operator".into(),
            Some(_) if policy.destination_deduplicates => "looked up; if not found, a repeat is sent again".into(),
            Some(probe) if !probe.conclusive => {
                "looked up; finding nothing proves nothing here, so the key then waits for an operator".into()
            }
            Some(_) if policy.on_absent == OnAbsent::Hold => {
                "looked up; if not found, the key waits for an operator".into()
            }
            Some(_) => format!("looked up; if not found {settle} later, a repeat is sent again"),
        };
        self.add("lookup", job.lookup().map(|probe| format!("GET {}", probe.get)));
        self.add("after_lost_answer", after_lost_answer);
        if let Some(doubt) = job.lookup().and_then(|lookup| lookup.doubt.clone()) {
            self.add("no_proof_because", doubt);
        }
    }

    fn add_refusal(&mut self, problem: &Problem) {
        self.add("action", format!("refused with {}", problem.code.status()));
        self.add("code", problem.code.name());
        self.add("detail", problem.detail.clone());
    }

    fn table(&self) -> String {
        let mut lines = Vec::new();
        for (name, value) in &self.0 {
            let values = value
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![if value.is_null() { json!("(none)") } else { value.clone() }]);
            for (index, value) in values.iter().enumerate() {
                let label = if index == 0 { name.replace('_', " ") } else { String::new() };
                lines.push(format!("{label:<18} {}", printable(value.as_str().unwrap_or_default())));
            }
        }
        lines.join("\n")
    }
}
