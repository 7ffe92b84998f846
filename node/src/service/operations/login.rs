//! The flags for logging in to another news server.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use compeer_peering::nntp::{Credentials, read_certificates};
use serde::{Deserialize, Serialize};

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub(super) struct LoginFlags {
    /// Log in as this user
    #[arg(long, value_name = "NAME", requires = "password_file")]
    user: Option<String>,
    /// A file whose first line is the password
    #[arg(long, value_name = "FILE", requires = "user", value_parser = existing_file)]
    password_file: Option<PathBuf>,
    /// Whether to use STARTTLS [default: with a login off loopback, or a certificate]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    starttls: Option<bool>,
    /// Trust this certificate, the server's own or its issuer's, in place of the system's
    #[arg(long, value_name = "FILE", value_parser = certificate_file)]
    certificate: Option<PathBuf>,
}

/// Gives the file's absolute path, because the node that reads it may run in another working directory.
fn existing_file(text: &str) -> Result<PathBuf> {
    let path = std::path::absolute(text)?;
    let metadata = path.metadata().ok().context("there is no such file")?;
    ensure!(metadata.is_file(), "it is not a regular file");
    Ok(path)
}

fn certificate_file(text: &str) -> Result<PathBuf> {
    let path = existing_file(text)?;
    read_certificates(&path)?;
    Ok(path)
}

impl LoginFlags {
    /// Gives `old` with each flag that was given in place of its earlier value.
    pub(super) fn applied_to(self, old: Credentials) -> Credentials {
        Credentials {
            user: self.user.or(old.user),
            password_file: self.password_file.or(old.password_file),
            starttls: self.starttls.or(old.starttls),
            certificate: self.certificate.or(old.certificate),
        }
    }
}
