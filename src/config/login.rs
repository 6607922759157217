//! The super user's login, for deployments that generate a password and cannot hash it.

use super::{Config, Error, read_token, require};
use crate::state::digest_id;

impl Config {
    /// Sets `auth.super_digest` from `auth.super_login_file`, if that is named.
    pub fn read_super_login(&mut self) -> Result<(), Error> {
        let Some(path) = &self.auth.super_login_file else { return Ok(()) };
        require!(
            self.auth.super_digest.is_none(),
            "auth.super_digest and auth.super_login_file both name the super user; remove one"
        );
        let login = read_token(path)?;
        require!(
            login.expose().split_once(':').is_some_and(|(_, password)| !password.is_empty()),
            "{} holds no login; write USER:PASSWORD into it",
            path.display()
        );
        self.auth.super_digest = Some(digest_id(login.expose().as_bytes()).as_str().into());
        Ok(())
    }
}
