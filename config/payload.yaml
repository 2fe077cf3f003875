# Payload 3: documents and uploads of every collection through REST. See docs/presets/headless.md.

upstream:
  url: http://127.0.0.1:3000 # your site

idempotency_key:
  enabled: true # guards any other write that carries an Idempotency-Key, such as an update
  label: &title "{body.title|body.name|body._payload.title|file.name}"
  errors: json
  error_fields: &errors { errors: [{ name: OncegateError, message: "{error.detail}" }] }

routes:
  - name: payload-reads
    match:
      - { method: POST, path: "/api/{*_}", where: { value: "{header.x-payload-http-method-override}", matches: GET } }
      - { method: [POST, GET], path: "/api/{*_}", where: { value: "{header.x-http-method-override}", matches: GET } }
      - { method: POST, path: /api/graphql, where: { value: "{graphql.operation}", matches: query } }
      - { method: POST, path: ["/api/{_}/login", "/api/{_}/refresh-token", "/api/{_}/access/{*_}", "/api/{_}/access"] }
    pass: true

  # A form has its fields as JSON in `_payload`. A body with neither fields nor a file is for an endpoint of your own.
  - name: payload-documents
    match:
      - { method: POST, path: "/api/{collection}", where: { value: "{body.~}", matches: .+ } }
      - { method: POST, path: "/api/{collection}", where: { value: "{file.count}", matches: "[1-9][0-9]*" } }
    once:
      on_missing_key: content
      on_mismatch: reject
      user: "{jwt.collection}/{jwt.id}"
      namespace: "{query.locale|'default'}/{body.parent|body.parent.value|body._payload.parent|'root'}"
      alias: "{body.slug|body._payload.slug}"
      label: *title
      view: [query.depth, query.select, query.populate, query.joins, query.fallback-locale]
      errors: json
      error_fields: *errors
      id: "{response.doc.id}"
      lookup:
        records: docs
        get: "/api/{path.collection}?where[{alias_field}][equals]={alias}&locale={query.locale|''}&fallback-locale=none&draft=true&trash=true&depth=0"
        # A document of another locale has the slug too, and differs in that it lacks the translated fields.
        match: &translated { "*": { names: "{body._payload|body}", except: &not_shown [password, confirm-password, updatedAt] } }
        verify: &content
          "*": { members: "{body._payload|body}", except: *not_shown }
          filename: { file: "{file.name}" }
          filesize: { equals: "{file.size}", unless: width } # an image is saved anew
        stable_alias: "[a-z0-9]+(-[a-z0-9]+)*" # what a hook that tidies slugs leaves as it is
        newest:
          get: "/api/{path.collection}?sort=-createdAt,-id&page={page}&locale={query.locale|''}&fallback-locale=none&draft=true&trash=true&depth=0"
          order: "{found.createdAt}" # ids count up in some databases only
          match: *content
          verify: *translated
          pass_if_missing: true # an endpoint of your own
        # Documents that a user may not read are left out without a word.
        sees_all: { get: /api/access, field: "collections.{path.collection}.read", matches: "true" }
        reply:
          get: "/api/{path.collection}/{id}?locale={query.locale|''}&draft=true"
          json: { doc: "{found}", message: Successfully created. }
        on_absent: resend
      recheck:
        get: "/api/{path.collection}/{id}?fallback-locale=none&draft=true&trash=true&depth=0"
        gone_if: { deletedAt: { contains: T } }
