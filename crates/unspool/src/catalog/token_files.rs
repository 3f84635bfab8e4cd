//! Files of tokens, and those beside them that describe them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Folder, Manifest, Request, Shard, file_name};
use crate::error::Result;
use crate::format::{Megatron, Tokens};
use crate::io::{Source, is_url, with_ending};
use crate::record::Format;

pub(super) struct TokenFiles;

fn is_index(path: &Path, request: &Request<'_>) -> bool {
    // Looking would use up a pipe.
    (is_url(path) || path.is_file())
        && Source::new(path.to_owned(), Path::new(""), false, request.client)
            .is_ok_and(|it| Megatron::is_index(&it))
}

/// The Megatron `.bin` of a name that is its prefix.
pub(super) fn of_prefix(prefix: &Path, request: &Request<'_>) -> Option<PathBuf> {
    let is_prefix =
        (is_url(prefix) || !prefix.exists()) && is_index(&with_ending(prefix, "", Megatron::INDEX), request);
    is_prefix.then(|| with_ending(prefix, "", Megatron::DATA))
}

/// Whether it is one of the files that datatrove writes beside a `.ds`.
fn describes_tokens(shard: &Shard) -> bool {
    Tokens::COMPANIONS
        .iter()
        .any(|ending| shard.name().strip_suffix(ending).is_some_and(|it| it.ends_with(".ds")))
}

fn has_tokens(shard: &Shard) -> bool {
    let name = shard.name().rsplit_once('.').filter(|it| ["gz", "zst", "zstd", "bz2", "xz"].contains(&it.1));
    Tokens::ENDINGS.iter().any(|ending| name.map_or(shard.name(), |it| it.0).ends_with(ending))
}

impl Manifest for TokenFiles {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        // An index whose `.bin` is there needs no look, and one alone shows that data is missing.
        self.refine_named(&mut folder.shards, request)?;
        if folder.shards.iter().any(has_tokens) {
            // Any bytes pass for bare tokens, such as those of a tokenizer. nanoGPT keeps its own in a pickle.
            let is_named = [Tokens::LISTED.name(), Megatron.name()].map(Some).contains(&request.format);
            let is_all = is_named && !folder.is_glob;
            folder.ignore(|shard| !has_tokens(shard) && (is_all || file_name(&shard.path) == "meta.pkl"));
        }
        Ok(())
    }

    /// A Megatron pair is its `.bin`, whether one of its files is named or both.
    fn refine_named(&self, shards: &mut Vec<Shard>, request: &Request<'_>) -> Result<()> {
        if shards.iter().any(|shard| shard.name().ends_with(".ds")) {
            shards.retain(|shard| !describes_tokens(shard));
        }
        let data = |shard: &Shard| {
            let public = crate::text::public_name(&shard.path);
            file_name(&public)
                .ends_with(Megatron::INDEX)
                .then(|| with_ending(&shard.path, Megatron::INDEX, Megatron::DATA))
        };
        if !shards.iter().any(|shard| data(shard).is_some()) {
            return Ok(());
        }
        let all: HashSet<PathBuf> = shards.iter().map(|it| it.path.clone()).collect();
        shards.retain_mut(|shard| {
            let Some(data) = data(shard) else { return true };
            let is_kept = !all.contains(&data);
            if is_kept && is_index(&shard.path, request) {
                shard.path = data;
            }
            is_kept
        });
        Ok(())
    }
}
