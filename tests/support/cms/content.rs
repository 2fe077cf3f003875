//! The fake CMS's records, and its API when nothing goes wrong.

use serde_json::{Value, json};

use crate::support::{Received, Reply};

#[derive(Default)]
pub struct Content {
    pub records: Vec<Record>,
    pub tokens: Option<Vec<String>>,
    pub private: bool,
    pub hidden: bool,
    pub quirks: Quirks,
    last_id: u64,
}

/// Ways in which real CMSs differ from the plain one.
#[derive(Clone, Default)]
pub struct Quirks {
    /// Lists leave out records whose `status` is `draft`.
    pub hides_drafts: bool,
    /// Records are stored without this field.
    pub drops: Option<&'static str>,
    /// The parameter `_` is a filter like any other, which no record passes.
    pub filters_by_any_parameter: bool,
}

pub struct Record {
    pub fields: Value,
    owner: Option<String>,
}

impl Content {
    /// | Request | Answer |
    /// |---|---|
    /// | `GET /any/ID` | the record, or 404 |
    /// | `DELETE /any/ID` | 204, or 404 |
    /// | another write to `/any/ID` | the record with the body merged in, or 404 |
    /// | `GET /any?FIELD=VALUE` | a list of the records that have those values |
    /// | any other write | 201 and a new record, with `Location`, `ETag` and `Set-Cookie` |
    pub fn handle(&mut self, request: &Received) -> Reply {
        let token = request.bearer();
        if self.tokens.as_ref().is_some_and(|tokens| !tokens.iter().any(|valid| Some(valid.as_str()) == token)) {
            return Reply::json(401, json!({ "error": "unauthorized" }));
        }
        match request.path().rsplit('/').next().and_then(|segment| segment.parse().ok()) {
            Some(id) => self.handle_record(id, request),
            None if request.is_read() => self.search(request),
            None => {
                let record = self.create(fields_of(request), token);
                Reply::json(201, record.clone())
                    .header("Location", record["url"].as_str().unwrap())
                    .header("ETag", &format!("\"v{}\"", record["id"]))
                    .header("Set-Cookie", "session=cookie-secret")
            }
        }
    }

    pub fn create(&mut self, mut fields: Value, owner: Option<&str>) -> Value {
        self.last_id += 1;
        self.quirks.drops.and_then(|name| fields.as_object_mut()?.remove(name));
        fields["id"] = json!(self.last_id);
        fields["url"] = json!(format!("https://cms.test/articles/{}", self.last_id));
        self.records.push(Record { fields: fields.clone(), owner: owner.map(str::to_owned) });
        fields
    }

    fn handle_record(&mut self, id: u64, request: &Received) -> Reply {
        let wanted = |record: &Record| record.fields["id"] == id && self.shows(record, request);
        let Some(index) = self.records.iter().position(wanted) else {
            return Reply::json(404, json!({ "error": "not found" }));
        };
        if request.method == "DELETE" {
            self.records.remove(index);
            return Reply::status(204);
        }
        let fields = &mut self.records[index].fields;
        for (name, value) in fields_of(request).as_object().unwrap() {
            fields[name] = value.clone();
        }
        Reply::json(200, fields.clone())
    }

    fn search(&self, request: &Received) -> Reply {
        let mut filters = request.query_pairs();
        filters.retain(|(name, _)| name != "_" || self.quirks.filters_by_any_parameter);
        // A lookup carries its caller's credentials, which are no filter.
        filters.retain(|(name, _)| !name.starts_with("oauth_"));
        let is_listed = |fields: &Value| !(self.quirks.hides_drafts && fields["status"] == "draft");
        let fits = |fields: &Value| is_listed(fields) && filters.iter().all(|(name, value)| fields[name] == *value);
        let shown = self.records.iter().filter(|record| self.shows(record, request));
        Reply::json(200, shown.map(|record| record.fields.clone()).filter(fits).collect())
    }

    fn shows(&self, record: &Record, request: &Received) -> bool {
        let token = request.bearer();
        let allowed = !self.private || token == Some("admin") || token == record.owner.as_deref();
        allowed && !(self.hidden && request.is_read())
    }
}

/// A body that is neither a JSON object nor a URL-encoded form still makes a record, without fields.
fn fields_of(request: &Received) -> Value {
    match request.json() {
        fields @ Value::Object(_) => fields,
        _ if request.header("content-type") == Some("application/x-www-form-urlencoded") => {
            form_urlencoded::parse(&request.body).collect()
        }
        _ => json!({}),
    }
}
