//! A rule that cannot do what it seems to is an error with its line and its remedy. Odd rules that work stay valid.

use crate::support::{Gate, Output};

/// The route's `match` is on line 3, and its `once` on line 4.
fn route(rule: &str, once: &str) -> String {
    let path = if rule.contains("path:") { "" } else { "path: '/sites/{site}/articles', " };
    format!("routes:\n- name: articles\n  match: {{ method: POST, {path}{rule} }}\n  once: {{ {once} }}\n")
}

async fn check(yaml: &str) -> Output {
    Gate::to("http://127.0.0.1:8000").config(yaml).sled().run(&["check", "--config", "oncegate.yaml"]).await
}

async fn assert_refused(yaml: &str, line: usize, remedy: &str) {
    let output = check(yaml).await;
    let is_named = |text: &str| text.contains(&format!("oncegate.yaml:{line}:")) && text.contains(remedy);
    assert!(output.code == Some(2) && output.stderr.lines().any(is_named), "{yaml}should say {remedy}: {output:?}");
}

#[tokio::test]
async fn a_path_in_another_tool_s_syntax_is_refused() {
    for (remedy, paths) in [
        (
            "/sites/{site}",
            &["/sites/:site/articles", "/a/:id?", "/a(.:format)", "/a/<int:id>", "/a/[slug]", "/a/%s"][..],
        ),
        ("no regular expression", &["~ ^/a", "/a$", "/(posts|pages)", "/a/[0-9]+", r"/a/\d+", "/a/.+"]),
        ("`captures`", &["/a/{id:int}"]),
        ("cannot be optional", &["/a/{id?}"]),
        ("{*rest}", &["/a/*", "/a/**", "/a/{proxy+}", "= /a"]),
        ("as a list", &["/posts, /pages", "/posts|/pages"]),
        ("path alone", &["POST /a", "/a;", "/a HTTP/1.1"]),
        ("host", &["//cms.example/a", "https://cms.example/a"]),
    ] {
        for path in paths {
            assert_refused(&route(&format!("path: '{path}'"), ""), 3, remedy).await;
        }
    }
}

#[tokio::test]
async fn a_condition_that_no_request_meets_is_refused() {
    for (rule, remedy) in [
        ("host: 'https://cms.example'", "without a scheme"),
        ("host: cms.example/blog", "or a path"),
        ("host: '*.example.com'", "no wildcard"),
        ("host: .example.com", "no wildcard"),
        ("host: a.example b.example", "one host name"),
        ("host: $host", "one host name"),
        ("host: bücher.example", "xn--"),
        ("has: ['body.op=Create']", "name the field alone"),
        ("has: ['body.op == \"Create\"']", "name the field alone"),
        ("lacks: ['query.page>1']", "name the field alone"),
        ("has: ['header.x-op: create']", "without a value"),
        ("has: ['body.a && body.b']", "a|b"),
        ("has: 'body.a, body.b'", "a|b"),
        ("has: ['{body.slug}']", "without its braces"),
        ("has: ['!body.id']", "`lacks`"),
        ("has: [body.id], lacks: [param.id]", "nothing matches"),
        ("query: { '?action': create }", "without `?`"),
        ("query: { action: 'create&type=post' }", "name: value"),
        ("query: { action: '{action}' }", "has: [query.NAME]"),
        ("query: { rest_route: '/wp/v2/posts/:id' }", "has: [query.NAME]"),
        ("query: { rest_route: '%2Fwp%2Fv2%2Fposts' }", "percent-encoding"),
        ("captures: { site: '[A-Z]+' }", "lower case"),
        ("captures: { site: '/^[a-z]+$/' }", "expression alone"),
    ] {
        assert_refused(&route(rule, ""), 3, remedy).await;
    }
}

