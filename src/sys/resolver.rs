//! The system's resolver. std calls it too, but keeps only the words of its errors.

use std::ffi::{CStr, CString};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{IpAddr, Ipv4Addr};
use std::ptr;

use super::{errno, is_descriptor_limit, uninterrupted};

/// It blocks. A failure that may pass is [`ErrorKind::WouldBlock`], as `EAGAIN` is.
pub(crate) fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    let host = CString::new(host).map_err(|error| io::Error::new(ErrorKind::NotFound, error))?;
    // SAFETY: all zeroes is a valid `addrinfo`, which asks for any family.
    let mut hints: libc::addrinfo = unsafe { MaybeUninit::zeroed().assume_init() };
    hints.ai_socktype = libc::SOCK_STREAM;
    let mut list = ptr::null_mut();
    uninterrupted(|| {
        // SAFETY: it points to this thread's `errno`.
        unsafe { *errno() = 0 };
        // SAFETY: the name ends in NUL, the service may be null, and the rest are valid.
        match unsafe {
            libc::getaddrinfo(host.as_ptr(), ptr::null(), &raw const hints, &raw mut list)
        } {
            0 => Ok(()),
            code => Err(error_for(code, io::Error::last_os_error())),
        }
    })?;
    let (mut addresses, mut next) = (Vec::new(), list);
    // SAFETY: it is null, or an entry of the list, which has not been freed.
    while let Some(entry) = unsafe { next.as_ref() } {
        addresses.extend(address_in(entry));
        next = entry.ai_next;
    }
    // SAFETY: the list came from `getaddrinfo`, and is not used again.
    unsafe { libc::freeaddrinfo(list) };
    Ok(addresses)
}

fn address_in(entry: &libc::addrinfo) -> Option<IpAddr> {
    match entry.ai_family {
        libc::AF_INET => {
            // SAFETY: the family says what the entry points to.
            let address = unsafe { entry.ai_addr.cast::<libc::sockaddr_in>().read_unaligned() };
            Some(Ipv4Addr::from(address.sin_addr.s_addr.to_ne_bytes()).into())
        }
        libc::AF_INET6 => {
            // SAFETY: as above.
            let address = unsafe { entry.ai_addr.cast::<libc::sockaddr_in6>().read_unaligned() };
            Some(address.sin6_addr.s6_addr.into())
        }
        _ => None,
    }
}

fn error_for(code: libc::c_int, errno: io::Error) -> io::Error {
    let kind = match code {
        // glibc says that there is no such name when it cannot open its own configuration.
        _ if is_descriptor_limit(&errno) => return errno,
        libc::EAI_SYSTEM if errno.raw_os_error() != Some(0) => return errno,
        libc::EAI_AGAIN | libc::EAI_MEMORY => ErrorKind::WouldBlock,
        libc::EAI_FAIL | libc::EAI_SYSTEM => ErrorKind::Other,
        // Systems differ in the codes that they have for a name without addresses.
        _ => ErrorKind::NotFound,
    };
    // SAFETY: the call takes no pointers.
    let words = unsafe { libc::gai_strerror(code) };
    // SAFETY: for any code it gives a static string that ends in NUL.
    io::Error::new(kind, unsafe { CStr::from_ptr(words) }.to_string_lossy())
}
