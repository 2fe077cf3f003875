# Strapi 5: entries of every collection through REST or GraphQL, and uploads. See docs/presets/headless.md.

upstream:
  url: http://127.0.0.1:1337 # your site

idempotency_key:
  enabled: true # guards any other write that carries an Idempotency-Key, such as an update
  label: &title "{body.data.title|body.data.name|graphql.args.data.title|graphql.args.data.name|file.name}"
  errors: json
  error_fields: &errors
    { data: null, error: { status: "{error.status}", name: OncegateError, message: "{error.detail}", details: {} } }

routes:
  - name: strapi-logins
    match: { method: POST, path: ["/api/auth/local", "/api/auth/refresh", "/admin/login"] }
    pass: true

  - name: strapi-entries
    match: { method: POST, path: "/api/{collection}", has: [body.data] }
    once:
      <<: &keys { on_missing_key: content, on_mismatch: reject, user: "{jwt.id|jwt.userId}", label: *title }
      namespace: "{query.locale|'default'}/{body.data.parent|body.data.parent.connect.0|body.data.parent.connect.0.documentId|'root'}"
      alias: "{body.data.slug}"
      view: [query.fields, query.populate]
      errors: json
      error_fields: *errors
      id: "{response.data.documentId}"
      lookup:
        <<: &by_document
          records: data
          id: "{found.documentId}" # a draft and its published version are two rows, each with an `id` of its own
          stable_alias: "[a-z0-9]+(-[a-z0-9]+)*" # what a hook that tidies slugs leaves as it is
          on_absent: resend
        # No one query shows drafts and published entries, so each asks for what the request makes.
        get: "/api/{path.collection}?filters[{alias_field}][$eq]={alias}&status={query.status|'published'}&locale={query.locale|''}"
        verify: &content { "*": { members: "{body.data}", except: &set_by_strapi [createdAt, updatedAt, publishedAt, locale] } }
        # Every entry has a draft, so this shows one that was unpublished meanwhile.
        also_absent: ["/api/{path.collection}?filters[{alias_field}][$eq]={alias}&status=draft&locale={query.locale|''}"]
        newest:
          get: "/api/{path.collection}?sort=id:desc&pagination[page]={page}&status={query.status|'published'}&locale={query.locale|''}"
          order: "{found.id}"
          match: *content
          pass_if_missing: true # an endpoint of your own
        details:
          get: "/api/{path.collection}/{id}?populate=*&status={query.status|'published'}&locale={query.locale|''}"
          record: data
        reply:
          get: "/api/{path.collection}/{id}?status={query.status|'published'}&locale={query.locale|''}"
          record: data
          json: { data: "{found}", meta: {} }
      recheck: { get: "/api/{path.collection}/{id}?status=draft&locale={query.locale|''}" }

  # The entry is looked up through REST, where `createPollEntry` is `/api/poll-entries`.
  - name: strapi-graphql
    match: { method: POST, path: /graphql, graphql: 'create(?<type>[A-Z]\w*)' }
    once:
      <<: *keys
      namespace: "{graphql.args.locale|'default'}/{graphql.args.data.parent|'root'}"
      alias: "{graphql.args.data.slug}"
      id: "{response.data.*.documentId}"
      not_applied:
        - 4xx
        - { status: 200, fields: { errors.0.extensions.error.name: [ValidationError, ForbiddenError] } }
      lookup:
        <<: *by_document
        get: "/api/{path.type:kebab:plural}?filters[{alias_field}][$eq]={alias}&status={graphql.args.status|'published':kebab}&locale={graphql.args.locale|''}"
        # Where the plural is another, this fails, and the 404s of the other queries prove nothing.
        sees_all: { get: "/api/{path.type:kebab:plural}?pagination[pageSize]=1", field: meta.pagination.page, matches: "1" }
        verify: &arguments { "*": { members: "{graphql.args.data}", except: *set_by_strapi } }
        also_absent: ["/api/{path.type:kebab:plural}?filters[{alias_field}][$eq]={alias}&status=draft&locale={graphql.args.locale|''}"]
        newest:
          get: "/api/{path.type:kebab:plural}?sort=id:desc&pagination[page]={page}&status={graphql.args.status|'published':kebab}&locale={graphql.args.locale|''}"
          order: "{found.id}"
          match: *arguments
        details:
          get: "/api/{path.type:kebab:plural}/{id}?populate=*&status={graphql.args.status|'published':kebab}&locale={graphql.args.locale|''}"
          record: data
        reply:
          status: 200
          get:
            post: /graphql
            graphql:
              field: "{path.type:camel}"
              strings: { documentId: "{id}", locale: "{graphql.args.locale}" }
              enums: { status: "{graphql.args.status}" }
      recheck: { get: "/api/{path.type:kebab:plural}/{id}?status=draft&locale={graphql.args.locale|''}" }

  # With `?id=`, an upload changes a file that is there.
  - name: strapi-uploads
    match: { method: POST, path: /api/upload, lacks: [query.id], where: { value: "{file.count}", matches: "1" } }
    once:
      <<: *keys
      namespace: null
      errors: json
      error_fields: *errors
      id: "{response.0.id}"
      lookup:
        newest:
          get: "/api/upload/files?sort=id:desc&start={offset}&limit=25"
          match: { name: { file: "{body.fileInfo.name|file.name}" } }
          verify: { name: { slug: "{body.fileInfo.name|file.name}" } }
        details: { get: &file "/api/upload/files/{id}" }
        reply: { json: ["{found}"] }
        on_absent: resend
      recheck: { get: *file }

  # Several files are saved one by one, so a lost answer is held.
  - name: strapi-uploads-of-several
    extends: strapi-uploads
    match: { where: { value: "{file.count}", matches: "[2-9]|[0-9]{2,}" } }
    once: { lookup: null, recheck: null }
