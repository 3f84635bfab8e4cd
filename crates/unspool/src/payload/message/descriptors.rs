//! From a `.proto` file or a descriptor set to the types that it defines.

use std::cell::OnceCell;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use protox::Compiler;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use protox::prost::Message;
use protox::prost_reflect::DescriptorPool;
use protox::prost_reflect::prost_types::FileDescriptorSet;

use crate::error::{Error, Result};
use crate::io::is_url;
use crate::limits::check_size;
use crate::text::without_file_scheme;

/// Starts a value of `proto` that is itself a descriptor set.
pub(super) const INLINE: &str = "data:;base64,";
const MOST_SIZE: u64 = 32 << 20;
/// Of brackets in a source file, since its parser recurses.
const MOST_DEPTH: u64 = 100;

pub(super) fn load(proto: &str, include: Option<&str>) -> Result<DescriptorPool> {
    if let Some(encoded) = proto.strip_prefix(INLINE) {
        return of_set(&BASE64_STANDARD.decode(encoded).map_err(|_| no_set())?);
    }
    let named = without_file_scheme(proto.as_ref());
    if is_url(&named) {
        return Err(Error::argument("the proto file must be a local one")
            .remedy("Download it")
            .in_file(&named));
    }
    let folders: Vec<PathBuf> = include.into_iter().flat_map(std::env::split_paths).collect();
    let mut places = [named.to_path_buf()].into_iter().chain(folders.iter().map(|it| it.join(&named)));
    let path = places.find(|it| it.exists()).unwrap_or(named.to_path_buf());
    let is_source = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("proto"));
    let loaded = if is_source { compile(&path, folders) } else { read(&path).and_then(|set| of_set(&set)) };
    loaded.map_err(|error| error.or_in_file(&path))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MOST_SIZE + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, MOST_SIZE, "bytes in a proto file")?;
    Ok(bytes)
}

fn no_set() -> Error {
    Error::format("this is no descriptor set")
        .remedy("Give a file whose name ends in .proto, or what `protoc --include_imports -o` writes")
}

fn editions(file: &str) -> Error {
    Error::format(format!("{file} uses protobuf editions, which are not supported"))
        .remedy("Write it with syntax = \"proto2\" or \"proto3\"")
}

fn of_set(bytes: &[u8]) -> Result<DescriptorPool> {
    let set = FileDescriptorSet::decode(bytes).ok().filter(|set| !set.file.is_empty()).ok_or_else(no_set)?;
    if let Some(file) = set.file.iter().find(|file| !matches!(file.syntax(), "" | "proto2" | "proto3")) {
        return Err(editions(file.name()));
    }
    crate::panics::contained(|| DescriptorPool::from_file_descriptor_set(set)).ok_or_else(no_set)?.map_err(
        |error| {
            Error::format(format!("the descriptor set is incomplete or invalid: {error}"))
                .remedy("Write it with `protoc --include_imports -o`")
        },
    )
}

/// Imports are relative to a root, which is one of `folders` or else a folder above the file.
fn compile(path: &Path, mut folders: Vec<PathBuf>) -> Result<DescriptorPool> {
    let path = std::fs::metadata(path).and_then(|_| std::path::absolute(path))?;
    folders.extend(path.ancestors().skip(1).map(Path::to_owned));
    // No import can have this name, and it says nothing of where the file lies.
    let name = format!("./{}", path.file_name().unwrap_or_default().to_string_lossy());
    let (mut resolver, refusal) = (ChainFileResolver::new(), Rc::new(OnceCell::new()));
    resolver.add(GoogleFileResolver::new());
    resolver.add(Sources { root: (name.clone(), path), folders, refusal: refusal.clone() });
    let mut compiler = Compiler::with_file_resolver(resolver);
    if let Err(error) = compiler.include_imports(true).open_file(name) {
        return Err(match refusal.get() {
            Some(own) => own.clone(),
            None if error.is_file_not_found() => Error::argument(format!("{error:?}"))
                .remedy("Give the folder that imports start from as the option \"include\""),
            // Only its `Debug` has the line.
            None => Error::format(format!("{error:?}")),
        });
    }
    // Without comments and places, which do not change a type.
    of_set(&compiler.encode_file_descriptor_set())
}

struct Sources {
    root: (String, PathBuf),
    folders: Vec<PathBuf>,
    /// Why a file was not handed over, which the compiler would keep only as text.
    refusal: Rc<OnceCell<Error>>,
}

fn source(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes[..] {
        return Err(Error::format("this is UTF-16 text").remedy("Save it as UTF-8"));
    }
    // As for protoc, comments may be in any encoding.
    let text = String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    let code = without_comments_and_strings(&text);
    let mut depth = 0u64;
    for byte in code.bytes() {
        depth = (depth + u64::from(b"{[<".contains(&byte))).saturating_sub(b"}]>".contains(&byte).into());
        check_size(depth, MOST_DEPTH, "levels of nesting")?;
    }
    if code.trim_start().starts_with("edition") {
        return Err(editions("the file"));
    }
    Ok(text.into_owned())
}

fn without_comments_and_strings(mut text: &str) -> String {
    let mut code = String::new();
    while let Some((before, rest)) = text.find(['/', '"', '\'']).map(|at| text.split_at(at)) {
        code.push_str(before);
        let past = |end: &str| rest[2..].split_once(end).map_or("", |(_, after)| after);
        text = match *rest.as_bytes() {
            [b'/', b'/', ..] => past("\n"),
            [b'/', b'*', ..] => past("*/"),
            [quote @ (b'"' | b'\''), ref inner @ ..] => {
                let mut is_escaped = false;
                let ends = |&byte: &u8| {
                    let was_escaped = is_escaped;
                    is_escaped = !was_escaped && byte == b'\\';
                    byte == b'\n' || (byte == quote && !was_escaped)
                };
                inner.iter().position(ends).map_or("", |end| &rest[end + 2..])
            }
            _ => &rest[1..],
        };
    }
    code + text
}

impl FileResolver for Sources {
    fn resolve_path(&self, _: &Path) -> Option<String> {
        Some(self.root.0.clone())
    }

    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let imported = || self.folders.iter().map(|folder| folder.join(name)).find(|it| it.is_file());
        let path = if name == self.root.0 { Some(self.root.1.clone()) } else { imported() };
        let path = path.ok_or_else(|| protox::Error::file_not_found(name))?;
        let refuse =
            |error: Error| protox::Error::new(self.refusal.get_or_init(|| error.in_file(&path)).clone());
        File::from_source(name, &source(&path).map_err(refuse)?)
    }
}
