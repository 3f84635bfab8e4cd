//! The body of a target in `fuzz`, which panics on a finding.

use crate::extract::template::Template;

/// The first line is a template, and the others are values for its names. No file is made.
///
/// Whatever the values are, the path leads through the same folders that harmless ones would give.
pub fn templates(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let lines: Vec<&str> = text.split('\n').collect();
    let Ok(template) = Template::parse(lines[0]) else { return };
    let value =
        |name: &str| lines.get(1 + template.names().position(|it| it == name)?).map(|it| it.to_string());
    let (found, harmless) = (template.render(value), template.render(|name| value(name).map(|_| "x".into())));
    assert_eq!(found.as_ref().err(), harmless.as_ref().err());
    let (Ok(found), Ok(harmless)) = (found, harmless) else { return };
    let (found, harmless) = (found.to_string_lossy(), harmless.to_string_lossy());
    let special = |part| ["", ".", ".."].iter().position(|it| *it == part);
    assert!(found.split('/').map(special).eq(harmless.split('/').map(special)), "{found:?}, {harmless:?}");
    assert!(lines[0].starts_with('/') || !found.starts_with('/'));
    assert!(!found.contains(|c: char| c.is_control() && !lines[0].contains(c)));
    assert!(lines[0].contains('[') || found.to_lowercase().ends_with(&template.extension()));
}
