//! Reaches a running node's admin port.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde::Deserialize;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{Method, Request};
use ureq::{Agent, AsSendBody, Body};

use super::Result;
use crate::config::{Address, Secret, read_token};

const TOKEN_VARIABLE: &str = "RINGKEEPER_TOKEN";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For each read and write, so that a long transfer is never cut short.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);

/// With none of these, it is the node that a plain `ringkeeper serve` starts in this folder.
#[derive(Debug, Args)]
#[command(next_help_heading = "Which node to ask")]
pub struct Target {
    /// The node's config, which gives its admin port and its token
    #[arg(long, short, value_name = "FILE", global = true)]
    config: Option<PathBuf>,

    /// The node's admin port [default: from --config, else 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT", global = true)]
    admin: Option<Address>,

    /// Holds the token [default: $RINGKEEPER_TOKEN, else from --config, else data/admin.token]
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
}

impl Target {
    pub fn remote(&self) -> Result<Remote> {
        let config =
            self.config.as_deref().map(super::load_config).transpose()?.unwrap_or_default();
        let token = match (&self.token_file, env::var(TOKEN_VARIABLE)) {
            (Some(file), _) => read_token(file)?,
            (None, Ok(token)) if !token.trim().is_empty() => token.trim().into(),
            (None, _) => read_token(&config.admin_token_file()).map_err(|error| {
                format!("{error} (with --config or --token-file), or set {TOKEN_VARIABLE}")
            })?,
        };
        let agent = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_per_write(Some(SILENCE_TIMEOUT))
            .build()
            .new_agent();
        let address = self.admin.clone().unwrap_or(config.admin_address().address);
        Ok(Remote { address, token, agent })
    }
}

pub struct Remote {
    address: Address,
    token: Secret,
    agent: Agent,
}

#[derive(Deserialize)]
struct Failure {
    error: String,
}

impl Remote {
    /// `body` is `()` for none, or a `File` or `ureq::SendBody` to stream. The answer streams too,
    /// through `Body::into_reader`. Any status but success is an error, in the node's own words.
    pub fn call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, String)],
        body: impl AsSendBody,
    ) -> Result<Body> {
        let address = &self.address;
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{address}{path}?{query}"))
            .header(AUTHORIZATION, format!("Bearer {}", self.token.expose()))
            .body(body)?;
        let response = self.agent.run(request).map_err(|error| {
            format!(
                "no answer from the admin port {address}: {error}; check that the node runs, or \
                 name another with --config or --admin"
            )
        })?;
        let (head, mut body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        Err(match serde_json::from_slice(&body.read_to_vec()?) {
            Ok(Failure { error }) => error.into(),
            Err(_) => {
                format!("{address} answers {}; is it a node's admin port?", head.status).into()
            }
        })
    }
}
