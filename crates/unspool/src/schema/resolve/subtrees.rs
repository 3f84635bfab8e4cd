//! Sources that stand for all fields under a name, such as `steps/observation/*`.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Resolver, suggestion};
use crate::error::{Error, Result};
use crate::schema::documents::MOST_MEMBERS;
use crate::schema::{Declaration, Fields, subtree_prefix};

impl Resolver<'_> {
    /// With a declaration for each field of a subtree, unless that has one of its own.
    pub fn expanded<'f>(&self, fields: &'f Fields) -> Result<Cow<'f, Fields>> {
        let prefix = |(name, declaration): &'f (String, Declaration)| {
            let source = declaration.source.as_deref().unwrap_or(name);
            subtree_prefix(source).filter(|_| !self.is_seen(source))
        };
        if fields.0.iter().all(|it| prefix(it).is_none()) {
            return Ok(Cow::Borrowed(fields));
        }
        let own: HashSet<&String> =
            fields.0.iter().filter(|it| prefix(it).is_none()).map(|it| &it.0).collect();
        let (mut all, mut taken) = (Fields::new(), HashSet::new());
        for entry @ (name, declaration) in &fields.0 {
            let Some(prefix) = prefix(entry) else {
                all.0.push(entry.clone());
                continue;
            };
            let Some(renamed) = name.strip_suffix('*') else {
                let remedy = format!("End the name with *, as in \"{name}/*\"");
                return Err(Error::argument("a subtree is several fields").remedy(remedy).in_field(name));
            };
            for ending in self.subtree(prefix).map_err(|error| error.in_field(name))? {
                let (name, source) = (format!("{renamed}{ending}"), format!("{prefix}{ending}"));
                // One name for two sources is refused later, as any name that is asked for twice.
                if !own.contains(&name) && taken.insert((name.clone(), source.clone())) {
                    all.0.push((name, declaration.clone().source(source)));
                }
            }
        }
        Ok(Cow::Owned(all))
    }

    /// What follows `prefix` in the names of the stored fields, or else in those of a document's members.
    fn subtree(&self, prefix: &str) -> Result<Vec<String>> {
        let names = self.stored_names();
        let stored = endings(names.iter(), prefix);
        if !stored.is_empty() || (names.is_empty() && self.survey.records == 0) {
            return Ok(stored);
        }
        let source = format!("{prefix}*");
        let Some(located) = self.locate_member(&source) else {
            return Err(self.no_subtree(prefix, "", &names));
        };
        if located.survey.is_cut {
            return Err(Error::schema(format!(
                "the documents have more than {MOST_MEMBERS} different members"
            ))
            .remedy("Name those that you need"));
        }
        let members = &located.survey.members;
        let has_children = |path: &str| {
            let start = format!("{path}/");
            members.range(start.clone()..).next().is_some_and(|(next, _)| next.starts_with(&start))
        };
        // One that stays a document has those below it inside.
        let is_parent = |path: &str| members.get(path).is_none_or(|it| it.is_parent()) && has_children(path);
        // Then a longer path is a key with a slash in it.
        let has_no_objects = |path: &str| members.get(path).is_some_and(|it| !it.has_objects());
        let within = located.path.trim_end_matches('*');
        let is_leaf = |path: &&String| {
            let mut parents = path.match_indices('/').filter(|(at, _)| *at >= within.len());
            !is_parent(path) && parents.all(|(at, _)| is_parent(&path[..at]) || has_no_objects(&path[..at]))
        };
        let found = endings(members.keys().filter(is_leaf), within);
        if found.is_empty() {
            let paths: Vec<String> = members.keys().cloned().collect();
            return Err(self.no_subtree(prefix, &prefix[..prefix.len() - within.len()], &paths));
        }
        Ok(found)
    }

    /// `names` are those under `root`.
    fn no_subtree(&self, prefix: &str, root: &str, names: &[String]) -> Error {
        let mut known: Vec<String> = names.iter().map(|name| format!("{root}{name}")).collect();
        let parents = |name: &String| -> Vec<String> {
            name.match_indices('/').map(|(at, _)| format!("{}/*", &name[..at])).collect()
        };
        let mut subtrees: Vec<String> = known.iter().flat_map(parents).collect();
        subtrees.sort();
        subtrees.dedup();
        known.splice(..0, subtrees);
        Error::schema(format!("{} has a field under {prefix:?}", self.records_seen()))
            .remedy(suggestion(&format!("{prefix}*"), &known))
    }
}

fn endings<'n>(names: impl Iterator<Item = &'n String>, prefix: &str) -> Vec<String> {
    names.filter_map(|name| name.strip_prefix(prefix)).map(str::to_owned).collect()
}
