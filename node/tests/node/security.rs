//! TLS, logins, compression and the gate.

use std::{
    fs,
    io::{BufReader, Read, Write},
    path::Path,
};

use compeer_peering::nntp::{crypto, read_certificates};
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::{
    client::Client,
    harness::{Node, eventually, workload},
};

/// Starts TLS, and returns whether the server proved that it has this certificate.
fn handshake(client: &mut Client, certificate: &Path) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(read_certificates(certificate).unwrap());
    let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().unwrap();
    let config = builder.with_root_certificates(roots).with_no_client_auth();
    let mut connection = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    let is_proved = connection.complete_io(&mut client.socket).is_ok();
    client.stream = BufReader::new(Box::new(StreamOwned::new(connection, client.socket.try_clone().unwrap())));
    is_proved
}

struct Both<R, W>(R, W);

impl<R: Read, W> Read for Both<R, W> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(out)
    }
}

impl<R, W: Write> Write for Both<R, W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.1.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.1.flush()
    }
}

#[track_caller]
fn assert_offers(client: &mut Client, expected: &[&str]) {
    let capabilities = client.list("CAPABILITIES", "101");
    let changing = ["READER", "POST", "IHAVE", "STARTTLS", "AUTHINFO", "COMPRESS"];
    let offered: Vec<_> =
        changing.into_iter().filter(|name| capabilities.lines().any(|line| line.starts_with(name))).collect();
    assert_eq!(offered, expected);
}

#[test]
fn capabilities_follow_each_step_and_nothing_crosses_starttls() {
    let mut node = Node::serving(&workload(1, 10));
    node.configure("[readers]\nfrom = []\n");
    node.add_user("ansa", &["--post"]);
    node.serve(&[]);
    let mut client = node.connect();
    assert_offers(&mut client, &["STARTTLS", "AUTHINFO", "COMPRESS"]);
    client.expect("AUTHINFO USER ansa", "381");
    client.expect("STARTTLS\r\nAUTHINFO USER ansa\r\nDATE", "382");
    assert!(handshake(&mut client, &node.data.join("tls-certificate.pem")));
    assert_offers(&mut client, &["AUTHINFO", "COMPRESS"]);
    for (command, response) in [
        ("AUTHINFO PASS ansa ansa", "482"),
        ("STARTTLS", "502"),
        ("LIST", "480"),
        ("AUTHINFO SASL CRAM-MD5", "503"),
        ("AUTHINFO SASL PLAIN !", "504"),
        ("AUTHINFO SASL PLAIN", "383"),
        ("*", "481"),
        ("AUTHINFO SASL plain", "383"),
        ("AGFuc2EAYW5zYSBhbnNh", "281"),
        ("AUTHINFO USER ansa", "502"),
    ] {
        client.expect(command, response);
    }
    assert_offers(&mut client, &["READER", "POST", "COMPRESS"]);
}

#[test]
fn three_wrong_passwords_end_the_connection() {
    let node = Node::serving(&[]);
    node.add_user("ansa", &[]);
    let mut client = node.connect();
    for (name, password) in [("ansa", "ansa"), ("nobody", "ansa ansa"), ("ansa", "ansa ansa ")] {
        client.expect(&format!("AUTHINFO USER {name}"), "381");
        client.expect(&format!("AUTHINFO PASS {password}"), "481");
    }
    assert_eq!(client.line(), "");
}

#[test]
fn a_renewed_certificate_is_used_without_a_restart() {
    let mut node = Node::new();
    let renew = |node: &Node| {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        fs::write(node.data.join("own.key"), made.key_pair.serialize_pem()).unwrap();
        fs::write(node.data.join("own.pem"), made.cert.pem()).unwrap();
    };
    node.configure("[tls]\ncertificate = \"own.pem\"\nkey = \"own.key\"\n");
    node.fails(&["serve", "--nntp", "127.0.0.1:0"], "own.key");
    renew(&node);
    node.serve(&[]);
    let old = node.file("old.pem", fs::read(node.data.join("own.pem")).unwrap());
    let proves = |certificate: &Path| {
        let mut client = node.connect();
        client.expect("STARTTLS", "382");
        handshake(&mut client, certificate)
    };
    fs::write(node.data.join("own.key"), "half written").unwrap();
    assert!(proves(old.as_ref()));
    renew(&node);
    assert!(proves(&node.data.join("own.pem")) && !proves(old.as_ref()));
}

#[test]
fn a_compressed_conversation_says_the_same() {
    let articles = workload(1, 300);
    let node = Node::serving(&[]);
    let mut client = node.feeder();
    client.expect("COMPRESS ZSTD", "503");
    client.expect("COMPRESS DEFLATE", "206");
    let [input, output] = [(); 2].map(|()| client.socket.try_clone().unwrap());
    client.stream = BufReader::with_capacity(
        1 << 20,
        Box::new(Both(DeflateDecoder::new(input), DeflateEncoder::new(output, Compression::best()))),
    );
    client.send(&articles.iter().map(|article| crate::client::takethis(article)).collect::<String>());
    for _ in &articles {
        assert!(client.line().starts_with("239"));
    }
    client.assert_has(&articles);
    assert_offers(&mut client, &["READER", "IHAVE"]);
    for command in ["COMPRESS DEFLATE", "STARTTLS", "AUTHINFO USER ansa"] {
        client.expect(command, "502");
    }
}

#[test]
fn a_full_node_sheds_readers_but_not_peers_and_drops_the_idle_and_the_cold() {
    let mut node = Node::new();
    node.configure("[gate]\nmax_connections = 2\n");
    node.serve(&[]);
    let mut readers = vec![node.connect(), node.connect()];
    assert!(node.connect().greeting.starts_with("400"));
    readers.pop();
    eventually("the place is free again", || {
        readers.push(node.connect());
        readers.last().is_some_and(|reader| reader.greeting.starts_with("201"))
    });
    node.feeder().expect("MODE STREAM", "203");

    node.configure("[gate]\nidle_s = 1\n");
    node.serve(&[]);
    node.connect().stream.read_to_end(&mut Vec::new()).expect("the node closes an idle connection");
    node.configure("[gate]\ncold = [\"127.0.0.0/8\"]\n");
    node.serve(&[]);
    assert_eq!(node.connect().greeting, "");
}
