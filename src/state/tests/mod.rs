//! Tests that drive the state as clients do, through the bytes of requests and replies.
//!
//! A transcript is a text file of commands, each followed by its indented output. The commands are
//! described in [`world`] and [`requests`]. `UPDATE_TRANSCRIPTS=1 cargo test transcripts` rewrites
//! the output; review the diff.

mod browsing;
mod properties;
mod replies;
mod requests;
mod sizes;
mod world;

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use super::{Loader, State};
use world::World;

fn blocks(state: &State) -> Vec<Vec<u8>> {
    state.clone().into_blocks().collect()
}

fn load(blocks: &[Vec<u8>]) -> Result<State, super::LoadError> {
    let mut loader = Loader::new();
    blocks.iter().try_for_each(|block| loader.push(block))?;
    loader.finish()
}

fn play(transcript: &str) -> String {
    let mut world = World::new();
    let mut played = String::new();
    for line in transcript.lines().filter(|line| !line.starts_with(' ')) {
        writeln!(played, "{line}").unwrap();
        if !line.is_empty() && !line.starts_with('#') {
            world.run(line).iter().for_each(|output| writeln!(played, "    {output}").unwrap());
            world.assert_consistent();
        }
    }
    played
}

#[test]
fn transcripts() {
    let files = fs::read_dir(Path::new(file!()).with_file_name("transcripts")).unwrap();
    let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let expected = fs::read_to_string(&path).unwrap();
        let actual = play(&expected);
        if env::var_os("UPDATE_TRANSCRIPTS").is_some() {
            fs::write(&path, &actual).unwrap();
            continue;
        }
        for (number, (actual, expected)) in (1..).zip(actual.lines().zip(expected.lines())) {
            assert_eq!(actual, expected, "{}:{number}", path.display());
        }
        assert_eq!(actual, expected, "{}", path.display());
    }
}
