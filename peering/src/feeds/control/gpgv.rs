//! Has GnuPG's `gpgv` check a signature. Its status lines are described in GnuPG's `doc/DETAILS`.

use std::{fs, io, path::Path, process::Stdio, time::Duration};

use compeer_protocol::{Time, article::Author};
use tokio::{process::Command, time::timeout};

use crate::{base::host::block_in_place, feeds::worker::Setback};

const PATIENCE: Duration = Duration::from_secs(20);
const CLEAR_SIGNED: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";

pub(super) struct Signer {
    pub(super) fingerprint: String,
    user_id: String,
    pub(super) time: Time,
}

impl Signer {
    /// By the first word of the key's user id, as in INN; by its address; or by the key's fingerprint.
    pub(super) fn is(&self, name: &str) -> bool {
        let address = Author::split(&self.user_id).address;
        [self.user_id.split(' ').next().unwrap_or_default(), &address, &self.fingerprint]
            .iter()
            .any(|own| !own.is_empty() && own.eq_ignore_ascii_case(name))
    }

    /// Also by any other words of the user id, as INN has it for the issuers of NoCeM notices.
    pub(super) fn goes_by(&self, name: &str) -> bool {
        self.is(name) || mentions(&self.user_id, name)
    }
}

/// Whether `text` has the words of `name` in a row. INN takes any substring, by which `not-a@example.org` is `a@example.org`.
pub(super) fn mentions(text: &str, name: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| c.is_whitespace() || "<>()\",".contains(c));
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let name = words(name);
    !name.is_empty() && words(text).windows(name.len()).any(|run| run == name)
}

/// Says what is wrong with a file of keys.
pub fn check_keyring(path: &Path) -> Result<(), String> {
    let keys = fs::read(path).map_err(|error| format!("cannot read the keyring {path:?}: {error}"))?;
    match memchr::memmem::find(&keys, b"-----BEGIN PGP") {
        Some(_) => Err(format!("{path:?} is text, which gpgv cannot use: convert it with `gpg --dearmor`")),
        None => Ok(()),
    }
}

/// Without a `signature`, the text must be clear-signed. If all is good, gives the signer, and just what was signed.
pub(super) async fn verify(
    keyring: &Path,
    text: &[u8],
    signature: Option<&[u8]>,
) -> Result<Option<(Signer, String)>, Setback> {
    let Some(start) = signature.map(|_| 0).or_else(|| memchr::memmem::find(text, CLEAR_SIGNED)) else {
        return Ok(None);
    };
    // Or a good signature would be passed over as one by a stranger.
    block_in_place(|| check_keyring(keyring)).map_err(Setback::Passing)?;
    let check = async {
        let (folder, mut command) = (tempfile::tempdir()?, Command::new("gpgv"));
        let [data, detached, plain] = ["data", "signature", "plain"].map(|name| folder.path().join(name));
        block_in_place(|| {
            fs::write(&data, &text[start..]).and_then(|()| fs::write(&detached, signature.unwrap_or_default()))
        })?;
        command.arg("--homedir").arg(folder.path()).arg("--keyring").arg(keyring).args(["--status-fd", "1"]);
        match signature {
            Some(_) => command.arg(&detached),
            None => command.arg("--output").arg(&plain),
        };
        let Ok(output) = timeout(PATIENCE, command.arg(&data).stdin(Stdio::null()).kill_on_drop(true).output()).await
        else {
            return Ok(None);
        };
        let signer = Some(output?)
            .filter(|output| output.status.success())
            .and_then(|output| signer(&String::from_utf8_lossy(&output.stdout)));
        io::Result::Ok(
            signer.map(|signer| (signer, String::from_utf8_lossy(&fs::read(&plain).unwrap_or_default()).into())),
        )
    };
    check.await.map_err(|error| Setback::Passing(format!("cannot run gpgv: {error}")))
}

/// Only if there is one signature, over one text.
fn signer(status: &str) -> Option<Signer> {
    let all = |keyword: &str| -> Vec<_> {
        status.lines().filter_map(|line| line.strip_prefix("[GNUPG:] ")?.strip_prefix(keyword)).collect()
    };
    let (&[good], &[valid], ..=1) = (&all("GOODSIG ")[..], &all("VALIDSIG ")[..], all("PLAINTEXT ").len()) else {
        return None;
    };
    let valid: Vec<_> = valid.split(' ').collect();
    Some(Signer {
        user_id: good.split_once(' ')?.1.into(),
        time: Time(valid.get(2)?.parse().ok()?),
        fingerprint: (*valid.get(9)?).into(),
    })
}
