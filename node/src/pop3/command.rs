//! Parses POP3's commands, with those of RFC 2449 (`CAPA`) and RFC 2595 (`STLS`).

/// A negative response, without its `-ERR`.
#[derive(Debug, PartialEq)]
pub(super) struct Refusal(pub(super) &'static str);

pub(super) type Result<T> = std::result::Result<T, Refusal>;

#[derive(Debug, PartialEq)]
pub(super) enum Command<'a> {
    Capabilities,
    StartTls,
    User(&'a [u8]),
    Password(&'a [u8]),
    Quit,
    OnMaildrop(MaildropCommand),
}

/// A command that needs a login. Messages are numbered from 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum MaildropCommand {
    Status,
    Sizes(Option<usize>),
    UniqueIds(Option<usize>),
    Retrieve(usize),
    Top { message: usize, lines: usize },
    Delete(usize),
    Reset,
    Nothing,
}

impl<'a> Command<'a> {
    /// `line` has no line end.
    pub(super) fn parse(line: &'a [u8]) -> Result<Self> {
        let mut halves = line.splitn(2, |&byte| byte == b' ');
        let verb = halves.next().unwrap_or_default().to_ascii_uppercase();
        let rest = halves.next().unwrap_or_default();
        Ok(match &verb[..] {
            b"CAPA" => Self::Capabilities,
            b"STLS" => Self::StartTls,
            b"USER" => Self::User(rest.trim_ascii()),
            // A password may have spaces.
            b"PASS" => Self::Password(rest),
            b"QUIT" => Self::Quit,
            _ => Self::OnMaildrop(MaildropCommand::parse(&verb, rest)?),
        })
    }
}

impl MaildropCommand {
    fn parse(verb: &[u8], arguments: &[u8]) -> Result<Self> {
        const WRONG: Refusal = Refusal("That is no command, or its arguments are wrong");
        let numbers = String::from_utf8_lossy(arguments).split_whitespace().map(str::parse).collect::<Vec<_>>();
        let numbers: Vec<usize> = numbers.into_iter().collect::<std::result::Result<_, _>>().map_err(|_| WRONG)?;
        Ok(match (verb, &numbers[..]) {
            (b"STAT", []) => Self::Status,
            (b"LIST", [] | [_]) => Self::Sizes(numbers.first().copied()),
            (b"UIDL", [] | [_]) => Self::UniqueIds(numbers.first().copied()),
            (b"RETR", &[message]) => Self::Retrieve(message),
            (b"TOP", &[message, lines]) => Self::Top { message, lines },
            (b"DELE", &[message]) => Self::Delete(message),
            (b"RSET", []) => Self::Reset,
            (b"NOOP", []) => Self::Nothing,
            _ => return Err(WRONG),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn numbers_and_passwords_are_read_exactly(message: usize, lines: usize, junk in "[ -~é]{0,12}") {
            let top = format!("top {message} {lines}");
            prop_assert_eq!(Command::parse(top.as_bytes()), Ok(Command::OnMaildrop(MaildropCommand::Top { message, lines })));
            let password = format!("PASS {junk}");
            prop_assert_eq!(Command::parse(password.as_bytes()), Ok(Command::Password(junk.as_bytes())));
            let retrieve = format!("RETR {junk}");
            prop_assert_eq!(Command::parse(retrieve.as_bytes()).is_ok(), junk.trim().parse::<usize>().is_ok());
        }
    }
}
