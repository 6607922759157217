//! A snapshot file, through its reader and the loader of the image in it.

#![no_main]

use std::path::Path;

use ringkeeper::cluster::Image;
use ringkeeper::cluster::decoders::ImageLoader;
use ringkeeper::storage::{DataDir, Snapshots};
use ringkeeper_fuzz::files::{Damage, Frame, preamble};
use ringkeeper_fuzz::{assert_survives_a_snapshot, memory, samples, seed, steps};
use serde::{Deserialize, Serialize};

const INDEX: u64 = 7;
const BLOCK: u8 = 5;
const END: u8 = 6;

#[derive(Serialize, Deserialize)]
enum Step {
    Append(Frame),
    Damage(Damage),
}

libfuzzer_sys::fuzz_target!(init: seed("snapshot", seeds()), |input: &[u8]| {
    memory::run(async |machine| {
        let dir = DataDir::open(Path::new("/data"), None).await.unwrap();
        let file = machine.disk.file(&Snapshots::open(&dir, 1).await.unwrap().path(INDEX));
        *file.bytes() = preamble(b"RKSNAPS\0");
        for step in steps(input) {
            match step {
                Step::Append(frame) => {
                    let bytes = &mut *file.bytes();
                    frame.encode(&[INDEX, bytes.len() as u64], bytes);
                }
                Step::Damage(damage) => damage.inflict(&machine.disk, 0),
            }
        }
        if let Some(image) = load(&dir).await {
            assert_survives_a_snapshot(&image.state);
        }
    });
});

async fn load(dir: &DataDir) -> Option<Image> {
    let mut reader = Snapshots::open(dir, 1).await.unwrap().read(INDEX).await.ok()?;
    let mut loader = ImageLoader::default();
    while let Some(block) = reader.next_block().await.ok()? {
        loader.push(&block).ok()?;
    }
    loader.finish().ok()
}

fn seeds() -> Vec<Vec<Step>> {
    let script = |calls: &[samples::Call], pack: fn(Frame) -> Frame| {
        let image = Image { state: samples::state(calls), ..Image::default() };
        let parts = image.into_blocks().map(|block| (BLOCK, block)).chain([(END, Vec::new())]);
        let frames =
            (0..).zip(parts).map(|(index, (tag, body))| Frame { tag, index, term: 0, body });
        frames.map(pack).map(Step::Append).collect()
    };
    let both = |calls: &Vec<_>| [script(calls, |frame| frame), script(calls, Frame::compressed)];
    samples::conversations().iter().flat_map(both).collect()
}
