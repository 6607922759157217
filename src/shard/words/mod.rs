//! The four-letter words. `docs/four-letter-words.md` shows what each prints.
//!
//! An answer is a [`Script`] of texts and listings. A listing is fetched from each shard in turn,
//! a slice at a time, and only as fast as the client reads.

mod answers;
mod figures;
mod leadership;
mod listings;
mod survey;

use std::collections::VecDeque;
use std::time::Instant;

pub use answers::{ENVIRONMENT, NOT_SERVING, TRACE_MASK_DEFAULT};
pub use figures::Figure;
use listings::{Cursor, Topic};
pub use survey::Client;

use super::connection::{Connection, Phase};
use super::context::{Core, PATIENCE};
use super::{Key, Shard};

/// These change nothing, and reveal no znode, session id or secret.
const SAFE_WORDS: [&str; 13] = [
    "ruok", "srvr", "stat", "mntr", "isro", "envi", "conf", "dirs", "wchs", "lgif", "uptm", "apiv",
    "ftfl",
];
const GUARDED_WORDS: [&str; 12] = [
    "cons", "crst", "csnp", "dump", "gtmk", "hash", "rqld", "srst", "stmk", "wchc", "wchp", "ydld",
];

fn find(word: &[u8]) -> Option<&'static str> {
    SAFE_WORDS.into_iter().chain(GUARDED_WORDS).find(|known| known.as_bytes() == word)
}

pub fn warn_of_unknown(whitelist: &[String]) {
    for word in whitelist.iter().filter(|word| *word != "*" && find(word.as_bytes()).is_none()) {
        tracing::warn!(
            "clients.words names {word:?}, which is not a four-letter word of this server"
        );
    }
}

/// What is left to say.
#[derive(Default)]
pub struct Script {
    parts: VecDeque<Part>,
    awaits_slice: bool,
}

enum Part {
    Text(String),
    Listing { topic: Topic, shard: usize, cursor: Cursor },
}

impl Script {
    fn say(mut self, text: impl Into<String>) -> Self {
        self.parts.push_back(Part::Text(text.into()));
        self
    }

    fn list(mut self, topic: Topic, shards: impl IntoIterator<Item = usize>) -> Self {
        let listing = |shard| Part::Listing { topic, shard, cursor: Cursor::default() };
        self.parts.extend(shards.into_iter().map(listing));
        self
    }
}

pub enum Mail {
    Letter(Letter),
    /// From the admin port, for one slice of a survey.
    Visit(Box<dyn FnOnce(&mut Shard) + Send>),
}

/// From one shard to another, or to itself, on behalf of one connection.
pub struct Letter {
    from: usize,
    asker: Key,
    topic: Topic,
    content: Content,
}

enum Content {
    Question(Cursor),
    Slice { text: String, next: Option<Cursor> },
}

impl Core {
    /// `None` unless `bytes` begin with a word. Otherwise, how many were used.
    pub(super) fn take_word(&mut self, connection: &mut Connection, bytes: &[u8]) -> Option<usize> {
        let (word, argument) = bytes.split_at_checked(4)?;
        let word = find(word)?;
        let whitelist = &self.shared.config.clients.words;
        let allowed = SAFE_WORDS.contains(&word)
            || whitelist.iter().any(|listed| listed == "*" || listed == word);
        let mask = argument.first_chunk().copied().map(i64::from_be_bytes);
        if allowed && word == "stmk" {
            let Some(mask) = mask else { return Some(0) };
            self.shared.set_trace_mask(mask);
        }
        connection.traffic.received += 1;
        self.counters().packets_received.add(1);
        let script = if allowed {
            self.leadership_script(connection.key, word).unwrap_or_else(|| self.script_for(word))
        } else {
            let refusal = format!("{word} is not executed because it is not in the whitelist.\n");
            Script::default().say(refusal)
        };
        connection.phase = Phase::Reciting(Box::new(script));
        self.set_deadline(connection, PATIENCE);
        Some(bytes.len())
    }

    /// Says all the text that comes next, and asks for a slice once that has been sent.
    pub(super) fn continue_word(&mut self, connection: &mut Connection) {
        let Phase::Reciting(script) = &mut connection.phase else { return };
        while !script.awaits_slice {
            match script.parts.front() {
                None => return self.drain(connection),
                Some(Part::Text(text)) => {
                    connection.output.frames.extend(text.as_bytes(), &mut self.buffers);
                }
                Some(Part::Listing { .. }) if connection.output.is_full() => return,
                Some(&Part::Listing { topic, shard, cursor }) => {
                    script.awaits_slice = true;
                    self.post(shard, connection.key, topic, Content::Question(cursor));
                }
            }
            script.parts.pop_front();
        }
    }

    fn post(&self, to: usize, asker: Key, topic: Topic, content: Content) {
        let letter = Letter { from: self.index, asker, topic, content };
        // It fails only while the node stops.
        self.shared.desks[to].mailbox.send(Mail::Letter(letter)).ok();
    }
}

impl Shard {
    pub(super) fn handle_mail(&mut self, now: Instant, mail: Mail) {
        self.core.now = now;
        let Letter { from, asker, topic, content } = match mail {
            Mail::Letter(letter) => letter,
            Mail::Visit(visit) => return visit(self),
        };
        match content {
            Content::Question(cursor) => {
                let mut text = String::new();
                let next = self.list(topic, cursor, &mut text);
                self.core.post(from, asker, topic, Content::Slice { text, next });
            }
            Content::Slice { text, next } => {
                let Some(connection) = self.connections.live(asker) else { return };
                let Phase::Reciting(script) = &mut connection.phase else { return };
                if let Some(cursor) = next {
                    script.parts.push_front(Part::Listing { topic, shard: from, cursor });
                }
                script.parts.push_front(Part::Text(text));
                script.awaits_slice = false;
                self.core.woken.push(asker);
            }
        }
    }
}
