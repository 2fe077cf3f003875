//! Searches for a query that lists the newest records first.

use super::{
    Study,
    dialects::{PAGINGS, SORTS},
    probe::{Get, Given, Listed},
};
use crate::{
    canary::{Record, field_name, leaves, mentions, text_at},
    document::{FieldPath, Json},
    ledger::rank,
};

pub struct Newest {
    pub get: Get,
    pub listed: Vec<Listed>,
    /// The field that counts up.
    pub order: FieldPath,
    /// The CMS was seen to sort by that field. Its default order may be by a date that a request can set.
    pub is_sorted_on_request: bool,
}

impl Study<'_> {
    pub(super) async fn find_newest(&self) -> Option<Newest> {
        for base in self.bases() {
            let visibilities = self.accepted_visibilities(&base).await;
            for order in self.order_fields() {
                let name = order.last_name()?;
                let sorts = SORTS.iter().map(|sort| sort.replace("FIELD", name)).chain([String::new()]);
                for sort in sorts {
                    let Some(visibility) = self.shows_newest_first(&base.with(&sort), &visibilities, &order).await
                    else {
                        continue;
                    };
                    let is_sorted_on_request = self.obeys(&base.with(visibility), &sort, &order).await;
                    if is_sorted_on_request || sort.is_empty() {
                        let (get, listed) = self.best_of(&base.with(&sort), &visibilities, None).await?;
                        return Some(Newest { get: self.paged(&get).await?, listed, order, is_sorted_on_request });
                    }
                }
            }
        }
        None
    }

    /// A time in whole seconds would not do: a record of the same second as the mark would not count as newer.
    fn order_fields(&self) -> Vec<FieldPath> {
        let (Some(first), Some(second)) = (self.made[0].record(), self.made[1].record()) else {
            return "id".parse().into_iter().collect();
        };
        let counts = |text: &str| {
            text.parse::<u64>().is_ok() || (text.len() == 24 && text.bytes().all(|it| it.is_ascii_hexdigit()))
        };
        let ids = Record::ids(&first).into_iter().filter(|(_, id)| counts(id));
        let is_precise_time = |(path, text): &(FieldPath, String)| {
            path.steps().len() == 1
                && field_name(path).1.contains("created")
                && text.contains('.')
                && text.contains(':')
        };
        let times = leaves(&first.json).into_iter().filter(is_precise_time);
        let rises = |(path, text): &(FieldPath, String)| {
            text_at(&second.json, path).is_some_and(|later| rank(&later) > rank(text))
        };
        let mut fields: Vec<_> = ids.chain(times).filter(rises).map(|(path, _)| path).collect();
        fields.extend(
            "id".parse().ok().filter(|_| !mentions(&first.json, &self.made[0].canary().marker) && fields.len() == 1),
        );
        fields.dedup();
        fields
    }

    /// The first of `visibilities` under which the whole page is in order, and has both copies of the sample.
    async fn shows_newest_first<'a>(
        &self,
        get: &Get,
        visibilities: &'a [String],
        order: &FieldPath,
    ) -> Option<&'a String> {
        for visibility in visibilities {
            match self.is_in_order(&get.with(visibility), order).await {
                Some(true) => return Some(visibility),
                Some(false) => return None,
                None => {}
            }
        }
        None
    }

    /// `None` if the page does not say, as when it hides the canaries.
    async fn is_in_order(&self, get: &Get, order: &FieldPath) -> Option<bool> {
        let canary = self.made[1].canary();
        let answer = self.ask(get, canary, Given::default()).await?;
        let Some(json) = answer.json().filter(|_| answer.is_acknowledgement()) else { return Some(false) };
        let items = items_in(&json)?;
        let Some(values) = items.iter().map(|item| text_at(item, order)).collect::<Option<Vec<_>>>() else {
            return Some(false);
        };
        if !values.is_sorted_by(|earlier, later| rank(earlier) >= rank(later)) {
            return Some(false);
        }
        self.made[..2].iter().all(|made| mentions(&json, &made.canary().marker)).then_some(true)
    }

    /// Whether the opposite sort gives another order, and a field that does not exist another again.
    async fn obeys(&self, base: &Get, sort: &str, order: &FieldPath) -> bool {
        let opposite = sort.replace("desc", "asc").replace("=-", "=");
        let of_no_field = sort.replace(order.last_name().unwrap_or_default(), "oncegate");
        !sort.is_empty()
            && self.is_in_order(&base.with(&opposite), order).await != Some(true)
            && (!sort.contains('&') || self.is_in_order(&base.with(&of_no_field), order).await != Some(true))
    }

    /// With a parameter that the CMS ignores, the gate reads the first page again and again, and then holds.
    async fn paged(&self, get: &Get) -> Option<Get> {
        let canary = self.made[1].canary();
        let mut ignored = None;
        for paging in PAGINGS {
            let paged = get.with(paging);
            let top = async |is_next_page| {
                let answer = self.ask(&paged, canary, Given { is_next_page, ..Given::default() }).await?;
                items_in(&answer.json()?)?.into_iter().next()
            };
            let whole =
                self.ask(get, canary, Given::default()).await.and_then(|it| items_in(&it.json()?)?.into_iter().next());
            let first = top(false).await;
            if first.is_some() && first == whole {
                if top(true).await != first {
                    return Some(paged);
                }
                ignored.get_or_insert(paged);
            }
        }
        ignored
    }
}

/// The items of the outermost list of records.
fn items_in(json: &Json) -> Option<Vec<Json>> {
    let mut level = vec![json.clone()];
    while !level.is_empty() {
        let has_records =
            |it: &&Json| it.is_list() && it.items().first().is_some_and(|item| Record::of(item, "\0").is_some());
        if let Some(list) = level.iter().find(has_records) {
            return Some(list.items());
        }
        level = level.iter().filter(|it| it.is_object()).flat_map(Json::items).collect();
    }
    None
}
