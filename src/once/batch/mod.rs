//! Runs each item of a batch through the engine as if it were alone, except that all their sends travel in one request.

pub(super) mod records;

use std::sync::Arc;

use bytes::Bytes;
use tokio::{sync::oneshot, task::JoinHandle, time::Instant};

use super::{Engine, GuardedRequest, GuardedResponse, Reply, answer::read_limit, messages};
use crate::{
    config::BatchOf,
    document::Json,
    ledger::LeaseId,
    problem::{Code, Problem},
    request::{BatchRequest, Request, read_answer},
    telemetry::traces::Span,
    upstream::{Answer, SendError},
};

/// An item that is claimed, and waits for the batch to be sent.
pub struct ClaimedItem {
    pub lease: LeaseId,
    pub deadline: Instant,
    /// The item as it goes to the CMS, if the gate has changed it.
    pub stamped: Option<Request>,
    pub own_id: Option<String>,
    pub answer: oneshot::Sender<Result<Answer, SendError>>,
}

pub enum BatchItem {
    Guarded(Arc<GuardedRequest>),
    /// The item has a route, but no valid key.
    Refused(Problem),
    Unguarded,
}

pub struct BatchResult {
    /// What the gate makes of each item; `None` for one that it does not guard.
    pub responses: Vec<Option<GuardedResponse>>,
    /// The CMS's own entry for each item that was sent.
    pub entries: Vec<Option<Json>>,
    /// The CMS's answer to the batch, and its document if that has an entry for every item. `None` if nothing was sent.
    pub sent: Option<Result<(Answer, Option<Json>), SendError>>,
    pub has_sent_all: bool,
}

/// An item that has come as far as its send.
struct Waiting {
    index: usize,
    claim: ClaimedItem,
    response: JoinHandle<Option<GuardedResponse>>,
}

impl Engine {
    /// An error means that nothing was sent.
    pub async fn handle_batch(
        self: &Arc<Self>,
        batch: Arc<BatchRequest>,
        items: Vec<BatchItem>,
    ) -> Result<BatchResult, Problem> {
        let engine = self.clone();
        self.tasks
            .spawn(Span::current().around(async move { engine.run_batch(&batch, &items).await }))
            .await
            .unwrap_or_else(|_| Err(messages::panicked()))
    }

    async fn run_batch(self: &Arc<Self>, batch: &BatchRequest, items: &[BatchItem]) -> Result<BatchResult, Problem> {
        let refusal =
            |item: &BatchItem| if let BatchItem::Refused(problem) = item { Some(problem.clone().into()) } else { None };
        let mut responses: Vec<Option<GuardedResponse>> = items.iter().map(refusal).collect();
        let mut guarded: Vec<_> =
            items.iter().enumerate().filter_map(|(index, item)| Some((index, item.guarded()?))).collect();
        // Two batches that take their keys in the same order cannot wait for each other.
        guarded.sort_by_key(|(_, request)| request.key().0);
        let (mut waiting, mut repeats) = (Vec::<Waiting>::new(), Vec::new());
        for &(index, request) in &guarded {
            if whole_refusal(batch, &responses).is_some() {
                break;
            }
            let (sender, mut claimed) = oneshot::channel();
            request.join_batch(sender);
            if let Some(first) =
                waiting.iter().filter_map(|it| items[it.index].guarded()).find(|it| it.repeats(request))
            {
                // Its refusal would otherwise come after the rest of the batch has been applied.
                if batch.is_atomic && request.conflicts_with(first) {
                    responses[index] = Some(messages::conflict_in_batch(request).into());
                } else {
                    repeats.push((index, request, claimed));
                }
                continue;
            }
            let (engine, request) = (self.clone(), request.clone());
            let mut response = self.tasks.spawn(Span::current().around(async move { engine.handle(request).await }));
            tokio::select! {
                Ok(claim) = &mut claimed => waiting.push(Waiting { index, claim, response }),
                response = &mut response => responses[index] = response.unwrap_or_else(panicked),
            }
        }
        if let Some(problem) = whole_refusal(batch, &responses) {
            for Waiting { claim, response, .. } in waiting {
                let _ = claim.answer.send(Err(SendError::NeverSent("another item of its batch was refused".into())));
                let _ = response.await;
            }
            return Err(problem);
        }

        let is_sent = |index: &usize| responses[*index].is_none() && repeats.iter().all(|(own, ..)| own != index);
        let indexes: Vec<_> = (0..items.len()).filter(is_sent).collect();
        let (mut entries, mut sent) = (vec![None; items.len()], None);
        if !indexes.is_empty() {
            let stamped = |index: usize| waiting.iter().find(|it| it.index == index)?.claim.stamped.as_ref();
            let kept: Vec<_> = indexes.iter().map(|&index| (index, stamped(index))).collect();
            let result = self.send_batch(&batch.with_only(&kept), &waiting).await;
            sent = Some(result.map(|answer| {
                let document = answer.json().filter(|_| answer.is_acknowledgement());
                let listed = document.as_ref().and_then(|document| batch.answers_in(document));
                let listed =
                    listed.filter(|listed| listed.len() == indexes.len() && batch.settings.of == BatchOf::Requests);
                let document = document.filter(|_| listed.is_some());
                indexes
                    .iter()
                    .zip(listed.into_iter().flatten())
                    .for_each(|(&index, entry)| entries[index] = Some(entry));
                (answer, document)
            }));
        }
        waiting.sort_by_key(|item| item.index);
        let answers = match &sent {
            Some(Ok((whole, _))) if batch.settings.of == BatchOf::Records && whole.is_acknowledgement() => {
                let sent_items =
                    waiting.iter().filter_map(|it| Some((&**items[it.index].guarded()?, it.claim.own_id.as_deref())));
                records::answers(batch, whole, &sent_items.collect::<Vec<_>>(), indexes.len())
            }
            Some(sent) => waiting.iter().map(|item| answer_for(sent, entries[item.index].as_ref())).collect(),
            None => Vec::new(),
        };
        let mut pending = Vec::new();
        for (Waiting { index, claim, response }, answer) in waiting.into_iter().zip(answers) {
            let _ = claim.answer.send(answer);
            pending.push((index, response));
        }
        for (index, response) in pending {
            responses[index] = response.await.unwrap_or_else(panicked);
        }
        // An item that repeats another gets that one's result, and cannot be sent any more.
        for (index, request, claimed) in repeats {
            drop(claimed);
            responses[index] = self.handle(request.clone()).await;
        }
        Ok(BatchResult { responses, entries, sent, has_sent_all: indexes.len() == items.len() })
    }

