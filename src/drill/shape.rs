//! Compares the answer that a client got with the one that the CMS gave.

use http::header::LOCATION;

use super::{Finding, Played};
use crate::{
    canary::{Record, first_id, leaves, reply_for, text_at},
    document::{FieldPath, Json},
    ledger::{Check, Compare},
    upstream::Answer,
};

const MOST_NAMED: usize = 5;

/// A client can do without some members. It cannot do without the status, and the id where it expects it.
pub fn compare(own: &Answer, true_answer: &Answer, marker: &str) -> Played {
    let wrong = |detail: String| Finding::failed(detail).advising(reply_advice(true_answer, marker));
    if own.status != true_answer.status {
        return Err(wrong(format!("the client got {}, where the CMS answers {}", own.status, true_answer.status)));
    }
    let has_location = own.headers.get(LOCATION) == true_answer.headers.get(LOCATION);
    let Some(expected) = true_answer.json() else {
        if has_location || !true_answer.headers.contains_key(LOCATION) {
            return Ok(Finding::passed("the client got the CMS's status"));
        }
        let advice = "set `lookup.url` to what the CMS puts there, such as \"/articles/{found.id}\"";
        return Err(Finding::failed("the client did not get the CMS's Location header").advising(advice));
    };
    let got = own.json().ok_or_else(|| wrong("the client got no JSON, where the CMS answers with it".into()))?;
    match first_id(&expected, marker) {
        Some((path, id)) if text_at(&got, &path).as_ref() != Some(&id) => {
            let found = text_at(&got, &path).map_or("nothing".into(), |other| format!("`{other}`"));
            return Err(wrong(format!(
                "the client's answer has {found} at `{path}`, where the CMS's has the id `{id}`"
            )));
        }
        None if !shares_a_value(&got, &expected) => {
            return Err(wrong("the client's answer has no value where the CMS's has it".into()));
        }
        _ => {}
    }
    let is_other = |(path, text): &(FieldPath, String)| {
        text.contains(marker) && text_at(&got, path).is_some_and(|own| words(&own) != words(text))
    };
    if let Some((path, _)) = leaves(&expected).into_iter().find(is_other) {
        return Err(wrong(format!("the client's answer has another value at `{path}` than the CMS's")));
    }
    let missing = missing_members(&got, &expected);
    if missing.is_empty() {
        return Ok(Finding::passed("the client got its id, in the CMS's status and shape"));
    }
    let names: Vec<_> = missing.iter().take(MOST_NAMED).map(|path| format!("`{path}`")).collect();
    let more =
        if missing.len() > MOST_NAMED { format!(" and {} more", missing.len() - MOST_NAMED) } else { String::new() };
    Ok(Finding::warning(format!("the client got its id, in an answer without {}{more}", names.join(", "))).advising(
        "if a client reads these, add them to `lookup.reply`, or ask for the whole record with `lookup.details`",
    ))
}

/// A CMS may give a text back with other markup when it is read than when it is written.
fn words(text: &str) -> Check {
    Check::new(FieldPath::default(), Compare::Text, &[text.into()])
}

fn shares_a_value(got: &Json, expected: &Json) -> bool {
    let values = leaves(expected);
    values.is_empty() || values.iter().any(|(path, text)| text_at(got, path).as_ref() == Some(text))
}

/// The outermost members that `expected` has a value in and `got` lacks.
fn missing_members(got: &Json, expected: &Json) -> Vec<FieldPath> {
    let mut missing = Vec::new();
    for (path, _) in leaves(expected) {
        let mut outer = path.steps().iter().scan(FieldPath::default(), |outer, step| {
            *outer = outer.then(step.clone());
            Some(outer.clone())
        });
        missing.extend(outer.find(|outer| got.select(outer).is_empty()).filter(|outer| !missing.contains(outer)));
    }
    missing
}

fn reply_advice(true_answer: &Answer, marker: &str) -> String {
    let template = true_answer.json().filter(|_| !true_answer.is_xmlrpc()).and_then(|json| {
        let record = Record::of(&json, marker)?;
        reply_for(&json, &json, Some(&record), &record.json)
    });
    let json = template.map_or("...".into(), |template| template.to_string());
    format!("set `lookup.reply` to {{ status: {}, json: {json} }}", true_answer.status)
}
