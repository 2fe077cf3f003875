//! Compares match rules as sets of requests: which route another hides, and which requests change routes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Config, KEYED_ROUTE, PathPattern, Regex, Rule, Segment};
use crate::{ledger::host_name, template::Choice};

/// The requests that each route takes, in the order of matching. Stores keep this, so only add optional fields.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteTable(Vec<RouteCoverage>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteCoverage {
    pub name: String,
    /// The name that the route's keys are stored under, if it is a `once` route.
    pub key_name: Option<String>,
    requests: Vec<RequestSet>,
    /// The routes whose keys this one still meets.
    #[serde(skip)]
    takes_over: Vec<String>,
}

/// The requests that a rule takes with one of its methods and one of its paths.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestSet {
    method: String,
    segments: Vec<SegmentSet>,
    /// If the path may go on after `segments`: the expressions that the rest must fit.
    rest: Option<BTreeSet<String>>,
    host: Option<String>,
    /// The values are hashed, since one may be a secret.
    query: BTreeMap<String, String>,
    /// Of each of these sets, at least one value is present.
    has: BTreeSet<BTreeSet<String>>,
    lacks: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum SegmentSet {
    Literal(String),
    /// Any segment that fits all of these expressions.
    Fitting(BTreeSet<String>),
}

impl RouteTable {
    pub fn of(config: &Config) -> Self {
        let routes = config.all_routes().map(|route| RouteCoverage {
            name: route.name.clone(),
            key_name: route.once().map(|plan| plan.key_name.clone()),
            requests: if route.name == KEYED_ROUTE { keyed_writes() } else { RequestSet::of_rules(&route.rules) },
            takes_over: route.takes_over.clone(),
        });
        Self(routes.collect())
    }

    /// Each `once` route of this table, with each route of `new` that takes some of its requests under other keys.
    pub fn moves_to<'a>(&'a self, new: &'a Self) -> Vec<(&'a RouteCoverage, &'a RouteCoverage)> {
        let mut moves = Vec::new();
        for (from_index, from) in self.0.iter().enumerate().filter(|(_, from)| from.key_name.is_some()) {
            for (to_index, to) in new.0.iter().enumerate().filter(|(_, to)| !to.meets_keys_of(from)) {
                let earlier = || self.0[..from_index].iter().chain(&new.0[..to_index]).flat_map(|it| &it.requests);
                let pairs = from.requests.iter().flat_map(|own| to.requests.iter().map(move |other| (own, other)));
                let mut shared = pairs.filter_map(|(own, other)| own.intersection(other));
                if shared.any(|shared| !earlier().any(|set| set.covers(&shared))) {
                    moves.push((from, to));
                }
            }
        }
        moves
    }
}

impl RouteCoverage {
    fn meets_keys_of(&self, other: &Self) -> bool {
        self.key_name == other.key_name || self.takes_over.contains(&other.name)
    }
}

fn keyed_writes() -> Vec<RequestSet> {
    let has = BTreeSet::from([BTreeSet::from(["header.idempotency-key".to_owned()])]);
    let any_path = RequestSet { rest: Some(BTreeSet::new()), has, ..RequestSet::default() };
    ["POST", "PUT", "PATCH", "DELETE"].map(|method| RequestSet { method: method.into(), ..any_path.clone() }).into()
}

impl RequestSet {
    pub fn of_rules(rules: &[Rule]) -> Vec<Self> {
        let mut sets = Vec::new();
        for rule in rules {
            let names = |choice: &Choice| choice.sources().iter().map(ToString::to_string).collect::<BTreeSet<_>>();
            let digest = |value: &str| blake3::hash(value.trim_end_matches('/').to_lowercase().as_bytes()).to_string();
            // A condition counts as a value that is present when it fits.
            let conditions =
                rule.conditions.iter().map(ToString::to_string).chain(rule.graphql.iter().map(Regex::to_string));
            let conditions = conditions.map(|condition| BTreeSet::from([digest(&condition)]));
            let any_path = Self {
                rest: Some(BTreeSet::new()),
                host: rule.host.as_ref().map(|host| host_name(&host.0).to_lowercase()),
                query: rule.query.iter().map(|(name, value)| (name.clone(), digest(value))).collect(),
                has: rule.has.iter().map(names).chain(conditions).collect(),
                lacks: rule.lacks.iter().flat_map(names).collect(),
                ..Self::default()
            };
            let mut paths: Vec<_> = rule.path.iter().map(|path| any_path.with_path(path, rule)).collect();
            if paths.is_empty() {
                paths.push(any_path);
            }
            for method in &rule.method {
                sets.extend(paths.iter().map(|path| Self { method: method.to_string(), ..path.clone() }));
            }
        }
        sets
    }

