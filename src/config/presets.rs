//! The presets: ordinary configuration files, built into the binary.

pub struct Preset {
    pub name: &'static str,
    pub yaml: &'static str,
    /// The endpoint differs from site to site, so the user must give it. The `path` in the YAML is only an example.
    pub needs_path: bool,
}

pub const PRESETS: &[Preset] = &[
    Preset { name: "wordpress", yaml: include_str!("../../config/wordpress.yaml"), needs_path: false },
    Preset { name: "wordpress-marker", yaml: include_str!("../../config/wordpress-marker.yaml"), needs_path: false },
    Preset { name: "ghost", yaml: include_str!("../../config/ghost.yaml"), needs_path: false },
    Preset { name: "strapi", yaml: include_str!("../../config/strapi.yaml"), needs_path: false },
    Preset { name: "directus", yaml: include_str!("../../config/directus.yaml"), needs_path: false },
    Preset { name: "wagtail", yaml: include_str!("../../config/wagtail.yaml"), needs_path: false },
    Preset { name: "payload", yaml: include_str!("../../config/payload.yaml"), needs_path: false },
    Preset { name: "coredna", yaml: include_str!("../../config/coredna.yaml"), needs_path: false },
    Preset { name: "blogent", yaml: include_str!("../../config/blogent.yaml"), needs_path: true },
];

impl Preset {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
            format!("there is no such preset; write one of {}", names.join(", "))
        })
    }
}
