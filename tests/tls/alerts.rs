//! What the peer is told, and what it tells us, besides data.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use phaseloop::tls::rustls::crypto::cipher::{OutboundChunks, OutboundPlainMessage};
use phaseloop::tls::rustls::pki_types::pem::PemObject;
use phaseloop::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use phaseloop::tls::rustls::server::WebPkiClientVerifier;
use phaseloop::tls::rustls::{self, ContentType, ServerConfig, ServerConnection};
use phaseloop::tls::{Acceptor, Connector};
use phaseloop::{ErrorKind, Loop, Stream};

use crate::identity::{Identity, assert_connects, serve};
use crate::support::{PATIENCE, Slot, real_loop};

/// A server that speaks only `version`, and may ask for a client's certificate.
fn config(
    identity: &Identity,
    version: &'static rustls::SupportedProtocolVersion,
    asks: bool,
) -> ServerConfig {
    #[allow(deprecated)]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.retain(|it| format!("{it:?}").contains("CHACHA20"));
    let (provider, mut roots) = (Arc::new(provider), rustls::RootCertStore::empty());
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    roots.add(certificate.clone()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
    let clients =
        if asks { clients.build().unwrap() } else { WebPkiClientVerifier::no_client_auth() };
    let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]);
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    builder
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate], key)
        .unwrap()
}

/// Gives our client, and a thread that calls `then` when its side of the handshake is done.
fn blocking_server<T: Send + 'static>(
    lp: &mut Loop,
    version: &'static rustls::SupportedProtocolVersion,
    then: fn(ServerConnection, UnixStream) -> T,
) -> (Stream, thread::JoinHandle<T>) {
    let (identity, (ours, mut socket)) = (Identity::of("a.test"), UnixStream::pair().unwrap());
    let mut config = config(&identity, version, false);
    config.enable_secret_extraction = true;
    let client = Stream::from_std(lp, ours).unwrap();
    identity.connector().upgrade(lp, client, "a.test", assert_connects);
    let serve = move || {
        let mut tls = ServerConnection::new(config.into()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        while tls.is_handshaking() || tls.wants_write() {
            tls.complete_io(&mut socket).unwrap();
        }
        then(tls, socket)
    };
    (client, thread::spawn(serve))
}

#[test]
fn a_refusal_during_an_upload_is_named_whether_or_not_we_read() {
    for reads in [false, true] {
        let (lp, identity, closed) = (&mut real_loop(), Identity::of("a.test"), Slot::new());
        let acceptor = Acceptor::from_config(config(&identity, &rustls::version::TLS13, true));
        let address = serve(lp, acceptor, |_, refused| assert!(refused.is_err()));
        let client = identity.connector().connect(lp, ("a.test", address.port()), assert_connects);
        client.write(lp, vec![0; 8 << 20]);
        if reads {
            client.on_data(lp, |_, _| {});
        }
        client.on_close(lp, closed.callback());
        lp.run().unwrap();
        let error = closed.error();
        assert!(error.to_string().contains("CertificateRequired"), "{error}");
        assert_eq!(error.kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn an_authoritys_certificate_on_a_server_is_refused_with_the_cure() {
    let (key, mut params) = (
        rcgen::KeyPair::generate().unwrap(),
        rcgen::CertificateParams::new(["a.test".into()]).unwrap(),
    );
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let (certificate, key) = (params.self_signed(&key).unwrap().pem(), key.serialize_pem());
    let (lp, refused) = (&mut real_loop(), Slot::new());
    let address = serve(lp, Acceptor::from_pem(&certificate, key).unwrap(), |_, _| {});
    Connector::from_roots_pem(certificate).unwrap().connect(
        lp,
        ("a.test", address.port()),
        refused.callback(),
    );
    lp.run().unwrap();
    let error = refused.error().to_string();
    assert!(error.contains("-addext basicConstraints=critical,CA:FALSE"), "{error}");
}

#[test]
fn a_request_to_renegotiate_is_answered_though_we_only_read() {
    let lp = &mut real_loop();
    let (client, server) = blocking_server(lp, &rustls::version::TLS12, |tls, mut socket| {
        let Some(rustls::SupportedCipherSuite::Tls12(suite)) = tls.negotiated_cipher_suite() else {
            panic!()
        };
        let (sequence, secrets) = tls.dangerous_extract_secrets().unwrap().tx;
        let rustls::ConnectionTrafficSecrets::Chacha20Poly1305 { key, iv } = secrets else {
            panic!()
        };
        let (version, payload) =
            (rustls::ProtocolVersion::TLSv1_2, OutboundChunks::from(&[0; 4][..]));
        let hello_request = OutboundPlainMessage { typ: ContentType::Handshake, version, payload };
        let record =
            suite.aead_alg.encrypter(key, iv.as_ref(), &[]).encrypt(hello_request, sequence);
        socket.write_all(&record.unwrap().encode()).unwrap();
        let mut kind = [0];
        socket.read_exact(&mut kind).map(|()| ContentType::from(kind[0]))
    });
    client.on_data(lp, |_, _| {});
    client.on_close(lp, |_, _| {});
    lp.run().unwrap();
    assert_eq!(server.join().unwrap().unwrap(), ContentType::Alert);
}

#[test]
fn dropping_the_loop_is_an_end_unless_bytes_are_left_behind() {
    for (left_behind, expected) in [("", Ok(4)), ("rest", Err(std::io::ErrorKind::UnexpectedEof))] {
        let mut lp = real_loop();
        let (client, server) =
            blocking_server(&mut lp, &rustls::version::TLS12, |mut tls, mut socket| {
                rustls::Stream::new(&mut tls, &mut socket).read_to_end(&mut Vec::new())
            });
        client.write(&mut lp, "sent");
        lp.run().unwrap();
        client.write(&mut lp, left_behind);
        drop(lp);
        assert_eq!(server.join().unwrap().map_err(|error| error.kind()), expected);
    }
}

#[test]
fn dropping_the_loop_is_a_cut_after_a_failed_run_or_in_the_middle_of_a_pipe() {
    for is_piped in [false, true] {
        let mut lp = real_loop();
        let (client, server) =
            blocking_server(&mut lp, &rustls::version::TLS12, |mut tls, mut socket| {
                rustls::Stream::new(&mut tls, &mut socket).read_to_end(&mut Vec::new())
            });
        client.write_then(&mut lp, "half", move |lp, _| {
            if !is_piped {
                return Err("planted".into());
            }
            Stream::pair(lp)?.0.pipe_to(lp, client, |_, _| {});
            lp.stop();
            Ok(())
        });
        assert_eq!(lp.run().is_ok(), is_piped);
        drop(lp);
        assert_eq!(server.join().unwrap().unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
    }
}
