use bytes::BufMut;

use super::*;

const END: &[u8] = b"\xff\xff\xff\xff\x01\xff\xff\xff\xff";

fn reply(xid: i32, zxid: i64, error: i32, body: &[u8]) -> Vec<u8> {
    [&xid.to_be_bytes()[..], &zxid.to_be_bytes(), &error.to_be_bytes(), body].concat()
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

fn stat(value_bytes: u32) -> Vec<u8> {
    [&[0; 52][..], &value_bytes.to_be_bytes(), &[0; 12]].concat()
}

fn step(kind: i32, error: i32, body: &[u8]) -> Vec<u8> {
    [&kind.to_be_bytes()[..], &[0], &error.to_be_bytes(), body].concat()
}

/// The verdict on answering `request` with `error` and `body`.
fn verdict(request: impl Fn(&mut Pipeline), error: i32, body: &[u8]) -> Result<(), Fault> {
    let mut pipeline = Pipeline::default();
    request(&mut pipeline);
    match pipeline.accept(&reply(1, 7, error, body))? {
        Reply::Answer(answer) => answer.map(drop),
        other => panic!("not an answer: {other:?}"),
    }
}

#[test]
fn a_request_is_framed() {
    let mut pipeline = Pipeline::default();
    pipeline.get(format_args!("/{}", 7), true, 0);
    assert_eq!(pipeline.output, b"\0\0\0\x0f\0\0\0\x01\0\0\0\x04\0\0\0\x02/7\x01");
}

#[test]
fn no_two_writes_share_any_part_of_a_value() {
    let mut pipeline = Pipeline::default();
    let mut words = std::collections::HashSet::new();
    for _ in 0..100 {
        pipeline.set("/a", 64);
        let value = pipeline.output[..pipeline.output.len() - ANY_VERSION.len()].last_chunk::<64>();
        words.extend(value.unwrap().as_chunks::<8>().0.iter().copied());
    }
    assert_eq!(words.len(), 800);
}

#[test]
fn frames_are_taken_whole_or_not_at_all() {
    let mut input = &b"\0\0\0\x01a\0\0\0\x02b"[..];
    assert_eq!(take_frame(&mut input), Ok(Some(&b"a"[..])));
    assert_eq!(take_frame(&mut input), Ok(None));
    assert_eq!(input.len(), 5);
    assert_eq!(take_frame(&mut &b"HTTP/1.1"[..]), Err(Fault::Malformed));
}

#[test]
fn a_create_must_return_its_path() {
    let plain = |p: &mut Pipeline| p.create("/a", 0);
    assert_eq!(verdict(plain, 0, &text("/a")), Ok(()));
    assert_eq!(verdict(plain, 0, &text("/b")), Err(Fault::WrongPath));
    assert_eq!(verdict(plain, 0, &[text("/a"), vec![0]].concat()), Err(Fault::Malformed));
    assert_eq!(verdict(plain, -110, b""), Err(Fault::Server(-110)));

    let sequential = |p: &mut Pipeline| p.create_as(op::CREATE, Mode::Sequential, "/a", 0);
    assert_eq!(verdict(sequential, 0, &text("/a0000000012")), Ok(()));
    assert_eq!(verdict(sequential, 0, &text("/a")), Err(Fault::WrongPath));
}

#[test]
fn a_value_and_its_stat_must_have_the_right_length() {
    let get = |p: &mut Pipeline| p.get("/a", false, 2);
    assert_eq!(verdict(get, 0, &[text("xy"), stat(2)].concat()), Ok(()));
    assert_eq!(verdict(get, 0, &[text("x"), stat(2)].concat()), Err(Fault::WrongLength));
    assert_eq!(verdict(get, 0, &[text("xy"), stat(3)].concat()), Err(Fault::WrongLength));
    assert_eq!(verdict(get, 0, &text("xy")), Err(Fault::Malformed));
}

#[test]
fn a_list_must_hold_every_child() {
    let list = |p: &mut Pipeline| p.list(op::GET_CHILDREN, "/a", false, 2);
    let body = |claimed: u32, names: &[&str]| {
        let mut body = claimed.to_be_bytes().to_vec();
        names.iter().for_each(|name| body.put_slice(&text(name)));
        body
    };
    assert_eq!(verdict(list, 0, &body(2, &["x", "y"])), Ok(()));
    assert_eq!(verdict(list, 0, &body(1, &["x"])), Err(Fault::WrongCount));
    assert_eq!(verdict(list, 0, &body(2, &["x"])), Err(Fault::Malformed));
}

#[test]
fn no_node_is_right_only_where_expected() {
    let absent = |p: &mut Pipeline| p.on_path(op::EXISTS, "/a", &NO_WATCH, Expect::Absent);
    assert_eq!(verdict(absent, code::NO_NODE, b""), Ok(()));
    assert_eq!(verdict(absent, 0, &stat(0)), Err(Fault::NotAbsent));
    assert_eq!(verdict(|p| p.delete("/a"), code::NO_NODE, b""), Err(Fault::Server(-101)));
}

#[test]
fn a_multi_is_checked_step_by_step() {
    let multi = |p: &mut Pipeline| {
        p.multi(op::MULTI, |p| {
            p.check("/a");
            p.create("/b", 0);
        })
    };
    let answered = |steps: &[Vec<u8>]| verdict(multi, 0, &[&steps.concat(), END].concat());
    let checked = || step(op::CHECK, 0, b"");
    let created = |path| step(op::CREATE, 0, &text(path));
    let failed = |error: i32| step(-1, error, &error.to_be_bytes());
    assert_eq!(answered(&[checked(), created("/b")]), Ok(()));
    assert_eq!(answered(&[checked(), created("/c")]), Err(Fault::WrongPath));
    assert_eq!(answered(&[checked()]), Err(Fault::WrongSteps));
    assert_eq!(answered(&[created("/b"), checked()]), Err(Fault::WrongSteps));
    assert_eq!(answered(&[failed(0), failed(-110)]), Err(Fault::Server(-110)));
}

#[test]
fn replies_keep_their_order_and_zxids_never_go_back() {
    let mut pipeline = Pipeline::default();
    (0..4).for_each(|_| pipeline.delete("/a"));
    assert_eq!(pipeline.accept(&reply(1, 9, 0, b"")), Ok(Reply::Answer(Ok(b""))));
    assert_eq!(pipeline.accept(&reply(-1, 3, 0, b"")), Ok(Reply::Event));
    assert_eq!(pipeline.accept(&reply(2, 8, 0, b"")), Ok(Reply::Answer(Err(Fault::ZxidWentBack))));
    assert_eq!(pipeline.accept(&reply(4, 9, 0, b"")), Err(Fault::OutOfOrder));
}
