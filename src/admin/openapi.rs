//! The API's routes and their OpenAPI description, which are built together so that they cannot drift apart.
//!
//! ```ignore
//! api.add(Operation::get("/api/keys", "listKeys", "List keys").query::<KeyQuery>().returns::<KeyPage>(), list)
//! ```

use axum::{
    Json, Router,
    body::Bytes,
    extract::{FromRequest, Request},
    handler::Handler,
    routing::{MethodFilter, get, on},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    Admin, ApiError, Result,
    error::{PROBLEM_JSON, ProblemBody},
};

const JSON: &str = "application/json";

#[derive(Default)]
pub struct Api {
    router: Router<Admin>,
    paths: Value,
    schemas: Map<String, Value>,
}

pub struct Operation {
    method: (&'static str, MethodFilter),
    path: &'static str,
    description: Value,
    /// Named types that the description refers to.
    schemas: Map<String, Value>,
}

/// A JSON body. Content-Type is ignored, since `curl -d` labels everything as a form. An empty body counts as `{}`.
pub struct JsonBody<T>(pub T);

impl Api {
    pub fn add<H: Handler<T, Admin>, T: 'static>(mut self, operation: Operation, handler: H) -> Self {
        let Operation { method: (method, filter), path, description, schemas } = operation;
        self.paths[path][method] = description;
        self.schemas.extend(schemas);
        Self { router: self.router.route(path, on(filter, handler)), ..self }
    }

    pub fn into_router(mut self) -> Router<Admin> {
        let own = Operation::get("/api/openapi.json", "describe", "This description").returns_raw(JSON);
        self.paths[own.path]["get"] = own.description;
        self.schemas.extend(own.schemas);
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": "oncegate admin API", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }, {}],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.schemas,
            },
        });
        self.router.route(own.path, get(Json(document)))
    }
}

impl Operation {
    pub fn get(path: &'static str, id: &str, summary: &str) -> Self {
        Self::new(("get", MethodFilter::GET), path, id, summary)
    }

    pub fn post(path: &'static str, id: &str, summary: &str) -> Self {
        Self::new(("post", MethodFilter::POST), path, id, summary)
    }

    fn new(method: (&'static str, MethodFilter), path: &'static str, id: &str, summary: &str) -> Self {
        let captures = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let parameters: Vec<_> = captures
            .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
            .collect();
        let description = json!({ "operationId": id, "summary": summary, "parameters": parameters });
        let mut operation = Self { method, path, description, schemas: Map::new() };
        let problem = operation.schema::<ProblemBody>();
        operation.responds("default", "An error", PROBLEM_JSON, problem)
    }

    /// Each field of `T` is a query parameter.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        let schema = generator(true).into_root_schema_for::<T>().to_value();
        let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
            let required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            json!({ "name": name, "in": "query", "required": required, "schema": field })
        });
        if let Some(parameters) = self.description["parameters"].as_array_mut() {
            parameters.extend(fields);
        }
        self
    }

    /// Describes a [`JsonBody`], which may be left out if `T` has no required field.
    pub fn body<T: JsonSchema>(mut self) -> Self {
        let required = schemars::schema_for!(T).get("required").is_some();
        let schema = self.schema::<T>();
        self.description["requestBody"] = json!({ "required": required, "content": { JSON: { "schema": schema } } });
        self
    }

    pub fn body_raw(mut self, media_type: &str) -> Self {
        self.description["requestBody"] = json!({ "required": true, "content": { media_type: {} } });
        self
    }

    pub fn returns<T: JsonSchema>(mut self) -> Self {
        let schema = self.schema::<T>();
        self.responds("200", "Success", JSON, schema)
    }

    pub fn returns_raw(self, media_type: &str) -> Self {
        self.responds("200", "Success", media_type, json!({}))
    }

    fn responds(mut self, status: &str, meaning: &str, media_type: &str, schema: Value) -> Self {
        self.description["responses"][status] =
            json!({ "description": meaning, "content": { media_type: { "schema": schema } } });
        self
    }

    fn schema<T: JsonSchema>(&mut self) -> Value {
        let mut generator = generator(false);
        let reference = generator.subschema_for::<T>().to_value();
        self.schemas.extend(generator.take_definitions(true));
        reference
    }
}

fn generator(inline: bool) -> SchemaGenerator {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    settings.inline_subschemas = inline;
    settings.into_generator()
}

impl<T: DeserializeOwned> FromRequest<Admin> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, admin: &Admin) -> Result<Self> {
        let body = Bytes::from_request(request, admin).await;
        let body = body.map_err(|error| ApiError::new(error.status(), "request_invalid", error.body_text()))?;
        let parsed = serde_json::from_slice(if body.trim_ascii().is_empty() { b"{}" } else { &body });
        parsed.map(Self).map_err(|error| ApiError::invalid(format!("The body is not the JSON expected here: {error}.")))
    }
}
