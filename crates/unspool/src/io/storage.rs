//! The user's settings for reaching URLs.

use std::collections::BTreeMap;
use std::fmt;

/// Keys and values as the user gave them.
#[derive(Clone, Default)]
pub(crate) struct Storage(pub(super) BTreeMap<String, String>);

impl Storage {
    /// Adds or replaces a value. It is checked when it is used.
    #[must_use]
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.trim().to_lowercase(), value.trim().to_owned());
        self
    }
}

/// Values may be secret.
impl fmt::Debug for Storage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
}
