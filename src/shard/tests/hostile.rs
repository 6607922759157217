use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::requests::*;
use super::rig::Rig;
use crate::limits::REQUEST_BYTES_DEFAULT;
use crate::wire::OpCode;
use crate::wire::features::FLAGS_PATH;

#[test]
fn an_oversized_request_closes_after_earlier_replies_but_is_refused_for_clickhouse() {
    let mut rig = Rig::with(|config| {
        config.clients.clickhouse_request_bytes_max = REQUEST_BYTES_DEFAULT;
    });
    let (java, clickhouse) = (rig.connect(0), rig.connect(0));
    rig.ask(clickhouse, &[get(FLAGS_PATH)]);
    let fitting = REQUEST_BYTES_DEFAULT - 8 - set("/", "").body.len();
    let calls = [set("/", vec![0; fitting]), set("/", vec![0; fitting + 1]), create("/a")];
    assert_eq!(rig.ask(java, &calls), ["Ok"]);
    assert!(!rig.is_open(java));
    assert_eq!(rig.ask(clickhouse, &calls), ["Ok", "BadArguments", "Ok /a"]);
}

#[test]
fn an_impossible_frame_costs_only_its_connection() {
    let mut rig = Rig::new();
    let bystander = rig.connect(0);
    for frame in [&[0xff; 4][..], &[0x7f, 0, 0, 0], &[0; 4], &[0, 0, 0, 1, 9]] {
        let client = rig.connect(0);
        rig.send_bytes(client, frame);
        assert!(!rig.is_open(client) && rig.heard(client).is_empty());
    }
    let browser = rig.dial(0, false);
    rig.send_bytes(browser, b"GET / HTTP/1.1\r\n");
    assert!(!rig.is_open(browser));
    assert_eq!(rig.ask(bystander, &[get("/")]), ["Ok"]);
}

fn any_call() -> impl Strategy<Value = Call> {
    let paths = || select(&["/", "/a", "/a/b", "", "a"][..]);
    let random = (select(OpCode::ALL), vec(select(&[0, 0, 0, 1, b'/', 0xff][..]), 0..24));
    prop_oneof![
        random.prop_map(|(opcode, body)| Call { opcode: opcode.code(), body }),
        (select(OpCode::ALL), paths(), -1..6).prop_map(|(op, path, n)| with_number(op, path, n)),
        paths().prop_map(create),
        paths().prop_map(delete),
        paths().prop_map(watch),
    ]
}

proptest! {
    #[test]
    fn arbitrary_bytes_never_panic(
        version in select(&[None, Some(0), Some(10), Some(12)][..]),
        bytes in vec(prop_oneof![3 => Just(0), 1 => 0..48u8, 1 => any::<u8>()], 0..200),
        read_bytes in 1..64usize,
    ) {
        let mut rig = Rig::new();
        let (client, bystander) = (rig.dial(0, false), rig.connect(0));
        rig.socket(client).read_bytes = read_bytes;
        if let Some(version) = version {
            let flags = if version == 12 { vec![1, 0] } else { Vec::new() };
            rig.send_bytes(client, &Hello { version, flags, ..Hello::default() }.encode());
        }
        rig.send_bytes(client, &bytes);
        rig.commit();
        prop_assert_eq!(rig.ask(bystander, &[bare(OpCode::Ping)]), ["Ok"]);
    }

    #[test]
    fn any_requests_are_answered_once_each_and_in_order(
        batches in vec((vec(any_call(), 0..8), any::<bool>()), 1..8),
    ) {
        let mut rig = Rig::new();
        let client = rig.connect(0);
        for (calls, commit) in &batches {
            rig.send(client, calls);
            if *commit {
                rig.commit();
            }
        }
        while rig.shards[0].has_proposal() {
            rig.commit();
        }
        let frames = rig.frames(client);
        prop_assert!(frames.iter().map(|frame| frame.zxid).filter(|zxid| *zxid > 0).is_sorted());
        let xids: Vec<_> = frames.iter().map(|frame| frame.xid).filter(|xid| *xid > 0).collect();
        let sent: usize = batches.iter().map(|(calls, _)| calls.len()).sum();
        let answered = if rig.is_open(client) { sent } else { xids.len() };
        prop_assert_eq!(xids, (1..=answered as i64).collect::<Vec<_>>());
    }
}
