//! The SASL users in a JAAS login file:
//!
//! ```text
//! Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_ann="secret"; };
//! ```

use std::collections::BTreeMap;

use crate::config::Secret;

/// The JVM flag that names the file.
pub(super) const FILE_KEY: &str = "java.security.auth.login.config";

#[derive(Debug, PartialEq)]
enum Token {
    Text(String),
    Mark(char),
}

/// Passwords by user name. An error, which never quotes the file, gives the cause and the cure.
pub(super) fn users(text: &str, section: &str) -> Result<BTreeMap<String, Secret>, String> {
    let tokens = tokenize(text)?;
    let opening = [Token::Text(section.to_owned()), Token::Mark('{')];
    let Some(start) = tokens.windows(2).position(|pair| *pair == opening) else {
        return Err(format!("it has no section {section:?}; add one, or set sasl.serverconfig"));
    };
    let malformed =
        || format!("in {section:?}, write each entry as MODULE required KEY=\"VALUE\";");
    let body = &tokens[start + opening.len()..];
    let body = &body[..body.iter().position(|it| *it == Token::Mark('}')).ok_or_else(malformed)?];

    let mut users = BTreeMap::new();
    for entry in body.split(|token| *token == Token::Mark(';')).filter(|entry| !entry.is_empty()) {
        let [Token::Text(module), Token::Text(_flag), options @ ..] = entry else {
            return Err(malformed());
        };
        if module.contains("Krb5") {
            return Err(format!("it uses Kerberos; {}", super::security::NO_KERBEROS));
        }
        for option in options.chunks(3) {
            let [Token::Text(key), Token::Mark('='), Token::Text(value)] = option else {
                return Err(malformed());
            };
            let Some(user) = key.strip_prefix("user_") else { continue };
            if value.contains("${") {
                return Err(format!("the password of {user:?} is a JVM property; write it out"));
            }
            users.insert(user.to_owned(), value.as_str().into());
        }
    }
    Ok(users)
}

fn tokenize(text: &str) -> Result<Vec<Token>, String> {
    const MARKS: [char; 4] = ['{', '}', ';', '='];
    let (mut rest, mut tokens) = (text.trim_start_matches('\u{feff}').trim_start(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '/' if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
            '/' if rest.starts_with("/*") => rest.find("*/").map_or(rest.len(), |at| at + 2),
            '"' | '\'' => {
                let (text, len) = unquote(rest, first).ok_or("a quote is not closed; close it")?;
                tokens.push(Token::Text(text));
                len
            }
            _ if MARKS.contains(&first) => {
                tokens.push(Token::Mark(first));
                1
            }
            _ => {
                let end = rest.find(|c: char| c.is_whitespace() || MARKS.contains(&c));
                tokens.push(Token::Text(rest[..end.unwrap_or(rest.len())].to_owned()));
                end.unwrap_or(rest.len())
            }
        };
        rest = rest[len..].trim_start();
    }
    Ok(tokens)
}

/// The string at the start of `text`, and its length with the quotes.
fn unquote(text: &str, quote: char) -> Option<(String, usize)> {
    let (mut characters, mut string) = (text.char_indices().skip(1), String::new());
    loop {
        string.push(match characters.next()? {
            (at, end) if end == quote => return Some((string, at + 1)),
            (_, '\\') => match characters.next()?.1 {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            (_, other) => other,
        });
    }
}
