//! Respells a name, for a CMS that calls one collection `NewsItem` here and `news-items` there.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Camel,
    Kebab,
    Plural,
}

impl Spelling {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Camel => ":camel",
            Self::Kebab => ":kebab",
            Self::Plural => ":plural",
        }
    }

    /// `text` without the suffixes at its end, and their spellings in order.
    pub fn split(mut text: &str) -> (&str, Vec<Self>) {
        let mut spellings = Vec::new();
        while let Some(last) =
            [Self::Camel, Self::Kebab, Self::Plural].into_iter().find(|it| text.ends_with(it.suffix()))
        {
            text = &text[..text.len() - last.suffix().len()];
            spellings.insert(0, last);
        }
        (text, spellings)
    }

    pub fn apply(self, name: &str) -> String {
        match self {
            Self::Camel => cruet::to_camel_case(name),
            Self::Kebab => cruet::to_kebab_case(name),
            Self::Plural => {
                let (start, last_word) = name.split_at(name.rfind(['-', '_']).map_or(0, |at| at + 1));
                format!("{start}{}", cruet::to_plural(last_word))
            }
        }
    }
}
