//! From a line of text to the bytes of a request.
//!
//! A request is the name of an [`OpCode`] in any case, a path, and options:
//!
//! | Option | Default |
//! |---|---|
//! | `data=TEXT` | empty |
//! | `acl=SCHEME:ID:cdrwa,...` | `world:anyone:cdrwa` |
//! | `flags=N`, `filter=N` | 0 |
//! | `version=N`, `ttl=N`, `limit=N`, and the fields of a Stat for checkStat | -1 |
//! | `watch`, `stats`, `values` | off |
//!
//! The steps of `multi` and `multiRead` follow their name, with ` ; ` between them.
//! `raw OPCODE TEXT` sends any body. In a text or path, `%XX` is a byte, `null` is null, `""` is
//! empty, and `TEXT*N` repeats.

use crate::wire::{Acl, MultiHeader, OpCode, Put};

pub(super) const STAT_FIELDS: [&str; 11] = [
    "czxid", "mzxid", "ctime", "mtime", "version", "cversion", "aversion", "owner", "length",
    "children", "pzxid",
];

/// In the order of their bits.
pub(super) const PERMISSIONS: &str = "rwcda";

pub(super) fn encode(line: &str) -> (i32, Vec<u8>) {
    let (name, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
    if name == "raw" {
        let (opcode, body) = rest.split_once(' ').unwrap();
        return (opcode.parse().unwrap(), text(body).unwrap());
    }
    let opcode = OpCode::ALL.iter().find(|opcode| opcode.name().eq_ignore_ascii_case(name));
    let opcode = *opcode.unwrap_or_else(|| panic!("no request is called {name}"));
    let mut body = Vec::new();
    if matches!(opcode, OpCode::Multi | OpCode::MultiRead) {
        for (opcode, step) in rest.split(" ; ").filter(|step| !step.is_empty()).map(encode) {
            MultiHeader { opcode, done: false, error: -1 }.encode(&mut body);
            body.extend(step);
        }
        MultiHeader::END.encode(&mut body);
    } else if opcode != OpCode::CloseSession {
        let (path, options) = rest.split_once(' ').unwrap_or((rest, ""));
        body.put_nullable(text(path).as_deref());
        Options(options).encode(opcode, &mut body);
    }
    (opcode.code(), body)
}

pub(super) fn text(word: &str) -> Option<Vec<u8>> {
    let (word, times) = word.split_once('*').map_or((word, 1), |(w, n)| (w, n.parse().unwrap()));
    let mut pieces = Some(word).filter(|&word| word != "null")?.trim_matches('"').split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    Some(bytes.repeat(times))
}

#[derive(Clone, Copy)]
pub(super) struct Options<'a>(pub(super) &'a str);

impl<'a> Options<'a> {
    pub(super) fn has(self, flag: &str) -> bool {
        self.0.split(' ').any(|word| word == flag)
    }

    pub(super) fn get(self, key: &str) -> Option<&'a str> {
        self.0.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub(super) fn number(self, key: &str, default: i64) -> i64 {
        self.get(key).map_or(default, |value| value.parse().unwrap())
    }

    /// Appends what follows the path.
    fn encode(self, opcode: OpCode, out: &mut Vec<u8>) {
        use OpCode::*;
        let fields: &[&str] = match opcode {
            Create | Create2 | CreateContainer | CreateIfNotExists => &["data", "acl", "flags"],
            CreateTtl => &["data", "acl", "flags", "ttl"],
            Delete | TryRemove | Check | CheckNotExists => &["version"],
            CheckStat => &["version", "stat"],
            SetData => &["data", "version"],
            SetAcl => &["acl", "version"],
            Exists | GetData | GetChildren | GetChildren2 => &["watch"],
            FilteredList => &["watch", "filter"],
            FilteredListWithStatsAndData => &["watch", "filter", "stats", "values"],
            RemoveRecursive | ListRecursive => &["limit"],
            Reconfig => &["leaving", "members", "config"],
            _ => &[],
        };
        for &field in fields {
            match field {
                "acl" => self.encode_acl(out),
                "stat" => self.encode_stat(out),
                "flags" => out.put_i32(self.number(field, 0) as i32),
                "filter" => out.push(self.number(field, 0) as u8),
                "version" | "limit" => out.put_i32(self.number(field, -1) as i32),
                "ttl" | "config" => out.put_i64(self.number(field, -1)),
                "watch" | "stats" | "values" => out.put_bool(self.has(field)),
                _ => out.put_nullable(text(self.get(field).unwrap_or("")).as_deref()),
            }
        }
    }

    fn encode_acl(self, out: &mut Vec<u8>) {
        let entries = self.get("acl").unwrap_or("world:anyone:cdrwa").split_terminator(',');
        out.put_len(entries.clone().count());
        for entry in entries {
            let (scheme, rest) = entry.split_once(':').unwrap();
            let (id, letters) = rest.rsplit_once(':').unwrap();
            let perms = letters.chars().map(|letter| 1 << PERMISSIONS.find(letter).unwrap()).sum();
            Acl { perms, scheme: scheme.into(), id: id.into() }.encode(out);
        }
    }

    fn encode_stat(self, out: &mut Vec<u8>) {
        for field in STAT_FIELDS {
            match self.number(field, -1) {
                value if field.ends_with("zxid") || field.ends_with("time") => out.put_i64(value),
                value if field == "owner" => out.put_i64(value),
                value => out.put_i32(value as i32),
            }
        }
    }
}
