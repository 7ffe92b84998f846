//! TLS, logins and compression, and the orders in which they may come (RFC 4642, 4643 and 8054).

use data_encoding::BASE64;

use super::reply::{Output, Result};
use crate::service::{
    config::accounts::Accounts,
    listener::login::{Login, MAX_LOGIN_FAILURES, VerifiedLogin},
};

#[derive(Default)]
pub(super) struct Security {
    is_loopback: bool,
    is_tls: bool,
    is_compressed: bool,
    /// These accounts may log in without TLS from anywhere.
    plain_login_accounts: Vec<String>,
    /// This name was given by `AUTHINFO USER`, and awaits its password.
    claimed_name: Option<String>,
    failed_logins: u8,
    pub(super) login: Option<VerifiedLogin>,
}

impl Security {
    pub(super) fn new(is_loopback: bool, is_tls: bool) -> Self {
        Self { is_loopback, is_tls, ..Self::default() }
    }

    /// Notes which accounts may log in without TLS. Call this at the start, and whenever the accounts have changed.
    pub(super) fn update_accounts(&mut self, accounts: &Accounts) {
        let exempt = accounts.users.iter().filter(|(_, account)| account.plain_login);
        self.plain_login_accounts = exempt.map(|(name, _)| name.clone()).collect();
    }

    /// A client may log in once, and not after `COMPRESS`: the compressed length could give a password away.
    pub(super) fn may_log_in(&self) -> bool {
        self.login.is_none() && !self.is_compressed
    }

    pub(super) fn write_capabilities(&self, out: &mut Vec<u8>) {
        if self.may_log_in() && !self.is_tls {
            out.line("STARTTLS");
        }
        let is_private = self.is_tls || self.is_loopback;
        if self.may_log_in() {
            out.line(if is_private { "AUTHINFO USER SASL" } else { "AUTHINFO" });
        }
        // SASL is still listed after a login, so that a client can see that nobody took a mechanism off the list.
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
        self.is_tls = true;
        self.claimed_name = None;
        Ok(())
    }

    pub(super) fn start_compression(&mut self, algorithm: &str) -> Result {
        if self.is_compressed {
            Err("502 Compression is already on".into())
        } else if !algorithm.eq_ignore_ascii_case("DEFLATE") {
            Err("503 Only DEFLATE is supported".into())
        } else {
            self.is_compressed = true;
            Ok(())
        }
    }

    /// Refuses a login that is out of order or would expose its password. `name` is the account, if it is known yet.
    fn check_login_allowed(&self, name: Option<&str>) -> Result {
        let is_exempt = self.plain_login_accounts.iter().any(|plain| Some(plain.as_str()) == name);
        if !self.may_log_in() {
            Err("502 A login is not possible now".into())
        } else if !self.is_tls && !self.is_loopback && !is_exempt {
            Err("483 A login needs TLS: use STARTTLS".into())
        } else {
            Ok(())
        }
    }

    pub(super) fn accept_user(&mut self, name: &str) -> Result {
        // An earlier `AUTHINFO USER` is forgotten, so that the next password is not checked against that name.
        self.claimed_name = None;
        self.check_login_allowed(Some(name))?;
        self.claimed_name = Some(name.into());
        Ok(())
    }

    pub(super) fn accept_password(&mut self, password: &[u8]) -> Result<Login> {
        self.check_login_allowed(self.claimed_name.as_deref())?;
        let name = self.claimed_name.take().ok_or("482 AUTHINFO USER must come first")?;
        Ok(Login { name, password: password.into() })
    }

    pub(super) fn check_sasl(&self, mechanism: &str) -> Result {
        self.check_login_allowed(None)?;
        if mechanism.eq_ignore_ascii_case("PLAIN") { Ok(()) } else { Err("503 Only PLAIN is supported".into()) }
    }

    pub(super) fn note_failed_login(&mut self) {
        self.failed_logins += 1;
    }

    pub(super) fn has_attempts_left(&self) -> bool {
        self.failed_logins < MAX_LOGIN_FAILURES
    }
}

/// Reads the name and the password from a base64 SASL PLAIN response. `*` abandons the login, and `=` is empty.
pub(super) fn decode_sasl_plain(response: &[u8]) -> Result<Login> {
    let message = match response {
        b"*" => return Err("481 Login abandoned".into()),
        b"=" => Vec::new(),
        _ => BASE64.decode(response).or(Err("504 That is not base64"))?,
    };
    Ok(Login::from_sasl_plain(&message).ok_or("481 Wrong name or password")?)
}

#[cfg(test)]
mod tests {
    use super::{super::reply::Failure, *};

    #[test]
    fn off_loopback_a_login_needs_tls() {
        let mut security = Security::new(false, false);
        let mut offered = Vec::new();
        security.write_capabilities(&mut offered);
        assert_eq!(offered, b"STARTTLS\r\nAUTHINFO\r\nCOMPRESS DEFLATE\r\n");
        for refused in
            [security.accept_user("ansa"), security.check_sasl("PLAIN"), security.accept_password(b"x").map(drop)]
        {
            assert!(matches!(refused, Err(Failure::Refused(response)) if response.starts_with("483")));
        }
        assert!(security.start_tls().and_then(|()| security.accept_user("ansa")).is_ok());
    }

    #[test]
    fn only_an_account_with_plain_login_may_log_in_without_tls() {
        let mut security = Security { plain_login_accounts: vec!["far.example".into()], ..Security::new(false, false) };
        assert!(security.accept_user("far.example").is_ok());
        assert!(security.accept_user("ansa").is_err());
        assert!(security.accept_password(b"x").is_err());
        assert!(security.check_sasl("PLAIN").is_err());
        assert!(security.accept_user("far.example").is_ok());
        assert!(security.accept_password(b"x").is_ok_and(|login| login.name == "far.example"));
    }
}
