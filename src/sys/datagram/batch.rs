//! Several datagrams in one system call.

use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::{array, io, ptr};

use socket2::{SockAddr, SockAddrStorage, Socket};

use crate::sys::{DATAGRAMS_PER_CALL, Received, check, uninterrupted};

const NO_BYTES: libc::iovec = libc::iovec { iov_base: ptr::null_mut(), iov_len: 0 };

fn headers() -> [libc::mmsghdr; DATAGRAMS_PER_CALL] {
    // SAFETY: all zeroes is a header without an address or any bytes.
    unsafe { MaybeUninit::zeroed().assume_init() }
}

pub(super) fn receive(
    socket: &Socket,
    buffer: &mut [u8],
    most: usize,
    received: &mut Vec<Received>,
) -> io::Result<()> {
    let (mut headers, mut slots) = (headers(), [NO_BYTES; DATAGRAMS_PER_CALL]);
    let mut senders: [_; DATAGRAMS_PER_CALL] = array::from_fn(|_| SockAddrStorage::zeroed());
    let (headers, room, start) = (&mut headers[..most], buffer.len() / most, buffer.as_mut_ptr());
    let places = headers.iter_mut().zip(&mut slots).zip(&mut senders);
    for (index, ((header, slot), sender)) in places.enumerate() {
        *slot = libc::iovec { iov_base: start.wrapping_add(index * room).cast(), iov_len: room };
        let header = &mut header.msg_hdr;
        (header.msg_iov, header.msg_iovlen) = (slot, 1);
        (header.msg_namelen, header.msg_name) = (sender.size_of(), ptr::from_mut(sender).cast());
    }
    let (fd, first) = (socket.as_raw_fd(), headers.as_mut_ptr());
    // SAFETY: there are `most` headers, and each points to its own address and part of `buffer`.
    let call = || check(unsafe { libc::recvmmsg(fd, first, most as _, 0, ptr::null_mut()) });
    let count = uninterrupted(call)? as usize;
    for (libc::mmsghdr { msg_hdr, msg_len }, sender) in headers[..count].iter().zip(senders) {
        // SAFETY: the system has written an address of that length.
        let from = unsafe { SockAddr::new(sender, msg_hdr.msg_namelen) };
        received.push(Received {
            length: *msg_len as usize,
            from: from.as_socket().ok_or(io::ErrorKind::InvalidData)?,
            truncated: msg_hdr.msg_flags & libc::MSG_TRUNC != 0,
        });
    }
    Ok(())
}

/// Tells how many of the first were sent.
pub(super) fn send<'a>(
    socket: &Socket,
    datagrams: impl Iterator<Item = (&'a [u8], SockAddr)>,
) -> usize {
    let (mut headers, mut count) = (headers(), 0);
    let mut parts = [const { None }; DATAGRAMS_PER_CALL];
    for ((header, part), (bytes, to)) in headers.iter_mut().zip(&mut parts).zip(datagrams) {
        let slot = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let ((slot, to), header) = (part.insert((slot, to)), &mut header.msg_hdr);
        (header.msg_iov, header.msg_iovlen) = (slot, 1);
        (header.msg_namelen, header.msg_name) = (to.len(), to.as_ptr().cast_mut().cast());
        count += 1;
    }
    // SAFETY: `count` headers point to addresses and bytes that outlive the call, which only reads them.
    let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), count, 0) };
    sent.max(0) as usize
}
