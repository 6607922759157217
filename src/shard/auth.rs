//! How a connection gets its identities.

use std::fmt::Display;

use subtle::ConstantTimeEq;

use super::connection::Connection;
use super::context::Core;
use super::sasl::{self, Progress};
use crate::config::Secret;
use crate::runtime;
use crate::state::{Identities, TooManyIdentities, digest_id};
use crate::wire::{ErrorCode, Put, RequestHeader};

/// Appends the body of the reply to whoAmI.
pub fn who_am_i(identities: &Identities, out: &mut Vec<u8>) -> ErrorCode {
    out.put_len(identities.users().count());
    for (scheme, user) in identities.users() {
        out.put_str(scheme);
        out.put_str(user);
    }
    ErrorCode::Ok
}

/// Records that the connection has proved a name.
fn admit(connection: &mut Connection, is_super: bool) {
    connection.authenticated = true;
    if is_super {
        connection.identities.add_super();
    }
}

impl Core {
    /// Those that come with the socket: its address, and the subject of its certificate.
    pub(super) fn add_transport_identities(&mut self, connection: &mut Connection) {
        connection.identities.add_ip(connection.peer.ip());
        let Some(subject) = connection.layers.as_ref().and_then(|layers| layers.subject()) else {
            return;
        };
        match connection.identities.add_x509(&subject) {
            Ok(()) => admit(connection, self.shared.config.auth.super_x509 == Some(subject)),
            Err(error) => self.complain(connection, error),
        }
    }

    pub(super) fn add_auth(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        scheme: &str,
        credentials: &[u8],
    ) {
        let held_already = connection.identities.users().any(|(held, _)| held == scheme);
        let result = match scheme {
            "digest" => self.add_digest(connection, credentials).map_err(|error| error.to_string()),
            "ip" | "x509" if held_already => Ok(()),
            _ => Err(format!(
                "an auth packet cannot prove the scheme \"{:.64}\"",
                scheme.escape_debug().to_string()
            )),
        };
        match result {
            Ok(()) => self.reply(connection, header, self.now, 0, ErrorCode::Ok, &[]),
            Err(cause) => self.fail(connection, header, ErrorCode::AuthFailed, cause),
        }
    }

    /// Any password gives some identity, so only the super user's proves anything.
    fn add_digest(
        &self,
        connection: &mut Connection,
        credentials: &[u8],
    ) -> Result<(), TooManyIdentities> {
        let id = digest_id(credentials);
        let super_id = self.shared.config.auth.super_digest.as_ref().map(Secret::expose);
        if super_id.is_some_and(|super_id| super_id.as_bytes().ct_eq(id.as_bytes()).into()) {
            admit(connection, true);
        }
        connection.identities.add_digest(&id)
    }

    pub(super) fn continue_sasl(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        token: &[u8],
    ) {
        let auth = &self.shared.config.auth;
        let exchange = connection.sasl.take().map(|exchange| *exchange);
        let password_of = |user: &str| auth.sasl_users.get(user).map(Secret::expose);
        let refusal =
            if auth.required { ErrorCode::SessionClosedRequireAuth } else { ErrorCode::AuthFailed };
        let token = match sasl::step(exchange, token, password_of, runtime::random) {
            Ok(Progress::Continue(exchange, token)) => {
                connection.sasl = Some(Box::new(exchange));
                token
            }
            Ok(Progress::Authenticated { user, token }) => {
                if let Err(error) = connection.identities.add_sasl(&user) {
                    return self.fail(connection, header, refusal, error);
                }
                admit(connection, auth.super_sasl == Some(user));
                token
            }
            Err(error) => return self.fail(connection, header, refusal, error),
        };
        let mut body = Vec::new();
        body.put_str(&token);
        self.reply(connection, header, self.now, 0, ErrorCode::Ok, &body);
    }

    fn fail(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        error: ErrorCode,
        cause: impl Display,
    ) {
        self.counters().auth_failures.add(1);
        self.complain(connection, format_args!("authentication failed: {cause}"));
        self.say_last(connection, header, 0, error);
    }
}
