//! Members as a `reconfig` request spells them, in ZooKeeper's way or in ClickHouse Keeper's.

use crate::config::Address;
use crate::topology::{Reconfig, Refusal, Traits};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Server {
    pub id: u32,
    pub peer: String,
    pub watcher: bool,
    pub traits: Traits,
}

/// What a request asks of a cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    /// New members, and present ones as they are to be.
    pub joining: Vec<Server>,
    pub leaving: Vec<u32>,
}

impl Plan {
    pub fn parse(request: &Reconfig, present: impl Iterator<Item = u32>) -> Result<Self, Refusal> {
        let (listed, mut leaving) = if request.members.is_empty() {
            let id = |item: &str| item.parse().map_err(|_| invalid(item, "an id"));
            (&request.joining, items(&request.leaving).map(id).collect::<Result<_, _>>()?)
        } else {
            (&request.members, Vec::from_iter(present))
        };
        // A list that was copied from /zookeeper/config ends with its version.
        let servers = items(listed).filter(|item| !item.starts_with("version="));
        let mut joining: Vec<Server> = Vec::new();
        for item in servers {
            let server = server(item).ok_or_else(|| invalid(item, "server.ID=HOST:PORT:PORT"))?;
            joining.retain(|earlier| earlier.id != server.id);
            leaving.retain(|id| *id != server.id);
            joining.push(server);
        }
        Ok(Self { joining, leaving })
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

fn invalid(item: &str, expected: &str) -> Refusal {
    Refusal::Invalid(format!("expected {expected}, not {item:?}"))
}

fn server(item: &str) -> Option<Server> {
    let (key, value) = item.split_once('=')?;
    let id = key.trim_end().strip_prefix("server.")?.parse().ok()?;
    let mut parts = value.split(';').map(str::trim);
    let (addresses, rest) = (parts.next()?, Vec::from_iter(parts));
    match addresses.parse::<Address>() {
        Ok(peer) => keeper(id, peer, &rest),
        Err(_) => zookeeper(id, addresses, &rest),
    }
}

/// `HOST:PORT[;participant|learner[;PRIORITY]]`
fn keeper(id: u32, peer: Address, rest: &[&str]) -> Option<Server> {
    let watcher = match rest {
        [] | ["participant"] | ["participant", _] => false,
        ["learner"] | ["learner", _] => true,
        _ => return None,
    };
    let priority = rest.get(1).map(|priority| priority.parse()).transpose().ok()?;
    Some(Server {
        id,
        peer: peer.to_string(),
        watcher,
        traits: Traits { priority, ..Traits::default() },
    })
}

/// `HOST:PORT:PORT[|more][:participant|observer][;[HOST:]CLIENT_PORT[;[HOST:]SECURE_PORT]]`
fn zookeeper(id: u32, addresses: &str, rest: &[&str]) -> Option<Server> {
    let (mut peer, mut watcher) = (None, false);
    for address in addresses.to_ascii_lowercase().split('|') {
        watcher |= address.ends_with(":observer");
        let ports = address.trim_end_matches(":observer").trim_end_matches(":participant");
        let (quorum, election_port) = ports.rsplit_once(':')?;
        election_port.parse::<u16>().ok()?;
        peer.get_or_insert(quorum.parse::<Address>().ok()?.to_string());
    }
    let client = match rest {
        [] | [""] | ["", _] => None,
        [client] | [client, _] => Some(client_address(client)?.to_string()),
        _ => return None,
    };
    Some(Server { id, peer: peer?, watcher, traits: Traits { client, ..Traits::default() } })
}

fn client_address(text: &str) -> Option<Address> {
    text.parse().or_else(|_| format!("0.0.0.0:{text}").parse()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(item: &str) -> Option<String> {
        let Server { id, peer, watcher, traits } = server(item)?;
        Some(format!("{id} {peer} {watcher} {:?} {:?}", traits.client, traits.priority))
    }

    #[test]
    fn both_spellings_of_a_member() {
        for (item, expected) in [
            ("server.4=h:2888:3888", "4 h:2888 false None None"),
            ("server.4 = h:2888:3888;2181", "4 h:2888 false Some(\"0.0.0.0:2181\") None"),
            ("server.4=h:1:0:OBSERVER;c:2;c:3", "4 h:1 true Some(\"c:2\") None"),
            ("server.4=[::1]:1:2|b:3:4:participant;;5", "4 [::1]:1 false None None"),
            ("server.4=h:9234", "4 h:9234 false None None"),
            ("server.4=h:9234;learner", "4 h:9234 true None None"),
            ("server.4=[::1]:9234;participant;7", "4 [::1]:9234 false None Some(7)"),
        ] {
            assert_eq!(describe(item).as_deref(), Some(expected));
        }
        for item in [
            "some thing",
            "group.1=1:2:3",
            "server.-1=h:1:2",
            "server.4=h",
            "server.4=h:1:2:leader",
            "server.4=h:1:2;port",
            "server.4=h:1;observer",
            "server.4=h:1;learner;high",
        ] {
            assert_eq!(describe(item), None, "{item}");
        }
    }

    #[test]
    fn a_full_list_sends_away_whom_it_leaves_out_and_joining_outranks_leaving() {
        let ids = |request: Reconfig| {
            let plan = Plan::parse(&request, [1, 2, 3].into_iter()).unwrap();
            (Vec::from_iter(plan.joining.iter().map(|server| server.id)), plan.leaving)
        };
        let servers = || "server.1=a:1:0\nserver.4=d:1:0,version=2a".to_owned();
        let (members, joining, leaving) = (servers(), servers(), "1, 2".to_owned());
        assert_eq!(ids(Reconfig { members, ..Reconfig::default() }), (vec![1, 4], vec![2, 3]));
        assert_eq!(
            ids(Reconfig { joining, leaving, ..Reconfig::default() }),
            (vec![1, 4], vec![2])
        );
    }
}
