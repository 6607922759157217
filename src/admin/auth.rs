//! Bearer tokens. Each level may do all that the levels below it may.

use std::io::{self, Write};
use std::path::Path;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use super::{App, Failure};
use crate::config::{self, Config, Secret, read_token};
use crate::runtime::create_directory_blocking;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Viewer,
    Operator,
    Admin,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Admin => "admin",
        }
    }
}

/// Kept as digests, so that the time of a comparison does not tell even a token's length.
pub struct Tokens(Vec<(Level, [u8; 32])>);

impl Tokens {
    /// Reads the files that the config names, and makes the admin token unless it names one.
    pub fn load(config: &Config) -> Result<Self, config::Error> {
        let files = &config.admin;
        let mut tokens = Vec::new();
        for (level, file) in [
            (Level::Viewer, &files.viewer_token_file),
            (Level::Operator, &files.operator_token_file),
            (Level::Admin, &files.token_file),
        ] {
            if let Some(file) = file {
                tokens.push((level, read_token(file)?));
            }
        }
        if files.token_file.is_none() {
            tokens.extend(own_token(config)?.map(|token| (Level::Admin, token)));
        }
        Ok(Self(tokens.iter().map(|(level, token)| (*level, digest(token.expose()))).collect()))
    }

    /// Returns the level of the request's token, if that is at least `needed`.
    pub fn require(&self, needed: Level, headers: &HeaderMap) -> Result<Level, Failure> {
        let unauthorized = |message| Failure::new(StatusCode::UNAUTHORIZED, message);
        let shown = bearer(headers).map(digest).ok_or_else(|| {
            unauthorized("this needs a token; send the header `Authorization: Bearer TOKEN`")
        })?;
        let matching = self.0.iter().filter(|(_, known)| known.ct_eq(&shown).into());
        let level = matching.map(|(level, _)| *level).max().ok_or_else(|| {
            unauthorized("this node does not know that token; use one from its own token files")
        })?;
        if level < needed {
            let (needed, level) = (needed.name(), level.name());
            let message = format!("this needs the {needed} token, and that is the {level} token");
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
        Ok(level)
    }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then(|| token.trim())
}

/// `None` if the data directory takes no file. Storage then finds the same, and knows what to do.
fn own_token(config: &Config) -> Result<Option<Secret>, config::Error> {
    let file = config.admin_token_file();
    if !file.exists() {
        if let Err(cause) = generate(&config.data_dir, &file) {
            tracing::warn!("going on without an admin token, since {file:?} fails: {cause}");
            return Ok(None);
        }
        tracing::info!("the admin port's token is in {file:?}");
    }
    read_token(&file).map(Some)
}

/// The file appears whole or not at all, and only its owner can read it.
fn generate(folder: &Path, file: &Path) -> io::Result<()> {
    create_directory_blocking(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    Ok(())
}

macro_rules! extractors {
    ($($(#[$doc:meta])* $level:ident,)*) => {$(
        $(#[$doc])*
        pub struct $level;

        impl FromRequestParts<App> for $level {
            type Rejection = Failure;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Failure> {
                app.tokens.require(Level::$level, &parts.headers).map(|_| Self)
            }
        }
    )*};
}

extractors! {
    /// The caller may read the topology and the status page.
    Viewer,
    /// The caller may also move the leader and take snapshots.
    Operator,
    /// The caller may do anything.
    Admin,
}