    fn with_path(&self, path: &PathPattern, rule: &Rule) -> Self {
        let expressions = |name| rule.captures.get(name).iter().map(ToString::to_string).collect();
        let mut set = Self { rest: None, ..self.clone() };
        for segment in &path.segments {
            match segment {
                Segment::Literal(text) => set.segments.push(SegmentSet::Literal(text.clone())),
                Segment::One(name) => set.segments.push(SegmentSet::Fitting(expressions(name))),
                Segment::Rest(name) => set.rest = Some(expressions(name)),
            }
        }
        set
    }

    /// Whether every request of `other` is certain to be in this set.
    pub fn covers(&self, other: &Self) -> bool {
        let ends_alike = match &self.rest {
            None => other.rest.is_none() && self.segments.len() == other.segments.len(),
            Some(own) if own.is_empty() => self.segments.len() <= other.segments.len(),
            Some(own) => {
                self.segments.len() == other.segments.len() && other.rest.as_ref().is_some_and(|it| own.is_subset(it))
            }
        };
        self.method == other.method
            && ends_alike
            && self.segments.iter().zip(&other.segments).all(|(own, other)| own.covers(other))
            && (self.host.is_none() || self.host == other.host)
            && self.query.iter().all(|(name, value)| other.query.get(name) == Some(value))
            && self.has.iter().all(|own| other.has.iter().any(|other| other.is_subset(own)))
            && self.lacks.is_subset(&other.lacks)
    }

    /// Whether `has` or `query` asks for something that `lacks` forbids.
    pub fn is_empty(&self) -> bool {
        self.has.iter().any(|alternatives| alternatives.is_subset(&self.lacks))
            || self.query.keys().any(|name| self.lacks.contains(&format!("query.{name}")))
    }

    /// The requests that may be in both sets. `None` if there is certainly none.
    fn intersection(&self, other: &Self) -> Option<Self> {
        let (short, long) = if self.segments.len() <= other.segments.len() { (self, other) } else { (other, self) };
        let is_same_length = short.segments.len() == long.segments.len();
        if short.method != long.method
            || (!is_same_length && short.rest.is_none())
            || short.host.as_ref().zip(long.host.as_ref()).is_some_and(|(own, other)| own != other)
            || short.query.iter().any(|(name, value)| long.query.get(name).is_some_and(|other| other != value))
        {
            return None;
        }
        let mut both = long.clone();
        for (segment, other) in both.segments.iter_mut().zip(&short.segments) {
            *segment = segment.intersection(other)?;
        }
        if is_same_length {
            both.rest = short.rest.as_ref().zip(long.rest.as_ref()).map(|(own, other)| own | other);
        }
        both.host = both.host.or_else(|| short.host.clone());
        both.query.extend(short.query.clone());
        both.has.extend(short.has.clone());
        both.lacks.extend(short.lacks.clone());
        (!both.is_empty()).then_some(both)
    }
}

impl SegmentSet {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Literal(_), _) => self == other,
            (Self::Fitting(own), Self::Fitting(other)) => own.is_subset(other),
            (Self::Fitting(own), Self::Literal(text)) => {
                own.iter().all(|expression| expression.parse::<Regex>().is_ok_and(|regex| regex.matches(text)))
            }
        }
    }

    fn intersection(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Fitting(own), Self::Fitting(other)) => Some(Self::Fitting(own | other)),
            (literal @ Self::Literal(_), any) | (any, literal) => any.covers(literal).then(|| literal.clone()),
        }
    }
}
