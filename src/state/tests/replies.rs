//! From the bytes of a reply to lines of text. Every byte must be accounted for.

use super::requests::{PERMISSIONS, STAT_FIELDS};
use crate::wire::{Acl, ErrorCode, Malformed, MultiHeader, OpCode, Reader, Stat};

pub(super) fn describe(opcode: i32, error: ErrorCode, body: &[u8]) -> Vec<String> {
    let reader = &mut Reader::new(body);
    let lines = match OpCode::from_code(opcode).filter(|_| error == ErrorCode::Ok) {
        None if error == ErrorCode::ReconfigDisabled => vec![petition(reader).unwrap()],
        None => vec![error.name().to_owned()],
        Some(OpCode::Multi | OpCode::MultiRead) => items(reader).unwrap(),
        Some(opcode) => vec![success(opcode, reader).unwrap()],
    };
    assert_eq!(reader.rest(), b"", "surplus bytes after {lines:?}");
    lines
}

/// What the state hands back to a shard that may take a `reconfig` up.
fn petition(reader: &mut Reader) -> Result<String, Malformed> {
    (0..3).try_for_each(|_| reader.text().map(drop))?;
    reader.i64()?;
    Ok(format!("ReconfigDisabled permitted={}", reader.bool()?))
}

fn items(reader: &mut Reader) -> Result<Vec<String>, Malformed> {
    let mut lines = vec!["Ok".to_owned()];
    loop {
        let header: MultiHeader = reader.read()?;
        if header == MultiHeader::END {
            return Ok(lines);
        }
        let error = ErrorCode::from_code(header.error).ok_or(Malformed)?;
        lines.push(match OpCode::from_code(header.opcode) {
            None => {
                assert_eq!((header.opcode, reader.i32()?), (-1, header.error));
                format!("- error {error:?}")
            }
            Some(opcode) if error == ErrorCode::Ok => {
                format!("- {opcode:?} {}", success(opcode, reader)?)
            }
            Some(opcode) => format!("- {opcode:?} {error:?}"),
        });
    }
}

type Part = fn(&mut Reader) -> Result<String, Malformed>;

fn success(opcode: OpCode, reader: &mut Reader) -> Result<String, Malformed> {
    use OpCode::*;
    let strings: Part = |reader| vector(reader, string);
    let parts: &[Part] = match opcode {
        Create | CreateIfNotExists | Sync => &[string],
        Create2 | CreateContainer | CreateTtl | GetData => &[string, stat],
        Exists | SetData | SetAcl => &[stat],
        GetAcl => &[|reader| vector(reader, acl), stat],
        GetChildren | GetEphemerals | ListRecursive => &[strings],
        GetChildren2 | FilteredList => &[strings, stat],
        FilteredListWithStatsAndData => &[strings, stat, |reader| vector(reader, stat), strings],
        GetAllChildrenNumber => &[|reader| Ok(reader.i32()?.to_string())],
        _ => &[],
    };
    parts.iter().try_fold("Ok".to_owned(), |line, part| Ok(format!("{line} {}", part(reader)?)))
}

fn vector(reader: &mut Reader, item: Part) -> Result<String, Malformed> {
    let items: Result<Vec<_>, _> = (0..reader.i32()?).map(|_| item(reader)).collect();
    Ok(format!("[{}]", items?.join(" ")))
}

fn string(reader: &mut Reader) -> Result<String, Malformed> {
    Ok(match reader.nullable()? {
        None => "null".to_owned(),
        Some([]) => "\"\"".to_owned(),
        Some(long) if long.len() > 100 => format!("{}...", long[..8].escape_ascii()),
        Some(bytes) => bytes.escape_ascii().to_string(),
    })
}

fn acl(reader: &mut Reader) -> Result<String, Malformed> {
    let Acl { perms, scheme, id } = reader.read()?;
    let held = PERMISSIONS.char_indices().filter(|(bit, _)| perms & 1 << bit != 0);
    Ok(format!("{scheme}:{id}:{}", held.map(|(_, letter)| letter).collect::<String>()))
}

/// Leaves out the fields that are 0.
fn stat(reader: &mut Reader) -> Result<String, Malformed> {
    let fields = STAT_FIELDS.iter().zip(reader.read::<Stat>()?.fields());
    let shown = fields.filter(|&(_, value)| value != 0).map(|(name, n)| format!("{name}={n}"));
    Ok(format!("{{{}}}", shown.collect::<Vec<_>>().join(" ")))
}
