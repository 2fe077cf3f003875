//! Turns the routes as they are written into plain ones: `for_each`, `extends`, and routes that adjust another.
//!
//! This works on the YAML tree, before any setting is read, so an inherited setting keeps its own line.

use super::yaml::{Diagnostic, Node, Value};

/// A route, its `once`, and that one's `lookup` are merged. Anything deeper, such as `verify`, is replaced whole.
const MERGE_DEPTH: usize = 3;

/// The file's routes, followed by those of the preset that they do not replace.
///
/// Routes are taken from top to bottom, so `extends` copies a route as the lines above have left it.
pub fn expand_routes(written: Vec<Node>, mut preset: Vec<Node>, diagnostics: &mut Vec<Diagnostic>) -> Vec<Node> {
    let written: Vec<Node> = written.into_iter().flat_map(|entry| repeat(entry, diagnostics)).collect();
    let mut own = Vec::<Node>::new();
    for mut route in written {
        let name = name_of(&route).map(str::to_owned);
        if let Some(extends) = route.remove("extends") {
            let Some(base) = find(&mut own, &mut preset, extends.text()) else {
                diagnostics.push(extends.diagnostic("name a route above this one, or one of the preset's"));
                continue;
            };
            route = extend(base.clone(), route);
        } else if route.child("match").is_none()
            && let Some(adjusted) = find(&mut own, &mut preset, name.as_deref())
        {
            merge(adjusted, route, MERGE_DEPTH);
            continue;
        }
        preset.retain(|other| name_of(other) != name.as_deref());
        let taken_over: Vec<_> =
            route.clone().entry("takes_over").map(|names| names.items().clone()).unwrap_or_default();
        let is_taken_over = |other: &Node| taken_over.iter().any(|name| name.text() == name_of(other));
        own.insert(own.iter().position(is_taken_over).unwrap_or(own.len()), route);
    }
    own.extend(preset);
    own
}

fn name_of(route: &Node) -> Option<&str> {
    route.child("name")?.text()
}

fn find<'a>(own: &'a mut [Node], preset: &'a mut [Node], name: Option<&str>) -> Option<&'a mut Node> {
    let name = name?;
    own.iter_mut().chain(preset).find(|route| name_of(route) == Some(name))
}

/// The routes that one entry of the list stands for: for each item of its `for_each`, itself or its `routes`.
fn repeat(mut entry: Node, diagnostics: &mut Vec<Diagnostic>) -> Vec<Node> {
    let Some(mut for_each) = entry.remove("for_each") else {
        let Some(group) = entry.remove("routes") else { return vec![entry] };
        diagnostics.push(group.diagnostic("`routes` inside a route goes only with `for_each`"));
        return Vec::new();
    };
    let mut routes = match entry.remove("routes") {
        Some(mut group) => {
            if let Value::Map(others) = &entry.value {
                let message = "beside `routes` there is only `for_each`; move this into one of the routes";
                diagnostics.extend(others.iter().map(|(_, other)| other.diagnostic(message)));
            }
            std::mem::take(group.items())
        }
        None => vec![entry],
    };
    routes.retain(|route| {
        let Some(nested) = route.child("for_each").or(route.child("routes")) else { return true };
        diagnostics.push(nested.diagnostic("`for_each` cannot be nested; list each combination in the outer one"));
        false
    });
    if for_each.items().is_empty() {
        diagnostics.push(for_each.diagnostic("list at least one item, as in [posts, pages]"));
    }
    let items = for_each.items().iter().enumerate();
    items.flat_map(|(index, item)| routes.iter().map(move |route| route.repeat_for(item, index))).collect()
}

/// A new route with the settings of `base`, except for its names and those that `changes` gives.
fn extend(mut base: Node, mut changes: Node) -> Node {
    base.remove("name");
    base.remove("renamed_from");
    base.position = changes.position.clone();
    // A list of rules replaces the inherited rules. A map changes every one of them.
    if matches!(changes.child("match"), Some(Node { value: Value::Map(_), .. }))
        && let Some(mut rules) = base.remove("match")
        && let Some(change) = changes.remove("match")
    {
        for rule in rules.items() {
            merge(rule, change.clone(), 1);
        }
        base.set("match", rules);
    }
    merge(&mut base, changes, MERGE_DEPTH);
    base
}

/// Merges maps down to `depth` levels. Anything else is replaced, unless `changes` only removes entries from it.
fn merge(base: &mut Node, changes: Node, depth: usize) {
    let is_merged = depth > 0 || only_removes(&changes);
    match (&mut base.value, changes) {
        (Value::Map(members), Node { value: Value::Map(changes), .. }) if is_merged => {
            for (name, change) in changes {
                match members.iter().position(|(own, _)| *own == name) {
                    Some(index) if depth == 0 && matches!(change.value, Value::Null) => drop(members.remove(index)),
                    Some(index) => merge(&mut members[index].1, change, depth.saturating_sub(1)),
                    None => members.push((name, change)),
                }
            }
        }
        (_, changes) => *base = changes,
    }
}

/// Whether `changes` is a map that holds nothing but nulls, such as `{ title: null }`.
fn only_removes(changes: &Node) -> bool {
    let Value::Map(members) = &changes.value else { return false };
    !members.is_empty() && members.iter().all(|(_, change)| matches!(change.value, Value::Null) || only_removes(change))
}
