use super::*;
use crate::{
    inbox::{ChangeError, EventState, Revision},
    store::contract::{Backend, on_every_store},
};

on_every_store!(
    only_the_first_of_each_entry_is_taken,
    a_failed_event_holds_up_its_own_entry_alone,
    a_dead_event_is_kept_and_out_of_the_way,
    what_a_stopped_gate_held_is_taken_again,
    what_this_gate_is_not_busy_with_is_taken_again,
    the_next_event_waits_for_a_lost_attempt_to_settle,
    a_redelivery_joins_the_back_of_its_queue,
    a_redelivery_that_would_undo_something_needs_force,
    a_dropped_event_is_gone_and_makes_way,
);

async fn redeliver(store: &SharedStore, id: EventId, force: bool) -> ChangeResult {
    store.change_event(id, EventChange::Redeliver { force }).await.unwrap()
}

async fn only_the_first_of_each_entry_is_taken(backend: &Backend) {
    let store = backend.open().await;
    let loose = || IncomingEvent { entry: None, ..incoming("", 1) };
    let mut queued = Vec::new();
    for incoming in [incoming("a", 1), incoming("b", 1), loose(), loose(), incoming("a", 2)] {
        queued.push(queue(&store, incoming).await);
    }
    queue(&store, IncomingEvent { route: format!("{ROUTE}-2"), ..incoming("c", 1) }).await;

    let mut taken = store.take_due(ROUTE, 3, &[]).await.unwrap();
    assert_eq!(taken.len(), 3);
    taken.extend(store.take_due(ROUTE, 9, &ids(&taken)).await.unwrap());
    taken.sort_by_key(|event| event.id);
    assert_eq!(ids(&taken), queued[..4]);

    report(&store, &taken[0], DeliveryOutcome::Delivered, AT_ONCE).await.unwrap();
    assert_eq!(ids(&store.take_due(ROUTE, 9, &queued[1..4]).await.unwrap()), queued[4..]);
}

async fn a_failed_event_holds_up_its_own_entry_alone(backend: &Backend) {
    let store = backend.open().await;
    let first = queue(&store, incoming("a", 1)).await;
    queue(&store, incoming("a", 2)).await;
    attempt(&store, first, DeliveryOutcome::Failed("500".into()), AT_ONCE).await;
    let failed =
        attempt(&store, first, DeliveryOutcome::Failed("503".into()), DeliverySchedule { delay: HOUR, ..AT_ONCE })
            .await;
    assert_eq!((failed.state, failed.attempts, failed.last_failure), (EventState::Queued, 2, Some("503".into())));
    attempt(&store, queue(&store, incoming("b", 1)).await, DeliveryOutcome::Delivered, AT_ONCE).await;

    redeliver(&store, first, false).await.unwrap();
    assert_eq!(ids(&take(&store).await), [first]);
}

async fn a_dead_event_is_kept_and_out_of_the_way(backend: &Backend) {
    let store = backend.open().await;
    let (first, second) = (queue(&store, incoming("a", 1)).await, queue(&store, incoming("a", 2)).await);
    let impatient = DeliverySchedule { give_up_after: Duration::ZERO, retention: Duration::ZERO, ..AT_ONCE };
    assert_eq!(attempt(&store, first, rejected(), AT_ONCE).await.state, EventState::Dead);
    assert_eq!(attempt(&store, second, DeliveryOutcome::Failed("500".into()), impatient).await.state, EventState::Dead);
    assert_eq!(store.expire_inbox(100).await.unwrap(), 0);
    assert_eq!(store.payload(second).await.unwrap(), Some(payload()));
    assert_eq!(take(&store).await, []);
}

async fn what_a_stopped_gate_held_is_taken_again(backend: &Backend) {
    let store = backend.open().await;
    let id = queue(&store, incoming("a", 1)).await;
    let earlier = take(&store).await.remove(0);
    assert_eq!(earlier.lost_at, None);

    let store = backend.reopen(store).await;
    let again = take(&store).await.remove(0);
    assert_eq!((again.id, again.attempts, again.lease()), (id, 2, Some(store.lease_id())));
    assert!(again.lost_at.is_some());
    assert_eq!(report(&store, &earlier, DeliveryOutcome::Delivered, AT_ONCE).await, Err(ChangeError::Superseded));
}

