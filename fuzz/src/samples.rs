//! Sound requests and states for the seeds, taken from the state's transcripts.

use std::fs;

use ringkeeper::state::{Changes, Command, Identities, State};
use ringkeeper::wire::{Dialect, OpCode};

use crate::requests;

const TRANSCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../src/state/tests/transcripts");
const BODY_BYTES_MAX: usize = 1 << 10;

/// An opcode and a body.
pub type Call = (i32, Vec<u8>);

/// The requests of each transcript.
pub fn conversations() -> Vec<Vec<Call>> {
    let call = |line: &str| {
        let (_, request) = line.split_once(": ").filter(|_| !line.starts_with([' ', '#']))?;
        let verb = request.split(' ').next()?;
        let is_known = OpCode::ALL.iter().any(|opcode| opcode.name().eq_ignore_ascii_case(verb));
        (is_known && verb != "auth").then(|| requests::encode(request))
    };
    let conversation = |text: String| {
        text.lines().filter_map(call).filter(|(_, body)| body.len() <= BODY_BYTES_MAX).collect()
    };
    let files = fs::read_dir(TRANSCRIPTS).unwrap();
    files.map(|file| conversation(fs::read_to_string(file.unwrap().path()).unwrap())).collect()
}

/// Encoded commands that open a session and make these calls in it.
pub fn commands(calls: &[Call]) -> Vec<u8> {
    let (session, mut out) = (101, Vec::new());
    let open =
        Command::Open { session, password_hash: [1; 16], timeout_ms: 6000, last_zxid_seen: 0 };
    open.encode(&mut out);
    let identities = Identities::default();
    for (opcode, body) in calls {
        let (identities, dialect) = (identities.as_bytes(), Dialect::ClickHouse);
        let generation = 0;
        Command::Request { session, generation, identities, dialect, opcode: *opcode, body }
            .encode(&mut out);
    }
    out
}

pub fn state(calls: &[Call]) -> State {
    let mut state = State::new();
    for command in Command::decode_all(&commands(calls)) {
        state.apply(0, &command.unwrap(), None, &mut Changes::default());
    }
    state
}
