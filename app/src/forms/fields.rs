use super::{Field, FieldError, FieldValue};

/// The names and texts that a browser sent, in their order.
#[derive(Clone, Debug, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// `None` if it was not sent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(sent, _)| sent == name).map(|(_, text)| &**text)
    }

    pub fn read<T: FieldValue>(&self, field: Field, aliases: &[&str]) -> Result<T, FieldError> {
        let own = self.0.iter().filter(|(name, _)| name == field.name || aliases.contains(&&**name));
        let texts: Vec<&str> = own.map(|(_, text)| &**text).collect();
        T::read(&texts).map_err(|problem| FieldError { field, problem })
    }
}

impl FromIterator<(String, String)> for Fields {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}
