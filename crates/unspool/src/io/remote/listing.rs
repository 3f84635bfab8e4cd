//! From a URL with braces or a glob to files, by the rules of local folders.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::PROBED_TOGETHER;
use super::location::Location;
use super::request_error::EACCES;
use super::tree::Tree;
use crate::error::{Error, ErrorKind, Result};
use crate::io::contents::Found;
use crate::io::listing::{
    Lister, Listing, SidecarName, is_glob, is_scratch, is_scratch_among_media, is_scratch_for,
    several_datasets, sidecar_name,
};
use crate::io::{Contents, Reading, braces};
use crate::text::{public_name, split_before_url};

/// What tells a folder that may name its own files.
const MANIFEST_FILES: [&str; 2] = ["/dataset_info.json", "/dataset_dict.json"];

pub(in crate::io) fn add_to_listing(lister: &mut Lister<'_>, pattern: &str) -> Result<()> {
    if let Some((first, later)) = split_before_url(pattern) {
        add_to_listing(lister, first)?;
        return add_to_listing(lister, later);
    }
    let mut names = Vec::new();
    for name in braces::expand(pattern)? {
        let has_shards =
            Location::of(Path::new(&name))?.listable().map_or(!name.contains('?'), |path| path.contains('@'));
        let shards = if has_shards { braces::shards(&name)? } else { None };
        names.extend(shards.unwrap_or(vec![name]).into_iter().map(PathBuf::from));
        braces::check_count(names.len())?;
    }
    for names in names.chunks(4 * PROBED_TOGETHER) {
        let files: Vec<PathBuf> = names.iter().filter(|name| may_be_file(name)).cloned().collect();
        let mut outcomes = lister.client.probe(&files)?.into_iter();
        for name in names {
            match may_be_file(name).then(|| outcomes.next()).flatten() {
                Some(Ok(())) if marks_folder(lister, name)? => {
                    add_many(lister, name, None).map_err(|error| error.or_in_file(name))?
                }
                Some(Ok(())) => lister.listing.files.push(name.clone()),
                Some(Err(error)) if !may_be_folder(name, &error) => return Err(error),
                missing => add_many(lister, name, missing.and_then(Result::err))
                    .map_err(|error| error.or_in_file(name))?,
            }
        }
    }
    Ok(())
}

/// Whether a file is an empty object with others below its name.
fn marks_folder(lister: &Lister<'_>, name: &Path) -> Result<bool> {
    let is_empty = lister.client.known(name).info.is_some_and(|info| info.size == Some(0));
    if !is_empty || !matches!(Location::of(name)?, Location::Bucket(..)) {
        return Ok(false);
    }
    match lister.client.list(&name.to_string_lossy(), false) {
        // One may be allowed to read and not to list.
        Err(error) if error.os_code() == Some(EACCES) && name.extension().is_some() => Ok(false),
        found => Ok(!found.map_err(|error| error.in_file(name))?.is_empty()),
    }
}

/// A web server that will not list a folder calls it forbidden, and so does a bucket whose policy allows only `name/*`.
fn may_be_folder(name: &Path, error: &Error) -> bool {
    error.kind() == ErrorKind::NotFound
        || (error.os_code() == Some(EACCES) && !matches!(Location::of(name), Ok(Location::Hub(..))))
}

fn may_be_file(name: &Path) -> bool {
    let is_pattern = |path: &str| path.is_empty() || is_glob(path);
    !name.to_string_lossy().ends_with('/')
        && !Location::of(name).is_ok_and(|it| it.listable().is_some_and(is_pattern))
}

/// Adds a folder or a glob. `missing` is what came of taking it for a file.
fn add_many(lister: &mut Lister<'_>, name: &Path, missing: Option<Error>) -> Result<()> {
    let (text, location) = (name.to_string_lossy(), Location::of(name)?);
    let (text, mut found) = (text.trim_end_matches('/'), Listing::default());
    if location.listable().is_none() {
        let files = if text.contains(['?', '*']) { None } else { (lister.discover)(Path::new(text))? };
        let Some(files) = files else {
            return Err(missing.filter(|_| !public_name(name).to_string_lossy().contains('*')).unwrap_or_else(|| {
                Error::new(ErrorKind::NotFound, "the files on a web server cannot be listed")
                    .remedy("Name them with braces, as in train-{000..127}.tar, or use s3://, gs://, az:// or hf://")
            }));
        };
        (found.files, found.datasets) = (files, vec![text.into()]);
        return lister.admit(name, found);
    }
    let depth = location.listable().unwrap_or_default().split('/').skip_while(|part| !is_glob(part)).count();
    let mut parts: Vec<&str> = text.rsplitn(depth + 1, '/').collect();
    let base = parts.pop().unwrap_or_default();
    parts.reverse();
    let (mut roots, mut files) = (Vec::new(), Vec::new());
    let mut tree = Tree::new(lister.client);
    glob(&mut tree, base.to_owned(), &parts, &mut roots)?;
    let mut only_media = Vec::new();
    for (root, size) in roots {
        match size {
            Some(size) => files.push((root, size)),
            None => only_media.extend(gather(lister, &tree, name, &root, &mut files, &mut found)?),
        }
    }
    if files.is_empty() && found.files.is_empty() && found.ignored.is_empty() {
        return Err(
            missing.unwrap_or_else(|| Error::new(ErrorKind::NotFound, "no file matches this pattern"))
        );
    }
    let count = files.len();
    files.append(&mut only_media);
    let contents = Contents { root: Path::new(base), found: Found::Remote(&files) };
    if found.datasets.is_empty() && lister.offer(name, &contents)? {
        return Ok(());
    }
    files.truncate(count);
    sort_out(lister, files, &mut found)?;
    lister.admit(name, found)
}

