//! The server's side of SASL. DIGEST-MD5 (RFC 2831) is the only mechanism.
//!
//! ZooKeeper's protocol never names a mechanism, so the first token has to tell them apart:
//! DIGEST-MD5's is empty. Another mechanism is another [`Exchange`] and an arm in [`step`].

use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use crate::limits::SASL_RESPONSE_BYTES_MAX;

/// What ZooKeeper's clients expect of every server.
const SERVICE: Service = Service { realm: "zk-sasl-md5", uri: "zookeeper/zk-sasl-md5" };

struct Service {
    realm: &'static str,
    uri: &'static str,
}

/// An exchange that awaits the client's next token.
pub enum Exchange {
    DigestMd5 { nonce: String },
}

/// Each comes with the token for the client.
pub enum Progress {
    Continue(Exchange, String),
    Authenticated { user: String, token: String },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("the client's SASL mechanism is not DIGEST-MD5")]
    Mechanism,
    #[error("the DIGEST-MD5 response is malformed")]
    Malformed,
    #[error("the DIGEST-MD5 response has a missing or wrong {0}")]
    Directive(&'static str),
    #[error("user {0:?} is not in auth.sasl_users, or has another password")]
    Credentials(String),
}

pub fn step<'a>(
    exchange: Option<Exchange>,
    token: &[u8],
    password_of: impl Fn(&str) -> Option<&'a str>,
    random: impl FnOnce() -> [u8; 16],
) -> Result<Progress, SaslError> {
    match exchange {
        None if token.is_empty() => {
            let (realm, nonce) = (SERVICE.realm, hex::encode(random()));
            let challenge = format!(
                r#"realm="{realm}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#
            );
            Ok(Progress::Continue(Exchange::DigestMd5 { nonce }, challenge))
        }
        None => Err(SaslError::Mechanism),
        Some(Exchange::DigestMd5 { nonce }) => verify(&SERVICE, &nonce, token, password_of),
    }
}

fn verify<'a>(
    service: &Service,
    nonce: &str,
    token: &[u8],
    password_of: impl Fn(&str) -> Option<&'a str>,
) -> Result<Progress, SaslError> {
    let text = str::from_utf8(token).ok().filter(|text| text.len() <= SASL_RESPONSE_BYTES_MAX);
    let directives = text.and_then(parse_directives).ok_or(SaslError::Malformed)?;
    let find = |name: &str| {
        let found = directives.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    };
    let need = |name| find(name).ok_or(SaslError::Directive(name));
    let (user, cnonce, response) = (need("username")?, need("cnonce")?, need("response")?);
    let expected = [
        ("nonce", nonce, true),
        ("nc", "00000001", true),
        ("realm", service.realm, true),
        ("digest-uri", service.uri, true),
        ("qop", "auth", false),
        // Nobody may act as somebody else.
        ("authzid", user, false),
    ];
    for (name, value, required) in expected {
        if find(name).map_or(required, |found| found != value) {
            return Err(SaslError::Directive(name));
        }
    }

    let proof = |user: &[u8], password: &[u8], method: &str| {
        let secret = md5(&[user, service.realm.as_bytes(), password]);
        let mut a1 = vec![&secret[..], nonce.as_bytes(), cnonce.as_bytes()];
        a1.extend(find("authzid").map(str::as_bytes));
        let a1 = hex::encode(md5(&a1));
        let a2 = hex::encode(md5(&[method.as_bytes(), service.uri.as_bytes()]));
        hex::encode(md5(&[&*a1, nonce, "00000001", cnonce, "auth", &a2].map(str::as_bytes)))
    };
    let refused = || SaslError::Credentials(user.to_owned());
    let password = password_of(user).ok_or_else(refused)?;
    for name in spellings(user) {
        for password in spellings(password) {
            let expected = proof(&name, &password, "AUTHENTICATE");
            if expected.as_bytes().ct_eq(response.as_bytes()).into() {
                let token = format!("rspauth={}", proof(&name, &password, ""));
                return Ok(Progress::Authenticated { user: user.to_owned(), token });
            }
        }
    }
    Err(refused())
}

/// The RFC hashes text as Latin-1 where that is possible. Not every client does.
fn spellings(text: &str) -> impl Iterator<Item = Vec<u8>> {
    let latin1: Option<Vec<u8>> = text.chars().map(|letter| u8::try_from(letter).ok()).collect();
    latin1.filter(|_| !text.is_ascii()).into_iter().chain([text.as_bytes().to_vec()])
}

fn md5(fields: &[&[u8]]) -> [u8; 16] {
    Md5::digest(fields.join(&b':')).into()
}

/// Splits `a=b, c="d \" e"` into names and values.
fn parse_directives(mut text: &str) -> Option<Vec<(&str, String)>> {
    let mut directives = Vec::new();
    loop {
        text = text.trim_start_matches(|letter: char| letter == ',' || letter.is_whitespace());
        if text.is_empty() {
            return Some(directives);
        }
        let (name, rest) = text.split_once('=')?;
        let mut value = String::new();
        if let Some(quoted) = rest.trim_start().strip_prefix('"') {
            let mut letters = quoted.chars();
            loop {
                match letters.next()? {
                    '"' => break,
                    '\\' => value.push(letters.next()?),
                    letter => value.push(letter),
                }
            }
            text = letters.as_str();
        } else {
            let (bare, after) = rest.split_once(',').unwrap_or((rest, ""));
            value.push_str(bare.trim());
            text = after;
        }
        directives.push((name.trim_end(), value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The IMAP example of RFC 2831, section 4.
    const RESPONSE: &str = concat!(
        r#"charset=utf-8,username="chris",realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh","#,
        r#"nc=00000001,cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com","#,
        "response=d388dad90d4bbd760a152321f2143af7,qop=auth",
    );

    fn check(response: &str, password: &str) -> Result<(String, String), SaslError> {
        let service = Service { realm: "elwood.innosoft.com", uri: "imap/elwood.innosoft.com" };
        let password_of = |user: &str| (user == "chris").then_some(password);
        match verify(&service, "OA6MG9tEQGm2hh", response.as_bytes(), password_of)? {
            Progress::Authenticated { user, token } => Ok((user, token)),
            Progress::Continue(..) => panic!("DIGEST-MD5 has two steps"),
        }
    }

    #[test]
    fn the_example_of_the_rfc_authenticates() {
        let expected = ("chris".into(), "rspauth=ea40f60335c427b5527b84dbabcdfffd".into());
        assert_eq!(check(RESPONSE, "secret"), Ok(expected));
    }

    #[test]
    fn wrong_responses_are_refused() {
        assert_eq!(check(RESPONSE, "other"), Err(SaslError::Credentials("chris".into())));
        let with = |from, to| check(&RESPONSE.replace(from, to), "secret").unwrap_err();
        assert_eq!(with("chris", "pat"), SaslError::Credentials("pat".into()));
        assert_eq!(with("OA6MG9", "OLD"), SaslError::Directive("nonce"));
        assert_eq!(with("qop=auth", "qop=auth-conf"), SaslError::Directive("qop"));
        assert_eq!(with("qop=auth", r#"authzid="super""#), SaslError::Directive("authzid"));
        assert_eq!(with("qop=auth", r#"qop="auth"#), SaslError::Malformed);
    }
}
