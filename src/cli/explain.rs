//! `oncegate explain`: says how the gate would handle a request. It touches neither the store nor the CMS.

use std::{path::PathBuf, sync::Arc};

use http::{HeaderValue, Method, header::CONTENT_TYPE};
use serde_json::{Map, Value};

use super::{
    CliError, Result,
    config_flags::ConfigFlags,
    headers::HeaderFlags,
    print,
    sample::read_body,
    terminal::{print_json, printable},
};
use crate::{
    config::{ALIAS_FIELD, Action, Config, Expectations, OnMissingKey, OncePlan, Retention, WebhookPlan},
    document::Json,
    ledger::{Check, Compare, OnAbsent},
    once::{GuardedRequest, identify},
    problem::{Code, Problem},
    request::{Credentials, Head, Methods, Request},
    route::{self, Captures, Matched},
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

/// The fields of the output, in the order in which they are printed.
#[derive(Default)]
struct Explanation(Map<String, Value>);

pub fn run(args: &Args) -> Result {
    let config = Arc::new(args.config_flags.load()?);
    let request = build_request(args, &config)?;
    let matched = route::by_request(&config, &request);
    let is_matched = |route: &_| matched.as_ref().is_some_and(|matched| Arc::ptr_eq(route, &matched.route));
    let earlier = config.routes.iter().take_while(|route| !is_matched(route));
    let skipped: Vec<_> =
        earlier.filter_map(|route| Some(format!("{}: {}", route.name, route::why_not(route, &request)?))).collect();

    let mut explanation = Explanation::default();
    explanation.add("route", matched.as_ref().map(|matched| matched.route.name.clone()));
    match matched {
        None => explanation.add("action", "no route matches, so it is passed through unguarded"),
        Some(matched) => match &matched.route.clone().action {
            Action::Once(plan) => explanation.add_once(&config, matched.captures, plan, request),
            Action::Webhook(webhook) => explanation.add_webhook(&matched, webhook, &request),
            Action::Pass => explanation.add("action", "passed through unguarded"),
            Action::Batch(_) => explanation.add("action", "each item is guarded as if it had come alone"),
            Action::Retry(retry) => {
                explanation.add("action", format!("sent up to {} times, until the CMS answers", retry.attempts))
            }
        },
    }
    explanation.add("skipped", skipped);
    if args.json { print_json(&explanation.0) } else { print(explanation.table()) }
}

fn build_request(args: &Args, config: &Config) -> Result<Request> {
    if !args.target.starts_with('/') && !args.target.contains("://") {
        return Err(CliError::Usage(format!("the path `{}` must start with `/`", args.target)));
    }
    let body = args.body.as_deref().map(read_body).transpose()?.unwrap_or_default();
    let mut headers = args.headers.with_default_host(&config.listen.to_string());
    if !body.is_empty() && !Json::looks_like_json(&body) {
        // `curl -d` sends this Content-Type by default.
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/x-www-form-urlencoded"));
    }
    Ok(Request::new(Head::new(args.method.clone(), args.target.as_bytes(), headers), body.into(), config.limits.body))
}

/// Says for each of the `expectations` what the record must show, or why that is not checked for this request.
fn comparisons(expectations: &Expectations, checks: &[Check]) -> Vec<String> {
    let mut lines = Vec::new();
    for (field, expect) in expectations {
        // `members` makes a check for each member of its field.
        let depth = field.steps().len() + usize::from(expect.compare == Compare::EqualIfShown);
        let is_below =
            |check: &Check| check.field.steps().len() == depth && check.field.steps().starts_with(field.steps());
        let is_own = |check: &&Check| match field.last_name() {
            _ if field.is_whole() && expect.is_of_members() => {
                check.compare == if expect.compare == Compare::Shown { Compare::Shown } else { Compare::Value }
            }
            Some(ALIAS_FIELD) => matches!(check.compare, Compare::Equal | Compare::Caseless),
            _ => is_below(check),
        };
        let before = lines.len();
        lines.extend(checks.iter().filter(is_own).map(|check| format!("{}, from {}", describe(check), expect.value)));
        if lines.len() == before {
            let condition = expect.condition.as_ref().map(|condition| format!(" or {condition}")).unwrap_or_default();
            lines.push(format!("{field} is skipped, since the request lacks {}{condition}", expect.value));
        }
    }
    lines
}

fn describe(check: &Check) -> String {
    let (verb, joint) = match check.compare {
        Compare::Equal if check.field.is_plural() => ("includes", " and "),
        Compare::Equal => ("is", " and "),
        Compare::Caseless => ("is, in any case,", " and "),
        Compare::EqualIfShown => ("is absent or", " and "),
        Compare::Contains => ("contains", " and "),
        Compare::Slug => ("has the letters and digits", " and "),
        Compare::Html => ("has the words, links and images", " and "),
        Compare::Text => ("has the words", " and "),
        Compare::Content => ("has the words and the paths of the links and images", " and "),
        Compare::File => ("has a file name with", " and "),
        Compare::Value => ("is absent or has the value", " and "),
        Compare::Shown => return format!("{} is shown", check.field),
        Compare::AnyOf => ("is", " or "),
    };
    let show = |text: &String| if text.starts_with("blake3:") { "(a long text)".into() } else { format!("`{text}`") };
    format!("{} {verb} {}", check.field, check.expected.iter().map(show).collect::<Vec<_>>().join(joint))
}

impl Explanation {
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

    fn add_once(&mut self, config: &Arc<Config>, captures: Captures, plan: &Arc<OncePlan>, request: Request) {
        if request.sent.len() > config.limits.body.0 {
            return self.add_refusal(&Problem::too_large(config.limits.body));
        }
        let identity = match identify(plan, &request, &captures, &[0; 32]) {
            Ok(identity) => identity,
            Err(problem) if problem.code == Code::KeyMissing && plan.key.on_missing == OnMissingKey::Pass => {
                return self.add("action", format!("it has no {}, so it is passed through unguarded", plan.key.alias));
            }
            Err(problem) => return self.add_refusal(&problem),
        };
        let guarded = GuardedRequest::new(config.clone(), plan.clone(), captures, request, identity);
        let GuardedRequest { captures, request, identity, .. } = &guarded;
        let kept = match guarded.retention() {
            _ if identity.is_by_content => "until its answer has reached a client".into(),
            None => "forever".into(),
            retention => format!("for {}", Retention(retention)),
        };
        self.add("action", format!("sent once for this key, which is kept {kept}"));
        if identity.is_by_content || plan.key.uses(|source| *source == Source::Caller) {
            self.add("key", "depends on {caller}, which only the running gate can work out");
        } else {
            self.add("key", identity.key.to_string());
        }
        self.add("captures", captures.0.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>());
        self.add("namespace", identity.namespace.clone());
        self.add("namespace_from", plan.key.namespace.as_ref().map(ToString::to_string));
        self.add("alias", identity.alias.clone());
        let alias_from = match (identity.is_by_content, identity.stand_in) {
            (true, _) => "the request's content, since it has no alias and no Idempotency-Key".into(),
            (false, true) => "the Idempotency-Key header".into(),
            (false, false) => plan.key.alias.to_string(),
        };
        self.add("alias_from", alias_from);
        self.add("fingerprint", identity.fingerprint.to_string());
        let credentials = Credentials::of(&request.head, plan.key.caller_headers.as_deref())
            .with_fields(request, &plan.key.credentials)
            .names();
        if credentials.is_empty() {
            self.add("warning", "no credential counted, so any caller without one would be given this result");
        }
        self.add("caller_from", credentials);
        self.add_recovery(&guarded);
    }

    fn add_recovery(&mut self, guarded: &GuardedRequest) {
        let policy = guarded.plan.policy;
        if let Some(stamp) = &guarded.plan.stamp {
            let state = if guarded.stamped().is_some() { "stamped" } else { "left as the client sent it" };
            self.add("stamp", format!("{} is {state}", stamp.field));
        }
        let settle = humantime::format_duration(policy.settle);
        let newest = guarded.among_newest().filter(|_| !guarded.lookup().is_some_and(|lookup| lookup.conclusive));
        let after_lost_answer = match newest.or(guarded.lookup()) {
            None if policy.destination_deduplicates => "a repeat is sent again, since the CMS deduplicates".into(),
            None => "nothing can be looked up, so the key waits for an operator".into(),
            Some(_) if policy.destination_deduplicates => "looked up; if not found, a repeat is sent again".into(),
            Some(lookup) if !lookup.conclusive => {
                "looked up; finding nothing proves nothing here, so the key then waits for an operator".into()
            }
            Some(_) if policy.on_absent == OnAbsent::Hold => {
                "looked up; if not found, the key waits for an operator".into()
            }
            Some(_) => format!("looked up; if not found {settle} later, a repeat is sent again"),
        };
        self.add("lookup", guarded.lookup().and_then(|lookup| guarded.describe(lookup)));
        if let (Some(plan), Some(lookup)) = (&guarded.plan.lookup, guarded.lookup()) {
            self.add("match", comparisons(&plan.query.matches, &lookup.matches));
            self.add("verify", comparisons(&plan.query.verify, &lookup.verify));
            if let (Some(query), Some(existing)) = (&plan.existing, guarded.lookup_before_create())
                && existing != *lookup
            {
                self.add("existing", format!("GET {}", existing.get));
                self.add("existing_verify", comparisons(&query.verify, &existing.verify));
            }
        }
        if let Some((query, newest)) = guarded.plan.lookup.as_ref().and_then(|plan| plan.newest.as_ref()).zip(newest) {
            self.add("newest", guarded.describe(newest));
            self.add("newest_match", comparisons(&query.matches, &newest.matches));
            self.add("newest_verify", comparisons(&query.verify, &newest.verify));
        }
        self.add("after_lost_answer", after_lost_answer);
        if let Some(doubt) = newest.or(guarded.lookup()).and_then(|lookup| lookup.doubt.clone()) {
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
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            for (index, value) in values.iter().enumerate() {
                let label = if index == 0 { name.replace('_', " ") } else { String::new() };
                lines.push(format!("{label:<18} {}", printable(value.as_str().unwrap_or("(none)"))));
            }
        }
        lines.join("\n")
    }
}