/// Walks part by part, so that only the folders on the way are listed. A folder is found with no size.
fn glob(
    tree: &mut Tree<'_>,
    base: String,
    parts: &[&str],
    found: &mut Vec<(String, Option<u64>)>,
) -> Result<()> {
    let (part, rest) = match parts {
        [] | ["**"] => {
            found.push((base, None));
            return Ok(());
        }
        [part, rest @ ..] => (*part, rest),
    };
    if !is_glob(part) && !rest.is_empty() {
        return glob(tree, format!("{base}/{part}"), rest, found);
    }
    if part == "**" {
        tree.fetch(&base)?;
    }
    let entries = tree.list(&base, false)?;
    // A name that exists is never a pattern, whatever brackets it has.
    let pattern = Pattern::new(part).ok().filter(|_| entries.iter().all(|(name, _)| name != part));
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    if part == "**" {
        glob(tree, base.clone(), rest, found)?;
    }
    // Every folder here will be read whole.
    if parts == ["*"] && entries.iter().filter(|(_, size)| size.is_none()).count() > 1 {
        tree.fetch(&base)?;
    }
    for (name, size) in entries {
        let (path, is_scratch) = (
            format!("{base}/{name}"),
            size.is_none() && is_scratch_for(parts[parts.len() - 1], &name) && !part.starts_with('_'),
        );
        if is_scratch || !pattern.as_ref().map_or(name == part, |it| it.matches_with(&name, options)) {
            continue;
        }
        match size {
            None => glob(tree, path, if part == "**" { parts } else { rest }, found)?,
            Some(_) if rest.is_empty() => found.push((path, size)),
            Some(_) => {}
        }
    }
    Ok(())
}

/// Gives the files that are ignored unless this is a folder of images or audio.
fn gather(
    lister: &Lister<'_>,
    tree: &Tree<'_>,
    name: &Path,
    folder: &str,
    files: &mut Vec<(String, u64)>,
    found: &mut Listing,
) -> Result<Vec<(String, u64)>> {
    let (mut here, mut only_media) = (Vec::new(), Vec::new());
    for (path, size) in tree.list(folder, true)? {
        let (Some(size), url) = (size, format!("{folder}/{path}")) else { continue };
        // A key may have the part `.` or `..`, which hides nothing.
        let is_hidden = |part: &str| part.starts_with('.') && !matches!(part, "." | "..");
        let lies_in = |is_scratch: fn(&str) -> bool| {
            path.rsplit('/').enumerate().any(|(nth, part)| is_hidden(part) || (nth > 0 && is_scratch(part)))
        };
        if lies_in(is_scratch) {
            only_media.extend((!lies_in(is_scratch_among_media)).then(|| (url.clone(), size)));
            found.ignored.push(url.into());
        } else {
            here.push((url, size));
        }
    }
    let mut candidates: Vec<&str> = here
        .iter()
        .filter_map(|(url, _)| MANIFEST_FILES.iter().find_map(|name| url.strip_suffix(name)))
        .collect();
    // A folder comes before those in it, which it speaks for.
    candidates.sort_unstable();
    let mut dataset: Option<String> = None;
    for folder in candidates {
        if dataset.as_ref().is_some_and(|outer| format!("{folder}/").starts_with(outer)) {
            continue;
        }
        let Some(named) = (lister.discover)(Path::new(folder))? else { continue };
        if let Some(first) = dataset.replace(format!("{folder}/")) {
            return Err(several_datasets(Path::new(&first), Path::new(folder)).in_file(name));
        }
        found.files.extend(named);
        found.datasets.push(folder.into());
    }
    files.extend(
        here.into_iter().filter(|(url, _)| dataset.as_ref().is_none_or(|folder| !url.starts_with(folder))),
    );
    Ok(only_media)
}

/// Tells data from sidecars, whose first bytes are fetched many at a time.
fn sort_out(lister: &Lister<'_>, files: Vec<(String, u64)>, found: &mut Listing) -> Result<()> {
    let (mut suspects, are_all_empty) = (Vec::new(), files.iter().all(|(_, size)| *size == 0));
    for (url, size) in files {
        match sidecar_name(url.rsplit('/').next().unwrap_or_default()) {
            // Tools mark folders with empty objects.
            _ if size == 0
                && !(are_all_empty && url.rsplit('/').next().is_some_and(|it| it.contains('.'))) =>
            {
                &mut found.ignored
            }
            SidecarName::Yes => &mut found.ignored,
            SidecarName::Maybe => &mut suspects,
            SidecarName::No => &mut found.files,
        }
        .push(url.into());
    }
    for urls in suspects.chunks(4 * PROBED_TOGETHER) {
        for (url, outcome) in urls.iter().zip(lister.client.probe(urls)?) {
            let input = outcome.and_then(|()| lister.client.object(url)?.open(Reading::Sample));
            // One that cannot be opened stays in, to be reported.
            if input.map_or(true, lister.is_data) { &mut found.files } else { &mut found.ignored }
                .push(url.clone());
        }
    }
    Ok(())
}
