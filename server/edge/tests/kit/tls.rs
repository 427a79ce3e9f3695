use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::sync::CancellationToken;
use weir_edge::{Clock, ConnectionLimits, Listener, Tls};

use crate::serve::{GET, SHORT, ask, read_to_close};

const ANSWER_BYTES: usize = 8 << 20;

struct Secured {
    address: SocketAddr,
    tls: Arc<Tls>,
    trusted: CertificateDer<'static>,
}

#[allow(deprecated)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn new_certificate() -> CertifiedKey {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    CertifiedKey::from_der(vec![made.cert.der().clone()], key, &provider()).unwrap()
}

impl Secured {
    async fn start(cpus: f64, limits: ConnectionLimits) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let certificate = new_certificate();
        let trusted = certificate.cert[0].clone();
        let tls = Arc::new(Tls::with_quota(certificate, Clock::manual(), cpus).unwrap());
        let answer = |_, _| async { Response::new(Body::from(vec![b'x'; ANSWER_BYTES])) };
        tokio::spawn(Listener::new(socket, limits).tls(tls.clone()).serve(answer, CancellationToken::new()));
        Self { address, tls, trusted }
    }

    async fn connect(&self) -> std::io::Result<TlsStream<TcpStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.trusted.clone()).unwrap();
        let config = rustls::ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let connector =
            TlsConnector::from(Arc::new(config.unwrap().with_root_certificates(roots).with_no_client_auth()));
        connector.connect("localhost".try_into().unwrap(), TcpStream::connect(self.address).await?).await
    }
}

async fn gets_its_whole_answer(mut stream: TlsStream<TcpStream>) -> bool {
    stream.write_all(GET.as_bytes()).await.unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).await.is_ok() && answer.len() > ANSWER_BYTES
}

#[tokio::test]
async fn a_new_certificate_is_served_at_once_and_old_connections_go_on() {
    let mut server = Secured::start(1.0, ConnectionLimits::default()).await;
    let old = server.connect().await.unwrap();
    let certificate = new_certificate();
    server.trusted = certificate.cert[0].clone();
    server.tls.set_certificate(certificate);
    assert!(gets_its_whole_answer(server.connect().await.unwrap()).await);
    assert!(gets_its_whole_answer(old).await);
}

#[tokio::test]
async fn keys_are_agreed_on_the_cheapest_curve() {
    let server = Secured::start(1.0, ConnectionLimits::default()).await;
    let stream = server.connect().await.unwrap();
    assert_eq!(stream.get_ref().1.negotiated_key_exchange_group().unwrap().name(), rustls::NamedGroup::X25519);
}

#[tokio::test]
async fn a_handshake_must_be_quick() {
    let server = Secured::start(1.0, ConnectionLimits { head_deadline: SHORT, ..ConnectionLimits::default() }).await;
    assert_eq!(ask(server.address, "\x16\x03\x01").await, "");
}

#[tokio::test]
async fn a_hello_that_does_not_end_is_cut_off() {
    let limits = ConnectionLimits { head_deadline: std::time::Duration::from_secs(3_600), ..Default::default() };
    let mut stream = TcpStream::connect(Secured::start(1.0, limits).await.address).await.unwrap();
    // Records of 4 KiB, which begin a hello of 60 KiB.
    let mut record = [&[0x16, 3, 1, 0x10, 0][..], &[1, 0, 0xf0, 0], &[0; 4092]].concat();
    for _ in 0..8 {
        stream.write_all(&record).await.ok();
        record[5..9].fill(0);
    }
    assert_eq!(read_to_close(stream).await, "");
}

#[tokio::test]
async fn past_the_budget_only_established_connections_and_familiar_addresses_are_served() {
    let server = Secured::start(0.0001, ConnectionLimits::default()).await;
    let established = server.connect().await.unwrap();
    assert!(server.connect().await.is_err());
    assert_eq!(server.tls.meter().usage().refused, 1);
    assert!(gets_its_whole_answer(established).await);
    server.tls.note_familiar(server.address.ip());
    assert!(server.connect().await.is_ok());
}

#[tokio::test]
async fn a_reader_that_stalls_gives_up_its_connection() {
    let limits = ConnectionLimits { write_stall: SHORT, max_connections: 1, ..ConnectionLimits::default() };
    let server = Secured::start(1.0, limits).await;
    let mut stalled = server.connect().await.unwrap();
    stalled.write_all(GET.as_bytes()).await.unwrap();
    stalled.read_u8().await.unwrap();
    while server.connect().await.is_err() {}
    assert!(stalled.read_to_end(&mut Vec::new()).await.is_err());
}

#[tokio::test]
async fn plain_http_is_told_to_use_https() {
    let server = Secured::start(1.0, ConnectionLimits::default()).await;
    assert!(ask(server.address, GET).await.ends_with("This port takes https, not http.\n"));
}
