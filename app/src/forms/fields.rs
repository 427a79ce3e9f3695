use super::{Field, FieldError, FieldValue, SEEN};

/// The names and texts that a browser sent, in their order.
#[derive(Clone, Debug, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// `None` if it was not sent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(sent, _)| sent == name).map(|(_, text)| &**text)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, text)| (&**name, &**text))
    }

    /// What the fields held when their page was made. `None` unless the form is guarded.
    pub fn as_seen(&self) -> Option<Self> {
        let seen = self.iter().filter_map(|(name, text)| Some((name.strip_prefix(SEEN)?.to_owned(), text.to_owned())));
        Some(Self::from_iter(seen)).filter(|seen| !seen.0.is_empty())
    }

    pub fn read<T: FieldValue>(&self, field: Field) -> Result<T, FieldError> {
        let own = self.0.iter().filter(|(name, _)| field.answers_to(name));
        let texts: Vec<&str> = own.map(|(_, text)| &**text).collect();
        T::read(&texts).map_err(|problem| FieldError { field, problem })
    }
}

impl FromIterator<(String, String)> for Fields {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}
