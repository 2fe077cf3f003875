# Ghost: posts and pages created through the Admin API. See docs/presets/ghost.md.
# A token changes every second, so each retry is another caller, and is answered from a lookup with its own token.

upstream:
  url: http://127.0.0.1:2368 # your site

# Guards any other write that carries an Idempotency-Key, such as an image upload.
idempotency_key:
  enabled: true

routes:
  - for_each:
      - { type: posts, other_type: pages, later_statuses: [published, sent] }
      - { type: pages, other_type: posts, later_statuses: [published] }
    routes:
      - name: ghost-${each.type}
        match:
          method: POST
          path: ["/ghost/api/admin/${each.type}", "/ghost/api/{_}/admin/${each.type}"] # {_} is v3, v4 or canary
          has: ["body.${each.type}.0.slug"]
        once:
          namespace: null
          alias: "{body.${each.type}.0.slug}"
          fold_case: true
          on_mismatch: reject
          url: "{response.${each.type}.0.url|response.header.location}"
          id: "{response.${each.type}.0.id}"
          lookup:
            get: "/ghost/api/admin/${each.type}/slug/{alias}/?formats=html,lexical,mobiledoc"
            records: ${each.type}
            match: { slug: { slug: "{alias}" } }
            verify:
              title: "{body.${each.type}.0.title}"
              custom_excerpt: "{body.${each.type}.0.custom_excerpt}"
              html: { html: "{body.${each.type}.0.html}", if: "{query.source}" } # without ?source=html, Ghost drops it
              lexical: { slug: "{body.${each.type}.0.lexical}" } # Ghost may write the JSON anew
              mobiledoc: { slug: "{body.${each.type}.0.mobiledoc}" }
              status: { equals: "{body.${each.type}.0.status}", or: "${each.later_statuses}" }
            reply: body
            absent_status: [404]
            absent_for: any_caller
            on_absent: resend
            # When a 404 proves nothing: Ghost chooses another slug, or a record of the other type owns this one.
            stable_alias: "[a-z0-9]+(-[a-z0-9]+)*"
            unstable_if: [{ value: "{alias}", matches: "ghost|rss|amp|.{186,}" }]
            also_absent: ["/ghost/api/admin/${each.other_type}/slug/{alias}/"]
          recheck: { get: "/ghost/api/admin/${each.type}/{id}/" }

      # Without a slug, the Idempotency-Key stands in, and the record is sought by its title among the newest.
      - name: ghost-${each.type}-keyed
        extends: ghost-${each.type}
        match: { has: [header.idempotency-key] }
        once:
          lookup:
            get: "/ghost/api/admin/${each.type}/?order=id%20desc&limit=50&formats=html,lexical,mobiledoc"
            match: { title: "{body.${each.type}.0.title}" }
            before_create: false
            # That can find the record, but never prove it absent.
            absent_status: []
            on_absent: null
            stable_alias: null
            unstable_if: []
            also_absent: []

      # With neither, the same request within an hour is a repeat.
      - name: ghost-${each.type}-unnamed
        extends: ghost-${each.type}-keyed
        match: { has: [] }
        once: { alias: "{fingerprint}", retention: 1h }
