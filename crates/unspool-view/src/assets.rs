//! The page's files, which are part of the binary.

use crate::http::Reply;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "frame.css",
    "data.css",
    "app.js",
    "dom.js",
    "state.js",
    "figures.js",
    "labels.js",
    "filter.js",
    "film.js",
    "episode.js",
    "values.js",
    "plots.js",
    "grid.js",
    "record.js",
    "fields.js",
    "pack.js"
];

pub fn find(path: &str) -> Option<Reply> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, text) = FILES.iter().find(|file| file.0 == wanted)?;
    let kind = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some(Reply::new(kind, text.as_bytes().to_vec()))
}
