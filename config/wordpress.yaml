# WordPress: posts and pages created through the REST API. See docs/presets/wordpress.md.

upstream:
  url: http://127.0.0.1:8000 # your site

idempotency_key:
  enabled: true # guards any other write that carries an Idempotency-Key, such as a media upload or a batch
  # WordPress can save a post and still answer 400 or 403, so only refusals that come before it writes are listed.
  not_applied: &refused
    - status: &never_reached [301, 307, 308, 401, 405, 408, 411, 413, 414, 415, 429, 431]
    - status: 4xx
      fields:
        code: &before_writing
          [rest_no_route, rest_invalid_json, rest_invalid_param, rest_missing_callback_param, rest_forbidden,
           rest_cookie_invalid_nonce, rest_cannot_create, rest_cannot_edit, rest_cannot_edit_others,
           rest_cannot_publish, rest_cannot_assign_sticky, rest_cannot_assign_term, rest_post_exists,
           rest_post_invalid_id, rest_invalid_author, rest_invalid_field, rest_already_trashed, empty_content,
           term_exists, rest_upload_no_data, rest_upload_no_content_type, rest_upload_no_content_disposition,
           rest_upload_invalid_disposition, rest_upload_hash_mismatch]
    # With ?_envelope the status is always 200, and the real answer is inside.
    - { status: 200, fields: { status: *never_reached } }
    - { status: 200, fields: { body.code: *before_writing } }

routes:
  - name: wordpress-${each}
    for_each: [posts, pages]
    match:
      - method: POST
        # {site} is the subdirectory that WordPress is in, or one site of a network.
        path: ["/wp-json/wp/v2/${each}", "/index.php/wp-json/wp/v2/${each}", "/{site}/wp-json/wp/v2/${each}"]
        lacks: [query.rest_route] # which beats the path
        has: [param.slug|header.idempotency-key]
        obeys_override: true
      - method: POST
        query: { rest_route: "/wp/v2/${each}" }
        has: [param.slug|header.idempotency-key]
        obeys_override: true
    once:
      namespace: null # "{host}" if one WordPress serves several domains
      alias: "{param.slug}"
      fold_case: true
      on_mismatch: reject
      ignore: [query.rest_route]
      created: [201, { status: 200, fields: { status: 201 } }]
      not_applied: *refused
      url: "{response.link|response.body.link|response.header.location|response.headers.Location}"
      id: "{response.id|response.body.id}"
      lookup:
        # ?rest_route= works whatever the permalinks. With `status`, wrong credentials get an error, not an empty list.
        get: "/{path.site|''}/?rest_route=/wp/v2/${each}&slug[]={alias}&status=any,trash&context=edit"
        match: { slug: { slug: "{alias}" } }
        verify:
          title.raw: { html: "{body.title.raw|param.title}" }
          content.raw: { html: "{body.content.raw|param.content}" }
          excerpt.raw: { html: "{body.excerpt.raw|param.excerpt}" }
          # The date decides between publish and future, and an editor may have published a draft since.
          status: { equals: "{param.status}", or: [publish, future] }
          # WordPress saves the rest after the post itself, so a fatal error can leave it out.
          featured_media: "{param.featured_media}"
          meta: { members: "{body.meta}" }
          tags.*: "{param.tags.*}"
          categories.*: "{param.categories.*}"
        reply: record
        on_absent: resend
        # When an empty list proves nothing: the post is another author's, or WordPress gives it another slug or none.
        total_header: x-wp-total
        stable_alias: "[a-z0-9_]+(-[a-z0-9_]+)*"
        unstable_if:
          - { value: "{alias}", matches: "[0-9]+|page[0-9]+|feed|rdf|rss|rss2|atom|embed|.*__trashed|.{191,}" }
          - { value: "{param.status}", matches: pending }
      recheck: { get: "/{path.site|''}/?rest_route=/wp/v2/${each}/{id}&context=edit", gone_if: { status: trash } }

  # A page's slug is unique only under its parent, and a page has no tags or categories.
  - name: wordpress-pages
    once:
      namespace: "{param.parent}"
      no_namespace: ["0"]
      lookup:
        get: "/{path.site|''}/?rest_route=/wp/v2/pages&slug[]={alias}&parent={namespace|'0'}&status=any,trash&context=edit"
        verify: { tags.*: null, categories.*: null }
        also_absent: # an attachment can own a page's slug, and the page then gets another
          - "/{path.site|''}/?rest_route=/wp/v2/media&slug[]={alias}&parent={namespace|'0'}&status=inherit,private"

  # With neither slug nor Idempotency-Key, the same request within an hour is a repeat.
  - name: wordpress-${each}-unnamed
    for_each: [posts, pages]
    extends: wordpress-${each}
    match: { has: [] }
    once: { namespace: null, no_namespace: [], alias: "{fingerprint}", retention: 1h, lookup: null }
