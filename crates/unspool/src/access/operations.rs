//! The operations of a recipe in a few words, by which a loader's state tells what differs.

use crate::hash;

/// Of one kind's arguments, so that a state stays small however many sources there are.
const MOST_CHARACTERS: usize = 40;

/// Each operation's name and arguments, with those of its sources before it.
#[derive(Clone, Default)]
pub(crate) struct Operations(pub Vec<(&'static str, String)>);

impl Operations {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|operation| operation.0 == name)
    }

    /// Each kind of operation once, as in "open(5c1f) take(0:100)".
    pub fn summary(&self) -> String {
        let mut kinds: Vec<(&str, String)> = Vec::new();
        for (name, arguments) in &self.0 {
            match kinds.iter_mut().find(|kind| kind.0 == *name) {
                Some(kind) => kind.1 += &format!(" | {arguments}"),
                None => kinds.push((name, arguments.clone())),
            }
        }
        let text = |(name, arguments): (&str, String)| {
            let shown: String = arguments.chars().take(MOST_CHARACTERS).filter(|&it| it != ';').collect();
            match shown == arguments {
                true => format!("{name}({shown})"),
                false => format!("{name}({shown}... {:04x})", hash::text(&arguments) as u16),
            }
        };
        kinds.into_iter().map(text).collect::<Vec<_>>().join("; ")
    }

    /// How these differ from a stored [`summary`](Self::summary), if they do in more than their data.
    pub fn differences(&self, stored: &str) -> Option<String> {
        let own = self.summary();
        let is_data = |operation: &&str| operation.starts_with("open(");
        let only = |one: &str, other: &str| {
            let lacking = one
                .split("; ")
                .filter(|operation| !is_data(operation) && !other.split("; ").any(|it| it == *operation));
            Some(lacking.collect::<Vec<_>>().join(" and ")).filter(|it| !it.is_empty())
        };
        let operations = match (only(stored, &own), only(&own, stored)) {
            (Some(theirs), Some(ours)) => format!("it has {theirs} where this one has {ours}"),
            (Some(theirs), None) => format!("it has {theirs}, which this one lacks"),
            (None, Some(ours)) => format!("it lacks {ours}"),
            (None, None) => return None,
        };
        Some(match stored.split("; ").find(is_data).zip(own.split("; ").find(is_data)) {
            Some((theirs, ours)) if theirs != ours => operations + ", and the files or their filters differ",
            _ => operations,
        })
    }
}
