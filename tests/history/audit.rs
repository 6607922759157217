//! What comes before and after the clients: making the parent nodes, and reading the final tree.

use std::time::Duration;

use futures_util::future::join_all;
use ringkeeper::runtime::{now, sleep, timeout};

use super::link::{Link, Ticket};
use super::protocol::{BADGES_PATH, Frame, JOURNAL_PATH, KEYS_PATH, Message};
use super::types::{KEYS, Ledger, Request, Stat, Zxid};
use super::{Plan, Rule, Violation};

const RETRY_DELAY: Duration = Duration::from_millis(200);

/// A session that is not recorded.
struct Visit {
    link: Link,
    timeout: Duration,
    /// Of the latest reply.
    zxid: Zxid,
}

impl Visit {
    /// Tries node after node until `errand` gives a result.
    async fn until<T>(plan: &Plan, errand: impl AsyncFn(&mut Self) -> Option<T>) -> T {
        let fresh = Ticket::fresh(plan.session_timeout);
        for address in plan.addresses.iter().cycle() {
            if let Ok(Some((link, _))) =
                timeout(fresh.timeout, Link::open(address, &fresh, 0)).await
            {
                let mut visit = Self { link, timeout: fresh.timeout, zxid: 0 };
                let result = errand(&mut visit).await;
                visit.ask([Message::of(&Request::Close, 0)]).await;
                if let Some(result) = result {
                    return result;
                }
            }
            sleep(RETRY_DELAY).await;
        }
        panic!("the plan names no node")
    }

    /// The bodies of the replies, which are empty for errors.
    async fn ask(&mut self, messages: impl IntoIterator<Item = Message>) -> Option<Vec<Frame>> {
        let count = messages.into_iter().map(|message| self.link.queue(1, message)).count();
        let mut bodies = Vec::new();
        for _ in 0..count {
            let mut frame = timeout(self.timeout, self.link.receive()).await.ok()??;
            (_, self.zxid, _) = frame.header()?;
            bodies.push(frame);
        }
        Some(bodies)
    }

    /// A parent that was lost has no children, which the checker will find wrong.
    async fn children(&mut self, parent: &str) -> Option<Vec<(String, Stat)>> {
        let names = self.ask([Message::list(parent, false)]).await?[0].names().unwrap_or_default();
        let exists = |name| Message::exists(&format!("{parent}/{name}"), false);
        let stats = self.ask(names.iter().map(exists)).await?;
        names.into_iter().zip(stats).map(|(name, mut body)| Some((name, body.stat()?))).collect()
    }

    /// `None` unless all badges are gone and nothing changes meanwhile.
    async fn read_ledger(&mut self) -> Option<Ledger> {
        self.ask([Message::of(&Request::Sync, 0)]).await?;
        let began_at = self.zxid;
        let ending = |(name, stat): (String, Stat)| {
            (stat.children == 0).then_some((name.parse().ok()?, stat.pzxid))
        };
        let badges = self.children(BADGES_PATH).await?;
        let endings = badges.into_iter().map(ending).collect::<Option<_>>()?;

        let entry = |(name, stat): (String, Stat)| {
            Some((stat.czxid, name.split_once('-')?.0.parse().ok()?))
        };
        let entries = self.children(JOURNAL_PATH).await?;
        let mut journal: Vec<_> = entries.into_iter().map(entry).collect::<Option<_>>()?;
        journal.sort_unstable();

        let get = |key| Message::of(&Request::Get { key, watch: false }, 0);
        let mut bodies = self.ask((0..KEYS).map(get)).await?;
        let keys = std::array::from_fn(|key| bodies[key].node());
        (self.zxid == began_at).then_some(Ledger { journal, endings, keys })
    }
}

pub async fn prepare(plan: &Plan) {
    let parents = [KEYS_PATH, JOURNAL_PATH, BADGES_PATH];
    Visit::until(plan, async |visit| visit.ask(parents.map(Message::create)).await).await;
}

pub async fn read_ledger(plan: &Plan) -> Ledger {
    Visit::until(plan, Visit::read_ledger).await
}

/// Waits until all these nodes serve, with one zxid and one digest. They must allow `hash`.
pub async fn await_agreement(addresses: &[String], patience: Duration) -> Result<(), Violation> {
    let digest = async |address: &String| {
        let status = Link::ask_word(address, "srvr").await?;
        let digest = Link::ask_word(address, "hash").await?;
        (status.contains("Mode: ") && digest.contains(": ")).then_some(digest)
    };
    let deadline = now() + patience;
    loop {
        let asked = addresses.iter().map(async |at| timeout(patience, digest(at)).await.ok()?);
        let digests = join_all(asked).await;
        if digests.iter().all(|digest| digest.is_some() && *digest == digests[0]) {
            return Ok(());
        }
        if now() >= deadline {
            let rule = if digests.contains(&None) { Rule::Recovery } else { Rule::Agreement };
            let detail = format!("after {patience:?} the serving nodes' digests are {digests:?}");
            return Err(Violation { rule, detail });
        }
        sleep(RETRY_DELAY).await;
    }
}
