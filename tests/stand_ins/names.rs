//! The resolver's answers. No name leaves this program.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv6Addr};
use std::{mem, ptr};

use libc::{addrinfo, c_char, c_int};
use phaseloop::{ErrorKind, Stream};

use crate::kit::*;
use crate::set_errno;

#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    _service: *const c_char,
    _hints: *const addrinfo,
    list: &mut *mut addrinfo,
) -> c_int {
    // SAFETY: the caller passes a C string.
    let (code, errno) = match unsafe { CStr::from_ptr(host) }.to_bytes() {
        b"six.test" => {
            *list = entry_for(Ipv6Addr::LOCALHOST);
            (0, None)
        }
        b"again.test" => (libc::EAI_AGAIN, None),
        b"memory.test" => (libc::EAI_MEMORY, None),
        b"fail.test" => (libc::EAI_FAIL, None),
        b"empty.test" => (libc::EAI_NODATA, None),
        b"forbidden.test" => (libc::EAI_SYSTEM, Some(libc::EACCES)),
        b"no-reason.test" => (libc::EAI_SYSTEM, None),
        // This is glibc's answer when its first lookup finds no descriptor free.
        b"crowded.test" => (libc::EAI_NONAME, Some(libc::EMFILE)),
        _ => (libc::EAI_NONAME, None),
    };
    errno.into_iter().for_each(set_errno);
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn freeaddrinfo(list: *mut addrinfo) {
    // SAFETY: it came from `entry_for`.
    drop(unsafe { Box::from_raw(list.cast::<Entry>()) });
}

#[repr(C)]
struct Entry(addrinfo, libc::sockaddr_in6);

fn entry_for(address: Ipv6Addr) -> *mut addrinfo {
    // SAFETY: all zeroes is valid for both parts.
    let entry: &mut Entry = Box::leak(Box::new(unsafe { mem::zeroed() }));
    (entry.1.sin6_family, entry.1.sin6_addr.s6_addr) = (libc::AF_INET6 as _, address.octets());
    (entry.0.ai_family, entry.0.ai_addrlen) = (libc::AF_INET6, size_of_val(&entry.1) as _);
    entry.0.ai_addr = (&raw mut entry.1).cast();
    ptr::from_mut(entry).cast()
}

#[test]
fn only_a_name_without_addresses_is_not_found() {
    let lp = &mut real_loop();
    for (host, kind) in [
        ("again.test", ErrorKind::TryAgain),
        ("memory.test", ErrorKind::TryAgain),
        ("fail.test", ErrorKind::Other),
        ("forbidden.test", ErrorKind::PermissionDenied),
        ("no-reason.test", ErrorKind::Other),
        ("crowded.test", ErrorKind::TooManyOpenFiles),
        ("wrong.test", ErrorKind::NotFound),
        ("empty.test", ErrorKind::NotFound),
    ] {
        let looked_up = ask(lp, |lp, reply| lp.lookup(host, reply)).unwrap_err();
        let connected = ask(lp, |lp, reply| Stream::connect(lp, (host, 1), reply)).unwrap_err();
        assert_eq!([looked_up.kind(), connected.kind()], [kind; 2], "{looked_up}");
    }
}

#[test]
fn a_temporary_failure_says_so() {
    let error = ask(&mut real_loop(), |lp, reply| lp.lookup("again.test", reply)).unwrap_err();
    assert!(error.to_string().starts_with(r#"look up "again.test": try again later ("#), "{error}");
}

#[test]
fn an_ipv6_address_comes_through() {
    let found = ask(&mut real_loop(), |lp, reply| lp.lookup("six.test", reply));
    assert_eq!(found.unwrap(), [IpAddr::V6(Ipv6Addr::LOCALHOST)]);
}
