# The `blogent` preset with a lookup, so that a lost answer needs no operator.
#
# Blogent's own GET reads by URL, so this needs one more address on your site. Here it is taken to be
#   GET /api/blogent/articles?alias=hello
#   {"data": [{"alias": "hello", "url": "https://...", "languages": [{"code": "en"}, {"code": "de"}]}]}
# with an empty `data` when there is no such article. It must list drafts and half-saved articles too.
# The gate asks with the credentials of the request that it is handling.

upstream:
  url: http://127.0.0.1:8000

preset: blogent
preset_path: /api/blogent

routes:
  - name: blogent # without `match`, this adds to the preset's route
    once:
      lookup:
        get: "/api/blogent/articles?alias={alias}"
        records: data # a record is this key's if its `alias` is the request's; `match` can name another field
        # Success only once every supplied language is saved.
        # If the languages are an object keyed by code, write { "languages.~": "{body.languages.~}" }.
        verify: { "languages.*.code": "{body.languages.*.code}" }
        on_absent: resend # only if your site stores the alias unchanged
