use std::time::Duration;

use super::*;
use crate::document::Json;

const ALICE: Caller = Caller([1; 32]);
const BOB: Caller = Caller([2; 32]);
const NEVER: Timestamp = Timestamp(0);

fn at(seconds: i64) -> Timestamp {
    Timestamp(seconds * 1000)
}

fn ticket(attempt: u8, caller: Caller) -> Attempt {
    let timeout = Duration::from_secs(120);
    Attempt {
        attempt: AttemptId([attempt; 8]),
        caller,
        fingerprint: Fingerprint([7; 32]),
        lease: LeaseId([9; 8]),
        timeout,
    }
}

fn check(field: &str, compare: Compare, values: &[&str]) -> Check {
    Check::new(field.parse().unwrap(), compare, &values.iter().map(|&value| value.into()).collect::<Vec<_>>())
}

fn probe() -> LookupSpec {
    LookupSpec {
        get: "/articles?alias=a".into(),
        also_absent: Vec::new(),
        matches: vec![check("alias", Compare::Equal, &["a"])],
        verify: vec![check("languages.*", Compare::Equal, &["en", "de"])],
        conclusive: true,
    }
}

fn claimed() -> KeyRecord {
    let metadata = KeyMetadata {
        route: "articles".into(),
        namespace: None,
        alias: "a".into(),
        stand_in: false,
        captures: Vec::new(),
        host: "cms.example:8080".into(),
        scheme: "http".into(),
        idempotency_key: "k".into(),
        lookup: Some(probe()),
        retention_ms: None,
    };
    KeyRecord::claim(metadata, ticket(1, ALICE), at(10))
}

fn put(change: Change) -> KeyRecord {
    match change {
        Change::Put(record) => *record,
        other => panic!("expected a record, got {other:?}"),
    }
}

fn lost() -> KeyRecord {
    put(claimed().conclude(AttemptId([1; 8]), SendOutcome::Unknown("timed out".into()), at(20)))
}

fn located() -> ResourceRef {
    ResourceRef { url: Some("/a".into()), id: Some("1".into()), answer: StoredAnswer::of_url(201, Some("/a")) }
}

fn policy() -> Policy {
    Policy { has_lookup: true, on_absent: OnAbsent::Resend, settle: Duration::from_secs(60), ..Policy::default() }
}

#[test]
fn only_a_first_send_frees_a_key() {
    let refused = || SendOutcome::NotApplied("401".into());
    assert_eq!(claimed().conclude(AttemptId([1; 8]), refused(), at(11)), Change::Free);

    let resent = lost().reclaim(ticket(2, BOB), at(90)).unwrap();
    let after = put(resent.conclude(AttemptId([2; 8]), refused(), at(91)));
    assert_eq!((after.state, after.last_send), (lost().state, lost().last_send));
    assert_eq!(put(resent.lapse(at(91))).conclude(AttemptId([2; 8]), refused(), at(92)), Change::Keep);
}

#[test]
fn a_late_answer_counts_unless_superseded() {
    let lapsed = put(claimed().lapse(at(30)));
    let done = put(lapsed.conclude(AttemptId([1; 8]), SendOutcome::Created(located()), at(40)));
    assert!(done.answer_for(ALICE).is_some());

    let resent = lapsed.reclaim(ticket(2, ALICE), at(200)).unwrap();
    assert_eq!(resent.conclude(AttemptId([1; 8]), SendOutcome::NotApplied("400".into()), at(201)), Change::Keep);
}

#[test]
fn a_lookup_from_before_a_resend_does_not_settle_it() {
    let resent = put(lost().reclaim(ticket(2, ALICE), at(90)).unwrap().lapse(at(91)));
    assert_eq!(resent.recover(AttemptId([1; 8]), located(), None, at(92)), Change::Keep);
    assert!(put(resent.recover(AttemptId([2; 8]), located(), None, at(92))).done().is_some());
}

