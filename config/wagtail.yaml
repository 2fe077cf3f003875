# Wagtail 8: pages, images and documents through the API v3. See docs/presets/headless.md.

upstream:
  url: http://127.0.0.1:8000 # your site

idempotency_key:
  enabled: true # guards any other write that carries an Idempotency-Key, such as an update
  label: &title "{body.title|file.name}"
  # A 422 about the `response` comes after the write.
  not_applied: &refused
    - status: [301, 307, 308, 400, 401, 403, 404, 405, 408, 411, 413, 414, 415, 429, 431]
    - { status: 422, fields: { errors.0.type: [invalid, required, invalid_choice, invalid_image, invalid_extension, max_length] } }
    - { status: 422, fields: { errors.0.loc.0: [body, query, form, file] } }

routes:
  - name: wagtail-pages
    match: { method: POST, path: /api/v3/pages }
    once:
      <<: &keys { on_missing_key: content, on_mismatch: reject, label: *title, not_applied: *refused }
      namespace: "{body.meta.parent_id}" # a page has the locale of its parent
      alias: "{body.slug}"
      view: [query.rich_text_format]
      url: "{response.meta.html_url|response.meta.detail_url}"
      lookup:
        <<: &listed
          records: items
          # A token that is not valid reads as anonymous, and sees no drafts.
          sees_all: { get: /api/v3/whoami/, field: user.id, matches: .+ }
          on_absent: resend
        get: &by_slug "/api/v3/pages/?child_of={namespace}&slug={body.slug}"
        match: &slug { meta.slug: "{body.slug}" }
        verify:
          <<: &content { "*": { members: "{body}", except: [slug, meta.parent_id, meta.action] } }
          meta.first_published_at: &published { contains: T, if: "{body.meta.action}" }
        # The API does not show whether a page is live, so an older one is never taken for a publish.
        existing: { get: *by_slug, match: *slug, verify: { <<: *content, live: { equals: "true", if: "{body.meta.action}" } } }
        newest:
          get: "/api/v3/pages/?child_of={namespace}&order=-id&offset={offset}"
          match: *content
          verify: { meta.first_published_at: *published }
        url: "{found.meta.html_url}"
        details: { get: &page "/api/v3/pages/{id}/" } # the list has no custom fields
        reply: { get: *page, json: "{found}" }
      recheck: { get: *page }

  - name: wagtail-${each}
    for_each: [images, documents]
    match: { method: POST, path: "/api/v3/${each}", lacks: [body.collection_id] }
    once:
      <<: *keys
      namespace: null
      lookup:
        <<: *listed
        newest:
          get: "/api/v3/${each}/?order=-id&offset={offset}"
          match: { meta.download_url: { file: "{file.name}" }, title: "{body.title}" }
        details: { get: &upload "/api/v3/${each}/{id}/" }
        reply: record
      recheck: { get: *upload }

  # The API hides a private collection from everyone, so finding nothing proves nothing.
  - name: wagtail-${each}-in-collection
    for_each: [images, documents]
    extends: wagtail-${each}
    match: { lacks: [] }
    once: { lookup: { on_absent: hold }, recheck: null, audit: false }
