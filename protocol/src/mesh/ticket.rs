//! Tickets: invitations to a federation, in a form that can be pasted.

use std::{fmt, str::FromStr};

use data_encoding::BASE32_DNSSEC as BASE32;
use serde::{Deserialize, Serialize};

use super::{
    address::Address,
    encoding::{decode, encode},
    membership::{Chain, Grant},
};
use crate::{day::Time, key::hex_value};

/// The start of every ticket. The digit is the version of the ticket format.
const PREFIX: &str = "compeer1";
const CHECKSUM_BYTES: usize = 4;

hex_value!(
    /// The secret that a ticket's holder shows in order to be admitted. The issuer keeps only its hash.
    Secret, 16
);

impl Secret {
    /// Returns the hash of the secret, under which the issuer records the invitation.
    pub fn fingerprint(&self) -> String {
        blake3::hash(&self.0).to_hex().to_string()
    }
}

/// An invitation to a federation, written as one word.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// The inviter's chain, which names the federation and ends in the inviter's key.
    pub inviter: Chain,
    /// The addresses at which the inviter can be reached.
    pub addresses: Vec<Address>,
    /// The secret, which the holder shows once the inviter has proved its own key. A guest's ticket has no secret, and
    /// admits nobody.
    pub secret: Option<Secret>,
    /// The time at which the ticket expires. This copy only informs the holder: the inviter goes by its own record.
    pub expires: Time,
    /// What the new member will be allowed to have. This copy only informs the holder: the inviter goes by its own
    /// record.
    pub grant: Grant,
}

/// The reason why text could not be parsed as a ticket.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTicket {
    /// The text does not start as a ticket of this version does.
    #[error(
        "this is no ticket that this version can read: those start with {PREFIX}, and are given as text, not as a file"
    )]
    Unknown,
    /// The text starts as a ticket does, but cannot be decoded or has the wrong checksum.
    #[error("the ticket is cut off or mistyped: copy all of it again")]
    Damaged,
}

fn checksum(payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = blake3::hash(payload);
    std::array::from_fn(|index| hash.as_bytes()[index])
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = encode(self);
        bytes.extend(checksum(&bytes));
        write!(f, "{PREFIX}{}", BASE32.encode(&bytes))
    }
}

impl FromStr for Ticket {
    type Err = BadTicket;

    /// Parses a ticket. It ignores all but letters and digits, because mail adds line breaks and quotation marks.
    fn from_str(text: &str) -> Result<Self, BadTicket> {
        let text: String = text.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
        let digits = text.strip_prefix(PREFIX).ok_or(BadTicket::Unknown)?;
        let bytes = BASE32.decode(digits.as_bytes()).or(Err(BadTicket::Damaged))?;
        match bytes.split_last_chunk() {
            Some((payload, sum)) if *sum == checksum(payload) => decode(payload).or(Err(BadTicket::Damaged)),
            _ => Err(BadTicket::Damaged),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{edition::Edition, mesh::identity::Identity, wildmat::Wildmat};

    fn ticket() -> Ticket {
        Ticket {
            inviter: Chain::founded_by(Identity::from_seed([1; 32]).id(), 0),
            addresses: vec!["192.0.2.1:4119".parse::<std::net::SocketAddr>().unwrap().into()],
            secret: Some(Secret([7; 16])),
            expires: Time(1_000_000_000),
            grant: Grant { edition: Edition::Raw, groups: Wildmat::default() },
        }
    }

    #[test]
    fn the_text_is_fixed_and_survives_mail() {
        let text = "compeer1ha4e7nbk17opbvaircmjpeiteb56e2dv3ma146vjei403d0fdte00001030000g1isg000870s3ge1o70s3ge1o70s3ge1o7g2kdde87080ikn3dgpmg";
        assert_eq!(ticket().to_string(), text);
        assert_eq!(format!("> \"{}\r\n> {}\"\n", &text[..50], &text[50..]).parse(), Ok(ticket()));
        assert_eq!("hello".parse::<Ticket>(), Err(BadTicket::Unknown));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn any_slip_is_noticed(at: prop::sample::Index, slip in "[0-9a-z]{0,2}", cut: bool) {
            let good = ticket().to_string();
            let at = at.index(good.len());
            let typed = format!("{}{slip}{}", &good[..at], if cut { "" } else { &good[at + 1..] });
            prop_assert_eq!(typed.parse::<Ticket>().is_ok(), typed == good);
        }
    }
}
