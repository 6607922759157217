//! Who is in the ensemble, which member this is, and where it listens.

use std::path::Path;

use super::address;
use super::settings::{self, Settings, parse_number};
use crate::config::{Address, Config, Error, Member, require};

const ALL_IPV4: &str = "0.0.0.0";
const ALL_IPV6: &str = "::";

struct Server {
    member: Member,
    secure_client: Option<Address>,
}

/// Returns the host that stands for all of this machine's addresses.
pub(super) fn translate(
    settings: &mut Settings,
    data_dir: &Path,
    config: &mut Config,
) -> Result<&'static str, Error> {
    if let Some(dynamic) = settings.path("dynamicConfigFile")? {
        require!(
            settings.servers().is_empty(),
            "there are server lines beside dynamicConfigFile; keep them in one of the two files"
        );
        settings.extend(settings::read_properties(&dynamic)?);
    }
    let lines = settings.servers();
    let servers = lines.iter().map(|(key, value)| parse_server(key, value));
    let mut servers = servers.collect::<Result<Vec<_>, _>>()?;
    servers.sort_by_key(|server| server.member.id);
    let may_stand_alone = settings.switch("standaloneEnabled")? != Some(false);
    let is_alone = servers.is_empty() || (servers.len() == 1 && may_stand_alone);

    let myid = data_dir.join("myid");
    config.id = match servers.first() {
        _ if myid.exists() || !is_alone => read_id(&myid)?,
        only => only.map_or(config.id, |server| server.member.id),
    };
    let own = servers.iter().find(|server| server.member.id == config.id);
    require!(
        own.is_some() || is_alone,
        "{} says {1}, but there is no server.{1} line; correct one of the two",
        myid.display(),
        config.id
    );
    let is_ipv6 = own.is_some_and(|own| own.member.peer.host().contains(':'));
    let everywhere = if is_ipv6 { ALL_IPV6 } else { ALL_IPV4 };

    let (plain, secure) =
        own.map_or((None, None), |own| (own.member.client.clone(), own.secure_client.clone()));
    config.listen.client = client_address(settings, "clientPort", plain, everywhere)?;
    config.listen.secure_client = client_address(settings, "secureClientPort", secure, everywhere)?;
    require!(
        config.listen.client.is_some(),
        "clientPort is not set, and Ringkeeper always has a port without TLS; add clientPort=2181, \
         with clientPortAddress=127.0.0.1 to keep it on this machine"
    );

    if !is_alone {
        config.members = servers.into_iter().map(|server| server.member).collect();
        let own = config.members.iter_mut().find(|member| member.id == config.id);
        let own = &mut own.expect("it was found above").peer;
        if settings.is_on("quorumListenOnAllIPs")? || own.is_wildcard() {
            config.listen.peer = Some(address(everywhere, own.port())?);
        }
        // Containers write their own line this way, and know each other by their host names.
        if own.is_wildcard() {
            *own = address(&rustix::system::uname().nodename().to_string_lossy(), own.port())?;
        }
    }
    Ok(everywhere)
}

fn read_id(myid: &Path) -> Result<u32, Error> {
    let cure = "put there the N of this machine's server.N line";
    let bytes = settings::read_file("server id", myid, cure)?;
    let text = String::from_utf8_lossy(&bytes);
    let line = text.trim_start_matches('\u{feff}').trim().lines().next().unwrap_or_default().trim();
    line.parse().map_err(|_| {
        let (myid, start) = (myid.display(), String::from_iter(line.chars().take(20)));
        Error::Invalid(format!(
            "{myid} holds {start:?}, which is not a server id; {cure}, in ASCII"
        ))
    })
}

/// The server's own line wins over the key, but may not contradict it.
fn client_address(
    settings: &mut Settings,
    key: &str,
    in_line: Option<Address>,
    everywhere: &str,
) -> Result<Option<Address>, Error> {
    let host = settings.text(&format!("{key}Address"))?;
    let Some(port) = settings.number(key)? else {
        require!(host.is_none(), "{key}Address is set and {key} is not; set both or neither");
        return Ok(in_line);
    };
    let in_key = address(host.as_deref().unwrap_or(everywhere), port)?;
    let Some(in_line) = in_line else { return Ok(Some(in_key)) };
    require!(
        in_line.port() == port && (in_key.is_wildcard() || !in_line.is_wildcard()),
        "{key} means {in_key}, but this server's own line has {in_line}; remove one of the two"
    );
    Ok(Some(if in_line.is_wildcard() || in_key.is_wildcard() { in_line } else { in_key }))
}

/// `HOST:PORT:PORT[:ROLE][|...][;[HOST:]PORT][;[HOST:]PORT]`. We need no election port.
fn parse_server(key: &str, value: &str) -> Result<Server, Error> {
    let malformed = || {
        Error::Invalid(format!(
            "{key} is {value:?}; write HOST:PORT:PORT, then :observer for an observer, then \
             ;[HOST:]PORT if it names its client port"
        ))
    };
    let id = parse_number(&format!("the id in {key:?}"), &key["server.".len()..])?;
    let mut parts = value.split(';').map(str::trim);
    let (mut peers, mut watcher) = (Vec::new(), false);
    for route in parts.next().unwrap_or_default().split('|') {
        let (host, rest) = split_host(route.trim()).ok_or_else(malformed)?;
        let mut fields: Vec<&str> = rest.split(':').map(str::trim).collect();
        let is_role = |field: &str, role| field.eq_ignore_ascii_case(role);
        let role = fields.pop_if(|last| is_role(last, "observer") || is_role(last, "participant"));
        watcher |= role.is_some_and(|role| is_role(role, "observer"));
        let ports: Option<Vec<u16>> = fields.iter().map(|port| port.parse().ok()).collect();
        let Some(&[port] | &[port, _]) = ports.as_deref() else { return Err(malformed()) };
        peers.push(address(host, port)?);
    }
    let mut client = || {
        let parse = |part| {
            let (host, port) = split_host(part).unwrap_or((ALL_IPV4, part));
            address(host, port.parse().map_err(|_| malformed())?)
        };
        parts.next().filter(|part| !part.is_empty()).map(parse).transpose()
    };
    let member = Member { client: client()?, watcher, ..Member::voter(id, peers.swap_remove(0)) };
    Ok(Server { member, secure_client: client()? })
}

fn split_host(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('[').map_or_else(|| text.split_once(':'), |ipv6| ipv6.split_once("]:"))
}
