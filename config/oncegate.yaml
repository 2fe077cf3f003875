# A configuration to start from. Set upstream.url, and make sure that the routes below fit your CMS.
# Check it with `oncegate check --config FILE`, and run it with `oncegate serve --config FILE`.
# In a value, ${NAME} reads an environment variable, and ${file:PATH} reads a file.
# Apart from upstream.url and what to guard, the values here are the defaults.

upstream:
  url: http://127.0.0.1:8000 # your CMS
  timeout: 120s # how long the gate waits for the CMS's answer

listen: 127.0.0.1:8440 # point your clients here, instead of at the CMS
metrics:
  listen: 127.0.0.1:8441 # serves /metrics, /healthz and /readyz
admin:
  listen: 127.0.0.1:8442 # the admin API and the web console; any address but loopback needs a `token`

# The store is the gate's memory of each write. If it is lost, a retry can make a duplicate, so put it on a
# persistent disk. Several gates can share `postgres: "${DATABASE_URL}"` or `redis: "${REDIS_URL}"` instead.
store:
  sled: ./oncegate-data # a directory, for one gate

limits:
  body: 16MiB # the largest body of a guarded request

mode: enforce # with `observe`, the gate forwards every request, and only counts the duplicates

# What to guard. The first route that matches takes a request. Other requests pass through untouched.
routes:
  - name: articles # if you change the name later, add `renamed_from: articles`, so that earlier writes are still known
    match: { method: POST, path: /articles }
    once:
      # Requests with the same alias and namespace are one write, and only the first goes to the CMS.
      alias: "{body.alias}" # the field that names the record, such as "{body.slug}"
      namespace: "{body.publishing_namespace|body.namespace}" # what the alias is unique within; a request may lack it
      label: "{body.title}" # what an operator sees in lists; it is stored and logged
      on_mismatch: replay # a repeat with other content gets the first answer; `reject` refuses it instead

      # When the CMS's answer is lost, a lookup asks the CMS whether it saved the record. Without one, the write waits
      # for an operator. `oncegate learn` can write the lookup for you, and `oncegate drill` proves it.
      # lookup:
      #   get: "/articles?alias={alias}" # where the CMS shows a record by its alias
      #   records: data # the field of that answer with the list; leave it out if the answer is the list
      #   match: { alias: "{alias}" } # picks the record out of the list
      #   verify: { title: "{body.title}" } # checks that the record has what the request sent
      #   on_absent: resend # sends the request again if there is still no record after `settle`
      #   settle: 60s # the longest that the CMS can take to save a record and show it

idempotency_key:
  enabled: false # with `true`, the gate also guards any other write that has an Idempotency-Key header
