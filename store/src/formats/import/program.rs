//! Reads what another program prints, for the formats that an import leaves to `git` and `gzip`.

use std::{
    io::{self, Read},
    process::{Child, Command, Stdio},
};

/// Reading fails at the end if the program has failed. The program is ended when this is dropped.
pub(super) struct Printed {
    name: String,
    child: Child,
}

impl Printed {
    pub(super) fn by(command: &mut Command) -> io::Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        match command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn() {
            Ok(child) => Ok(Self { name, child }),
            Err(error) => Err(io::Error::other(format!("that takes the program {name}, which cannot be run: {error}"))),
        }
    }
}

impl Read for Printed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.child.stdout.as_mut().expect("it is piped").read(out)?;
        if count == 0 && !out.is_empty() && !self.child.wait()?.success() {
            return Err(io::Error::other(format!("{} finds it damaged", self.name)));
        }
        Ok(count)
    }
}

impl Drop for Printed {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
