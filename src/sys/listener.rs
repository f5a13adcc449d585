//! Listening TCP and Unix sockets.

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{io, thread};

use socket2::{Domain, SockAddr, Socket, Type};

use super::poller::{Poller, Registration};
use super::readiness::{Direction, await_ready};
use super::socket::{OsSocket, endpoint, local_endpoint, open};
use super::{
    Acceptor, AnyTransport, BindOptions, Endpoint, Ready, Token, descriptor_limit, uninterrupted,
};

const LOCK_TRIES: usize = 50;

/// A descriptor held back so that there is one to turn clients away with at the limit.
#[derive(Default)]
pub(super) struct SpareDescriptor(Cell<Option<Socket>>);

impl SpareDescriptor {
    /// Another thread may have taken the number; then the next call tries again.
    fn reserve(&self) {
        self.0.set(self.0.take().or_else(|| Socket::new(Domain::UNIX, Type::DGRAM, None).ok()));
    }
}

/// A socket file that this listener made, removed on drop unless something has replaced it.
pub(super) struct SocketFile {
    path: PathBuf,
    identity: (u64, u64),
}

impl SocketFile {
    fn claim(path: &Path) -> io::Result<Self> {
        Ok(Self { path: std::path::absolute(path)?, identity: Self::identity(path)? })
    }

    fn identity(path: &Path) -> io::Result<(u64, u64)> {
        fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if Self::identity(&self.path).is_ok_and(|identity| identity == self.identity) {
            // A file that cannot be removed shows up as "address in use" at the next bind.
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub(super) struct OsListener {
    // The first two are dropped before the socket closes.
    registration: Registration,
    _file: Option<SocketFile>,
    socket: Socket,
    spare: Rc<SpareDescriptor>,
}

impl OsListener {
    /// Takes a non-blocking socket that is listening.
    pub(super) fn new(
        poller: &Rc<Poller>,
        spare: &Rc<SpareDescriptor>,
        socket: Socket,
        file: Option<SocketFile>,
    ) -> Self {
        spare.reserve();
        Self {
            registration: Registration::new(poller, socket.as_raw_fd()),
            _file: file,
            socket,
            spare: Rc::clone(spare),
        }
    }

    pub(super) fn bind(
        poller: &Rc<Poller>,
        spare: &Rc<SpareDescriptor>,
        at: &Endpoint,
        options: BindOptions,
    ) -> io::Result<Self> {
        let (socket, address) = open(at)?;
        if !address.is_unix() {
            socket.set_reuse_address(true)?;
        }
        if address.is_ipv6() {
            socket.set_only_v6(options.ipv6_only)?;
        }
        if options.reuse_port {
            share_port(&socket, &address)?;
        }
        match (socket.bind(&address), address.as_pathname()) {
            (Err(error), Some(path)) if error.kind() == io::ErrorKind::AddrInUse => {
                take_over(&socket, &address, path).ok_or(error)??;
            }
            (outcome, _) => outcome?,
        }
        let file = address.as_pathname().map(SocketFile::claim).transpose()?;
        socket.listen(i32::try_from(options.backlog).unwrap_or(i32::MAX))?;
        Ok(Self::new(poller, spare, socket, file))
    }
}

impl Acceptor for OsListener {
    fn watch(&mut self, token: Token) -> io::Result<()> {
        self.registration.start(token, Ready::READ)
    }

    fn accept(&mut self) -> io::Result<Option<(AnyTransport, Endpoint)>> {
        match uninterrupted(|| accept_nonblocking(&self.socket)) {
            Ok((socket, address)) => {
                self.spare.reserve();
                let peer = endpoint(&address);
                let socket = OsSocket::new(self.registration.poller(), socket, &peer);
                Ok(Some((AnyTransport::Socket(socket), peer)))
            }
            Err(error) if concerns_one_connection(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn has_clients(&self) -> bool {
        await_ready(self.socket.as_fd(), Direction::In, None, Some(Duration::ZERO)).is_ok()
    }

    fn spare_descriptors(&self) -> usize {
        descriptor_limit() / 4
    }

    fn shed(&mut self, limit: usize) {
        drop(self.spare.0.take());
        for (client, _) in (0..limit).map_while(|_| self.socket.accept().ok()) {
            // A reset, so that the client does not take the refusal for an empty reply.
            let _ = client.set_linger(Some(Duration::ZERO));
        }
        self.spare.reserve();
    }

    fn local(&self) -> Endpoint {
        local_endpoint(&self.socket)
    }

    fn raw_fd(&self) -> Option<RawFd> {
        Some(self.socket.as_raw_fd())
    }
}

/// Binds in place of a socket file that no socket has any more, as a crash leaves it.
fn take_over(socket: &Socket, address: &SockAddr, path: &Path) -> Option<io::Result<()>> {
    // Two servers that start together must not each remove the other's new file. The lock is held
    // for microseconds, unless it is some other program's.
    let folder = std::path::absolute(path).ok().and_then(|it| File::open(it.parent()?).ok());
    for _ in 0..LOCK_TRIES {
        let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(File::try_lock) else {
            break;
        };
        thread::sleep(Duration::from_millis(1));
    }
    // A live listener refuses this probe for its type, and so never sees a client.
    let probe = Socket::new(Domain::UNIX, Type::DGRAM, None).ok()?.connect(address);
    let is_dead = probe.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
        && fs::symlink_metadata(path).ok()?.file_type().is_socket();
    is_dead.then(|| fs::remove_file(path).and_then(|()| socket.bind(address)))
}

fn concerns_one_connection(error: &io::Error) -> bool {
    #[cfg(target_os = "linux")]
    if error.raw_os_error() == Some(libc::ENONET) {
        return true;
    }
    matches!(
        error.raw_os_error(),
        Some(
            libc::ECONNABORTED
                | libc::EOPNOTSUPP
                | libc::ECONNRESET
                | libc::EPROTO
                | libc::ENETDOWN
                | libc::ENETUNREACH
                | libc::EHOSTDOWN
                | libc::EHOSTUNREACH
                | libc::ENOPROTOOPT
                | libc::ETIMEDOUT
        )
    )
}

#[cfg(not(target_os = "macos"))]
fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
}

/// The new socket inherits the listener's non-blocking mode.
#[cfg(target_os = "macos")]
fn accept_nonblocking(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
    listener.accept()
}

pub(super) fn share_port(socket: &Socket, address: &SockAddr) -> io::Result<()> {
    let refuse = |reason| Err(io::Error::new(io::ErrorKind::Unsupported, reason));
    if address.is_unix() {
        return refuse("a Unix socket has no port to share");
    }
    cfg_select! {
        target_os = "linux" => socket.set_reuse_port(true),
        target_os = "freebsd" => socket.set_reuse_port_lb(true),
        _ => {
            let _ = socket;
            refuse("this system does not spread connections over a shared port")
        }
    }
}
