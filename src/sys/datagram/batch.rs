//! Several datagrams in one system call.

use std::mem::MaybeUninit;
use std::net::{SocketAddr, SocketAddrV6};
use std::os::fd::RawFd;
use std::{io, ptr};

use crate::sys::{DATAGRAMS_PER_CALL, Received, check, uninterrupted};

/// Room for either family, in a fifth of a `sockaddr_storage`. An IPv4 address has its family and
/// port in the same places, and its four bytes in that of the flow label.
type Address = libc::sockaddr_in6;

/// What a header points to.
struct Part {
    bytes: libc::iovec,
    address: Address,
}

type Tables = ([libc::mmsghdr; DATAGRAMS_PER_CALL], [Part; DATAGRAMS_PER_CALL]);

fn tables() -> Tables {
    // SAFETY: they hold only numbers and pointers, for which zero is valid.
    unsafe { MaybeUninit::zeroed().assume_init() }
}

fn link(header: &mut libc::msghdr, part: &mut Part, bytes: *const u8, length: usize) {
    part.bytes = libc::iovec { iov_base: bytes.cast_mut().cast(), iov_len: length };
    (header.msg_iov, header.msg_iovlen) = (&raw mut part.bytes, 1);
    header.msg_name = (&raw mut part.address).cast();
    header.msg_namelen = size_of::<Address>() as libc::socklen_t;
}

fn decode(address: &Address) -> SocketAddr {
    let (port, flow) = (u16::from_be(address.sin6_port), address.sin6_flowinfo);
    if libc::c_int::from(address.sin6_family) == libc::AF_INET {
        return (flow.to_ne_bytes(), port).into();
    }
    SocketAddrV6::new(address.sin6_addr.s6_addr.into(), port, flow, address.sin6_scope_id).into()
}

fn encode(address: SocketAddr) -> Address {
    let (family, sin6_flowinfo, s6_addr, sin6_scope_id) = match address {
        SocketAddr::V4(it) => (libc::AF_INET, u32::from_ne_bytes(it.ip().octets()), [0; 16], 0),
        SocketAddr::V6(it) => (libc::AF_INET6, it.flowinfo(), it.ip().octets(), it.scope_id()),
    };
    Address {
        sin6_family: family as libc::sa_family_t,
        sin6_port: address.port().to_be(),
        sin6_flowinfo,
        sin6_addr: libc::in6_addr { s6_addr },
        sin6_scope_id,
    }
}

pub(super) fn receive(
    fd: RawFd,
    buffer: &mut [u8],
    most: usize,
    received: &mut Vec<Received>,
) -> io::Result<()> {
    let (headers, parts) = &mut tables();
    let (room, start) = (buffer.len() / most, buffer.as_mut_ptr());
    for (index, (header, part)) in headers[..most].iter_mut().zip(&mut *parts).enumerate() {
        link(&mut header.msg_hdr, part, start.wrapping_add(index * room), room);
    }
    let first = headers.as_mut_ptr();
    // SAFETY: there are `most` headers, and each points to its own address and part of `buffer`.
    let call = || check(unsafe { libc::recvmmsg(fd, first, most as _, 0, ptr::null_mut()) });
    let count = uninterrupted(call)? as usize;
    received.extend(headers[..count].iter().zip(parts).map(|(header, part)| Received {
        length: header.msg_len as usize,
        from: decode(&part.address),
        truncated: header.msg_hdr.msg_flags & libc::MSG_TRUNC != 0,
    }));
    Ok(())
}

/// Tells how many of the first were sent.
pub(super) fn send<'a>(
    fd: RawFd,
    datagrams: impl Iterator<Item = (&'a [u8], SocketAddr)>,
) -> usize {
    let ((headers, parts), mut count) = (&mut tables(), 0);
    for ((header, part), (bytes, to)) in headers.iter_mut().zip(parts).zip(datagrams) {
        part.address = encode(to);
        link(&mut header.msg_hdr, part, bytes.as_ptr(), bytes.len());
        count += 1;
    }
    // SAFETY: `count` headers point to addresses and bytes that outlive the call, which only reads them.
    let sent = unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), count, 0) };
    sent.max(0) as usize
}
