# Directus 11: items of every collection through REST or GraphQL, and files. See docs/presets/headless.md.

upstream:
  url: http://127.0.0.1:8055 # your site
  cache_buster: "deep[oncegate][_limit]" # Directus's own cache ignores parameters that it does not know

idempotency_key:
  enabled: true # guards any other write that carries an Idempotency-Key, such as an update
  label: &title "{body.title|body.name|graphql.args.data.title|graphql.args.data.name|file.name}"
  errors: json # the SDK takes an error of any other type for a success
  error_fields: &errors { errors: [{ message: "{error.detail}", extensions: { code: "{error.code}" } }] }
  # Directus reads the item back after it has written it, and that can fail with a 400 too.
  not_applied: &refused
    - status: [301, 307, 308, 401, 403, 404, 405, 408, 411, 413, 414, 415, 416, 429, 431]
    - { status: 503, fields: { errors.0.extensions.service: api } } # under pressure
    - { status: 400, fields: { errors.0.extensions.code: GRAPHQL_VALIDATION } }
    - status: [400, 200]
      fields:
        errors.0.extensions.code:
          [INVALID_PAYLOAD, FAILED_VALIDATION, RECORD_NOT_UNIQUE, NOT_NULL_VIOLATION, INVALID_FOREIGN_KEY,
           VALUE_TOO_LONG, VALUE_OUT_OF_RANGE, CONTAINS_NULL_VALUES]

routes:
  - name: directus-logins
    match: { method: POST, path: ["/auth/login/{*_}", /auth/login, /auth/refresh] }
    pass: true

  # Each item of a list goes to the next route. A list of more than 1,000 goes there whole.
  - name: directus-lists
    match: { method: POST, path: "/items/{collection}", lacks: [body.1000] }
    batch: { of: records, answers: data, status: 200 }

  - name: directus-items
    match: { method: POST, path: "/items/{collection}" }
    once:
      <<: &keys { on_missing_key: content, on_mismatch: reject, user: "{jwt.id}", label: *title, not_applied: *refused }
      namespace: "{body.locale|body.language|body.languages_code|'default'}/{body.parent|body.parent.id|'root'}"
      alias: "{body.slug}"
      view: &view [query.fields, query.deep, query.alias]
      errors: json
      error_fields: *errors
      id: "{response.data.id}"
      lookup:
        <<: &by_slug
          records: data
          get: "/items/{path.collection}?filter[{alias_field}][_eq]={alias}"
          stable_alias: "[a-z0-9]+(-[a-z0-9]+)*" # what a flow that tidies slugs leaves as it is
          unstable_if: [{ value: "{alias}", matches: true|false|null }] # which a filter does not take for text
          # Items that a token may not read are left out without a word.
          sees_all: { get: /permissions/me, field: "data.{path.collection}.read.access", matches: full }
          details: { get: "/items/{path.collection}?filter[id][_eq]={id}", record: data } # which fails if there is no such field
          on_absent: resend
        verify: &content { "*": { members: "{body}", except: &set_by_directus [date_created, date_updated, user_created, user_updated] } }
        newest: { get: &newest "/items/{path.collection}?sort=-id&limit=25&page={page}", match: *content, id_field: id }
        reply: { status: 200, get: &item "/items/{path.collection}/{id}", record: data, json: { data: "{found}" } }
      recheck: &recheck { get: *item, gone_status: [403] } # which `sees_all` tells from a lack of rights

  - name: directus-graphql
    match: { method: POST, path: /graphql, graphql: 'create_(?<collection>\w+)_item' }
    once:
      <<: *keys
      namespace: "{graphql.args.data.locale|graphql.args.data.language|'default'}/{graphql.args.data.parent|graphql.args.data.parent.id|'root'}"
      alias: "{graphql.args.data.slug}"
      id: "{response.data.*.id}"
      lookup:
        <<: *by_slug
        verify: &arguments { "*": { members: "{graphql.args.data}", except: *set_by_directus } }
        newest: { get: *newest, match: *arguments }
        reply: { status: 200, get: { post: /graphql, graphql: { field: "{path.collection}_by_id", strings: { id: "{id}" } } } }
      recheck: *recheck

  # Several items in one mutation are guarded whole, which needs an Idempotency-Key.
  - name: directus-graphql-lists
    match: { method: POST, path: /graphql, graphql: 'create_\w+_items' }
    once:
      { namespace: null, alias: "{header.idempotency-key}", label: "{graphql.field}", retention: 24h, on_mismatch: reject,
        not_applied: *refused }

  - name: directus-files
    match: { method: POST, path: /files, where: { value: "{file.count}", matches: "1" } }
    once:
      <<: *keys
      namespace: null
      view: *view
      errors: json
      error_fields: *errors
      id: "{response.data.id}"
      lookup:
        records: data
        newest:
          get: "/files?sort=-id&limit=25&page={page}"
          match: { filename_download: { file: "{body.filename_download|file.name}" } }
          verify: { filesize: "{file.size}" } # the row is there before its bytes are
          id_field: id
        sees_all: { get: /permissions/me, field: data.directus_files.read.access, matches: full }
        details: { get: "/files?filter[id][_eq]={id}", record: data }
        reply: { status: 200, get: &file "/files/{id}", record: data, json: { data: "{found}" } }
        on_absent: resend
      recheck: { get: *file, gone_status: [403] }

  # Several files are saved one by one, so a lost answer is held.
  - name: directus-files-of-several
    extends: directus-files
    match: { where: { value: "{file.count}", matches: "[2-9]|[0-9]{2,}" } }
    once: { view: [], lookup: null, recheck: null }