async fn what_this_gate_is_not_busy_with_is_taken_again(backend: &Backend) {
    let store = backend.open().await;
    let id = queue(&store, incoming("a", 1)).await;
    let earlier = take(&store).await.remove(0);
    assert_eq!(store.take_due(ROUTE, 9, &[id]).await.unwrap(), []);
    assert_eq!(ids(&take(&store).await), [id]);
    assert_eq!(report(&store, &earlier, DeliveryOutcome::Delivered, AT_ONCE).await, Err(ChangeError::Superseded));
}

async fn the_next_event_waits_for_a_lost_attempt_to_settle(backend: &Backend) {
    let store = backend.open().await;
    for (entry, settle) in [("a", HOUR), ("b", Duration::from_millis(300))] {
        let (first, schedule) = (queue(&store, incoming(entry, 1)).await, DeliverySchedule { settle, ..AT_ONCE });
        attempt(&store, first, DeliveryOutcome::Lost("timed out".into()), schedule).await;
        assert_eq!(attempt(&store, first, DeliveryOutcome::Delivered, schedule).await.state, EventState::Delivered);
    }
    queue(&store, incoming("a", 2)).await;
    let next_of_b = queue(&store, incoming("b", 2)).await;
    tokio::time::sleep(Duration::from_millis(400)).await;
    let mut taken = take(&store).await;
    if taken[0].state == EventState::Delivered {
        assert_eq!(taken[0].attempts, 2);
        report(&store, &taken[0], DeliveryOutcome::NotAttempted, AT_ONCE).await.unwrap();
        taken = take(&store).await;
    }
    assert_eq!(ids(&taken), [next_of_b]);
}

async fn a_redelivery_joins_the_back_of_its_queue(backend: &Backend) {
    let store = backend.open().await;
    let (dead, tie) = (queue(&store, incoming("a", 1)).await, queue(&store, incoming("a", 1)).await);
    attempt(&store, dead, rejected(), AT_ONCE).await;
    let again = redeliver(&store, dead, false).await.unwrap().unwrap();
    assert_eq!((again.state, again.attempts), (EventState::Queued, 0));
    let newer = queue(&store, incoming("a", 2)).await;
    for id in [tie, dead, newer] {
        attempt(&store, id, DeliveryOutcome::Delivered, AT_ONCE).await;
    }
}

async fn a_redelivery_that_would_undo_something_needs_force(backend: &Backend) {
    let store = backend.open().await;
    let published = attempt(&store, queue(&store, incoming("a", 7)).await, rejected(), AT_ONCE).await.id;
    let removed = attempt(&store, queue(&store, removal("a")).await, rejected(), AT_ONCE).await.id;
    assert_eq!(redeliver(&store, published, false).await, Err(ChangeError::Removed(removed)));

    attempt(&store, queue(&store, incoming("a", 8)).await, DeliveryOutcome::Delivered, AT_ONCE).await;
    for id in [published, removed] {
        assert_eq!(redeliver(&store, id, false).await, Err(ChangeError::BelowMark(Revision::Number(8))));
    }
    redeliver(&store, published, true).await.unwrap();
    assert_eq!(ids(&take(&store).await), [published]);
    assert_eq!(redeliver(&store, published, true).await, Err(ChangeError::BeingDelivered));
}

async fn a_dropped_event_is_gone_and_makes_way(backend: &Backend) {
    let store = backend.open().await;
    let (first, second) = (queue(&store, incoming("a", 1)).await, queue(&store, incoming("a", 2)).await);
    assert_eq!(store.change_event(first, EventChange::Drop).await.unwrap(), Ok(None));
    assert_eq!((store.event(first).await.unwrap(), store.payload(first).await.unwrap()), (None, None));
    assert_eq!(store.change_event(first, EventChange::Drop).await.unwrap(), Err(ChangeError::NotFound));
    assert_eq!(ids(&take(&store).await), [second]);
    assert_eq!(store.change_event(second, EventChange::Drop).await.unwrap(), Err(ChangeError::BeingDelivered));
}
