//! The syntax of znode paths.

use std::fmt::Write;

use memchr::{memchr, memrchr};
use wide::u8x16;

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
    let has_good_names = || names(path).all(|name| !matches!(name, b"" | b"." | b".."));
    let valid = path.starts_with('/')
        && (is_plain(path.as_bytes()) || has_good_names() && path.chars().all(is_allowed));
    valid.ok_or(ErrorCode::BadArguments)
}

/// A quick yes for most paths: printable ASCII, with no name that is empty or starts with a dot.
fn is_plain(path: &[u8]) -> bool {
    const LANES: usize = 16;
    let is_plain_at = |start: usize| {
        let (before, bytes) = (&path[start..][..LANES], &path[start + 1..][..LANES]);
        before.iter().zip(bytes).fold(true, |all, (&before, &byte)| {
            all & matches!(byte, b' '..=b'~') & !((before == b'/') & matches!(byte, b'/' | b'.'))
        })
    };
    path.len().checked_sub(LANES + 1).is_some_and(|last| {
        !path.ends_with(b"/") && is_plain_at(last) && (0..last).step_by(LANES).all(is_plain_at)
    })
}

/// ZooKeeper judges UTF-16 units and forbids surrogates, so nothing above U+FFFF is allowed.
fn is_allowed(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}')
}

/// All that ZooKeeper asks of a path before it looks for the parent, which is the result.
/// For a child of the root that is the empty string.
pub(super) fn lenient_parent(path: &str) -> Result<&str, ErrorCode> {
    let slash = last_slash(path).filter(|_| memchr(0, path.as_bytes()).is_none());
    slash.map(|slash| &path[..slash]).ok_or(ErrorCode::BadArguments)
}

/// The parent of a valid path other than the root.
pub(super) fn parent(path: &str) -> &str {
    &path[..last_slash(path).unwrap_or(0).max(1)]
}

pub(super) fn name(path: &str) -> &[u8] {
    &path.as_bytes()[last_slash(path).map_or(0, |slash| slash + 1)..]
}

#[inline]
fn last_slash(path: &str) -> Option<usize> {
    match path.as_bytes().last_chunk().map(slashes_in) {
        Some(slashes @ 1..) => Some(path.len() - 1 - slashes.leading_zeros() as usize),
        _ => memrchr(b'/', path.as_bytes()),
    }
}

/// A bit for each slash. Names are short, and calling `memchr` would cost more.
#[inline]
fn slashes_in(chunk: &[u8; 16]) -> u16 {
    u8x16::from_array(*chunk).simd_eq(u8x16::splat(b'/')).to_bitmask() as u16
}

/// The path of a sequential node.
pub(super) fn numbered(prefix: &str, number: i32) -> String {
    let mut path = String::with_capacity(prefix.len() + "-2147483648".len());
    write!(path, "{prefix}{number:010}").expect("a string takes any text");
    path
}

/// The names that lead from the root to a path that is empty or starts with a slash.
pub(super) fn names(path: &str) -> impl Iterator<Item = &[u8]> {
    debug_assert!(path.is_empty() || path.starts_with('/'));
    let mut rest = if path == "/" { b"" } else { path.as_bytes() };
    std::iter::from_fn(move || {
        rest.split_off_first()?;
        rest.split_off(..name_bytes(rest))
    })
}

/// How many bytes precede the first slash.
#[inline]
fn name_bytes(rest: &[u8]) -> usize {
    let mut skipped = 0;
    while let Some(chunk) = rest[skipped..].first_chunk() {
        match slashes_in(chunk) {
            0 => skipped += chunk.len(),
            slashes => return skipped + slashes.trailing_zeros() as usize,
        }
    }
    skipped + rest[skipped..].iter().take_while(|&&byte| byte != b'/').count()
}

/// Turns the path of a node into the path of its child.
pub(super) fn push(path: &mut String, name: &[u8]) {
    if !path.ends_with('/') {
        path.push('/');
    }
    path.push_str(str::from_utf8(name).expect("names are cut from strings"));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// One odd piece, at any place in the chunks that the quick ways look at.
        #[test]
        fn long_paths_are_judged_and_split_as_short_ones(
            before in "(/[a-z]{1,20}){1,3}",
            (odd, is_fine) in prop::sample::select(&[
                ("/a", true), ("/.a", true), ("/...", true), ("é", true), ("/", false),
                ("/.", false), ("/..", false), ("\0", false), ("\x1f", false), ("\x7f", false),
                ("\u{9f}", false), ("\u{10000}", false),
            ]),
            after in "(/[a-z]{1,20}){0,3}",
        ) {
            let path = format!("{before}{odd}{after}");
            prop_assert_eq!(validate(&path).is_ok(), is_fine);
            prop_assert_eq!(last_slash(&path), path.rfind('/'));
            prop_assert!(names(&path).eq(path.split('/').skip(1).map(str::as_bytes)));
        }
    }
}
