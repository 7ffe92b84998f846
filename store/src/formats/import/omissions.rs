//! What an import has left out without putting it into quarantine.

/// This many of the files that are passed over are named.
const MAX_NAMED: usize = 100;

/// The files and messages that an import has left out.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Omissions {
    /// How many files and folders were not read.
    pub passed_over: u64,
    /// The first of those, each with the reason.
    pub first_passed_over: Vec<(String, &'static str)>,
    /// How many messages are mail, which names no group. They count as quarantined, but are not saved there.
    pub without_groups: u64,
    /// The first file that has such mail.
    pub first_without_groups: Option<String>,
}

impl Omissions {
    pub(super) fn pass_over(&mut self, file: &str, reason: &'static str) {
        self.passed_over += 1;
        if self.first_passed_over.len() < MAX_NAMED {
            self.first_passed_over.push((file.into(), reason));
        }
    }

    pub(super) fn leave_mail(&mut self, file: &str, messages: u64) {
        self.without_groups += messages;
        self.first_without_groups.get_or_insert_with(|| file.into());
    }
}
