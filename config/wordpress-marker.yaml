# The `wordpress` preset, with a marker: an HTML comment that the gate adds to the content, and finds again by search.
# A lost answer is then recovered whatever WordPress makes of the slug. See docs/presets/wordpress.md.
# Routes and keys are those of `wordpress`, so switching either way keeps the store.

upstream:
  url: http://127.0.0.1:8000 # your site

preset: wordpress

# A route with the name of a preset's, and no `match`, changes only the settings that it gives.
routes:
  - for_each:
      - { type: posts, parent: "" }
      - { type: pages, parent: "&parent={namespace|'0'}" }
    routes:
      - name: wordpress-${each.type}
        once:
          stamp: &marker { field: content, append: "<!-- oncegate {key} -->" }
          lookup:
            # Not the trash: a post that is created again has the marker of the one that was deleted.
            get: &search "/{path.site|''}/?rest_route=/wp/v2/${each.type}&search={key}&status=any&context=edit"
            match: { content.raw: { contains: "{key}" } }
            # The marker shows that the post is ours. What WordPress saves after the post shows that it is whole.
            verify: &is_whole
              featured_media: "{param.featured_media}"
              meta: { members: "{body.meta}" }
              tags.*: "{param.tags.*}"
              categories.*: "{param.categories.*}"
            also_absent: # a search plugin may hide the marker, so the slug must be free too
              - "/{path.site|''}/?rest_route=/wp/v2/${each.type}&slug[]={alias|key}${each.parent}&status=any&context=edit"
            newest: null
            # Before a create the gate still asks by slug, which is fast, and finds posts that have no marker.
            existing:
              get: "/{path.site|''}/?rest_route=/wp/v2/${each.type}&slug[]={alias}${each.parent}&status=any&context=edit"
              match: { slug: { slug: "{alias}" } }
              verify:
                <<: *is_whole
                title.raw: { html: "{body.title.raw|param.title}" }
                content.raw: { html: "{body.content.raw|param.content}" }
                excerpt.raw: { html: "{body.excerpt.raw|param.excerpt}" }
                status: { equals: "{param.status}", or: [publish, future] }

      - name: wordpress-${each.type}-unnamed
        once:
          stamp: *marker
          lookup:
            get: *search
            match: { content.raw: { contains: "{key}" } }
            verify: *is_whole
            newest: null
            before_create: false # after its hour, the same request is meant to make another post

  # A page has no tags or categories.
  - name: wordpress-pages
    once:
      lookup:
        verify: { tags.*: null, categories.*: null }
        existing: { verify: { tags.*: null, categories.*: null } }

  - name: wordpress-pages-unnamed
    once:
      lookup:
        verify: { tags.*: null, categories.*: null }
