//! TLS, logins and compression, and the orders in which they may come (RFC 4642, 4643 and 8054).

use data_encoding::BASE64;

use super::reply::{Output, Result};
use crate::service::{
    config::accounts::Accounts,
    listener::{MAX_LOGIN_FAILURES, login::Login},
};

#[derive(Default)]
pub(super) struct Security {
    is_local: bool,
    is_tls: bool,
    is_compressed: bool,
    /// The accounts that may log in without TLS from anywhere.
    plain_logins: Vec<String>,
    /// From `AUTHINFO USER`.
    claimed: Option<String>,
    failures: u8,
    /// The name, and the hash that its password matched.
    pub(super) login: Option<(String, String)>,
}

impl Security {
    pub(super) fn new(is_local: bool, is_tls: bool) -> Self {
        Self { is_local, is_tls, ..Self::default() }
    }

    /// Call this at the start, and when the accounts have changed.
    pub(super) fn follow_accounts(&mut self, accounts: &Accounts) {
        let exempt = accounts.users.iter().filter(|(_, account)| account.plain_login);
        self.plain_logins = exempt.map(|(name, _)| name.clone()).collect();
    }

    /// Compression could betray a password by its length, so it closes the way to logging in.
    pub(super) fn may_log_in(&self) -> bool {
        self.login.is_none() && !self.is_compressed
    }

    pub(super) fn write_capabilities(&self, out: &mut Vec<u8>) {
        if self.may_log_in() && !self.is_tls {
            out.line("STARTTLS");
        }
        let is_private = self.is_tls || self.is_local;
        if self.may_log_in() {
            out.line(if is_private { "AUTHINFO USER SASL" } else { "AUTHINFO" });
        }
        // It stays after a login, so that a client can see that nobody took a mechanism off the list.
        if is_private && (self.may_log_in() || self.login.is_some()) {
            out.line("SASL PLAIN");
        }
        if !self.is_compressed {
            out.line("COMPRESS DEFLATE");
        }
    }

    pub(super) fn start_tls(&mut self) -> Result {
        if self.is_tls || !self.may_log_in() {
            return Err("502 TLS cannot be started now".into());
        }
        (self.is_tls, self.claimed) = (true, None);
        Ok(())
    }

    pub(super) fn compress(&mut self, algorithm: &str) -> Result {
        if self.is_compressed {
            Err("502 Compression is already on".into())
        } else if !algorithm.eq_ignore_ascii_case("DEFLATE") {
            Err("503 Only DEFLATE is supported".into())
        } else {
            self.is_compressed = true;
            Ok(())
        }
    }

    /// `name` is the account, if the client has named it ahead of its password.
    fn check_login_allowed(&self, name: Option<&str>) -> Result {
        let is_exempt = self.plain_logins.iter().any(|plain| Some(plain.as_str()) == name);
        if !self.may_log_in() {
            Err("502 A login is not possible now".into())
        } else if !self.is_tls && !self.is_local && !is_exempt {
            Err("483 A login needs TLS: use STARTTLS".into())
        } else {
            Ok(())
        }
    }

    pub(super) fn user(&mut self, name: &str) -> Result {
        // The next password must not count for a name that was given before this one.
        self.claimed = None;
        self.check_login_allowed(Some(name))?;
        self.claimed = Some(name.into());
        Ok(())
    }

    pub(super) fn password(&mut self, password: &[u8]) -> Result<Login> {
        self.check_login_allowed(self.claimed.as_deref())?;
        Ok(Login { name: self.claimed.take().ok_or("482 AUTHINFO USER must come first")?, password: password.into() })
    }

    pub(super) fn start_sasl(&self, mechanism: &str) -> Result {
        self.check_login_allowed(None)?;
        if mechanism.eq_ignore_ascii_case("PLAIN") { Ok(()) } else { Err("503 Only PLAIN is supported".into()) }
    }

    /// Gives whether the client may try again.
    pub(super) fn note_failure(&mut self) -> bool {
        self.failures += 1;
        self.failures < MAX_LOGIN_FAILURES
    }
}

/// From a SASL PLAIN response.
pub(super) fn plain_login(response: &[u8]) -> Result<Login> {
    let message = match response {
        b"*" => return Err("481 Login abandoned".into()),
        b"=" => Vec::new(),
        _ => BASE64.decode(response).or(Err("504 That is not base64"))?,
    };
    Ok(Login::from_plain(&message).ok_or("481 Wrong name or password")?)
}

#[cfg(test)]
mod tests {
    use super::{super::reply::Failure, *};

    #[test]
    fn off_loopback_a_login_needs_tls() {
        let (mut security, mut offered) = (Security::new(false, false), Vec::new());
        security.write_capabilities(&mut offered);
        assert_eq!(offered, b"STARTTLS\r\nAUTHINFO\r\nCOMPRESS DEFLATE\r\n");
        for refused in [security.user("ansa"), security.start_sasl("PLAIN"), security.password(b"x").map(drop)] {
            assert!(matches!(refused, Err(Failure::Refused(response)) if response.starts_with("483")));
        }
        assert!(security.start_tls().and_then(|()| security.user("ansa")).is_ok());
    }

    #[test]
    fn only_an_account_that_is_let_may_log_in_without_tls() {
        let mut security = Security { plain_logins: vec!["far.example".into()], ..Security::new(false, false) };
        assert!(security.user("far.example").is_ok());
        assert!(security.user("ansa").is_err());
        assert!(security.password(b"x").is_err());
        assert!(security.start_sasl("PLAIN").is_err());
        assert!(security.user("far.example").is_ok());
        assert!(security.password(b"x").is_ok_and(|login| login.name == "far.example"));
    }
}
