//! Gives the process's UDP sockets receive buffers that are large enough for a fast line.
//!
//! Linux's default holds four milliseconds of a backfill at 300 Mbit/s. A node that is busy for longer drops packets,
//! and QUIC then slows down as if the line were full. libp2p neither sets the size nor gives out its sockets.

use std::{fs, io, os::fd::RawFd};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use socket2::{Socket, Type};

/// The system grants at most its `net.core.rmem_max`.
const BUFFER_BYTES: usize = 4 << 20;

pub(super) fn enlarge() {
    if let Err(error) = try_to_enlarge() {
        tracing::debug!("the mesh's receive buffers keep their size: {error}");
    }
}

fn try_to_enlarge() -> io::Result<()> {
    // A filter, such as systemd's, may end the process at the call that copies a descriptor.
    if !fs::read_to_string("/proc/self/status")?.contains("\nSeccomp:\t0\n") {
        return Err(io::Error::other("system calls are filtered"));
    }
    let process = pidfd_open(getpid(), PidfdFlags::empty())?;
    for descriptor in socket_descriptors()? {
        let socket = match pidfd_getfd(&process, descriptor, PidfdGetfdFlags::empty()) {
            Ok(copy) => Socket::from(copy),
            // Another thread has closed it meanwhile.
            Err(rustix::io::Errno::BADF) => continue,
            Err(error) => return Err(error.into()),
        };
        if socket.r#type().is_ok_and(|kind| kind == Type::DGRAM) {
            socket.set_recv_buffer_size(BUFFER_BYTES)?;
        }
    }
    Ok(())
}

fn socket_descriptors() -> io::Result<Vec<RawFd>> {
    let is_socket = |entry: &fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|target| target.to_string_lossy().starts_with("socket:"))
    };
    let sockets = fs::read_dir("/proc/self/fd")?.flatten().filter(is_socket);
    Ok(sockets.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}
