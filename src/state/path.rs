//! The syntax of znode paths.

use crate::wire::ErrorCode;

pub(super) const SYSTEM: &str = "/zookeeper";
pub(super) const QUOTA: &str = "/zookeeper/quota";
pub(super) const CONFIG: &str = "/zookeeper/config";

pub(super) fn is_built_in(path: &str) -> bool {
    matches!(path, "/" | SYSTEM | QUOTA | CONFIG)
}

/// Whether `path` is `ancestor`, which is not the root, or lies below it.
pub(super) fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// ZooKeeper's full rules.
pub(super) fn validate(path: &str) -> Result<(), ErrorCode> {
    let printable_ascii = path.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    let valid = path.starts_with('/')
        && names(path).all(|name| !matches!(name, b"" | b"." | b".."))
        && (printable_ascii || path.chars().all(is_allowed));
    if valid { Ok(()) } else { Err(ErrorCode::BadArguments) }
}

/// ZooKeeper judges UTF-16 units and forbids surrogates, so nothing above U+FFFF is allowed.
fn is_allowed(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}')
}

/// All that ZooKeeper asks of a path before it looks for the parent, which is the result.
/// For a child of the root that is the empty string.
pub(super) fn lenient_parent(path: &str) -> Result<&str, ErrorCode> {
    let slash = path.rfind('/').filter(|_| !path.contains('\0'));
    slash.map(|slash| &path[..slash]).ok_or(ErrorCode::BadArguments)
}

/// The parent of a valid path other than the root.
pub(super) fn parent(path: &str) -> &str {
    &path[..path.rfind('/').unwrap_or(0).max(1)]
}

pub(super) fn name(path: &str) -> &[u8] {
    &path.as_bytes()[path.rfind('/').map_or(0, |slash| slash + 1)..]
}

/// The names that lead from the root to a path that is empty or starts with a slash.
pub(super) fn names(path: &str) -> impl Iterator<Item = &[u8]> {
    let path = if path == "/" { "" } else { path };
    path.as_bytes().split(|&byte| byte == b'/').skip(1)
}

/// Turns the path of a node into the path of its child.
pub(super) fn push(path: &mut String, name: &[u8]) {
    if !path.ends_with('/') {
        path.push('/');
    }
    path.push_str(str::from_utf8(name).expect("names are cut from strings"));
}
