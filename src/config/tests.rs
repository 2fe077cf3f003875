use super::{presets::PRESETS, *};

fn load(text: &str) -> Result<Config, String> {
    ConfigLoader::default().load_text("gate.yaml", text).map_err(|error| error.to_string())
}

/// A route called `hooks`, with the defaults.
pub fn sample_webhook() -> Arc<WebhookPlan> {
    let route = "{ name: hooks, match: { method: POST, path: /hooks }, webhook: { secrets: secret } }";
    let config = load(&format!("upstream: {{ url: 'http://a' }}\nroutes: [{route}]")).unwrap();
    config.routes[0].webhook().unwrap().clone()
}

#[test]
fn only_the_upstream_is_required() {
    let config = load("upstream: { url: 'https://cms.example' }").unwrap();
    assert_eq!((config.upstream.url.port, config.listen.0.port()), (443, 8440));
}

#[test]
fn all_problems_are_reported_together_with_their_lines() {
    let report = load(
        "upstream: { url: cms.example }\n\
         limits: { body: 16 }\n\
         routes:\n\
         - name: a\n  match: { method: PSOT, path: /a }\n  once: { wait: 5, alais: x }\n\
         - name: b\n  match: { method: POST, path: /b }\n  once: { alias: body.slug }\n\
         admin: { token: '${ONCEGATE_TEST_UNSET}' }\n",
    )
    .unwrap_err();
    let expected = [
        "gate.yaml:1: upstream.url = `cms.example`: write an http",
        "gate.yaml:2: limits.body = `16`: write a size",
        "gate.yaml:5: routes[0].match.method = `PSOT`: write GET",
        "gate.yaml:6: routes[0].once.alais = `x`: unknown setting",
        "gate.yaml:6: routes[0].once.wait = `5`: write a duration",
        "gate.yaml:9: routes[1].once.alias = `body.slug`: this is plain text",
        "gate.yaml:10: admin.token: the environment variable ONCEGATE_TEST_UNSET is unset",
    ];
    assert_eq!(report.lines().count(), 1 + expected.len(), "{report}");
    for (line, expected) in report.lines().skip(1).zip(expected) {
        assert!(line.contains(expected), "{report}");
    }
}

#[test]
fn a_missing_upstream_is_reported_beside_other_problems() {
    let report = load("listen: nowhere").unwrap_err();
    assert!(report.contains("`upstream` is required") && report.contains("listen = `nowhere`"), "{report}");
}

#[test]
fn braces_in_a_secret_are_not_placeholders() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    std::fs::write(&file, "a{b}c\n").unwrap();
    let lookup =
        format!("{{ get: '/a', match: {{ a: '{{alias}}' }}, headers: {{ x: 'B ${{file:{}}}' }} }}", file.display());
    let config = load(&format!(
        "upstream: {{ url: 'http://a' }}\nroutes: [{{ name: a, match: {{ method: POST, path: /a }}, once: {{ lookup: {lookup} }} }}]"
    ))
    .unwrap();
    let header = &config.routes[0].once().unwrap().own_headers["x"];
    assert_eq!(header.render(&crate::template::Known::<&str>(crate::template::Source::Id, None)).unwrap(), "B a{b}c");
}

#[test]
fn every_preset_is_valid_as_a_file_and_by_name() {
    for preset in PRESETS {
        let as_file = load(preset.yaml).unwrap();
        let path = if preset.needs_path { "preset_path: /endpoint" } else { "" };
        let by_name = load(&format!("upstream: {{ url: 'http://a' }}\npreset: {}\n{path}", preset.name)).unwrap();
        assert_eq!(as_file.routes.len(), by_name.routes.len());
        assert!(by_name.keyed_route.is_some());
    }
}
