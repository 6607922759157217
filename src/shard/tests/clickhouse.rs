use super::requests::*;
use super::rig::Rig;
use crate::config::{Address, Member};
use crate::limits::REQUEST_BYTES_DEFAULT;
use crate::shard::compressed::{compress, expand};
use crate::wire::OpCode;
use crate::wire::features::{API_VERSION_PATH, FLAGS_PATH};

#[test]
fn only_a_first_request_for_the_flags_selects_the_dialect() {
    let mut rig = Rig::with(|config| {
        let member = Member::voter(config.id, Address::loopback(2888));
        config.members.push(Member { zone: Some("east".into()), ..member });
    });
    let large = set("/", vec![0; 2 * REQUEST_BYTES_DEFAULT]);
    let rest = [get(API_VERSION_PATH), get("/keeper/availability_zone"), large];

    let clickhouse = rig.connect(0);
    let opening = [auth("digest", "a:b"), bare(OpCode::Ping), get(FLAGS_PATH)];
    assert_eq!(rig.ask(clickhouse, &opening), ["Ok"; 3]);
    assert_eq!(rig.ask(clickhouse, &rest), ["Ok 3", "Ok east", "Ok"]);

    let browser = rig.connect(0);
    assert_eq!(rig.ask(browser, &[get("/"), get(FLAGS_PATH)]), ["Ok", "NoNode"]);
    assert_eq!(rig.ask(browser, &rest), ["NoNode", "NoNode"]);
    assert!(!rig.is_open(browser));
}

#[test]
fn watches_in_a_multi_read_count_only_for_clickhouse() {
    let mut rig = Rig::new();
    let [clickhouse, java, writer] = [0; 3].map(|shard| rig.connect(shard));
    rig.ask(clickhouse, &[get(FLAGS_PATH)]);
    for client in [clickhouse, java] {
        rig.ask(client, &[multi(OpCode::MultiRead, &[watch("/")])]);
    }
    rig.ask(writer, &[set("/", "")]);
    assert_eq!(rig.heard(clickhouse), ["DataChanged /"]);
    assert!(rig.heard(java).is_empty());
}

#[test]
fn wide_xids_compression_and_trace_contexts_work_in_every_combination() {
    let variants: [(i32, &[u8]); 6] =
        [(10, &[]), (11, &[0]), (11, &[1]), (12, &[0, 0]), (12, &[1, 0]), (12, &[1, 1])];
    for (version, flags) in variants {
        let compressed = version == 10 || flags.last() == Some(&1);
        let mut rig = Rig::new();
        let hello = Hello { version, flags: flags.into(), ..Hello::default() };
        let (client, _) = rig.shake_hands(0, &hello);
        rig.socket(client).wide_xids = version == 11 || flags.starts_with(&[1]);
        rig.socket(client).read_bytes = 7;

        let mut bytes = Vec::new();
        let contexts: [&[u8]; 3] = [b"\0", b"\x01id\n42\n\n1\n", b"\0"];
        for (call, context) in [create("/a"), watch("/a"), delete("/a")].into_iter().zip(contexts) {
            bytes.extend(rig.encode(client, &[call]));
            bytes.extend(if version == 12 { context } else { b"" });
        }
        if compressed {
            std::mem::take(&mut bytes).chunks(50).for_each(|chunk| compress(chunk, &mut bytes));
        }
        rig.send_bytes(client, &bytes);
        rig.commit();
        if compressed {
            let plain = &mut rig.socket(client).to_client;
            let mut blocks = std::mem::take(plain);
            while let Some(used) = expand(&blocks, plain).unwrap() {
                blocks.drain(..used);
            }
        }
        assert_eq!(rig.heard(client), ["Ok /a", "Ok", "Deleted /a", "Ok"], "{version} {flags:?}");
    }
}
