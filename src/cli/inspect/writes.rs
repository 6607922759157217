//! Prints a write of the log as one line. Paths are quoted and escaped, and data is never shown.

use std::io;

use crate::cluster::offline::{Cause, Step, format_time};
use crate::state::{Changes, Command, Outcome};
use crate::wire::{ErrorCode, Op, OpCode, Request, Write};

pub fn print(Step { zxid, cause }: &Step, out: &mut impl io::Write) -> io::Result<()> {
    let (time, what) = match cause {
        Cause::Membership => ("-".to_owned(), "the members change".to_owned()),
        Cause::Command { time_ms, command, outcome, changes } => {
            (format_time(*time_ms), describe(command, *outcome, changes))
        }
    };
    writeln!(out, "{zxid:<#18x} {time:<24} {what}")
}

fn describe(command: &Command, outcome: Outcome, changes: &Changes) -> String {
    let (session, what) = match *command {
        Command::Reap { path } => return format!("the reaper deletes {path:?}"),
        Command::Open { session, .. } => (session, "opens".to_owned()),
        Command::Resume { session, .. } => (session, "resumes".to_owned()),
        Command::Expire { session, .. } => (session, "expires".to_owned()),
        Command::Request { session, dialect, opcode, body, .. } => {
            let name = OpCode::from_code(opcode).map_or("?", OpCode::name);
            let what = match Request::parse(opcode, body, dialect) {
                Ok(Request::Write(Write::Op(op))) => format!("{name} {:?}", op.path()),
                Ok(Request::Write(Write::SetAcl { path, .. })) => format!("{name} {:?}", &*path),
                Ok(Request::Write(Write::Multi(steps))) => {
                    let effect = if changes.is_empty() { " -> no effect" } else { "" };
                    format!("{name} [{}]{effect}", Vec::from_iter(steps.map(step)).join(", "))
                }
                _ => name.to_owned(),
            };
            (session, what)
        }
    };
    match outcome {
        Outcome::Replied(error) if error != ErrorCode::Ok => {
            format!("session {session:#x} {what} -> {}", error.name())
        }
        _ => format!("session {session:#x} {what}"),
    }
}

fn step(op: Op) -> String {
    format!("{} {:?}", op.reply_opcode().name(), op.path())
}
