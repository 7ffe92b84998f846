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
    /// Whether `name` is the first word of the key's user id (as in INN), the user id's address, or the key's fingerprint.
    pub(super) fn is(&self, name: &str) -> bool {
        let address = Author::split(&self.user_id).address;
        [self.user_id.split(' ').next().unwrap_or_default(), &address, &self.fingerprint]
            .iter()
            .any(|own| !own.is_empty() && own.eq_ignore_ascii_case(name))
    }

    /// Whether `name` is the signer's, or stands anywhere in the key's user id. INN matches NoCeM issuers so.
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

/// Fails with the cause if `gpgv` cannot use a file of keys.
pub fn check_keyring(path: &Path) -> Result<(), String> {
    let keys = fs::read(path).map_err(|error| format!("cannot read the keyring {path:?}: {error}"))?;
    match memchr::memmem::find(&keys, b"-----BEGIN PGP") {
        Some(_) => Err(format!("{path:?} is text, which gpgv cannot use: convert it with `gpg --dearmor`")),
        None => Ok(()),
    }
}

/// Checks a detached `signature` of the text, or without one a clear-signed part of it.
/// If the signature is good, gives the signer, and for a clear-signed text just the part that was signed.
pub(super) async fn verify(
    keyring: &Path,
    text: &[u8],
    signature: Option<&[u8]>,
) -> Result<Option<(Signer, String)>, Setback> {
    let start = if signature.is_some() { Some(0) } else { memchr::memmem::find(text, CLEAR_SIGNED) };
    let Some(start) = start else { return Ok(None) };
    // With an unusable keyring, gpgv would call a good signature a stranger's, and the message would be passed over.
    block_in_place(|| check_keyring(keyring)).map_err(Setback::Passing)?;
    run_gpgv(keyring, &text[start..], signature)
        .await
        .map_err(|error| Setback::Passing(format!("cannot run gpgv: {error}")))
}

async fn run_gpgv(keyring: &Path, text: &[u8], signature: Option<&[u8]>) -> io::Result<Option<(Signer, String)>> {
    let folder = tempfile::tempdir()?;
    let text_file = folder.path().join("data");
    let signature_file = folder.path().join("signature");
    let signed_part_file = folder.path().join("plain");
    block_in_place(|| fs::write(&text_file, text))?;

    let mut command = Command::new("gpgv");
    command.arg("--homedir").arg(folder.path()).arg("--keyring").arg(keyring).args(["--status-fd", "1"]);
    if let Some(signature) = signature {
        block_in_place(|| fs::write(&signature_file, signature))?;
        command.arg(&signature_file);
    } else {
        command.arg("--output").arg(&signed_part_file);
    }
    command.arg(&text_file).stdin(Stdio::null()).kill_on_drop(true);
    let Ok(output) = timeout(PATIENCE, command.output()).await else { return Ok(None) };
    let output = output?;
    if !output.status.success() {
        return Ok(None);
    }
    let Some(signer) = signer(&String::from_utf8_lossy(&output.stdout)) else { return Ok(None) };
    let signed_part = fs::read(&signed_part_file).unwrap_or_default();
    Ok(Some((signer, String::from_utf8_lossy(&signed_part).into())))
}

/// Reads the signer from `gpgv`'s status lines, provided that they tell of just one signature over one text.
fn signer(status: &str) -> Option<Signer> {
    let all = |keyword: &str| -> Vec<_> {
        status.lines().filter_map(|line| line.strip_prefix("[GNUPG:] ")?.strip_prefix(keyword)).collect()
    };
    let [good] = all("GOODSIG ")[..] else { return None };
    let [valid] = all("VALIDSIG ")[..] else { return None };
    if all("PLAINTEXT ").len() > 1 {
        return None;
    }
    let valid: Vec<_> = valid.split(' ').collect();
    Some(Signer {
        user_id: good.split_once(' ')?.1.into(),
        time: Time(valid.get(2)?.parse().ok()?),
        fingerprint: (*valid.get(9)?).into(),
    })
}