    async fn send_batch(&self, request: &Request, waiting: &[Waiting]) -> Result<Answer, SendError> {
        let deadline =
            waiting.iter().map(|item| item.claim.deadline).fold(Instant::now() + self.upstream.timeout(), Instant::min);
        if deadline < Instant::now() + self.upstream.timeout() / 2 {
            let why = "looking up its items took longer than `upstream.timeout`; send fewer at a time";
            return Err(SendError::NeverSent(why.into()));
        }
        let mut outgoing = super::send::uncompressed(request);
        let span = Span::client("send", &mut outgoing);
        let connection = self.upstream.connect(deadline).await.inspect_err(|error| span.set_result(Err(error)))?;
        if !waiting.iter().all(|item| self.records.store.holds_lease(item.claim.lease)) {
            span.fail("never_sent");
            return Err(SendError::NeverSent("the gate could not be sure of its lease".into()));
        }
        let limit = read_limit(&self.config.load());
        let result = connection.exchange(&outgoing, limit).await;
        span.set_result(result.as_ref());
        Ok(result?.decompressed(limit))
    }
}

impl BatchItem {
    pub fn guarded(&self) -> Option<&Arc<GuardedRequest>> {
        if let Self::Guarded(request) = self { Some(request) } else { None }
    }
}

/// A client can repeat only the whole batch, so a problem that will pass is the whole batch's.
pub fn passing_problem(responses: &[Option<GuardedResponse>]) -> Option<Problem> {
    problems(responses)
        .find(|problem| problem.retry_after.is_some() || problem.code == Code::UpstreamUnreachable)
        .cloned()
}

fn whole_refusal(batch: &BatchRequest, responses: &[Option<GuardedResponse>]) -> Option<Problem> {
    passing_problem(responses).or_else(|| problems(responses).find(|_| batch.is_atomic).cloned())
}

pub fn problems(responses: &[Option<GuardedResponse>]) -> impl Iterator<Item = &Problem> {
    responses
        .iter()
        .flatten()
        .filter_map(|it| if let Reply::Problem(problem) = &it.reply { Some(problem) } else { None })
}

/// What one item would have heard alone. The batch's own success says nothing about its items.
fn answer_for(sent: &Result<(Answer, Option<Json>), SendError>, entry: Option<&Json>) -> Result<Answer, SendError> {
    let (status, headers, body): (u16, _, Bytes) = match (sent, entry) {
        (Err(SendError::NeverSent(cause)), _) => return Err(SendError::NeverSent(cause.clone())),
        (Err(error), _) => return Err(SendError::MaybeSent(error.to_string())),
        (Ok(_), Some(entry)) if entry.bytes() == "null" => {
            return Err(SendError::NeverSent("the CMS did not run this item of its batch".into()));
        }
        (Ok((whole, _)), None) if !whole.is_acknowledgement() => {
            (whole.status, whole.headers.clone(), whole.body.clone())
        }
        (Ok(_), entry) => entry
            .and_then(read_answer)
            .ok_or_else(|| SendError::MaybeSent("the CMS's answer to the batch has no entry for this item".into()))?,
    };
    Ok(Answer { status, headers, body, is_framed: true, rest: None })
}

fn panicked(_: tokio::task::JoinError) -> Option<GuardedResponse> {
    Some(messages::panicked().into())
}
