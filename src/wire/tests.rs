//! Requests and replies that reach the tree are tested with it, in `state`.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

fn bytes(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

fn describe(opcode: i32, body: &str) -> String {
    match Request::parse(opcode, &bytes(body), Dialect::ZooKeeper) {
        Ok(request) => format!("{request:?}"),
        Err(error) => format!("{error:?}"),
    }
}

#[test]
fn connection_level_requests() {
    let cases = [
        (11, "ffff", "Ping"),
        (107, "", "WhoAmI"),
        (100, "00000000 000000026970 0000000107", r#"Auth { scheme: "ip", credentials: [7] }"#),
        (102, "ffffffff", "Sasl { token: [] }"),
        (106, "000000012f 00000001", r#"AddWatch { path: "/", mode: Recursive }"#),
        (106, "000000012f 00000002", "Malformed"),
        (17, "000000012f 00000003", r#"CheckWatches { path: "/", watcher: Any }"#),
        (18, "000000012f 00000004", r#"RemoveWatches { path: "/", watcher: Persistent }"#),
        (18, "000000012f 00000000", "Malformed"),
        (101, "0000000000000000 7fffffff 000000012f", "Malformed"),
        (105, "0000000000000000 00000000 00000000 00000000", "Malformed"),
        (4, "fffffffe 00", "Malformed"),
        (4, "ffffffff 00", "Malformed"),
        (13, "000000012f ffffffff", "UnknownOpcode(13)"),
        (508, "", "UnknownOpcode(508)"),
    ];
    for (opcode, body, expected) in cases {
        assert_eq!(describe(opcode, body), expected);
    }
}

#[test]
fn both_forms_of_set_watches() {
    let body = bytes(
        "0000000000000009 00000001 000000022fff ffffffff 00000000 00000000 00000001 000000012f",
    );
    for (opcode, recursive) in [(101, &[][..]), (105, &["/"])] {
        let Ok(Request::SetWatches(watches)) = Request::parse(opcode, &body, Dialect::ZooKeeper)
        else {
            panic!("opcode {opcode} did not parse");
        };
        assert_eq!((watches.relative_zxid, watches.exist.len()), (9, 0));
        assert_eq!(Vec::from_iter(watches.data), ["/\u{fffd}"]);
        assert_eq!(Vec::from_iter(watches.recursive), recursive);
    }
}

#[test]
fn every_handshake_is_measured_parsed_and_mirrored() {
    use XidWidth::*;
    let password = format!("00000010{}", "00".repeat(16));
    let cases = [
        ("0000002c 00000000", &*password, "", 0, (Bits32, false, false)),
        ("0000002d 00000000", &password, "01", 0, (Bits32, false, false)),
        ("0000001c 00000007", "ffffffff", "", 0, (Bits32, false, false)),
        ("0000002d 0000000a", &password, "01", 10, (Bits32, true, false)),
        ("0000002d 0000000b 00", &password, "01", 11, (Bits64, false, false)),
        ("0000002e 0000000b 01", &password, "01", 11, (Bits64, true, false)),
        ("0000002d 0000000c 00 01", &password, "01", 12, (Bits32, true, true)),
        ("0000002d 0000000c 01 00", &password, "01", 12, (Bits64, false, true)),
    ];
    for (head, password, read_only, version, (xid, compressed, tracing)) in cases {
        let sent = bytes(&format!(
            "{head} 0000000000000005 00007530 0000000000000006 {password} {read_only}"
        ));
        assert_eq!(handshake_len(&sent[..7]), Ok(None));
        assert_eq!(handshake_len(&sent[..8]), Ok(Some(sent.len())));
        let request = ConnectRequest::parse(&sent).unwrap();
        assert_eq!(request.transport, Transport { xid, compressed, tracing });
        assert_eq!((request.last_zxid_seen, request.timeout_ms, request.session), (5, 30_000, 6));
        assert_eq!(request.dialect() == Dialect::ClickHouse, version != 0);

        let mut reply = Vec::new();
        ConnectReply { timeout_ms: 1, session: 2, password: [3; 16], ..request.reply() }
            .encode(&mut reply);
        let (len, flag) = if read_only.is_empty() { (36, "") } else { (37, "00") };
        let session = format!("00000001 0000000000000002 00000010 {}", "03".repeat(16));
        assert_eq!(reply, bytes(&format!("{len:08x} {version:08x} {session} {flag}")));
    }
    assert_eq!(handshake_len(b"GET "), Err(Malformed));
    assert_eq!(handshake_len(&[0, 0, 0, 8]), Err(Malformed));
}

#[test]
fn headers_in_both_widths() {
    for (width, xid) in [(XidWidth::Bits32, "ffffffff"), (XidWidth::Bits64, "ffffffffffffffff")] {
        let payload = bytes(&format!("{xid} 0000000b 2a"));
        let header = RequestHeader { xid: -1, opcode: 11 };
        assert_eq!(RequestHeader::parse(&payload, width), Ok((header, &[0x2a][..])));

        let mut out = Vec::new();
        put_event(&mut out, width, 7, EventKind::Deleted, "/");
        let failed = ReplyFrame::begin(&mut out, width, -1, 7);
        out.put_str("dropped");
        failed.finish(&mut out, ErrorCode::NoNode);
        let header_len = xid.len() / 2 + 12;
        let event = format!(
            "{:08x} {xid} {:016x} 00000000 00000002 00000003 000000012f",
            header_len + 13,
            7
        );
        assert_eq!(out, bytes(&format!("{event} {header_len:08x} {xid} {:016x} ffffff9b", 7)));
    }
}

#[test]
fn a_trace_context_ends_with_its_fourth_line() {
    assert_eq!(trace_context_len(b""), Ok(None));
    assert_eq!(trace_context_len(b"\0\n\n\n\n"), Ok(Some(1)));
    assert_eq!(trace_context_len(b"\x01id\n7\n\n1"), Ok(None));
    assert_eq!(trace_context_len(b"\x01id\n7\n\n1\nnext\n"), Ok(Some(9)));
    assert_eq!(trace_context_len(&[1; 5000]), Err(Malformed));
}

#[test]
fn only_reading_a_feature_node_is_a_probe() {
    let cases = [
        (4, "/keeper/feature_flags", true),
        (4, "/keeper/api_version", true),
        (4, "/keeper", false),
        (3, "/keeper/api_version", false),
    ];
    for (opcode, path, expected) in cases {
        let mut body = Vec::new();
        body.put_str(path);
        body.put_bool(false);
        let request = Request::parse(opcode, &body, Dialect::ZooKeeper).unwrap();
        assert_eq!(request.is_clickhouse_probe(), expected);
    }
}

/// Mostly small integers, so that lengths and opcodes are often plausible.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        4 => (-1..6i32).prop_map(|number| number.to_be_bytes().to_vec()),
        2 => (-1..23i32, any::<bool>()).prop_map(|(opcode, done)| {
            let mut header = Vec::new();
            MultiHeader { opcode, done, error: -1 }.encode(&mut header);
            header
        }),
        1 => vec(any::<u8>(), 0..5),
    ];
    vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn noise_never_panics_and_what_parses_can_be_iterated(noise in noise()) {
        for opcode in OpCode::ALL {
            match Request::parse(opcode.code(), &noise, Dialect::ClickHouse) {
                Ok(Request::Write(Write::Multi(steps))) => {
                    prop_assert_eq!(steps.len(), steps.count());
                }
                Ok(Request::Read(Read::Multi { steps, .. })) => {
                    prop_assert_eq!(steps.len(), steps.count());
                }
                Ok(Request::SetWatches(set)) => prop_assert_eq!(set.data.len(), set.data.count()),
                Ok(_) => {}
                Err(error) => prop_assert_eq!(error, ParseError::Malformed),
            }
        }
        if let Ok(request) = ConnectRequest::parse(&noise) {
            prop_assert!(request.password.len() + 32 <= noise.len());
        }
    }
}