#[tokio::test]
async fn a_value_in_another_tool_s_syntax_is_refused() {
    for (once, remedy) in [
        ("alias: '{body.posts[0].slug}'", "posts.0.slug"),
        ("alias: '{body.post[slug]}'", "posts.0.slug"),
        ("alias: '{body.$.slug}'", "dots alone"),
        ("alias: '{body.posts.-1.slug}'", "from 0"),
        ("alias: '{body.data?.slug}'", "no functions"),
        ("alias: '{body.slug.toLowerCase()}'", "no functions"),
        ("alias: '${body.slug}'", "write `{body.slug}`"),
        ("namespace: '{{body.site}}'", "single braces"),
        ("namespace: '{{ site }}'", "single braces"),
        ("namespace: '{body.site,body.lang}'", "{a|b}"),
        ("namespace: body.site", "in braces"),
        ("namespace: req.body.site", "in braces"),
        ("url: $.data.url", "in braces"),
        ("url: data.link", "in braces"),
        ("id: nid, recheck: { get: '/a/{id}' }", "deleted"),
        ("ignore: [query.utm_*]", "one whole name"),
        ("caller_headers: [header.authorization]", "name alone"),
        ("caller_headers: [$http_authorization]", "name alone"),
        ("caller_headers: [x-auth-*]", "no wildcard"),
        ("stamp: { field: 'meta[key]', value: '{key}' }", "dots alone"),
        ("created: [{ status: 200, fields: { $.ok: true } }]", "dots alone"),
        ("lookup: { get: '/a?slug={body.*.slug}' }", "with an index"),
        ("lookup: { get: '/sites/:site/a?slug={alias}' }", "in braces"),
        ("lookup: { get: '/a?slug=$slug' }", "in braces"),
        ("lookup: { get: '/a?slug=<slug>' }", "in braces"),
        ("lookup: { get: '/a?slug=#{alias}' }", "plain braces"),
        ("lookup: { get: '/{path.site}/a?slug={{alias}}' }", "single braces"),
        ("lookup: { get: /a, records: $.data }", "dots alone"),
        ("lookup: { get: /a, headers: { authorization: 'Bearer {{token}}' } }", "${NAME}"),
        ("lookup: { get: /a, verify: { title: body.title } }", "in braces"),
        ("lookup: { get: /a, verify: { 'tags[*].id': '{body.tag}' } }", "tags.*.name"),
        ("lookup: { get: /a, verify: { a: { equals: '{body.a}', or: ['{body.b}'] } } }", "plain text"),
    ] {
        assert_refused(&route("", once), 4, remedy).await;
    }
}

#[tokio::test]
async fn a_route_that_another_hides_is_refused_unless_it_is_the_preset_s() {
    let behind = |rule: &str| {
        route(rule, "") + "- { name: news, match: { method: POST, path: /sites/news/articles }, once: {} }"
    };
    for rule in ["", "path: '/{*rest}'", "captures: { site: news|blog }"] {
        assert_refused(&behind(rule), 5, "reach `news`, since `articles` matches first").await;
    }
    for rule in ["has: [body.slug]", "host: a.example", "query: { a: b }", "captures: { site: blog }"] {
        check(&behind(rule)).await.assert_exit(0);
    }
    check(&(route("path: '/{*rest}'", "") + "preset: ghost")).await.assert_exit(0);
}

#[tokio::test]
async fn odd_rules_that_work_stay_valid() {
    let paths = r#"path: ['/v1/articles:batch', '/$batch', "/lists/getbytitle('Posts')/items", '/my posts', '/a;v=1',
        '/@me/~x/a,b', '/%3Asite', '//articles/', '/c++/a.json', '/root:/a:/b']"#;
    for rule in [
        &paths.replace('\n', " "),
        "host: 'CMS_1.example.:8080'",
        "host: '[::1]:8440'",
        "has: [body.@type, body.$schema, 'body.dc:title', 'body.Your name (required) *', 'body.Agreed?', body.a/b]",
        r#"has: ['body."post[title]"', body.post_body.text, body.*.id, body.languages.~]"#,
        "query: { populate: '*', prop: 'a|b', 'filter[a]': '100%', sort: ':relevance', q: '{\"a\":1}' }",
        "captures: { site: 'News|news' }",
        "captures: { site: '(?i)NEWS' }",
    ] {
        check(&route(rule, "")).await.assert_exit(0);
    }
    for once in [
        "namespace: cms.example, url: 'https://cms.example/thanks', id: '{response.posts.*.id}'",
        "namespace: \"{'body.shop'}\"",
        "lookup: { get: '/a?alias={alias}&properties={{alias}}&more={id,name}&sort=:relevance' }",
        "lookup: { get: '/a?$top=5&filter[owner]=$CURRENT_USER&properties={{id}}', stable_alias: '/[a-z]+/' }",
        "lookup: { get: '/graphql?query={{ post(slug: \"{alias}\") {{ key }} }}', verify: { type: alias } }",
    ] {
        check(&route("", once)).await.assert_exit(0);
    }
}