#[test]
fn an_empty_lookup_is_evidence_only_when_late_enough_and_seen_by_the_sender() {
    let absence = |seconds, seen_by| Absence { asked_at: at(seconds), seen_by };
    assert_eq!(lost().permits_resend(absence(79, Some(ALICE)), &policy()), Err(Hold::Settling(at(80))));
    assert_eq!(lost().permits_resend(absence(80, Some(ALICE)), &policy()), Ok(()));
    assert_eq!(lost().permits_resend(absence(80, None), &policy()), Ok(()));
    assert_eq!(lost().permits_resend(absence(80, Some(BOB)), &policy()), Err(Hold::OtherCaller));

    let any = Policy { absent_for: AbsentFor::AnyCaller, ..policy() };
    assert_eq!(lost().permits_resend(absence(80, Some(BOB)), &any), Ok(()));
    assert_eq!(lost().permits_resend(absence(80, Some(Caller::ANONYMOUS)), &any), Err(Hold::OtherCaller));

    let hold = Policy { on_absent: OnAbsent::Hold, ..policy() };
    assert_eq!(lost().permits_resend(absence(80, None), &hold), Err(Hold::Policy));

    let crashed = put(claimed().lapse(at(11)));
    assert_eq!(crashed.permits_resend(absence(189, None), &policy()), Err(Hold::Settling(at(190))));
}

#[test]
fn the_gates_own_credentials_earn_nobody_an_answer() {
    let done = put(lost().recover(AttemptId([1; 8]), located(), None, at(30)));
    assert_eq!(next_step(Some(&done), ALICE, &policy(), NEVER, at(31)), Next::LookUpForCaller);

    let earned = put(done.recover(AttemptId([1; 8]), located(), Some(ALICE), at(32)));
    assert_eq!(next_step(Some(&earned), ALICE, &policy(), NEVER, at(33)), Next::Replay);
    assert_eq!(next_step(Some(&earned), BOB, &Policy::default(), NEVER, at(33)), Next::OtherCaller);
    assert_eq!(earned.recover(AttemptId([1; 8]), located(), Some(BOB), at(34)), Change::Keep);
}

#[test]
fn a_recheck_is_due_after_a_while_or_a_delete() {
    let done = put(lost().recover(AttemptId([1; 8]), located(), Some(ALICE), at(30)));
    let policy = Policy { recheck_after: Some(Duration::from_secs(10)), ..policy() };
    assert_eq!(next_step(Some(&done), ALICE, &policy, NEVER, at(40)), Next::Replay);
    assert_eq!(next_step(Some(&done), ALICE, &policy, NEVER, at(41)), Next::Recheck);
    assert_eq!(next_step(Some(&done), ALICE, &policy, at(31), at(32)), Next::Recheck);
    assert_eq!(next_step(Some(&done), BOB, &policy, NEVER, at(41)), Next::LookUpForCaller);
}

#[test]
fn another_host_name_is_a_mismatch_but_another_port_is_not() {
    assert!(!claimed().is_mismatch(Fingerprint([7; 32]), "CMS.example"));
    assert!(claimed().is_mismatch(Fingerprint([7; 32]), "other.example:8080"));
}

#[test]
fn a_lookup_finds_exactly_one_whole_record() {
    let read = |list: &'static str| probe().read(Json::parse(&list.into()).unwrap().items());
    assert_eq!(read("[]"), LookupResult::Empty);
    assert!(matches!(read(r#"[{"alias":"b"}]"#), LookupResult::Unclear(_)));
    assert!(matches!(read(r#"[{"alias":"a"},{"alias":"a"}]"#), LookupResult::Taken(_)));
    assert!(
        matches!(read(r#"[{"alias":"a","languages":["en"]}]"#), LookupResult::Taken(why) if why.contains("lacks `de`"))
    );
    assert!(matches!(read(r#"[{"alias":"b"},{"alias":"a","languages":["de","fr","en"]}]"#), LookupResult::Found(_)));
}

#[test]
fn loose_comparisons_allow_for_what_a_cms_rewrites() {
    let passes = |compare, expected, shown: &str| {
        check("f", compare, &[expected])
            .passes(&Json::parse(&serde_json::json!({ "f": shown }).to_string().into()).unwrap())
    };
    assert!(passes(Compare::Slug, "Crème, Я", "creme-%d1%8f"));
    assert!(!passes(Compare::Slug, "creme", "creme-2"));
    assert!(passes(Compare::Html, "Q&A<br>", "Q&amp;A<br />"));
    assert!(!passes(Compare::Html, "<img src='a.png'>", "<img src='b.png'>"));
}
