//! A login, before and after its password has been checked.

/// A connection is closed after this many failed logins.
pub(crate) const MAX_LOGIN_FAILURES: u8 = 3;

/// The name and the password that a client has given.
pub(crate) struct Login {
    pub(crate) name: String,
    pub(crate) password: Vec<u8>,
}

/// A login whose password was right.
#[derive(Clone)]
pub(crate) struct VerifiedLogin {
    pub(crate) name: String,
    /// The login lasts only while its account has this hash, so that a new password ends it.
    pub(super) password_hash: String,
}

impl Login {
    /// Parses a SASL PLAIN message (RFC 4616). It fails if the client asks to act as another account.
    pub(crate) fn from_sasl_plain(message: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = message.split(|&byte| byte == 0).collect();
        let [acting_as, name, password] = fields[..] else { return None };
        if !acting_as.is_empty() && acting_as != name {
            return None;
        }
        Some(Self { name: String::from_utf8_lossy(name).into(), password: password.into() })
    }
}
