//! From a file to a valid [`Config`].

use std::fs::File;
use std::io::{self, Read};
use std::path::{self, Path};
use std::str::FromStr;

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

use super::{Config, Error, keys};

const CONFIG_BYTES_MAX: usize = 1 << 20;

impl Config {
    /// Reads and validates a file. Relative paths in it start at the file's own folder.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause| Error::Read {
            what: "config file",
            path: path.to_owned(),
            cause,
            cure: "name a readable TOML file, saved as UTF-8".to_owned(),
        };
        let bytes = read_at_most(path, CONFIG_BYTES_MAX).map_err(unreadable)?;
        let text = io::read_to_string(bytes.as_slice()).map_err(unreadable)?;
        if text.trim().is_empty() {
            tracing::warn!(
                "{} is empty, so this is a lone node with every default",
                path.display()
            );
        }
        let mut config: Self = text
            .parse()
            .map_err(|cause| Error::InFile { path: path.to_owned(), cause: Box::new(cause) })?;
        let file = path::absolute(path).map_err(unreadable)?;
        config.anchor_paths(file.parent().expect("a file is in a folder"));
        Ok(config)
    }

    fn anchor_paths(&mut self, folder: &Path) {
        let mut paths = vec![&mut self.data_dir];
        paths.extend(&mut self.log_dir);
        paths.extend(&mut self.cluster.secret_file);
        paths.extend(&mut self.auth.super_login_file);
        paths.extend(&mut self.admin.token_file);
        paths.extend(&mut self.admin.operator_token_file);
        paths.extend(&mut self.admin.viewer_token_file);
        if let Some(tls) = &mut self.cluster.tls {
            paths.extend([&mut tls.certificate, &mut tls.key, &mut tls.ca]);
        }
        if let Some(tls) = &mut self.tls {
            paths.extend([&mut tls.certificate, &mut tls.key]);
            paths.extend(&mut tls.ca);
        }
        for path in paths {
            *path = folder.join(&*path);
        }
    }
}

/// Parses and validates TOML, and leaves its paths as written.
impl FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let at = |offset, message| Error::AtLine { line: lines_before(text, offset) + 1, message };
        let document = DeTable::parse(text).map_err(|error| {
            let (offset, message) = locate(error);
            at(offset, format!("not valid TOML: {message}{}", lookalike_hint(text, offset)))
        })?;
        if let Some(key) = keys::first_wrong(document.get_ref()) {
            return Err(at(key.offset, key.message));
        }
        let config = Self::deserialize(Deserializer::from(document));
        let config = config.map_err(locate).map_err(|(offset, message)| at(offset, message))?;
        config.validate()?;
        Ok(config)
    }
}

/// The error's offset in the file, and its message on one line.
fn locate(mut error: toml::de::Error) -> (usize, String) {
    // Without its input the error names the key, and cannot quote a line with a password.
    error.set_input(None);
    (error.span().map_or(0, |span| span.start), error.to_string().trim_end().replace('\n', " "))
}

/// Text pasted from a web page may hold characters that only look like spaces and quotes.
fn lookalike_hint(text: &str, offset: usize) -> String {
    let is_lookalike = |c: &char| (c.is_whitespace() && !c.is_ascii()) || "‘’“”".contains(*c);
    let line = text.lines().nth(lines_before(text, offset)).unwrap_or_default();
    line.chars().find(is_lookalike).map_or_else(String::new, |c| {
        format!("; retype the line, whose U+{:04X} is not a plain space or quote", u32::from(c))
    })
}

fn lines_before(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// The limit keeps a wrong path, such as a device or a log segment, from filling the memory.
pub(crate) fn read_at_most(path: &Path, bytes_max: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(bytes_max as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > bytes_max {
        return Err(io::Error::other(format!("it is longer than {bytes_max} bytes")));
    }
    Ok(bytes)
}
