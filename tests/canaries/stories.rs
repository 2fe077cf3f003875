//! A CMS that has no preset, with the habits of such systems as switches.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Received, Reply, Server};

pub const TOKEN: &str = "tok-3f9a7c1e5b2d8046";
const PAGE_SIZE: usize = 5;

#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub ignores_filter: bool,
    /// Its list is oldest first, whatever is asked.
    pub ignores_sort: bool,
    /// A wrong token reads as nobody, who is shown nothing.
    pub hides_from_strangers: bool,
    pub has_whoami: bool,
    pub cannot_delete: bool,
    pub has_trash: bool,
    /// A story whose headline is no text is saved, and answered with 422.
    pub saves_what_it_refuses: bool,
    pub refuses_with_200: bool,
    pub list_lag: Duration,
}

pub struct Stories {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

struct State {
    habits: Habits,
    stories: Vec<(Instant, Value)>,
    made: usize,
}

impl Stories {
    /// It begins with two stories, one of which has the sample's handle.
    pub fn start(habits: Habits) -> Self {
        let mut state = State { habits, stories: Vec::new(), made: 0 };
        for handle in ["spring-sale", "older"] {
            state.save(&json!({ "headline": "Old", "handle": handle, "status": "published" }), Instant::now());
        }
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        Self { server: Server::answering(move |request| shared.lock().unwrap().answer(request)), state }
    }

    /// How many stories were ever made under each canary's headline, at the most.
    pub fn most_copies(&self) -> usize {
        let posts: Vec<_> =
            self.server.writes().into_iter().filter(|it| it.method == "POST").map(|it| it.body).collect();
        posts.iter().map(|body| posts.iter().filter(|other| *other == body).count()).max().unwrap_or(0)
    }

    /// The stories besides the first two, which must be as they were.
    #[track_caller]
    pub fn canaries(&self) -> Vec<Value> {
        let all: Vec<_> = self.state.lock().unwrap().stories.iter().map(|(_, story)| story.clone()).collect();
        let is_untouched = |story: &Value| story["headline"] == "Old" && story["status"] == "published";
        assert!(all.len() >= 2 && all[..2].iter().all(is_untouched), "{all:?}");
        all[2..].to_vec()
    }
}

impl State {
    fn answer(&mut self, request: &Received) -> Reply {
        let is_known = request.bearer() == Some(TOKEN);
        // Some systems quote the credentials that they refuse.
        let refusal = json!({ "code": "bad_token", "given": request.header("authorization") });
        let may_read = self.habits.hides_from_strangers && request.is_read();
        if !is_known && !may_read {
            return Reply::json(401, refusal);
        }
        let id = request.path().strip_prefix("/v2/stories/");
        let index = self.stories.iter().position(|(_, story)| is_known && story["uid"].as_str() == id);
        match (&*request.method, request.path(), index) {
            ("POST", "/v2/stories", _) => self.create(&request.json()["story"]),
            ("GET", "/v2/stories", _) => {
                Reply::json(200, json!({ "items": if is_known { self.list(request) } else { Vec::new() } }))
            }
            ("GET", "/v2/whoami", _) if self.habits.has_whoami => {
                Reply::json(200, json!({ "user": is_known.then(|| json!({ "id": 1 })) }))
            }
            ("GET", _, Some(index)) => Reply::json(200, json!({ "story": self.stories[index].1 })),
            ("DELETE", _, Some(_)) if self.habits.cannot_delete => Reply::json(405, json!({ "code": "no_delete" })),
            ("DELETE", _, Some(index)) => {
                if self.habits.has_trash && request.query("force").is_none() {
                    self.stories[index].1["status"] = json!("trashed");
                } else {
                    self.stories.remove(index);
                }
                Reply::status(204)
            }
            _ => Reply::json(404, json!({ "code": "not_found" })),
        }
    }

    fn create(&mut self, fields: &Value) -> Reply {
        let shows_at = Instant::now() + self.habits.list_lag;
        if !fields["headline"].is_string() {
            if self.habits.saves_what_it_refuses {
                self.save(
                    &json!({ "handle": fields["handle"], "text": fields["text"], "status": fields["status"] }),
                    shows_at,
                );
            }
            return Reply::json(
                if self.habits.refuses_with_200 { 200 } else { 422 },
                json!({ "result": "failed", "error": "invalid" }),
            );
        }
        Reply::json(200, json!({ "result": "saved", "story": self.save(fields, shows_at) }))
    }

    /// It keeps only the fields that it knows, and tidies and shortens the handle.
    fn save(&mut self, fields: &Value, shows_at: Instant) -> Value {
        self.made += 1;
        let handle = fields["handle"].as_str().unwrap_or("untitled").to_lowercase();
        let story = json!({
            "id": 100 + self.made,
            "uid": format!("s{}x", self.made),
            "headline": fields["headline"],
            "handle": handle.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-").chars().take(50).collect::<String>(),
            "series": fields["series"],
            "text": fields["text"],
            "status": fields["status"].as_str().unwrap_or("published"),
        });
        self.stories.push((shows_at, story.clone()));
        story
    }

    fn list(&self, request: &Received) -> Vec<Value> {
        let handle = request.query("filter[handle]").filter(|_| !self.habits.ignores_filter);
        let shows_drafts = request.query("status").is_some_and(|status| status == "all");
        let is_listed = |(shows_at, story): &&(Instant, Value)| {
            *shows_at <= Instant::now()
                && (story["status"] == "published" || (shows_drafts && story["status"] == "draft"))
                && handle.as_ref().is_none_or(|handle| story["handle"] == **handle)
        };
        let mut listed: Vec<_> = self.stories.iter().filter(is_listed).map(|(_, story)| story.clone()).collect();
        if !self.habits.ignores_sort && request.query("sort").is_some_and(|sort| sort == "-id") {
            listed.reverse();
        }
        let page: usize = request.query("page").map_or(1, |page| page.parse().unwrap());
        listed.into_iter().skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE).collect()
    }
}
