/// What a client offers.
pub(crate) struct Login {
    pub(crate) name: String,
    pub(crate) password: Vec<u8>,
}

impl Login {
    /// From a SASL PLAIN message (RFC 4616).
    pub(crate) fn from_plain(message: &[u8]) -> Option<Self> {
        match message.split(|&byte| byte == 0).collect::<Vec<_>>()[..] {
            [acting_as, name, password] if acting_as.is_empty() || acting_as == name => {
                Some(Self { name: String::from_utf8_lossy(name).into(), password: password.into() })
            }
            _ => None,
        }
    }
}
